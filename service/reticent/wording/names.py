"""What a reader calls a feature, a value, a method, an answer and a reason for none."""

from collections.abc import Mapping, Sequence

from reticent.schemas.features import Column
from reticent.schemas.predictions import UNPREDICTABLE
from reticent.schemas.thresholds import Thresholds
from reticent.text import as_text, with_unit
from reticent.wording.numbers import threshold_text

NOT_DONE = "not done"
# A study's own words, such as "likely to progress", are untrue of a rule-in risk of 15%.
ZONES = ("Lower risk", "Higher risk")
REASONS = {
    "below_threshold": "not sure enough",
    "conflict": "conflicting evidence",
    "class_withheld": "such answers failed validation",
    "missing_data": "too little data",
    "atypical_patient": "unlike the training patients",
}
METHODS = {
    "dpe": "direct",
    "platt": "Platt",
    "venn_abers": "Venn-ABERS",
    "cp_fp": "conformal FP",
    "cp_pr": "conformal PR",
    "cp_region": "conformal region",
    "dcp": "distance",
}


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def either(names: Sequence[str], joint: str = "or") -> str:
    """Return "A", "A or B", "A, B or C", or "A, B or 4 others"."""
    *first, last = names if len(names) <= 3 else [*names[:2], f"{len(names) - 2} others"]
    return f"{', '.join(first)} {joint} {last}" if first else last


def feature_label(column: Column) -> str:
    """Never capitalised, which would spoil pH and eGFR."""
    return column.description or column.name.replace("_", " ")


def amount(column: Column, value: float | str) -> str:
    if value == NOT_DONE:
        return NOT_DONE
    spelt = value if isinstance(value, str) else as_text(float(f"{value:.6g}"))
    return with_unit(spelt, column.unit)


def pair_name(classifier: str, method: str) -> str:
    """``classifier`` is its label."""
    return f"{classifier}, {METHODS.get(method, method)}"


def answer_names(classes: dict[str, str], thresholds: Thresholds) -> dict[str, str]:
    """Each answer in a few words, by ``predicted_class``. ``classes`` has each label's name."""
    if thresholds.against_the_odds:
        zones = zip(ZONES, classes.items(), strict=True)
        classes = {label: f"{zone} ({name})" for zone, (label, name) in zones}
    return classes | {UNPREDICTABLE: "Unpredictable"}


def stated_answers(statements: Mapping[str, str], thresholds: Thresholds) -> dict[str, str]:
    """The answers of two classes, if the study has words for them."""
    if thresholds.against_the_odds:
        return dict(zip(statements, ZONES, strict=True))
    return {label: words.rstrip(".") for label, words in statements.items()}


def thresholds_text(names: Sequence[str], thresholds: Thresholds) -> str:
    """Return "0.90", or "0.95 for stable and 0.60 for converter"."""
    if thresholds.common is not None:
        return threshold_text(thresholds.common)
    each = [f"{threshold_text(t)} for {name}" for t, name in zip(thresholds, names, strict=True)]
    usual = max(thresholds, key=thresholds.count)
    if thresholds.count(usual) > 1:
        each = [text for text, level in zip(each, thresholds, strict=True) if level != usual]
        each.append(f"{threshold_text(usual)} for the others")
    return f"{', '.join(each[:-1])} and {each[-1]}"
