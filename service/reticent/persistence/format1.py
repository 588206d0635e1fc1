"""The reader of format 1, which restates a model in the terms of format 2."""

import json
import re
from typing import Any

from reticent.model.metadata import Metadata
from reticent.model.predictor import Predictor
from reticent.persistence import format2
from reticent.persistence.document import Document
from reticent.persistence.layouts import Arrays
from reticent.wording.notices import models as notice

_SHARED_PARTS = ("encoder", "spread", "guards", "training")
_CALIBRATORS = {
    "Conformal": "conformal",
    "VennAbers": "venn_abers",
    "Isotonic": "isotonic",
    "Platt": "platt",
    "Direct": "direct",
}


def read_metadata(content: bytes) -> Metadata:
    stored = {"fitted_on": "", "lineage": None, **json.loads(content)}
    classes, rule = stored["classes"], stored["rule"]
    # It had no mark of its own, but its study may have stated one.
    decimal = stored["study"].get("decimal")
    stored["features"] = [
        column | {"decimal": decimal if column["type"] == "numeric" else None}
        for column in stored.pop("columns")
    ]
    stored["thresholds"] = [stored.pop("threshold")] * 2
    for figures in stored["validation"]:
        figures["thresholds"] = dict.fromkeys(classes, figures.pop("threshold"))
    del rule["keeps_best"]
    if visits := stored["study"].get("visits"):
        visits["censoring"] = "drop"  # the only way that it knew
    stored["notices"] = list(map(_corrected, stored["notices"]))
    # Only Venn-ABERS pairs gave a risk, and a risk where there was none could change an answer.
    rule |= {"blends": False, "risk_methods": [["venn_abers"]]}
    return Document.model_validate(stored | {"validation_by_class": [], "zones": None}).build()


def _corrected(stored: dict[str, str]) -> dict[str, str]:
    """It claimed that risks hold for the patients who stay in follow-up, and they do not."""
    if stored["code"] != "lost_in_window":
        return stored
    return vars(notice.lost_in_window(*map(int, re.findall(r"\d+", stored["message"])[:2])))


def read_predictor(metadata: Metadata, arrays: Arrays) -> Predictor:
    renamed: dict[str, Any] = {_in_format_2(name): arrays[name] for name in arrays}
    return format2.read_predictor(metadata, renamed)


def _in_format_2(name: str) -> str:
    """Names were ``PART.FIELD``, ``CLASSIFIER.FIELD`` and ``CLASSIFIER.CALIBRATOR.FIELD``."""
    part, *calibrator, field = name.split(".")
    if part in _SHARED_PARTS:
        return f"{part}/{field}"
    if calibrator:
        return f"calibrators/{part}/{_CALIBRATORS[calibrator[0]]}/{field}"
    return f"classifiers/{part}/{'values' if field == 'shares' else field}"
