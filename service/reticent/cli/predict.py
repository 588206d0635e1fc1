"""``reticent predict``."""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, TextIO

import typer

from reticent.arrays import Floats
from reticent.cli import options
from reticent.cli.console import say, visible, warn
from reticent.cli.output import replacing
from reticent.cohort.notices import Notice
from reticent.cohort.patients import patients_in_blocks
from reticent.cohort.tables import read_blocks
from reticent.errors import ReticentError
from reticent.model.advice import SIMULATED
from reticent.model.export import CSV_COLUMNS, csv_row
from reticent.model.prediction import Prediction
from reticent.model.storage import load_model
from reticent.model.trained import TrainedModel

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
) -> None:
    """Predict for a table of patients, as CSV. A higher uncertainty_estimate is surer."""
    model = load_model(model_path).model
    facts = model.facts
    threshold = model.threshold_or_default(threshold)
    blocks = read_blocks(data, [column.name for column in facts.columns], sheet)
    if out is not None and out.exists() and out.samefile(data):
        raise ReticentError("--out names the table of patients, which would be lost.")
    if id_column:
        next(iter(blocks())).require([id_column])
    notices, patients = patients_in_blocks(
        blocks,
        facts.columns,
        facts.other_columns,
        id_column or facts.study.id,
        decimal,
        facts.unused,
    )
    warn(notices)
    if facts.study.simulated:
        warn([Notice("simulated", SIMULATED)])
    if beyond := model.out_of_reach(threshold):
        warn([Notice("threshold_out_of_reach", beyond)])
    if guarantee := model.guarantee(threshold):
        say(visible(guarantee.statement))
    if out is None:
        _write(sys.stdout, model, patients, threshold)
    else:
        with replacing(out) as file:
            _write(file, model, patients, threshold)


def _write(file: TextIO, model: TrainedModel, patients: Patients, threshold: float) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(CSV_COLUMNS)
    for prediction in _predictions(model, patients, threshold):
        writer.writerow(csv_row(prediction, simulated=model.facts.study.simulated))


def _predictions(model: TrainedModel, patients: Patients, threshold: float) -> Iterator[Prediction]:
    for ids, values in patients:
        for start in range(0, len(ids), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            yield from model.predict(values[block], ids[block], threshold)
