"""What the service says of its models, their versions and itself."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from reticent.schemas.features import Column
from reticent.schemas.group_figures import GroupFigures
from reticent.schemas.groups import Population
from reticent.schemas.history import HistoryUse
from reticent.schemas.notices import Notice
from reticent.schemas.predictions import Guarantee, Names, Source
from reticent.schemas.validation import Figures, Incidence, Sets, Zones


class Lineage(BaseModel):
    """How a refresh or a recalibration made this version from another."""

    parent: str
    basis: str
    """A digest of the rows and settings that it had to work with, sealed when it is saved."""
    check: str
    """What the check found, in words."""


@dataclass(frozen=True)
class Version:
    version: str
    current: bool
    created: str | None = None
    rule: str | None = None
    patients: int | None = None
    parent: Annotated[str | None, Field(description="The version that it was made from.")] = None
    check: Annotated[str | None, Field(description="What was found in making it.")] = None
    problem: Annotated[str | None, Field(description="Why it cannot be read.")] = None
    recalibrated: Annotated[bool, Field(description="Or else a parent was refreshed.")] = False


@dataclass(frozen=True)
class LocalFigures:
    """How a model did on a site's patients, none of whom had a part in its risks."""

    predicted: Annotated[float | None, Field(description="The mean risk.")]
    observed: Annotated[float | None, Field(description="The share of them with the outcome.")]
    slope: Annotated[float | None, Field(description="Of calibration. Under 1 is too extreme.")]
    brier: float | None
    auc: float | None
    answers: Annotated[Figures, Field(description="At the version's own thresholds.")]


@dataclass(frozen=True)
class Recalibrated:
    """What recalibrating to a site's patients changed. `after` is cross-validated."""

    patients: int
    before: LocalFigures
    after: LocalFigures


@dataclass(frozen=True, kw_only=True)
class Prevalence(Population):
    """The share of patients with the outcome that a model's risks assume.

    If `basis` is `site`, no outcome was seen there, and the model's figures are from before.
    """

    statement: Annotated[str, Field(description="The same, as a sentence.")]


@dataclass(frozen=True)
class CutoffsOfGroup:
    """The strictest of a patient's groups' cut-offs applies, at the model's own thresholds."""

    column: str
    name: Annotated[str, Field(description="`(missing)` is for a patient whose group is unknown.")]
    rule_out: Annotated[
        dict[str, float],
        Field(description="By class, the chance up to which it is ruled out in this group."),
    ]
    rule_in: Annotated[
        float | None, Field(description="Of two classes, the risk from which it is ruled in.")
    ]
    too_few: Annotated[
        tuple[str, ...],
        Field(description="Classes with too few patients in it to set a cut-off of its own."),
    ]


class ModelSummary(BaseModel):
    name: str
    version: str
    created: str
    description: str | None
    simulated: bool = Field(description="Whether the training patients were simulated.")
    classes: tuple[str, ...]
    positive_class: str | None = Field(description="Null with three classes or more.")
    rule: str
    threshold: float | None = Field(
        description="Used when a request names none. Null where the classes' differ."
    )
    thresholds: dict[str, float] = Field(default={}, description="The same, by class.")
    horizons: tuple[float, ...] = Field(default=(), description="In years, the default first.")


class ModelDetail(ModelSummary):
    population: str | None = Field(description="Whom it is for, in the study's words.")
    prevalence: Prevalence | None = Field(
        default=None, description="What its risks assume. Null with three classes or more."
    )
    intended_use: str | None
    target: str | None = Field(description="The outcome's column in the cohort.")
    outcome: str | None = Field(description="The positive class in the study's words.")
    wording: dict[str, str] = Field(description="The study's words for each class's answers.")
    ordered: bool = Field(default=False, description="Whether the `classes` are stages, in order.")
    sensitivity: float | None = Field(
        default=None,
        description="The study's target. With several classes, the share of each one's patients "
        "for whom it stays possible.",
    )
    names: Names | None = None
    estimate: str | None = Field(
        default=None, description="What an estimate is: chance, vote, distance or certified."
    )
    cutoffs: bool = Field(default=False, description="Whether thresholds are cut-offs on the risk.")
    weighted: bool = Field(
        default=False, description="Whether weights make validation's counts estimates."
    )
    censored: bool = Field(default=False, description="Whether any of those are for censoring.")
    horizon: float | None = Field(description="The years that the figures here are about.")
    incidence: Incidence | None = Field(default=None, description="In the training cohort.")
    lineage: Lineage | None = Field(description="If this version was made from another.")
    recalibration: Recalibrated | None = Field(
        default=None, description="If there was one, `validation` and `zones` are of its patients."
    )
    framework: str
    mondrian: bool
    pairs: list[Source]
    features: tuple[Column, ...]
    examples: list[dict[str, float | int | str | None]] = Field(
        description="The features of made-up patients. None is a row of the cohort."
    )
    history: HistoryUse | None = Field(default=None, description="Null if it uses none.")
    unused: tuple[str, ...] = Field(description="Left out by feature selection; need not be sent.")
    guarantee: Guarantee | None = Field(description="At the model's own threshold.")
    most_missing: int = Field(description="A patient missing more features is `missing_data`.")
    highest_estimate: float = Field(description="No patient can reach a higher threshold.")
    patients: int = Field(description="In the training cohort.")
    rows: dict[str, int] = Field(
        description="In the training cohort, by class, where that is known."
    )
    validation: list[Figures] = Field(description="Cross-validated by patient.")
    withheld_from: dict[str, float] = Field(
        default={},
        description="By class, the threshold from which it is never answered, since validation "
        "refuted it. `validation` and `zones` are from before that.",
    )
    zones: Zones | None = Field(default=None, description="At the model's own thresholds.")
    sets: Sets | None = Field(default=None, description="In their place, with several classes.")
    groups: tuple[GroupFigures, ...] = Field(
        default=(), description="Validation within each group, at the model's own thresholds."
    )
    group_cutoffs: tuple[CutoffsOfGroup, ...] = Field(
        default=(), description="If a sensitivity or a specificity holds in declared groups."
    )
    blends: bool = Field(
        default=False,
        description="Whether the pairs make one risk. Only then are there next tests.",
    )
    warnings: tuple[Notice, ...]
    seed: int
    libraries: dict[str, str]


class Refusal(BaseModel):
    name: str
    reason: str


class ModelList(BaseModel):
    models: list[ModelSummary]
    refused: list[Refusal] = Field(description="Models whose current version is not served.")


@dataclass(frozen=True)
class VersionList:
    versions: Annotated[list[Version], Field(description="Oldest first.")]


@dataclass(frozen=True)
class Validation:
    validation: Annotated[
        list[Figures],
        Field(description="At every hundredth from 0 to 1, and at the model's own threshold."),
    ]
    by_class: Annotated[
        list[Figures],
        Field(description="At thresholds that differ by class: its own, and a blend's cut-offs."),
    ]


class Live(BaseModel):
    status: Literal["live"] = "live"


class Ready(BaseModel):
    status: Literal["ready"] = "ready"
    models: int
    refused: int
