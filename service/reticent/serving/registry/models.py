"""The models that a worker serves, kept up with their folder, and why any did not load."""

import logging
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

from reticent.advice import without_flags
from reticent.errors import ModelError, listed, quoted
from reticent.persistence.mappings import NamedMapping, current_mapping
from reticent.persistence.storage import SavedModel, load_model
from reticent.persistence.versions import (
    MAPPINGS_FOLDER,
    RETIRED_FILE,
    current_version,
    find_version,
    model_folders,
)
from reticent.serving.errors import ApiError, invalid_field

logger = logging.getLogger("reticent")

_PINNED_VERSIONS = 8
_GONE, _RETIRED = "gone", "retired"


@dataclass(frozen=True)
class LoadedModels:
    models: dict[str, SavedModel] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    """A model is in both if it was being served when a version came that was refused."""
    marks: dict[str, object] = field(default_factory=dict)
    """What each folder looked like when it was read."""
    mappings: dict[str, NamedMapping] = field(default_factory=dict)
    """Of the models that an EHR can use."""

    def reloaded(self, folder: Path) -> Self:
        """Load the current version of each model that has changed; if none has, return self."""
        try:
            marks = {entry.name: _mark(entry) for entry in model_folders(folder)}
        except ModelError:
            if not self.models:
                raise
            marks = {}
        # A slip of the hand or a lost mount must not take a model from the clinic.
        marks |= dict.fromkeys(self.models.keys() - marks.keys(), _GONE)
        marks = {name: mark for name, mark in marks.items() if mark != _RETIRED}
        if marks == self.marks:
            return self
        models = {name: self.models[name] for name in marks if name in self.models}
        refused = {name: self.refused[name] for name in marks if name in self.refused}
        mappings = {name: self.mappings[name] for name in marks if name in self.mappings}
        for name in marks:
            if marks[name] == _GONE:
                refused[name] = (
                    f"The folder of model {quoted(name)} is gone. Its loaded version is served "
                    "until a restart. To stop serving a model, use `reticent retire`."
                )
            elif marks[name] != self.marks.get(name):
                try:
                    models[name] = replace(load_model(folder / name), name=name)
                    refused.pop(name, None)
                    mappings.pop(name, None)
                    if mapping := current_mapping(folder / name, models[name].model.metadata):
                        mappings[name] = mapping
                except ModelError as error:
                    refused[name] = str(error)
        return type(self)(dict(sorted(models.items())), refused, marks, mappings)


def _mark(folder: Path) -> object:
    """With the files' sizes and times, so that a version caught half copied is tried again."""
    try:
        if (folder / RETIRED_FILE).exists():
            return _RETIRED
        version = folder / current_version(folder)
        files = [*version.iterdir(), *(folder / MAPPINGS_FOLDER).glob("*.json")]
        return {file: (file.stat().st_size, file.stat().st_ctime_ns) for file in files}
    except (OSError, ModelError) as error:
        return str(error)


class ModelRegistry:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.loaded = LoadedModels()
        self._load = lru_cache(_PINNED_VERSIONS)(load_model)
        self.reload()

    def reload(self) -> None:
        """Swap in what has changed. A request keeps the version that it started with."""
        before, after = self.loaded, self.loaded.reloaded(self.folder)
        self.loaded = after
        for name, saved in after.models.items():
            if name not in before.models or before.models[name].version != saved.version:
                origin = " (simulated patients)" if saved.model.metadata.study.simulated else ""
                logger.info("Serving model %r, version %s%s", name, saved.version, origin)
        for name in before.models.keys() - after.models.keys():
            logger.info("Model %r is retired", name)
        for name, reason in after.refused.items():
            if before.refused.get(name) != reason:
                logger.error("%s", reason)

    def require_models(self) -> None:
        if not self.loaded.models:
            raise ApiError(503, "not_ready", "No model is loaded. GET /models lists any refused.")

    def current(self, name: str | None) -> SavedModel:
        loaded = self.loaded
        models = loaded.models
        if name in models:
            return models[name]
        if name in loaded.refused:
            raise ApiError(503, "model_refused", without_flags(loaded.refused[name]))
        self.require_models()
        if name is not None:
            raise ApiError(404, "unknown_model", f"No such model. Loaded: {listed(models)}.")
        if len(models) > 1:
            raise invalid_field("model", f"name one of the loaded models, {listed(models)}")
        return next(iter(models.values()))

    def find(self, name: str | None, version: str | None = None) -> SavedModel:
        """As ``current``, or else the version asked for, which may have to be read from disk."""
        if version is None or name not in self.loaded.refused:
            saved = self.current(name)
            if version is None or version == saved.version:
                return saved
            name = saved.name
        try:
            version = find_version(self.folder / name, version)
        except ModelError as error:
            raise ApiError(404, "unknown_version", str(error)) from None
        try:
            return replace(self._load(self.folder / name / version), name=name)
        except ModelError as error:
            raise ApiError(503, "model_refused", without_flags(str(error))) from None
