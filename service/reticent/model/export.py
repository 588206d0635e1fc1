"""Predictions as rows of a CSV file that is safe to open in a spreadsheet."""

import re

from reticent.model.advice import SIMULATED
from reticent.model.prediction import Prediction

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

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")
_HARMLESS = re.compile(r"[-+]?\d*\.?\d*")


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. Labels such as -1 are safe."""
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def csv_header(*, suggest: bool = False) -> list[str]:
    return [*CSV_COLUMNS, *["next_tests"] * suggest]


def csv_row(
    prediction: Prediction, *, simulated: bool, suggest: bool = False
) -> list[str | float | None]:
    source, risk = prediction.source, prediction.risk
    warnings = [*prediction.warnings, SIMULATED] if simulated else prediction.warnings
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
