"""The models that a worker serves, kept up with their folder."""

import logging
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from reticent.errors import ModelError, listed
from reticent.persistence.storage import SavedModel, load_model
from reticent.persistence.versions import find_version
from reticent.serving.errors import ApiError, field_problem, invalid_request
from reticent.serving.registry.loaded_models import LoadedModels

logger = logging.getLogger("reticent")

_PINNED_VERSIONS = 8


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
            raise ApiError(503, "model_refused", loaded.refused[name])
        self.require_models()
        if name is not None:
            raise ApiError(404, "unknown_model", f"No such model. Loaded: {listed(models)}.")
        if len(models) > 1:
            problem = field_problem(["model"], f"name one of the loaded models, {listed(models)}")
            raise invalid_request([problem])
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
            raise ApiError(503, "model_refused", str(error)) from None
