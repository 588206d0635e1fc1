"""All the models in a folder: those that loaded, and why the others did not."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from reticent.errors import ModelError, quoted
from reticent.persistence.mappings import NamedMapping, current_mapping
from reticent.persistence.storage import SavedModel, load_model
from reticent.persistence.versions import (
    MAPPINGS_FOLDER,
    RETIRED_FILE,
    current_version,
    model_folders,
)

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
