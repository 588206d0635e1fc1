"""What a record keeps of its model's classes, so that it can be read when the model is gone."""

from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from reticent.outcomes import Outcome
from reticent.schemas.thresholds import Thresholds
from reticent.text import fold_value, spreadsheet_text


class ClassColumns(NamedTuple):
    """These columns of the predictions table, which says what each holds."""

    threshold: float
    negative_threshold: float | None
    negative_class: str
    positive_class: str
    classes: str | None


class RecordedClasses(NamedTuple):
    names: tuple[str, ...]
    thresholds: Thresholds
    positive: str | None
    labels: dict[str, str]
    """The class of each of the table's other labels."""

    def find(self, text: str) -> str | None:
        """Return the class of a label in any letter case, or as an export spelt it."""
        if text in self.names:
            return text
        wanted = fold_value(text)
        for label, name in (*zip(self.names, self.names, strict=True), *self.labels.items()):
            if wanted in (fold_value(label), fold_value(spreadsheet_text(label))):
                return name
        return None


def class_columns(outcome: Outcome, thresholds: Thresholds) -> ClassColumns:
    text = None
    if outcome.merged or outcome.positive_class is None:
        found = ((label, outcome.label_of(label)) for label, _ in outcome.merged)
        labels = {label: outcome.classes[place] for label, place in found if place is not None}
        by_class = thresholds.by_class(outcome.classes)
        text = orjson.dumps({"thresholds": by_class, "labels": labels}).decode()
    if outcome.positive_class is None:
        return ClassColumns(max(thresholds), None, "", "", text)
    negative = thresholds.negative if thresholds.common is None else None
    return ClassColumns(thresholds.positive, negative, outcome.classes[0], outcome.positive, text)


def stored_classes(row: Any) -> RecordedClasses:
    """Read them back from a row that has the ``ClassColumns``."""
    names = row.negative_class, row.positive_class
    return _read(row.threshold, row.negative_threshold, *names, row.classes)


@lru_cache(maxsize=256)
def _read(
    threshold: float, negative_threshold: float | None, first: str, second: str, text: str | None
) -> RecordedClasses:
    if text is None:
        negative = threshold if negative_threshold is None else negative_threshold
        return RecordedClasses((first, second), Thresholds(negative, threshold), second, {})
    stored = orjson.loads(text)
    levels = stored["thresholds"]
    thresholds = Thresholds(*levels.values())
    return RecordedClasses(tuple(levels), thresholds, second or None, stored["labels"])
