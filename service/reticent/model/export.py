"""Predictions as rows of a CSV file that is safe to open in a spreadsheet."""

from collections.abc import Sequence

from reticent.messages.notice import SIMULATED
from reticent.schemas.predictions import Prediction
from reticent.study.schema import Study
from reticent.text import as_text, spreadsheet_text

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
    return [*CSV_COLUMNS, *["next_tests"] * suggest]


def csv_row(
    prediction: Prediction, *, simulated: bool, suggest: bool = False
) -> list[str | float | None]:
    source, risk = prediction.source, prediction.risk
    warnings = [*prediction.warnings, SIMULATED.message] if simulated else prediction.warnings
    tests = (f"{test.feature}={test.chance_of_answer:g}" for test in prediction.next_tests or ())
    return [
        spreadsheet_text(prediction.id),
        spreadsheet_text(prediction.predicted_class),
        prediction.uncertainty_estimate,
        *((source.classifier, source.method) if source else (None, None)),
        prediction.reason,
        *((risk.probability, risk.low, risk.high) if risk else (None, None, None)),
        spreadsheet_text(" | ".join(warnings)),
        *[spreadsheet_text(" | ".join(tests))] * suggest,
    ]
