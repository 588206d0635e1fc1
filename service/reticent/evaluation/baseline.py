"""The features by class, and their gaps (Pereira 2020, Table 2)."""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.cohort.cohort import Cohort
from reticent.schemas.features import Column
from reticent.text import as_text


@dataclass(frozen=True)
class Line:
    """A mean and standard deviation, or a level's count and share, for each class."""

    level: str | None
    figures: tuple[tuple[float, float] | None, ...]


@dataclass(frozen=True)
class Characteristic:
    column: Column
    lines: list[Line]
    missing: int
    p_value: float | None


def describe_cohort(cohort: Cohort, seed: int) -> list[Characteristic]:
    """Describe the rows of known class. Tests take one from each patient, to be independent."""
    gaps, cohort = np.isnan(cohort.values).sum(axis=0).tolist(), cohort.take(cohort.known)
    shuffled = np.random.default_rng(seed).permutation(len(cohort.labels))
    sample = shuffled[np.unique(cohort.patients[shuffled], return_index=True)[1]]
    found = []
    for column, values, missing in zip(cohort.columns, cohort.values.T, gaps, strict=True):
        known = ~np.isnan(values)
        levels = _levels(column, values[known])
        tested = sample[known[sample]]
        found.append(
            Characteristic(
                column,
                _lines(levels, [values[known & (cohort.labels == label)] for label in (0, 1)]),
                missing,
                _p_value(values[tested], cohort.labels[tested], categories=bool(levels)),
            )
        )
    return found


def _levels(column: Column, values: Floats) -> dict[float, str]:
    distinct = np.unique(values).tolist()
    if column.type == "categorical":
        return {value: column.categories[int(value)] for value in distinct}
    return {value: as_text(value) for value in distinct} if len(distinct) == 2 else {}


def _lines(levels: dict[float, str], classes: list[Floats]) -> list[Line]:
    if not levels:
        spreads = ((float(v.mean()), float(v.std(ddof=1))) if len(v) > 1 else None for v in classes)
        return [Line(None, tuple(spreads))]
    lines = []
    for value, name in list(levels.items())[len(levels) == 2 :]:
        hits = [values == value for values in classes]
        counts = ((float(own.sum()), float(own.mean())) if len(own) else None for own in hits)
        lines.append(Line(name, tuple(counts)))
    return lines


def _p_value(values: Floats, labels: Bools, *, categories: bool) -> float | None:
    from scipy.stats import chi2_contingency, mannwhitneyu
    from scipy.stats.contingency import crosstab

    if len(np.unique(values)) < 2 or len(np.unique(labels)) < 2:
        return None
    if categories:
        return float(chi2_contingency(crosstab(values, labels).count).pvalue)
    return float(mannwhitneyu(values[labels], values[~labels]).pvalue)
