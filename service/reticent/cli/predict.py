"""``reticent predict``."""

import csv
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, TextIO

import typer

from reticent.arrays import Floats
from reticent.cli import options
from reticent.cli.console import say, visible, warn
from reticent.cli.output import replacing
from reticent.cohort.patients import patients_in_blocks
from reticent.errors import ReticentError
from reticent.messages.validation import NO_NEXT_TESTS, SIMULATED
from reticent.model.export import csv_header, csv_row
from reticent.model.trained import TrainedModel
from reticent.persistence.storage import load_model
from reticent.schemas.notices import Notice
from reticent.schemas.thresholds import Thresholds, parse_threshold
from reticent.tables import read_blocks

_BLOCK_ROWS = 10_000

Patients = Iterator[tuple[list[str], Floats]]


def predict(
    model_path: options.SavedModel,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table of patients.")],
    threshold: options.Threshold = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[default: standard output]")
    ] = None,
    id_column: options.Id = None,
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    suggest: Annotated[
        bool, typer.Option("--suggest", help="Add next_tests: what might settle an open case.")
    ] = False,
) -> None:
    """Predict for a table of patients, as CSV. A higher uncertainty_estimate is surer."""
    model = load_model(model_path).model
    metadata = model.metadata
    thresholds = model.thresholds(parse_threshold(threshold or ()))
    blocks = read_blocks(data, [column.name for column in metadata.columns], sheet)
    if out is not None and out.exists() and out.samefile(data):
        raise ReticentError("--out names the table of patients, which would be lost.")
    if id_column:
        next(iter(blocks())).require([id_column])
    notices, patients = patients_in_blocks(
        blocks,
        metadata.columns,
        metadata.other_columns,
        id_column or metadata.study.id,
        decimal,
        metadata.unused,
    )
    warn(notices)
    if metadata.study.simulated:
        warn([Notice("simulated", SIMULATED)])
    if beyond := model.out_of_reach(thresholds):
        warn([Notice("threshold_out_of_reach", beyond)])
    if guarantee := model.guarantee(thresholds):
        say(visible(guarantee.statement))
    if suggest and not metadata.rule.blends:
        warn([Notice("no_next_tests", NO_NEXT_TESTS)])
    with nullcontext(sys.stdout) if out is None else replacing(out) as file:
        _write(file, model, patients, thresholds, suggest)


def _write(
    file: TextIO, model: TrainedModel, patients: Patients, thresholds: Thresholds, suggest: bool
) -> None:
    writer, simulated = csv.writer(file, lineterminator="\n"), model.metadata.study.simulated
    writer.writerow(csv_header(suggest=suggest))
    for ids, values in patients:
        for start in range(0, len(ids), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            predictions = model.predict(values[block], ids[block], thresholds, suggest=suggest)
            writer.writerows(csv_row(p, simulated=simulated, suggest=suggest) for p in predictions)
