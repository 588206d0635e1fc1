"""``reticent predict``."""

import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from reticent.cli import options, rarely_collecting
from reticent.cli.console import say, warn
from reticent.cohort.inputs.key_columns import Reading
from reticent.cohort.inputs.visit_tables import repeated_ids
from reticent.cores import read_ahead
from reticent.errors import ReticentError
from reticent.model.export import csv_header, csv_rows, table_of
from reticent.model.parallel import score_blocks
from reticent.model.predictions import Predictions
from reticent.output import replacing
from reticent.persistence.storage import load_model
from reticent.schemas.times import DateOrder
from reticent.tables import read_blocks
from reticent.tables.cells import release_memory
from reticent.text import visible

_KEYS = ("id", "sheet", "encoding", "decimal", "horizon", "threshold")


@options.study_flags(_KEYS, horizon=options.MODEL_HORIZON, threshold=options.MODEL_THRESHOLD)
@rarely_collecting()
def predict(
    model_path: options.SavedModel,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table of patients.")],
    out: options.Out = None,
    suggest: Annotated[
        bool, typer.Option("--suggest", help="Add next_tests: what might settle an open case.")
    ] = False,
    history: Annotated[
        bool,
        typer.Option("--history", help="The rows are visits: use each patient's earlier ones."),
    ] = False,
    date: Annotated[
        str | None,
        typer.Option("--date", metavar="COL", help="The column that dates the rows, if not as_of."),
    ] = None,
    date_order: Annotated[
        DateOrder | None,
        typer.Option("--date-order", help="Of day, month and year, in a date such as 01/02/2024."),
    ] = None,
    jobs: options.Jobs = None,
    **settings: Any,
) -> None:
    """Predict for a table of patients, as CSV. A higher uncertainty_estimate is surer."""
    model = load_model(model_path).model.at(settings.get("horizon"))
    thresholds = model.thresholds(settings.get("threshold"))
    reader = model.inputs.tables
    blocks = read_blocks(data, reader.names, settings.get("sheet"), settings.get("encoding"))
    if out is not None and out.exists() and out.samefile(data):
        raise ReticentError("--out names the table of patients, which would be lost.")
    reading = Reading(settings.get("id"), date, date_order, settings.get("decimal"), history)
    patients = reader.read(lambda: read_ahead(blocks(), 1, jobs), reading)
    release_memory()
    notices = patients.notices
    if model.metadata.history and patients.id_column and not history:
        notices += repeated_ids(name for block in patients.blocks() for name in block.ids)
    warn([*notices, *model.notices(thresholds, suggest=suggest)])
    if guarantee := model.guarantee(thresholds):
        say(visible(guarantee.statement))
    with nullcontext(sys.stdout) if out is None else replacing(out) as file:
        table = partial(table_of, metadata=model.metadata, suggest=suggest)
        file.write(csv_header(table(Predictions.of([]), as_of=[] if patients.dated else None)))
        for (ids, values, histories, as_of), raw in score_blocks(model, patients.blocks(), jobs):
            made = model.predict(
                values, ids, thresholds, histories=histories, suggest=suggest, raw=raw
            )
            file.write(csv_rows(table(made, as_of=as_of)))
