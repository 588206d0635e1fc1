"""All the models in a folder: those that loaded, and why the others did not."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from reticent.errors import ModelError
from reticent.model.storage import SavedModel, load_model


@dataclass(frozen=True)
class Catalogue:
    models: dict[str, SavedModel] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Load the newest version of each model. One that is refused does not stop the rest."""
        catalogue = cls()
        for entry in model_folders(folder):
            try:
                catalogue.models[entry.name] = replace(load_model(entry), name=entry.name)
            except ModelError as error:
                catalogue.refused[entry.name] = str(error)
        return catalogue


def model_folders(folder: Path) -> list[Path]:
    try:
        entries = sorted(entry for entry in folder.iterdir() if entry.is_dir())
    except OSError as error:
        raise ModelError(f"Cannot read the models folder {folder}: {error.strerror}.") from None
    return [e for e in entries if not e.name.startswith(".") and e.name != "lost+found"]
