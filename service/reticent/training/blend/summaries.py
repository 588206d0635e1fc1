"""Learning which features repeat from visit to visit, and how their histories are summarised."""

import numpy as np

from reticent.arrays import Bools, Floats, Ints, effective, sigmoid
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.inputs.histories import Histories
from reticent.metrics.logistic import fit_logistic
from reticent.model.blend.preprocessing import LIMIT, Scaler
from reticent.model.blend.summaries import Summaries

LEAST_PATIENTS = 20
"""In whom a feature changed, for its history to be tried."""

_MOST_FEATURES = 8  # each costs two columns, and so both accuracy and time
_MOST_ROWS = 20_000
_CLOCKLIKE = 0.5  # changes that differ less than this share of their size are time passing
_FINE = 8  # steps of a feature's resolution in its usual change, for a tie to be no chance
_STRAY = 0.03  # the share of changes that may be slips of the pen
_MANY_TIES = 0.15
_PENALTY = 3.0


def fit_summaries(cohort: Cohort, encoder: Encoder) -> Summaries:
    """Summarise those of the encoder's features that repeat, or the most promising of many."""
    histories = cohort.histories
    if histories is None or not (histories.counts > 0).any():
        return Summaries.none()
    later = np.flatnonzero(histories.counts > 0)
    later = later[:: -(-len(later) // _MOST_ROWS)]
    gaps = histories.now[later] - histories.times[histories.stops[later] - 1]
    found = {
        feature: _is_carried(changes)
        for feature in _candidates(cohort, encoder)
        for changes, years in [_changes(histories[later], feature)]
        if _repeats(changes, years, cohort.patients[later])
    }
    if not found:
        return Summaries.none()
    features = np.array(list(found), dtype=np.intp)
    categorical = np.array([cohort.columns[n].type == "categorical" for n in found])
    values = cohort.values[:, features].clip(-1e100, 1e100)
    centres, scales = np.nanmean(values, axis=0), np.nanstd(values, axis=0).clip(1e-100)
    lengths = histories.lengths[later]
    summaries = Summaries(
        features,
        centres,
        scales,
        Scaler.fit((values - centres) / scales).powers,
        categorical,
        np.array(list(found.values())) & ~categorical,
        usual_gap=float(np.median(gaps)),
        look_back=_rounded_up(float(np.quantile(lengths, 0.99))),
    )
    if len(features) > _MOST_FEATURES:
        return summaries.only(_most_promising(summaries, cohort, encoder))
    return summaries


def _candidates(cohort: Cohort, encoder: Encoder) -> list[int]:
    """Numbers, and features of two categories. In order of name, as the encoder has them."""
    features = dict.fromkeys(encoder.sources[encoder.varies].tolist())
    return [n for n in features if len(cohort.columns[n].categories) in (0, 2)]


def _changes(histories: Histories, feature: int) -> tuple[Floats, Floats]:
    """Return each row's change since the feature was last measured, or NaN, and the years since."""
    cells = histories.visits[:, feature]
    measured = np.where(np.isnan(cells), -1, np.arange(len(cells)))
    last = np.maximum.accumulate(measured)[histories.stops - 1]
    changes = np.where(
        last >= histories.starts, histories.current[:, feature] - cells[last], np.nan
    )
    return changes.clip(-1e100, 1e100), histories.now - histories.times[last]


def _repeats(changes: Floats, years: Floats, patients: Ints) -> bool:
    """Sex never changes, and an age or a visit's number only says that time has passed."""
    known = ~np.isnan(changes)
    changes, years, patients = changes[known], years[known], patients[known]
    if len(np.unique(patients[changes != 0])) < LEAST_PATIENTS:
        return False
    if np.mean(changes < 0) > _STRAY * np.mean(changes != 0):
        return True
    changes, years = changes[changes >= 0], years[changes >= 0]  # the falls are slips
    usual = changes <= np.quantile(changes, 1 - _STRAY)
    changes, years = changes[usual], years[usual]
    rates = (np.ones(len(years)), years)
    misses = (changes - rate * (rate @ changes) / (rate @ rate) for rate in rates)
    whole_years = np.abs(changes - years).max() <= 1 and not (changes % 1).any()
    steady = min(map(np.linalg.norm, misses)) < _CLOCKLIKE * np.linalg.norm(changes)
    return not (steady or (whole_years and np.isclose(changes.sum(), years.sum(), rtol=0.1)))


def _is_carried(changes: Floats) -> bool:
    """A score of 25 may well repeat, but a finely measured value that often does was copied."""
    sizes = np.abs(changes[~np.isnan(changes)])
    moved = sizes[sizes > 0]
    resolution = np.quantile(moved, _STRAY)
    return bool(np.mean(sizes == 0) > _MANY_TIES and np.median(moved) > _FINE * resolution)


def _most_promising(summaries: Summaries, cohort: Cohort, encoder: Encoder) -> Ints:
    """Rank by how the summaries go with what a regression on the current values leaves open."""
    assert cohort.histories is not None
    rows: Bools = cohort.histories.known & cohort.known
    values, labels = cohort.values[rows], cohort.labels[rows].astype(np.float64)
    counts = effective(cohort.row_weights[rows])
    design = np.column_stack([encoder.encode(values)[0].clip(-LIMIT, LIMIT), np.ones(len(values))])
    penalties = np.full(design.shape[1], _PENALTY)
    risks = sigmoid(design @ fit_logistic(design, labels, penalties=penalties, counts=counts))
    added = summaries.extend(values, cohort.histories[rows])[:, values.shape[1] : -1]
    means, slopes = np.split(added, 2, axis=1)
    current = summaries.bend(values[:, summaries.features])
    evidence = np.zeros(len(summaries.features))
    for terms in map(np.nan_to_num, (means - current, slopes)):
        terms -= terms.mean(axis=0)
        noise = (counts * risks * (1 - risks)) @ np.square(terms)
        evidence += np.square((counts * (labels - risks)) @ terms) / noise.clip(1e-300)
    return np.sort(np.argsort(-evidence, kind="stable")[:_MOST_FEATURES])


def _rounded_up(years: float) -> float:
    """To two digits."""
    step = 10.0 ** (np.floor(np.log10(years)) - 1)
    return float(f"{np.ceil(years / step + 1e-6) * step:.3g}")
