"""The models that an EHR can use."""

from dataclasses import dataclass

from reticent.persistence.mappings import FROM_THE_STUDY
from reticent.persistence.storage import SavedModel
from reticent.schemas.features import Column
from reticent.serving.errors import ApiError
from reticent.serving.registry.models import ModelRegistry
from reticent.study.fhir import FhirMapping, Origin
from reticent.study.schema import Study
from reticent.wording.numbers import span_of


@dataclass(frozen=True)
class Mapped:
    saved: SavedModel
    mapping: FhirMapping
    name: str = FROM_THE_STUDY
    """The mapping's."""

    @property
    def study(self) -> Study:
        return self.saved.model.metadata.study

    @property
    def origins(self) -> list[tuple[Column, Origin]]:
        """Without the features that selection left out, which are neither asked for nor read."""
        metadata = self.saved.model.metadata
        return self.mapping.origins([c for c in metadata.columns if c.name not in metadata.unused])

    @property
    def reads_not_done(self) -> bool:
        """Whether the lack of some Observation counts as a test that was not done."""
        model = self.saved.model
        names = {model.metadata.columns[feature].name for feature in model.predictor.indicated}
        return any(origin.codes and column.name in names for column, origin in self.origins)

    @property
    def question(self) -> str:
        """The outcome with its time window."""
        return f"{self.mapping.outcome} {self.window}"

    @property
    def window(self) -> str:
        years = self.study.years_ahead
        return f"within {span_of(years)}" if years else "at present"

    def max_age(self, origin: Origin) -> str:
        limit = origin.max_age or self.mapping.max_age
        assert limit is not None
        return limit


def all_mapped(registry: ModelRegistry) -> list[Mapped]:
    loaded = registry.loaded
    named = sorted(loaded.mappings.items())
    return [Mapped(loaded.models[model], own.mapping, own.name) for model, own in named]


def find_mapped(registry: ModelRegistry, name: str, horizon: float | None = None) -> Mapped:
    registry.current(name)
    loaded = registry.loaded  # once, so that the version and its mapping belong together
    if own := loaded.mappings.get(name):
        return Mapped(loaded.models[name].at(horizon), own.mapping, own.name)
    if name in loaded.refused:
        raise ApiError(503, "model_refused", loaded.refused[name])
    message = "This model has no FHIR mapping. GET /cds-services lists those that do."
    raise ApiError(404, "unmapped_model", message)
