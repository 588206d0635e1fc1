"""A study's keys as Python's keyword arguments, for editors to complete and check.

docs/reference/study.md says what each means. A test holds them to the fields of ``Study``.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from reticent.schemas.thresholds import Threshold
from reticent.study.durations import TimeUnit

Names = str | Sequence[str]
Values = str | float | Sequence[str | float]
Section = Mapping[str, Any]


class _Labels(TypedDict, total=False):
    target: str | None
    positive: str | float | None
    merge: Mapping[Any, Any] | Names
    follow_up: str | None
    start: str | None
    time_unit: TimeUnit | None
    date_format: str | None
    competing: Values
    id: str | None
    keep: Names
    missing: Values
    decimal: Literal[".", ","] | None
    bounds: Literal["limit"] | None
    prevalence: float | None
    sample_weight: str | None


class SiteSettings(_Labels, total=False):
    """How another site's table differs from the one that a model was trained on."""

    sheet: str | None
    encoding: str | None
    baseline_event: str | None
    outcome_event: str | None
    repeats: Literal["first", "last"] | None


class ValidationSettings(SiteSettings, total=False):
    horizon: float | None
    threshold: Threshold | None
    subgroups: Names


class _Training(_Labels, total=False):
    description: str | None
    population: str | None
    intended_use: str | None
    simulated: bool
    dictionary: str | Path | None
    order: Sequence[Any] | str
    horizon: float | Sequence[float] | None
    reporting_lag: str | None
    drop: Names
    categorical: Names
    features: Mapping[str, Section]
    include: Mapping[str, Section]
    subgroups: Names
    rule: Names
    framework: Literal["cross", "inductive", "transductive"]
    mondrian: bool
    select_features: bool
    tune: bool
    folds: int
    calibration_share: float
    certification_share: float
    seed: int
    classifiers: Mapping[str, Section]
    score: str | None
    equation: Section | None
    estimator: Any
    threshold: Threshold | None
    sensitivity: float | None
    specificity: float | None
    refresh: Section
    fhir: Section | None


class StudySettings(SiteSettings, _Training, total=False):
    """Every key of a study."""

    data: str | Path | None
    visits: Section | None


class EstimatorSettings(_Training, total=False):
    """The keys that mean something where ``X`` and ``y`` stand for the table, and ``jobs``."""

    jobs: int | None
