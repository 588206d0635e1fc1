"""What a model's outcomes are, as far as a report must be checked against them."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reticent.errors import ModelError
from reticent.model.trained import TrainedModel
from reticent.persistence.mappings import NamedMapping, current_mapping
from reticent.persistence.storage import load_model
from reticent.persistence.versions import model_folders
from reticent.records.audit.classes import RecordedClasses, class_columns, stored_classes
from reticent.study.fhir import DEATH, Events
from reticent.study.schema import Study
from reticent.study.visits import means_death
from reticent.text import fold

USUAL_DEATH = "competing"


class Meaning(NamedTuple):
    classes: RecordedClasses
    death: str | None
    """The ending that always means that the patient died, if there is one."""


Meanings = Callable[[str], Meaning | None]
"""By a model's name. None if it is not at hand."""


def meaning_of(model: TrainedModel, mapping: NamedMapping | None) -> Meaning:
    metadata = model.metadata
    classes = stored_classes(class_columns(metadata.outcome, model.thresholds(None)))
    if mapping and mapping.mapping.events:
        return Meaning(classes, _death_in_charts(mapping.mapping.events))
    return Meaning(classes, _death_in_study(metadata.study, classes.positive or ""))


def meanings_in(folder: Path) -> Meanings:
    def find(name: str) -> Meaning | None:
        with suppress(ModelError):
            if name in (entry.name for entry in model_folders(folder)):
                model = load_model(folder / name).model
                return meaning_of(model, current_mapping(folder / name, model.metadata))
        return None

    return find


def _death_in_charts(events: Events) -> str | None:
    if DEATH in events.event:
        return "event" if set(events.event) == {DEATH} else None
    return USUAL_DEATH if set(events.competing) <= {DEATH} else None


def _death_in_study(study: Study, positive: str) -> str | None:
    """Codes say nothing, but a competing event such as a transplant is plainly no death."""
    if study.visits:
        fatal, competing = study.visits.predicts_death, study.visits.competing
    else:
        coded = not _is_a_word(positive)
        fatal, competing = means_death(study.target or "" if coded else positive), study.competing
    if fatal:
        return "event"
    return USUAL_DEATH if all(map(means_death, filter(_is_a_word, competing))) else None


def _is_a_word(value: str) -> bool:
    plain = fold(value) in ("yes", "true", "event", "competing")
    return not plain and sum(map(str.isalpha, value)) > 1
