"""The models that an EHR can use."""

from dataclasses import dataclass

from reticent.api.errors import ApiError
from reticent.api.shelf import Shelf
from reticent.cohort.features import Column
from reticent.cohort.mapping import FhirMapping, Origin
from reticent.cohort.study import Study
from reticent.persistence.storage import SavedModel


@dataclass(frozen=True)
class Mapped:
    saved: SavedModel
    mapping: FhirMapping

    @property
    def study(self) -> Study:
        return self.saved.model.facts.study

    @property
    def origins(self) -> list[tuple[Column, Origin]]:
        """Without the features that selection left out, which are neither asked for nor read."""
        facts = self.saved.model.facts
        return self.mapping.origins([c for c in facts.columns if c.name not in facts.unused])

    @property
    def question(self) -> str:
        """The outcome with its time window."""
        return f"{self.mapping.outcome} {self.window}"

    @property
    def window(self) -> str:
        if (years := self.study.years_ahead) is None:
            return "at present"
        count, unit = (years, "year") if years >= 1 else (round(years * 365.25, 1), "day")
        return f"within {count:g} {unit}{'s' * (count != 1)}"

    def max_age(self, origin: Origin) -> str:
        limit = origin.max_age or self.mapping.max_age
        assert limit is not None
        return limit


def all_mapped(shelf: Shelf) -> list[Mapped]:
    models = shelf.catalogue.models.values()
    return [Mapped(saved, fhir) for saved in models if (fhir := saved.model.facts.study.fhir)]


def find_mapped(shelf: Shelf, name: str) -> Mapped:
    saved = shelf.current(name)
    if (mapping := saved.model.facts.study.fhir) is None:
        message = "This model's study has no [fhir]. GET /cds-services lists those that do."
        raise ApiError(404, "unmapped_model", message)
    return Mapped(saved, mapping)
