"""Where a chart holds each feature, and the models that an EHR can use."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

from reticent.model.wording import facts_of
from reticent.persistence.mappings import FROM_THE_STUDY
from reticent.persistence.storage import SavedModel
from reticent.schemas.features import Column
from reticent.serving.errors import ApiError
from reticent.serving.registry.models import ModelRegistry
from reticent.study.durations import seconds_in
from reticent.study.fhir import FhirMapping, Origin
from reticent.study.schema import Study
from reticent.wording.names import capitalised


@dataclass(frozen=True)
class Sources:
    """A mapping with the columns that it fills. That is enough to read a chart, with no model."""

    mapping: FhirMapping
    columns: Sequence[Column]
    reads_not_done: bool = False
    """Whether the lack of some Observation counts as a test that was not done."""

    @cached_property
    def origins(self) -> list[tuple[Column, Origin]]:
        return self.mapping.origins(self.columns)

    @cached_property
    def longest_age(self) -> float:
        """In seconds, of any Observation that is current."""
        ages = (seconds_in(self.max_age(origin)) for _, origin in self.origins if origin.codes)
        return max(ages, default=0.0)

    def matters_since(self, now: datetime) -> datetime:
        """An Observation from before this says nothing of the current values."""
        if self.reads_not_done:  # a stale result must be seen, or it would pass for none
            return datetime.min.replace(tzinfo=UTC)
        return now - timedelta(seconds=self.longest_age)

    def max_age(self, origin: Origin) -> str:
        limit = origin.max_age or self.mapping.max_age
        assert limit is not None
        return limit


@dataclass(frozen=True)
class Mapped:
    saved: SavedModel
    mapping: FhirMapping
    name: str = FROM_THE_STUDY
    """The mapping's."""

    @property
    def study(self) -> Study:
        return self.saved.model.metadata.study

    @cached_property
    def sources(self) -> Sources:
        """Without the features that selection left out, which are neither asked for nor read."""
        model = self.saved.model
        columns = [c for c in model.metadata.columns if c.name not in model.metadata.unused]
        indicated = {model.metadata.columns[feature].name for feature in model.predictor.indicated}
        origins = self.mapping.origins(columns)
        reads_not_done = any(o.codes and column.name in indicated for column, o in origins)
        return Sources(self.mapping, columns, reads_not_done)

    @property
    def origins(self) -> list[tuple[Column, Origin]]:
        return self.sources.origins

    @property
    def repeated(self) -> list[tuple[Column, Origin]]:
        """The features whose earlier values count."""
        use = self.saved.model.metadata.history
        return [(column, o) for column, o in self.origins if use and column.name in use.features]

    @property
    def history_origins(self) -> list[tuple[Column, Origin]]:
        """Those of them whose earlier values a chart holds, as Observations."""
        return [(column, origin) for column, origin in self.repeated if origin.codes]

    @property
    def look_back(self) -> float:
        """In years from the current visit."""
        use = self.saved.model.metadata.history
        return use.look_back if use else 0.0

    @property
    def longest_age(self) -> float:
        return self.sources.longest_age

    def matters_since(self, now: datetime) -> datetime:
        return self.sources.matters_since(now)

    @property
    def question(self) -> str:
        """The outcome with its time window."""
        metadata = self.saved.model.metadata
        names = facts_of(metadata, metadata.thresholds, self.mapping).names
        return names.event + names.within

    def title(self, outcome: str) -> str:
        """What is assessed, given the words for the outcome. Several classes have no one risk."""
        several = self.saved.model.metadata.rule.policy.sets
        return capitalised(outcome) if several else f"Risk of {outcome}"

    def max_age(self, origin: Origin) -> str:
        return self.sources.max_age(origin)


def all_mapped(registry: ModelRegistry) -> list[Mapped]:
    loaded = registry.loaded
    named = sorted(loaded.mappings.items())
    return [Mapped(loaded.models[model], found.mapping, found.name) for model, found in named]


def find_mapped(registry: ModelRegistry, name: str, horizon: float | None = None) -> Mapped:
    registry.current(name)
    loaded = registry.loaded  # once, so that the version and its mapping belong together
    if found := loaded.mappings.get(name):
        return Mapped(loaded.models[name].at(horizon), found.mapping, found.name)
    if name in loaded.refused:
        raise ApiError(503, "model_refused", loaded.refused[name])
    message = "This model has no FHIR mapping. GET /cds-services lists those that do."
    raise ApiError(404, "unmapped_model", message)
