"""The features by class (Pereira 2020, Table 2), and in development beside validation.

They describe the patients who were enrolled, so no sampling weight applies to them.
"""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Floats, Labels
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.evaluation.measures.people import people_of, unit_of
from reticent.model.trained import TrainedModel
from reticent.schemas.features import Column
from reticent.text import as_text

_SKEWED = 1.0


@dataclass(frozen=True)
class Spread:
    """Of a number."""

    mean: float
    sd: float
    median: float
    quartiles: tuple[float, float] | None = None
    """A saved model does not keep them."""


@dataclass(frozen=True)
class Share:
    """Of one level of a category, among those who have a value."""

    share: float
    count: int | None = None


Summary = Spread | Share


def levels_of(column: Column, values: Floats) -> dict[float, str]:
    """The levels to list: none for a measurement, and only the second of two."""
    distinct = np.unique(values[~np.isnan(values)]).tolist()
    if column.type == "categorical":
        levels = {value: as_text(column.spelt(value)) for value in distinct}
    else:
        levels = {value: as_text(value) for value in distinct} if len(distinct) == 2 else {}
    return dict(list(levels.items())[len(levels) == 2 :])


def summarise(values: Floats, level: float | None = None) -> Summary | None:
    known = values[~np.isnan(values)]
    if level is not None:
        hits = known == level
        return Share(float(hits.mean()), int(hits.sum())) if len(known) else None
    if len(known) < 2:
        return None
    lower, median, upper = np.quantile(known, [0.25, 0.5, 0.75]).tolist()
    return Spread(float(known.mean()), float(known.std(ddof=1)), median, (lower, upper))


def is_skewed(values: Floats) -> bool:
    """Whether a mean would mislead: the skewness is beyond 1 either way."""
    known = values[~np.isnan(values)]
    if len(known) < 3 or not (sd := known.std()):
        return False
    return bool(abs((((known - known.mean()) / sd) ** 3).mean()) > _SKEWED)


def standardised_difference(first: Summary | None, second: Summary | None) -> float | None:
    """The second mean less the first, in the root of their mean variance (Austin 2009)."""
    if first is None or second is None:
        return None
    (mean, variance), (other, its_variance) = (
        (each.mean, each.sd**2)
        if isinstance(each, Spread)
        else (each.share, each.share - each.share**2)
        for each in (first, second)
    )
    spread = float(np.sqrt((variance + its_variance) / 2))
    return (other - mean) / spread if spread else None


@dataclass(frozen=True)
class Line:
    """A number, or one level of a category, in each group of patients."""

    level: str | None
    figures: tuple[Summary | None, ...]


@dataclass(frozen=True)
class Characteristic:
    column: Column
    lines: list[Line]
    skewed: bool
    missing: tuple[int | None, ...]
    """In each group."""
    p_value: float | None = None


@dataclass(frozen=True)
class Contrast:
    """Each pair is of the development patients, and then of the validation patients."""

    rows: tuple[int, int]
    outcomes: dict[int, tuple[Share, Share]]
    """Of the positive class, or of each of several. With follow-up, they allow for all weights."""
    follow_up: tuple[Summary | None, Summary | None]
    features: list[Characteristic]
    unit: str = "patients"
    """What the ``rows`` are."""


def describe_cohort(cohort: Cohort) -> list[Characteristic]:
    """Describe each patient at their first visit: all together, and then by class."""
    people, found = people_of(cohort), []
    for column, values in zip(people.columns, people.values.T, strict=True):
        tested, levels = people.known & ~np.isnan(values), levels_of(column, values)
        p_value = _p_value(values[tested], people.labels[tested], categories=bool(levels))
        found.append(_describe(column, levels, _by_class(values, people), p_value))
    return found


def describe_attendance(cohort: Cohort) -> dict[str, list[Summary | None]]:
    """The same groups' visits and follow-up, if a patient may have several visits."""
    if unit_of(cohort) == "patients":
        return {}
    people = people_of(cohort)
    visits = np.bincount(cohort.patients)[people.patients]
    found = {"visits per patient": visits.astype(np.float64)}
    if cohort.outcome.dates_events:
        found["years of follow-up"] = people.observed.years
    return {name: list(map(summarise, _by_class(each, people))) for name, each in found.items()}


def _by_class(values: Floats, cohort: Cohort) -> list[Floats]:
    labels = range(len(cohort.classes))
    return [values, *(values[cohort.known & (cohort.labels == label)] for label in labels)]


def describe_follow_up(cohort: Cohort) -> Summary | None:
    """The years to the event, to a competing event or to the last contact."""
    return summarise(cohort.observed.years) if cohort.outcome.dates_events else None


def contrast_cohorts(home: Cohort, other: Cohort) -> Contrast:
    home, other = people_of(home), people_of(other)
    features = [
        _describe(column, levels_of(column, np.concatenate(groups)), groups)
        for column, *groups in zip(home.columns, home.values.T, other.values.T, strict=True)
    ]
    return Contrast(
        (len(home.labels), len(other.labels)),
        {label: (share, _outcomes(other)[label]) for label, share in _outcomes(home).items()},
        (describe_follow_up(home), describe_follow_up(other)),
        features,
    )


def contrast_with_model(model: TrainedModel, other: Cohort) -> Contrast:
    """A saved model keeps no table, but its encoder has the means and medians that it learnt.

    If those are of every visit, they stand beside every visit here, since patients age.
    """
    metadata, encoder, features = model.metadata, model.predictor.encoder, []
    of_visits = metadata.row_count > metadata.patients
    other = other if of_visits else people_of(other)
    for position, (column, values) in enumerate(zip(other.columns, other.values.T, strict=True)):
        levels = levels_of(column, values)
        if column.type == "categorical":
            levels = levels_of(column, np.arange(len(column.categories), dtype=np.float64))
        elif levels and not np.isin(values[~np.isnan(values)], (0, 1)).all():
            levels = {}
        named: dict[float | None, str | None] = {**levels} or {None: None}  # type: ignore[dict-item]
        lines = [
            Line(name, (_learnt(encoder, position, column, level), summarise(values, level)))
            for level, name in named.items()
        ]
        missing = None, int(np.isnan(values).sum())
        features.append(Characteristic(column, lines, not levels and is_skewed(values), missing))
    rows, outcomes = metadata.row_count, {}
    estimated = rows > sum(metadata.rows.values()) or (metadata.sampled and metadata.incidence)
    for label, here in _outcomes(other).items():
        events = metadata.rows[metadata.classes[label]]
        share = metadata.incidence.event if metadata.incidence else events / rows
        outcomes[label] = (
            Share(share, None if estimated else events),
            here,
        )
    return Contrast(
        (rows, len(other.labels)),
        outcomes,
        (None, describe_follow_up(other)),
        features,
        "visits" if of_visits else "patients",
    )


def _learnt(encoder: Encoder, feature: int, column: Column, level: float | None) -> Summary | None:
    encoded = np.flatnonzero(encoder.sources == feature)
    if not len(encoded):
        return None
    centres = encoder.centres[encoded]
    if level is None:
        sd = float(encoder.scales[encoded[0]] * encoder.varies[encoded[0]])
        return Spread(float(centres[0]), sd, float(encoder.fills[feature]))
    if column.type == "numeric":
        return Share(float(centres[0])) if 0 <= centres[0] <= 1 else None
    indicated = centres[encoder.levels[encoded] == level]  # of two levels, only one has a column
    return Share(float(indicated[0] if len(indicated) else 1 - centres.sum()))


def _outcomes(cohort: Cohort) -> dict[int, Share]:
    """Under censoring the share is an estimate, and the events that were seen do not give it."""
    found, rows = {}, len(cohort.labels)
    estimated = (
        cohort.weights is not None if cohort.outcome.dates_events else not cohort.known.all()
    )
    for contrast in cohort.contrasts:
        name = contrast.outcome.positive
        events = cohort.class_rows[name]
        share = Share(contrast.prevalence) if estimated else Share(events / rows, events)
        found[cohort.classes.index(name)] = share
    return found


def _describe(
    column: Column, levels: dict[float, str], groups: list[Floats], p_value: float | None = None
) -> Characteristic:
    """Whether a feature is skewed is judged in the first group."""
    lines = [
        Line(name, tuple(summarise(values, level) for values in groups))
        for level, name in levels.items()
    ] or [Line(None, tuple(map(summarise, groups)))]
    missing = tuple(int(np.isnan(values).sum()) for values in groups)
    return Characteristic(column, lines, not levels and is_skewed(groups[0]), missing, p_value)


def _p_value(values: Floats, labels: Labels, *, categories: bool) -> float | None:
    from scipy.stats import chi2_contingency, kruskal, mannwhitneyu
    from scipy.stats.contingency import crosstab

    if len(np.unique(values)) < 2 or len(np.unique(labels)) < 2:
        return None
    if categories:
        return float(chi2_contingency(crosstab(values, labels).count).pvalue)
    groups = [values[labels == label] for label in np.unique(labels)[::-1]]
    return float((mannwhitneyu if len(groups) == 2 else kruskal)(*groups).pvalue)
