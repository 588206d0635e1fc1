"""Making a model fit to be saved, and reading it in any format.

Format 2 is format 3 without a blend's indicators, history and withheld classes, without the
calibration of a competing risk, with bare digests, and with every onset dated at the visit that
found it. Format 1 is restated in the terms of format 2.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic.alias_generators import to_snake

from reticent.classifiers import REGISTRY
from reticent.classifiers.estimator import FittedEstimator, OnnxGraph
from reticent.errors import ModelError, quoted
from reticent.model.blend.history import HistoryBlend
from reticent.model.blend.model import Blend
from reticent.model.blend.several import ClassBlend
from reticent.model.competing import CompetingRisk
from reticent.model.metadata import Metadata
from reticent.model.parts import SavedParts
from reticent.model.policies import Evidence
from reticent.model.predictor import HorizonPredictor, Predictor
from reticent.model.prognosis import Prognosis, horizon_prefix
from reticent.model.references import observe
from reticent.model.trained import TrainedModel
from reticent.model.voting.model import Ensemble
from reticent.persistence.document import Document
from reticent.persistence.redaction import redacted
from reticent.persistence.sealing import open_digests, seal_digests
from reticent.wording.notices import model_notices

FORMAT = 3

_PREDICTORS: dict[Evidence, type[Blend | Ensemble]] = {"risk": Blend, "votes": Ensemble}
_SHARED_PARTS = ("encoder", "spread", "guards", "training")


def converted(model: TrainedModel) -> TrainedModel:
    """Replace a user's estimator by its ONNX graph, so that the model can be saved.

    Its reference patients are scored anew, since the last digits change.
    """
    if not model.has_estimator:
        return model
    predictor, described = model.predictor.map(lambda each, _: each.with_scorers(_as_graph)), []
    for view in TrainedModel(model.metadata, predictor).by_horizon:
        references = observe(view, [each.features for each in view.metadata.references])
        described.append(view.metadata.model_copy(update={"references": references}))
    return TrainedModel(described[0].model_copy(update={"others": tuple(described[1:])}), predictor)


def _as_graph(scorer: Any) -> Any:
    return OnnxGraph.of(scorer) if isinstance(scorer, FittedEstimator) else scorer


def write_metadata(metadata: Metadata) -> bytes:
    return with_sealed_digests(Document.of(metadata).model_dump_json().encode())


def with_sealed_digests(content: bytes) -> bytes:
    """Return a model.json of any format, in which nothing else has changed."""
    document = json.loads(content)
    seal_digests(document)
    return json.dumps(document, indent=1, ensure_ascii=False).encode()


def read_metadata(number: int, content: bytes) -> Metadata:
    if number == 1:
        return open_digests(_metadata_of_format_1(content))
    document = Document.model_validate_json(content)
    for each in (document, *document.others):
        if number == 2 and isinstance(visits := each.study.get("visits"), dict):
            visits["dating"] = "exact"
    return open_digests(document.build())


def read_model(number: int, content: bytes, arrays: Mapping[str, Any]) -> TrainedModel:
    if number == 1:
        arrays = {_in_format_2(name): arrays[name] for name in arrays}
    metadata = read_metadata(number, content)
    model = TrainedModel(metadata, _read_predictor(metadata, arrays))
    return redacted(model) if number < 3 else model


def _read_predictor(metadata: Metadata, arrays: Mapping[str, Any]) -> Predictor:
    predictors = tuple(
        _read_horizon(each, SavedParts(arrays, horizon_prefix(position)))
        for position, each in enumerate((metadata, *metadata.others))
    )
    competing = None
    if "competing" in SavedParts(arrays):
        competing = CompetingRisk.from_parts(SavedParts(arrays, "competing/"), len(predictors))
    if competing is None and len(predictors) == 1:
        return predictors[0]
    return Prognosis(metadata.study.horizons, predictors, competing)


def _read_horizon(metadata: Metadata, saved: SavedParts) -> HorizonPredictor:
    rule = metadata.rule
    if unknown := [name for name in rule.classifiers if name not in REGISTRY]:
        raise ModelError(f"it needs the classifier {quoted(unknown[0])}, which is not installed")
    if rule.policy.sets:
        return ClassBlend.from_parts(saved, metadata)
    if "history" in saved:
        return HistoryBlend.from_parts(saved, metadata)
    return _PREDICTORS[rule.policy.decides_by].from_parts(saved, metadata)


def _metadata_of_format_1(content: bytes) -> Metadata:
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
    return vars(model_notices.lost_in_window(*map(int, re.findall(r"\d+", stored["message"])[:2])))


def _in_format_2(name: str) -> str:
    """Names were ``PART.FIELD``, ``CLASSIFIER.FIELD`` and ``CLASSIFIER.CALIBRATOR.FIELD``."""
    part, *calibrator, field = name.split(".")
    if part in _SHARED_PARTS:
        return f"{part}/{field}"
    if calibrator:
        return f"calibrators/{part}/{to_snake(calibrator[0])}/{field}"
    return f"classifiers/{part}/{'values' if field == 'shares' else field}"
