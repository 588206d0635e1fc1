"""Predictions as rows of a CSV file that is safe to open in a spreadsheet."""

from collections.abc import Callable, Sequence
from typing import Any

from reticent.schemas.predictions import Prediction
from reticent.study.schema import Study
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
"""For a model with a horizon. They stand after every other column, which thus keeps its place."""


def horizon_cells(prediction: Prediction) -> list[str | float | None]:
    if prediction.horizon is None:
        return []
    return [as_text(prediction.horizon), prediction.competing_risk]


def horizon_header(study: Study) -> Sequence[str]:
    return HORIZON_COLUMNS if study.horizons else ()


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


def as_frame(predictions: Sequence[Prediction], study: Study, index: Any, *, suggest: bool) -> Any:
    """Return a pandas DataFrame with the CSV file's columns."""
    import pandas as pd

    rows = [
        csv_row(each, simulated=study.simulated, suggest=suggest, text=str) + horizon_cells(each)
        for each in predictions
    ]
    header = [*csv_header(suggest=suggest), *horizon_header(study)]
    numbers = {"uncertainty_estimate", "risk", "risk_low", "risk_high", *HORIZON_COLUMNS}
    frame = pd.DataFrame(rows, index=index, columns=header)
    return frame.astype({name: float for name in header if name in numbers})
