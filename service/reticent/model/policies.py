"""Decision policies: how pairs' votes or a blend's risk become a class and an estimate."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints, rounded
from reticent.model.predictor import RawPredictions
from reticent.model.rules import Pair, Rule
from reticent.schemas.thresholds import Thresholds
from reticent.uncertainty import Votes


class Calls(NamedTuple):
    """Each patient's class and estimate, before the thresholds and the guards."""

    positive: Bools
    estimate: Floats
    source: Ints
    risk: Floats
    disputed: Bools | None = None


DecisionPolicy = Callable[[RawPredictions, Rule, Thresholds], Calls]


def policy_for(raw: RawPredictions, rule: Rule) -> DecisionPolicy:
    if rule.certificate:
        return _by_certificate
    return _by_risk if raw.blended else _by_votes


def _by_certificate(raw: RawPredictions, rule: Rule, thresholds: Thresholds) -> Calls:
    """A certificate's cut-offs apply to the highest estimate, whatever the thresholds are."""
    assert rule.certificate is not None
    calls = (_by_risk if raw.blended else _by_votes)(raw, rule, Thresholds.of(0.0))
    return calls._replace(estimate=rule.certificate.met(calls.positive, calls.estimate))


def _by_risk(raw: RawPredictions, rule: Rule, thresholds: Thresholds) -> Calls:
    """The estimate is the chance that the answer is right, so the two cannot disagree."""
    assert raw.blended is not None
    blended, risk = raw.blended, raw.blended.risk[:, 0]
    other, positive = rounded(1 - risk), risk >= 0.5
    if thresholds.common is None:  # a risk exactly on a shared cut-off is ruled in, not out
        positive = (risk >= thresholds.positive) | (positive & (other < thresholds.negative))
    source = np.where(positive, blended.sources[:, 1], blended.sources[:, 0])
    return Calls(positive, np.where(positive, risk, other), source, blended.risk)


def _by_votes(raw: RawPredictions, rule: Rule, thresholds: Thresholds) -> Calls:
    """The aggregator of Pereira 2020 (section 2.2): the highest estimate that counts, or -1."""
    votes = [raw.votes[pair] for pair in rule.pairs]
    reached = np.array([vote.reaches(thresholds.for_answers(vote.positive)) for vote in votes])
    classes = np.array([vote.positive for vote in votes])
    estimates = np.where(reached, [vote.estimate for vote in votes], -1.0)
    source = estimates.argmax(axis=0)  # the first of equals, and the pairs are in tie order
    patients = np.arange(len(source))
    positive, disputed = classes[source, patients], None
    risk = own_risk(raw, rule.risk_pairs)
    if rule.abstains_on_conflict:
        disputed = np.where(positive, risk[:, 0] < 0.5, risk[:, 0] > 0.5)
        if not rule.certificate:  # whose answers must not depend on the threshold in other ways
            disputed |= (reached & (classes != positive)).any(axis=0)
    return Calls(positive, estimates[source, patients], source, risk, disputed)


def own_risk(raw: RawPredictions, risk_pairs: Sequence[Pair]) -> Floats:
    """Return (n, 3): the risk and its range, or NaN if no pair gives one."""
    if raw.curves:
        return raw.curves.own
    if raw.blended:
        return raw.blended.risk
    return _mean_risk([raw.votes[pair] for pair in risk_pairs], len(raw.atypical))


def _mean_risk(votes: Sequence[Votes], patients: int) -> Floats:
    """The mean probability, between the lowest p0 and the highest p1, or else probability."""
    risk = np.full((patients, 3), np.nan)
    if votes:
        chances = np.array([vote.probability for vote in votes])
        bounded = votes[0].bounds is not None
        bounds = np.array([vote.bounds for vote in votes]) if bounded else chances[:, :, None]
        # Summed pair by pair: numpy's mean would add in another order for a batch of one.
        risk[:, 0] = rounded(sum(chances[1:], chances[0]) / len(votes))
        risk[:, 1] = bounds[:, :, 0].min(axis=0)
        risk[:, 2] = bounds[:, :, -1].max(axis=0)
    return risk
