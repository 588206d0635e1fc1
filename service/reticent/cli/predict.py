"""``reticent predict``."""

import csv
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from reticent.cli import options, rarely_collecting
from reticent.cli.console import say, warn
from reticent.errors import ReticentError
from reticent.model.export import csv_header, csv_row, horizon_cells, horizon_header
from reticent.output import replacing
from reticent.persistence.storage import load_model
from reticent.tables import read_blocks
from reticent.text import visible

_KEYS = ("id", "sheet", "encoding", "decimal", "horizon", "threshold")
_BLOCK_ROWS = 10_000


@options.study_flags(_KEYS, horizon=options.MODEL_HORIZON, threshold=options.MODEL_THRESHOLD)
@rarely_collecting()
def predict(
    model_path: options.SavedModel,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table of patients.")],
    out: options.Out = None,
    suggest: Annotated[
        bool, typer.Option("--suggest", help="Add next_tests: what might settle an open case.")
    ] = False,
    **settings: Any,
) -> None:
    """Predict for a table of patients, as CSV. A higher uncertainty_estimate is surer."""
    model = load_model(model_path).model.at(settings.get("horizon"))
    thresholds = model.thresholds(settings.get("threshold"))
    reader = model.inputs.tables
    blocks = read_blocks(data, reader.names, settings.get("sheet"), settings.get("encoding"))
    if out is not None and out.exists() and out.samefile(data):
        raise ReticentError("--out names the table of patients, which would be lost.")
    patients = reader.read(blocks, settings.get("id"), settings.get("decimal"))
    warn([*patients.notices, *model.notices(thresholds, suggest=suggest)])
    if guarantee := model.guarantee(thresholds):
        say(visible(guarantee.statement))
    with nullcontext(sys.stdout) if out is None else replacing(out) as file:
        writer, simulated = csv.writer(file, lineterminator="\n"), model.metadata.study.simulated
        writer.writerow([*csv_header(suggest=suggest), *horizon_header(model.metadata.study)])
        for ids, values in patients.blocks():
            for start in range(0, len(ids), _BLOCK_ROWS):
                rows = slice(start, start + _BLOCK_ROWS)
                made = model.predict(values[rows], ids[rows], thresholds, suggest=suggest)
                writer.writerows(
                    csv_row(p, simulated=simulated, suggest=suggest) + horizon_cells(p)
                    for p in made
                )
