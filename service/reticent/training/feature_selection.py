"""Choosing features with an ensemble of rankers, after the method that Pereira 2020 cites.

Several rankers order the features on each of several resamples. The number kept is the one with
the best harmonic mean of stability across resamples and AUC on the patients that each left out.
"""

from collections.abc import Iterator

import numpy as np

from reticent import text
from reticent.arrays import Bools, Floats, Ints
from reticent.classifiers import fitting
from reticent.classifiers.logistic import logistic_regression
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.metrics.logistic import fit_logistic
from reticent.metrics.ranking import auc
from reticent.study.schema import Study
from reticent.training.splits import assign_folds

_ROUNDS, _FOLDS = 2, 5
_SIZES_TRIED = 20
_LEAST_KEPT = 2
_BINS = 5
_PENALTY = 10.0


def select_features(cohort: Cohort, seed: int) -> Bools:
    """Return which features (d,) to keep, judged on this cohort's rows alone."""
    encoder = Encoder.fit(cohort.values, cohort.columns)
    rows, _ = encoder.encode(cohort.values)
    # In the encoder's order, which does not depend on the order of a file's columns.
    sources = encoder.sources[encoder.varies]
    features = np.array(list(dict.fromkeys(sources.tolist())), dtype=np.intp)
    resamples = list(_resamples(cohort, seed))
    if len(features) <= _LEAST_KEPT or len(resamples) < 2:
        return np.ones(len(cohort.columns), dtype=bool)
    owners = np.cumsum(np.diff(sources, prepend=sources[0]) != 0)
    ranks = np.array([_mean_ranks(rows[r], cohort.labels[r], owners, seed) for r in resamples])
    places = ranks.argsort(axis=1, kind="stable").argsort(axis=1)

    def merit(size: int) -> float:
        kept = places < size
        areas = [
            _held_out_auc(rows[:, chosen[owners]], cohort.labels, fitting)
            for chosen, fitting in zip(kept, resamples, strict=True)
        ]
        stability, area = max(kuncheva_index(kept), 0.0), float(np.mean(areas))
        return 2 * stability * area / (stability + area or 1.0)

    # Kuncheva's index is undefined for the whole set, so at least one feature goes.
    sizes = np.unique(np.geomspace(_LEAST_KEPT, len(features) - 1, _SIZES_TRIED).round())
    size = max(sizes.astype(int).tolist(), key=merit)
    best = features[ranks.mean(axis=0).argsort(kind="stable")[:size]]
    return np.isin(np.arange(len(cohort.columns)), best)


def kuncheva_index(kept: Bools) -> float:
    """How alike equally large subsets (m, d) are: 1 if the same, 0 if as alike as by chance."""
    count, width = len(kept), len(kept[0])
    size = int(kept[0].sum())
    uses = kept.sum(axis=0)
    overlap = float((uses * (uses - 1)).sum()) / (count * (count - 1))
    return (overlap * width - size**2) / (size * (width - size))


def _resamples(cohort: Cohort, seed: int) -> Iterator[Bools]:
    for round_number in range(_ROUNDS):
        folds = assign_folds(cohort, _FOLDS, seed + round_number)
        for fold in range(_FOLDS):
            if len(np.unique(cohort.labels[folds != fold])) == 2:
                yield folds != fold


def _mean_ranks(rows: Floats, labels: Bools, owners: Ints, seed: int) -> Floats:
    """Rank the features, each by its best column, and average over the rankers. Low is good."""
    from scipy.stats import rankdata

    merits = np.array(list(_column_merits(rows, labels, seed)))
    by_feature = np.maximum.reduceat(merits, np.unique(owners, return_index=True)[1], axis=1)
    return np.asarray(rankdata(-by_feature.round(9), axis=1).mean(axis=0))


def _column_merits(rows: Floats, labels: Bools, seed: int) -> Iterator[Floats]:
    from scipy.stats import rankdata
    from sklearn.ensemble import ExtraTreesClassifier

    def gap(values: Floats) -> Floats:
        return np.asarray(np.abs(values[labels].mean(axis=0) - values[~labels].mean(axis=0)))

    ranks = rankdata(rows, axis=0)
    # Three filters: correlation, the rank-sum test, and mutual information.
    yield gap(rows) / np.maximum(rows.std(axis=0), 1e-9)
    yield gap(ranks)
    yield _information(((ranks - 1) * _BINS / len(rows)).astype(np.intp), labels)
    # Three embedded rankers: ridge weights, lasso weights, and trees' importances.
    yield np.abs(_ridge(rows, labels)[:-1])
    lasso = logistic_regression(0.3, lasso=True, seed=seed)
    yield np.abs(lasso.fit(rows, labels).coef_[0])
    trees = ExtraTreesClassifier(10, min_samples_leaf=5, random_state=seed)
    yield trees.fit(rows, labels).feature_importances_


def _information(bins: Ints, labels: Bools) -> Floats:
    """Mutual information between each column's bins (n, k) and the label."""
    counts = np.array(
        [[(bins[labels == y] == b).sum(axis=0) for b in range(_BINS)] for y in (0, 1)]
    )
    joint = counts / len(labels)
    independent = joint.sum(axis=0, keepdims=True) * joint.sum(axis=1, keepdims=True)
    ratio = np.divide(joint, independent, out=np.ones_like(joint), where=joint > 0)
    return np.asarray((joint * np.log(ratio)).sum(axis=(0, 1)))


def _ridge(rows: Floats, labels: Bools) -> Floats:
    design = np.column_stack([rows, np.ones(len(rows))])
    penalties = np.append(np.full(rows.shape[1], _PENALTY), 0.0)
    return fit_logistic(design, labels.astype(np.float64), penalties=penalties)


def _held_out_auc(rows: Floats, labels: Bools, fitting: Bools) -> float:
    area = auc(rows[~fitting] @ _ridge(rows[fitting], labels[fitting])[:-1], labels[~fitting])
    return 0.5 if area is None else area


def learn_encoder(cohort: Cohort, study: Study) -> Encoder:
    """Learn which features to use and how to encode them."""
    kept = None
    if study.select_features:
        needed = set(map(text.fold, study.custom_features))
        kept = np.array([text.fold(column.name) in needed for column in cohort.columns])
        with fitting():
            for contrast in cohort.contrasts:
                kept |= select_features(contrast.as_sampled()[0].unweighted()[0], study.seed)
    return Encoder.fit(cohort.values, cohort.columns, kept)


def encode_cohort(cohort: Cohort, study: Study) -> tuple[Encoder, Floats]:
    """Learn an encoder, and encode the cohort's own rows."""
    encoder = learn_encoder(cohort, study)
    return encoder, encoder.encode(cohort.values)[0]
