"""Thresholds for a wanted sensitivity and specificity: class-conditional conformal prediction.

Sensitivity is the share of positive patients who are not ruled out, and specificity the share of
negative ones who are not ruled in. A patient between the two cut-offs counts against neither.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from reticent.arrays import DECIMALS, Bools, Floats, Ints, effective, rounded, take
from reticent.cohort.cohort import Cohort
from reticent.errors import StudyError, ThresholdError, TooFewPatientsError, quoted
from reticent.model.rules import Rule
from reticent.schemas.thresholds import Thresholds, named_levels, read_thresholds
from reticent.study.schema import Study

MEASURES = ("sensitivity", "specificity")
Targets = tuple[float | None, float | None]
"""One for each measure. They set the threshold of the negative and of the positive class."""

_USUAL_SENSITIVITY, _USUAL_SPECIFICITY = 0.95, 0.9
_FEWEST, _BY_CHANCE = 5, 0.05
_SLACK = 1e-9  # (1 - 0.9) * 10 is just under 1


def patients_needed(target: float) -> int:
    """The fewest patients of a class among whom a cut-off for this target exists."""
    return math.ceil(1 / (1 - target) - 1 - _SLACK)


def usual_targets(negatives: float, positives: float) -> tuple[float, float]:
    """The usual sensitivity and specificity, or the nearest that so many patients allow."""
    sensitivity, specificity = (
        min(usual, math.floor(20 * count / (count + 1)) / 20)
        for usual, count in ((_USUAL_SENSITIVITY, positives), (_USUAL_SPECIFICITY, negatives))
    )
    return sensitivity, specificity


def as_flags(targets: Targets) -> str:
    stated = zip(MEASURES, targets, strict=True)
    return " ".join(f"--{name} {target:g}" for name, target in stated if target)


def stated_thresholds(cohort: Cohort, study: Study, rule: Rule) -> Thresholds:
    """Return the study's thresholds, and refuse before any fit what could not be met."""
    default = Thresholds.of(rule.default_threshold, len(cohort.classes))
    if len(cohort.classes) > 2:
        return _of_several(cohort, study, default)
    if any(study.targets) and not rule.policy.cutoffs:
        raise StudyError(
            "Sensitivity and specificity are met by cut-offs on the blend's risk, and the rule "
            f"{rule.name} has none. Use --rule blend."
        )
    for label, target in enumerate(study.targets):
        if target:
            name = cohort.classes[1 - label]
            _require(cohort.class_patients[name], name, label, target)
    try:
        if any(study.targets) and isinstance(study.threshold, Mapping):
            named = named_levels(study.threshold, cohort.classes)
            return Thresholds(*(named.get(label, default[label]) for label in (0, 1)))
        return read_thresholds(study.threshold, cohort.classes, default)
    except ThresholdError as error:
        raise StudyError(str(error)) from None


def _of_several(cohort: Cohort, study: Study, default: Thresholds) -> Thresholds:
    """A sensitivity then keeps classes possible, and moves no threshold."""
    if study.specificity:
        raise StudyError(
            "A specificity is for two classes. With several, --sensitivity keeps each class "
            "possible for that share of its patients, and --threshold says how sure an answer is."
        )
    if study.sensitivity:
        name, fewest = min(cohort.class_patients.items(), key=lambda each: each[1])
        _require(fewest, name, 0, study.sensitivity)
    try:
        return read_thresholds(study.threshold, cohort.classes, default)
    except ThresholdError as error:
        raise StudyError(str(error)) from None


def choose_thresholds(
    risks: Sequence[Floats], tested: Cohort, targets: Targets, stated: Thresholds
) -> Thresholds:
    """Meet the targets on each set of ``risks``, which are NaN where a guard objected.

    A class without a target keeps its ``stated`` threshold.
    """
    levels = list(stated)
    for label, target in enumerate(targets):
        if target:
            levels[label] = max(_threshold(each, tested, label, target) for each in risks)
    if any(targets) and (overlap := 1 - sum(levels)) > 0:  # the cut-offs cross: meet between them
        positive = _shortened(levels[1] + overlap / 2, overlap / 4)
        levels = [round(1 - positive, DECIMALS), positive]
    return Thresholds(*levels)


def can_meet(risks: Floats, tested: Cohort, targets: Targets) -> bool:
    """Whether enough patients have one of these risks."""
    return all(
        len(np.unique(tested.patients[_at_stake(risks, tested, label)])) >= patients_needed(target)
        for label, target in enumerate(targets)
        if target
    )


def level_for(risks: Floats, tested: Cohort, label: int, target: float) -> float | None:
    """Return the class's threshold that meets the target, unless too few patients have a risk."""
    enough = can_meet(risks, tested, (None, target) if label else (target, None))
    return _threshold(risks, tested, label, target) if enough else None


def level_for_few(risks: Floats, tested: Cohort, label: int, target: float, pooled: float) -> float:
    """For patients too few to promise the target: if they refute the ``pooled`` threshold all the
    same, return the one that excuses none of them, and otherwise 0."""
    from scipy.special import bdtrc

    rows = _at_stake(risks, tested, label)
    wrong, patients = risks[rows] if label else rounded(1 - risks[rows]), tested.patients[rows]
    if (count := len(np.unique(patients))) < _FEWEST:
        return 0.0
    missed = round(count * float(np.average(wrong >= pooled, weights=take(tested.weights, rows))))
    refuted = missed and bdtrc(missed - 1, count, 1 - target) < _BY_CHANCE
    return _just_above(float(wrong.max())) if refuted else 0.0


def _at_stake(risks: Floats, tested: Cohort, label: int) -> Bools:
    """The rows for which an answer of this class would be wrong."""
    return np.asarray((tested.labels != label) & (tested.row_weights > 0) & ~np.isnan(risks))


def _threshold(risks: Floats, tested: Cohort, label: int, target: float) -> float:
    rows = _at_stake(risks, tested, label)
    count = len(np.unique(tested.patients[rows]))
    _require(count, tested.classes[1 - label], label, target, " with a risk")
    wrong = risks[rows] if label else rounded(1 - risks[rows])
    return _just_above(
        _highest_excused(wrong, tested.patients[rows], target, take(tested.weights, rows))
    )


def _require(patients: int, name: str, label: int, target: float, which: str = "") -> None:
    if patients < (needed := patients_needed(target)):
        most = math.floor(1000 * patients / (patients + 1)) / 1000
        raise TooFewPatientsError(
            f"A {MEASURES[label]} of {target:g} takes at least {needed:,} {quoted(name)} "
            f"patients, and the cohort has {patients:,}{which}. They allow {most:g} at most."
        )


def _highest_excused(
    estimates: Floats, patients: Ints, target: float, weights: Floats | None = None
) -> float:
    """Return the k-th highest of these estimates for the wrong class, k = (1 - target)(n + 1).

    n counts patients, and each patient's rows share one patient's weight. Where that would let
    more of the rows through than the target allows, the rows decide. Weights count in
    both, and make n their effective number.
    """
    order = np.argsort(-estimates, kind="stable")
    _, patient, visits = np.unique(patients[order], return_inverse=True, return_counts=True)
    counts = np.ones(len(order)) if weights is None else weights[order]
    shares = counts / visits[patient]
    totals = np.bincount(patient, shares).astype(np.float64)
    shares *= effective(totals).sum() / totals.sum()
    allowed = (1 - target) * (shares.sum() + 1) - 1
    by_patient = int((shares.cumsum() <= allowed + _SLACK).sum())
    by_row = int((counts.cumsum() <= (1 - target) * counts.sum() + _SLACK).sum())
    return float(estimates[order[min(by_patient, by_row, len(order) - 1)]])


def _just_above(estimate: float) -> float:
    """The next number that is short to write: three digits of the distance from 0 or 1."""
    digits = 2 - math.floor(math.log10(min(estimate, 1 - estimate)))
    scale = 10.0**digits
    return round((math.floor(estimate * scale + _SLACK) + 1) / scale, digits)


def _shortened(level: float, tolerance: float) -> float:
    roundings = (round(level, digits) for digits in range(2, DECIMALS + 1))
    return next((r for r in roundings if abs(r - level) <= tolerance), round(level, DECIMALS))
