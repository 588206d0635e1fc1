"""Risks in service beside what happened: by the size of the risk, and over time."""

import numpy as np

from reticent.arrays import Floats, Ints
from reticent.metrics.answers import as_rate, count_answers
from reticent.monitoring.accuracy import Judged
from reticent.schemas.monitoring import PeriodGroup, RiskGroup
from reticent.schemas.validation import Rate

_LEAST_IN_A_GROUP, _MOST_GROUPS = 15, 10


def by_risk(judged: Judged, risks: Floats) -> list[RiskGroup]:
    """Group the patients by tenths of risk, or by fewer while there are few of them."""
    rows = _comparable(judged, risks)
    count = min(len(rows) // _LEAST_IN_A_GROUP, _MOST_GROUPS)
    parts = np.array_split(rows[risks[rows].argsort(kind="stable")], count) if count else []
    return [RiskGroup(*_figures(judged, risks, part)) for part in parts]


def by_period(judged: Judged, risks: Floats, assessed: Floats) -> list[PeriodGroup]:
    """``assessed`` is in seconds since 1970. A period with too few patients is left out."""
    if not len(rows := _comparable(judged, risks)):
        return []
    months = assessed[rows].astype("datetime64[s]").astype("datetime64[M]").astype(np.intp)
    most = min(len(rows) // _LEAST_IN_A_GROUP, _MOST_GROUPS)
    step = next((step for step in (1, 3) if np.ptp(months) // step < most), 12)
    starts = months // step * step
    parts = ((start, rows[starts == start]) for start in np.unique(starts).tolist())
    return [
        PeriodGroup(*_figures(judged, risks, part), np.datetime64(start, "M").item())
        for start, part in parts
        if len(part) >= _LEAST_IN_A_GROUP
    ]


def _comparable(judged: Judged, risks: Floats) -> Ints:
    return np.flatnonzero((judged.positions == 0) & ~np.isnan(risks))


def _figures(judged: Judged, risks: Floats, rows: Ints) -> tuple[int, float, Rate]:
    everyone, each = np.ones(len(rows), dtype=bool), np.arange(len(rows))
    found = count_answers(everyone, judged.labels[rows], each, judged.weights[rows])
    # The same weights on both sides, or censoring that depends on features would part them.
    weights = judged.weights[rows] if judged.weights[rows].any() else None
    return len(rows), float(np.average(risks[rows], weights=weights)), as_rate(found)
