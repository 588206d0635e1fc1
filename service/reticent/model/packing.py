"""A model as bytes: JSON and plain arrays, never a pickle.

Each fitted part is a dataclass of arrays and numbers, stored field by field. Which class a part is
comes from the tables of classifiers and methods, never from the file.
"""

import io
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from reticent.classifiers import CLASSIFIERS
from reticent.cohort.encoding import Encoder
from reticent.errors import ModelError
from reticent.model.calibration import Calibration, CalibratorKey, calibrator_keys
from reticent.model.facts import Facts
from reticent.model.fit import Fit
from reticent.model.guards import Guards, Spread
from reticent.model.refits import TrainingRows, Transduction
from reticent.model.trained import TrainedModel

FACTS_FILE = "model.json"
ARRAYS_FILE = "arrays.npz"
MAX_FILE_BYTES = 2**30

# Only arrays that are one value throughout pack this well.
_MOST_PACKING, _HARMLESS_BYTES = 500, 16 * 2**20

Part = TypeVar("Part")


def pack(model: TrainedModel) -> dict[str, bytes]:
    """Return each file's content, by name."""
    arrays: dict[str, Any] = {
        f"{name}.{field.name}": np.asarray(getattr(part, field.name))
        for name, part in _parts(model)
        for field in fields(part)
    }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    if _oversized(buffer.getvalue()):
        raise ModelError(
            "The model is too large to be loaded again. Use fewer features, or lower max_rows, "
            "n_estimators or max_leaf_nodes."
        )
    facts = model.facts.model_dump_json(indent=1).encode()
    return {FACTS_FILE: facts, ARRAYS_FILE: buffer.getvalue()}


def unpack(files: Mapping[str, bytes]) -> TrainedModel:
    facts = Facts.model_validate_json(files[FACTS_FILE])
    rule = facts.rule
    if _oversized(files[ARRAYS_FILE]):
        raise ValueError("the arrays unpack to more than any model does")
    with np.load(io.BytesIO(files[ARRAYS_FILE]), allow_pickle=False) as arrays:
        fit = Fit(
            _build(Encoder, "encoder", arrays),
            _build(Spread, "spread", arrays),
            {name: _build(CLASSIFIERS[name].scorer, name, arrays) for name in rule.classifiers},
            _transduction(facts, arrays),
        )
        calibrators = {k: _build(k[1], _name(k), arrays) for k in calibrator_keys(rule.pairs)}
        calibration = Calibration(rule.pairs, calibrators, _build(Guards, "guards", arrays))
    return TrainedModel(facts, fit, calibration)


def _oversized(arrays: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(arrays)) as archive:
        size = sum(member.file_size for member in archive.infolist())
    return size > min(MAX_FILE_BYTES, max(_HARMLESS_BYTES, _MOST_PACKING * len(arrays)))


def _parts(model: TrainedModel) -> Iterator[tuple[str, Any]]:
    yield "encoder", model.fit.encoder
    yield "spread", model.fit.spread
    yield "guards", model.calibration.guards
    if model.fit.transduction:
        yield "training", model.fit.transduction.training
    yield from model.fit.scorers.items()
    yield from ((_name(key), part) for key, part in model.calibration.calibrators.items())


def _transduction(facts: Facts, arrays: Mapping[str, Any]) -> Transduction | None:
    if "training.rows" not in arrays:
        return None
    training = _build(TrainingRows, "training", arrays)
    # The settings of the day it was trained, whatever the defaults have since become.
    study = facts.study.model_copy(update={"classifiers": facts.classifiers})
    return Transduction.of(training.rows, training.labels, study, facts.rule)


def _name(key: CalibratorKey) -> str:
    classifier, kind = key
    return f"{classifier}.{kind.__name__}"


def _build(kind: type[Part], name: str, arrays: Mapping[str, Any]) -> Part:
    stored = {field.name: arrays[f"{name}.{field.name}"] for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{field: array if array.ndim else array.item() for field, array in stored.items()})
