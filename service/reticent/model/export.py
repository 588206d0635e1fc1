"""Predictions as rows of a CSV file that is safe to open in a spreadsheet."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from reticent.model.metadata import Metadata
from reticent.schemas.predictions import CUTOFF_COLUMNS, Prediction
from reticent.schemas.times import written_time
from reticent.text import as_text, spreadsheet_text
from reticent.wording.notices.model_notices import SIMULATED

CSV_COLUMNS = (
    "id",
    "predicted_class",
    "uncertainty_estimate",
    "classifier",
    "method",
    "reason",
    "risk",
    "risk_low",
    "risk_high",
    "warnings",
)


HORIZON_COLUMNS = ("horizon", "competing_risk")
PROBABILITY = "probability_"
"""Followed by a class's name."""


def last_header(metadata: Metadata, *, dated: bool = False) -> list[str]:
    """The columns of only some models or tables. They come last, so every other keeps its place."""
    names = list(HORIZON_COLUMNS) if metadata.study.horizons else []
    if metadata.history:
        names.append("visits_used")
    if metadata.rule.policy.sets:
        names += [*(PROBABILITY + name for name in metadata.classes), "possible_classes"]
    if metadata.has_cutoffs:
        names += CUTOFF_COLUMNS
    return [*names, "as_of"] if dated else names


def date_cells(as_of: Sequence[datetime | None] | None, row: int) -> list[str | float | None]:
    """The very last cell, if the table dates its rows."""
    if as_of is None:
        return []
    moment = as_of[row]
    return [written_time(moment) if moment else None]


def last_cells(
    prediction: Prediction, metadata: Metadata, text: Callable[[str], str] = spreadsheet_text
) -> list[str | float | None]:
    cells: list[str | float | None] = []
    if prediction.horizon is not None:
        cells += [as_text(prediction.horizon), prediction.competing_risk]
    if prediction.visits_used is not None:
        cells.append(prediction.visits_used)
    if metadata.rule.policy.sets:
        cells += map((prediction.probabilities or {}).get, metadata.classes)
        possible = prediction.possible_classes
        cells.append(text("|".join(possible)) if possible else None)
    if cutoffs := prediction.cutoffs:
        cells += [cutoffs.rule_out, cutoffs.rule_in]
        cells += [group and text(group) for group in cutoffs.groups]
    return cells


def csv_header(*, suggest: bool = False) -> list[str]:
    return [*CSV_COLUMNS, "next_tests"] if suggest else list(CSV_COLUMNS)


def csv_row(
    prediction: Prediction,
    *,
    simulated: bool,
    suggest: bool = False,
    text: Callable[[str], str] = spreadsheet_text,
) -> list[str | float | None]:
    source, risk = prediction.source, prediction.risk
    warnings = [*prediction.warnings, SIMULATED.message] if simulated else prediction.warnings
    tests = (f"{test.feature}={test.chance_of_answer:g}" for test in prediction.next_tests or ())
    cells = [
        text(prediction.id),
        text(prediction.predicted_class),
        prediction.uncertainty_estimate,
        *((source.classifier, source.method) if source else (None, None)),
        prediction.reason,
        *((risk.probability, risk.low, risk.high) if risk else (None, None, None)),
        text(" | ".join(warnings)),
    ]
    return [*cells, text(" | ".join(tests))] if suggest else cells


def as_frame(
    predictions: Sequence[Prediction],
    as_of: Sequence[datetime | None] | None,
    metadata: Metadata,
    index: Any,
    *,
    suggest: bool,
) -> Any:
    """Return a pandas DataFrame with the CSV file's columns."""
    import pandas as pd

    simulated = metadata.study.simulated
    rows = [
        csv_row(each, simulated=simulated, suggest=suggest, text=str)
        + last_cells(each, metadata, str)
        + date_cells(as_of, row)
        for row, each in enumerate(predictions)
    ]
    header = [*csv_header(suggest=suggest), *last_header(metadata, dated=as_of is not None)]
    numbers = {"uncertainty_estimate", "risk", "risk_low", "risk_high", *HORIZON_COLUMNS}
    numbers |= {PROBABILITY + name for name in metadata.classes}
    frame = pd.DataFrame(rows, index=index, columns=header)
    return frame.astype({name: float for name in header if name in numbers})
