"""Which of a table's patients a model was trained on.

Equal ids or equal values can be coincidence: two clinics both have a patient 1, and ten yes-or-no
answers often agree. So each kind of match counts only if there are far more of them than among
decoys, which are the same rows with a neighbouring id or with one value changed.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.classifiers.svm import SupportVectors
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.external import External
from reticent.cohort.keys import (
    are_among,
    has_values,
    keys_of_ids,
    keys_of_rows,
    keys_of_values,
    keys_with_values,
    pack_keys,
)
from reticent.cohort.labelling.classes import LEAST_PATIENTS_PER_CLASS
from reticent.cohort.labelling.flow import Step
from reticent.errors import DataError
from reticent.model.trained import TrainedModel
from reticent.persistence.sealing import missing_secrets
from reticent.schemas.notices import Notice
from reticent.wording.notices import evaluation, operations

_MOST_CHANCE = 0.1  # where more decoys than this match, a match says nothing
_MARGIN, _SIGNIFICANCE = 3, 0.001  # decoys only approximate the chance, hence the margin
_DECOYS, _DECOY_FEATURES = 1000, 12
_NEIGHBOURS = (-10, -2, -1, 1, 2, 10)
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,18})(\D*)", re.DOTALL)


@dataclass(frozen=True)
class TrainingRecord:
    """What is known of the patients that a model was trained on."""

    packed: str
    rows: int
    encoder: Encoder
    has_ids: bool
    vectors: Floats | None = None
    """The encoded rows that its SVMs kept, which stand in where no values were packed."""
    missing_secrets: Sequence[str] = ()
    """Without these, ``packed`` lacks some or all of the patients."""

    @classmethod
    def of_model(cls, model: TrainedModel) -> "TrainingRecord":
        metadata, predictor = model.metadata, model.predictor
        scorers = (
            predictor.current.scorers.values() if metadata.rule.policy.decides_by == "votes" else ()
        )
        kept = [scorer.vectors for scorer in scorers if isinstance(scorer, SupportVectors)]
        vectors = np.concatenate(kept) if kept else None
        has_ids = bool(metadata.study.id)
        packed, missing = metadata.fitted_on, missing_secrets(metadata)
        return cls(packed, metadata.row_count, predictor.encoder, has_ids, vectors, missing)

    @classmethod
    def of_cohort(cls, cohort: Cohort, *, has_ids: bool) -> "TrainingRecord":
        assert cohort.keys is not None
        encoder = Encoder.fit(cohort.values, cohort.columns)
        return cls(pack_keys(cohort.keys, cohort.values), len(cohort.labels), encoder, has_ids)

    @property
    def knows_values(self) -> bool:
        return bool(self.packed) and (has_values(self.packed) or not self.has_ids)

    def holds(self, values: Floats) -> Bools:
        """Which rows equal a training row, as far as those are known."""
        if has_values(self.packed):
            return are_among(keys_of_values(values), self.packed)
        if self.knows_values:  # whose keys number equal rows, so each is looked up as the first
            _, firsts, kinds = np.unique(
                keys_of_values(values), return_index=True, return_inverse=True
            )
            return are_among(keys_of_rows(values[firsts]), self.packed)[kinds]
        if self.vectors is None:
            return np.zeros(len(values), dtype=bool)
        return np.isin(keys_of_values(self.encoder.encode(values)[0]), keys_of_values(self.vectors))


@dataclass(frozen=True)
class Overlap:
    rows: Bools
    """Every row of the patients who were recognised."""
    complete: bool = True
    """False if they are only some of those that were trained on."""
    doubts: tuple[Notice, ...] = ()


def without_trained(record: TrainingRecord, other: External) -> Cohort:
    """Leave out the patients who were trained on. Stop if they are the bulk, or not all known."""
    cohort, found = other.cohort, find_overlap(record, other.cohort, other.ids)
    if not found.rows.any():
        return replace(cohort, notices=(*cohort.notices, *found.doubts))
    count, everyone = len(np.unique(cohort.patients[found.rows])), cohort.patient_count
    rest = cohort.take(~found.rows)
    too_few = sorted(rest.class_patients.values())[-2] < LEAST_PATIENTS_PER_CLASS
    if not found.complete or (too_few and 2 * count > everyone):
        some = f"{count:,} of these" if found.complete else f"at least {count:,} of these"
        raise DataError(
            f"The model was trained on {some if count < everyone else 'all'} {everyone:,} "
            "patients, so its figures for them would flatter it. Give a table of other patients. "
            "Its own cohort is judged by the cross-validation in reticent evaluate."
        )
    rest.require_follow_up()
    reason = "The model was trained on this patient"
    step = Step(reason, int(found.rows.sum()), len(rest.labels), rest.patient_count)
    outdated = cohort.censoring_notices
    notices = (
        evaluation.trained_on_left_out(count, everyone),
        *(notice for notice in cohort.notices if notice not in outdated),
        *rest.censoring_notices,
        *found.doubts,
    )
    return replace(rest, flow=(*cohort.flow, step), notices=notices)


def find_overlap(record: TrainingRecord, cohort: Cohort, ids: list[str] | None) -> Overlap:
    values, nobody = cohort.values, np.zeros(len(cohort.labels), dtype=bool)
    if _is_training_table(record, cohort):
        return Overlap(~nobody)

    def beyond_chance(matches: Bools, chance: Callable[[], float]) -> Bools:
        from scipy.special import bdtrc

        found = len(np.unique(cohort.patients[matches]))
        if not found or (rate := chance()) > _MOST_CHANCE:
            return nobody
        return matches if bdtrc(found - 1, len(matches), _MARGIN * rate) < _SIGNIFICANCE else nobody

    equal, chance = record.holds(values), cache(lambda: _chance_of_values(record, values))
    by_id, shared = nobody, nobody
    if ids is not None and record.has_ids:
        keys = keys_of_ids(ids)
        shared = are_among(keys, record.packed)
        # Rows that match in id and values show that the two tables number their patients alike.
        if record.knows_values:
            both = are_among(keys_with_values(keys, values), record.packed)
            alike = beyond_chance(both, lambda: _chance_of_both(record, keys, values))
        else:
            alike = beyond_chance(equal, chance) & shared
        by_id = (
            shared if alike.any() else beyond_chance(shared, lambda: _chance_of_ids(record, ids))
        )
    by_values = beyond_chance(equal & ~by_id, chance)
    missing = record.missing_secrets
    unchecked = (operations.overlap_unchecked(missing),) if missing else ()
    if (found := by_id | by_values).any():
        complete = record.knows_values or not by_values.any()
        return Overlap(np.isin(cohort.patients, cohort.patients[found]), complete, unchecked)
    return Overlap(
        nobody, doubts=unchecked or _doubts(record, cohort, equal, shared, ids is not None)
    )


def _doubts(
    record: TrainingRecord, cohort: Cohort, equal: Bools, shared: Bools, has_ids: bool
) -> tuple[Notice, ...]:
    by_ids = has_ids and record.has_ids and bool(record.packed)
    if not record.knows_values and record.vectors is None and (shared.any() or not by_ids):
        why = "it holds no digests of their values, and ids do not settle it"
        return (evaluation.overlap_unknown(why),)
    if not by_ids and equal.mean() > _MOST_CHANCE:
        why = "there are no ids to compare, and many patients have equal values by chance"
        return (evaluation.overlap_unknown(why),)
    count = len(np.unique(cohort.patients[shared]))
    return (evaluation.shared_ids(count),) if count else ()


def _is_training_table(record: TrainingRecord, cohort: Cohort) -> bool:
    """Whatever the order and the ids, the same rows have the same means and spreads.

    Most features suffice, since a column may have been corrected or completed.
    """
    if len(cohort.labels) != record.rows:
        return False
    then = record.encoder
    now = Encoder.fit(cohort.values, cohort.columns, then.used)
    if not np.array_equal(then.sources, now.sources):
        return False
    pairs = ((then.centres, now.centres), (then.scales, now.scales))
    same = np.all([np.isclose(a, b, rtol=1e-7, atol=1e-12) for a, b in pairs], axis=0)
    kept = np.setdiff1d(then.sources, then.sources[~same])
    most = 2 * len(kept) > then.used.sum()
    return bool(most and _chance_of_equals(cohort.values[:, kept]) <= _MOST_CHANCE)


def _chance_of_equals(values: Floats) -> float:
    """That two patients' rows are equal, were the features independent. It is seldom less."""
    shares = (np.unique(column, return_counts=True)[1] / len(column) for column in values.T)
    return float(np.prod([each @ each for each in shares]))


def _chance_of_values(record: TrainingRecord, values: Floats) -> float:
    """Change one feature at a time. The highest rate counts, since some follow from others."""
    random, rates = np.random.default_rng(0), [record.rows * _chance_of_equals(values)]
    known = np.nan_to_num(values, nan=np.inf)
    used = np.flatnonzero(record.encoder.used).tolist()
    for feature in sorted(used, key=lambda f: -len(np.unique(known[:, f])))[:_DECOY_FEATURES]:
        rows, donors = random.integers(len(values), size=(2, _DECOYS))
        original, other = values[rows, feature], values[donors, feature]
        # A gap is filled in an SVM's rows.
        changed = (original != other) & ~np.isnan(original + other)
        if changed.any():
            decoys = values[rows[changed]]
            decoys[:, feature] = other[changed]
            rates.append(float(record.holds(decoys).mean()))
    return max(rates)


def _chance_of_ids(record: TrainingRecord, ids: list[str]) -> float:
    distinct = sorted(set(ids))
    differing = (
        n for n, (a, b) in enumerate(zip(distinct[0], distinct[-1], strict=False)) if a != b
    )
    common = next(differing, 0)  # a start that all share tells nobody apart
    places = float(np.median([len(text[common:].lstrip("0")) for text in distinct]))
    rates = [record.rows / 10 ** min(places, 18.0)]
    sample = distinct[:: len(distinct) // _DECOYS + 1]
    if parts := [found.groups() for found in map(_LAST_NUMBER.fullmatch, sample) if found]:
        for step in _NEIGHBOURS:
            decoys = [f"{start}{int(n) + step:0{len(n)}d}{end}" for start, n, end in parts]
            rates.append(float(are_among(keys_of_ids(decoys), record.packed).mean()))
    return max(rates)


def _chance_of_both(record: TrainingRecord, keys: Ints, values: Floats) -> float:
    """Give each row the id of a row nearby, whose values are alike if the table is sorted."""
    rates = [_chance_of_equals(values)]
    for step in _NEIGHBOURS:
        others = np.roll(keys, step)
        if (changed := others != keys).any():
            decoys = keys_with_values(others[changed], values[changed])
            rates.append(float(are_among(decoys, record.packed).mean()))
    return max(rates)
