"""A model with known risks, whose faults in one group have a known size. A quarter are ill."""

import numpy as np

from reticent.arrays import logit, sigmoid
from reticent.cohort.cohort import Cohort
from reticent.model.decision import ANSWERED, BELOW_THRESHOLD, Decisions
from reticent.outcomes import Outcome
from reticent.schemas.thresholds import Thresholds
from reticent.training.group_measures import by_group
from reticent.training.group_verdict import GroupVerdict, Promises

CLASSES = ("well", "ill")
SOUND = {
    "true risks": {},
    "true risks, 4 alike visits of each patient": {"visits": 4},
    "true risks, the well sampled at 1 in 3": {"thinned": 3},
    "true risks, both targets just met in every group": {"targets": (0.9, 0.9)},
    "everyone's odds are twice the stated": {"all_odds": 2},
    "everyone's slope is 0.6": {"all_slope": 0.6},
    "everyone's sensitivity is 80% for 90%": {"targets": (0.9, 0.9), "all_kept": 0.8},
}
FAULTS = {
    "women's odds are 1.5 times the stated": {"odds": 1.5},
    "women's odds are twice the stated": {"odds": 2},
    "women's odds are half the stated": {"odds": 0.5},
    "women's slope is 0.7": {"slope": 0.7},
    "women's slope is 0.5": {"slope": 0.5},
    "women's sensitivity is 85% for 90%": {"targets": (0.9, 0.9), "kept": 0.85},
    "women's sensitivity is 78% for 90%": {"targets": (0.9, 0.9), "kept": 0.78},
    "women's specificity is 83% for 90%": {"targets": (0.9, 0.9), "spared": 0.83},
    "women are a tenth, and their odds 3 times the stated": {"odds": 3, "women": 0.1},
    "women are a tenth, and their odds 4 times the stated": {"odds": 4, "women": 0.1},
    "everyone's odds are twice, and women's 4 times the stated": {"all_odds": 2, "odds": 2},
}


def decisions_at(risks, out, into):
    reason = np.where(out | into, ANSWERED, BELOW_THRESHOLD)
    risk = np.repeat(risks[:, None], 3, axis=1)
    return Decisions(reason, into.astype(int), risks, np.zeros_like(reason), risk)


def verdict_on(
    count,
    seed,
    *,
    odds=1.0,
    slope=1.0,
    all_odds=1.0,
    all_slope=1.0,
    women=0.5,
    visits=1,
    thinned=1,
    targets=(None, None),
    kept=None,
    spared=None,
    all_kept=None,
):
    """With ``targets``, answers are drawn to have a known sensitivity and specificity."""
    random = np.random.default_rng(seed)
    (marker, age), female = random.normal(size=(2, count)), random.random(count) < women
    risks = sigmoid(-1.7 + 1.5 * marker + 1.0 * age)
    steepness = all_slope * np.where(female, slope, 1)
    shift = np.log(all_odds * np.where(female, odds, 1))
    ill = random.random(count) < sigmoid(steepness * (logit(risks) + 1.1) - 1.1 + shift)
    out, into, thresholds = risks <= 0.1, risks >= 0.9, Thresholds.of(0.9)
    if any(targets):
        sensitivity = np.where(female & bool(kept), kept or 0, all_kept or targets[0])
        specificity = np.where(female & bool(spared), spared or 0, targets[1])
        draws, thresholds = random.random(count), None
        out = draws < np.where(ill, 1 - sensitivity, 0.5)
        into = draws > np.where(ill, 0.5, specificity)
    rows = np.flatnonzero(ill | (random.random(count) < 1 / thinned)).repeat(visits)
    thirds = np.digitize(age[rows], [-0.43, 0.43])
    cohort = Cohort(
        (),
        Outcome(CLASSES),
        np.empty((len(rows), 0)),
        ill[rows],
        rows,
        subgroups={
            "age": {name: thirds == n for n, name in enumerate(("young", "middling", "old"))},
            "sex": {"female": female[rows], "male": ~female[rows]},
        },
        sampling=None if thinned == 1 else np.where(ill[rows], 1.0, thinned),
    )
    groups = by_group(cohort, decisions_at(risks[rows], out[rows], into[rows]))
    return GroupVerdict(groups, Promises(CLASSES, thresholds, targets))


def named_groups(count, seed, **world):
    standings = verdict_on(count, seed, **world).standings
    return {check.group.name for check, standing in standings if standing == "failed"}
