"""Learn-then-Test: cut-offs on a score above which one class's answers are provably right enough.

Each function takes the scores of the patients called as that class, and which calls were right.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints

LEVEL = 0.05
"""For each class, so that both hold together with 90% confidence."""

CUTOFFS = tuple(step / 200 for step in range(100, 200))
_CUTOFFS: Floats = np.array(CUTOFFS[::-1])  # in the order of testing, from the strictest
_PRIOR_PATIENTS = 10  # keeps a lucky handful at the top from looking like the best start
_Z_LEVEL, _Z_POWER = 1.645, 0.842


class Start(NamedTuple):
    """Where testing begins, and what the training rows lead one to expect there."""

    position: int
    share: float
    accuracy: float
    allowed: int = len(CUTOFFS)
    """How many cut-offs, from the strictest, the sequence may reach."""


def least_answers(threshold: float) -> int:
    """The fewest answers, all right, that pass the test."""
    return math.ceil(math.log(LEVEL) / math.log(threshold))


def choose_start(
    scores: Floats, right: Bools, rows: int, aside: int, threshold: float, lowest: float = 0.0
) -> Start:
    """Pick the cut-off likeliest to pass, from ``rows`` training rows, for ``aside`` patients.

    The strictest would have too few patients to pass, and a failure ends the sequence. No cut-off
    under ``lowest`` will be tested.
    """
    answered, correct = _counts(scores, right)
    promise = (correct - threshold * answered) / np.sqrt(answered + _PRIOR_PATIENTS)
    allowed = int((lowest <= _CUTOFFS).sum())
    promise[allowed:] = -np.inf
    enough = answered / rows * aside >= least_answers(threshold)
    if (enough & (promise > 0)).any():
        promise = np.where(enough, promise, -np.inf)
    best = int(promise.argmax())
    return Start(best, answered[best] / rows, (correct[best] + 0.5) / (answered[best] + 1), allowed)


def certify(
    scores: Floats, right: Bools, thresholds: Sequence[float], starts: Sequence[Start]
) -> list[float]:
    """Return a cut-off for each rising threshold, as far as any can be certified.

    Each threshold is one fixed sequence of exact binomial tests, loosening until the first
    failure. It also stops at the previous threshold's cut-off, which keeps the answers nested;
    stopping early never adds to the chance of a false certificate.
    """
    from scipy.special import bdtrc

    answered, correct = _counts(scores, right)
    cutoffs: list[float] = []
    loosest = len(_CUTOFFS) - 1
    for threshold, start in zip(thresholds, starts, strict=True):
        passes = bdtrc(correct - 1, answered, threshold) <= LEVEL
        loosest = min(loosest, start.allowed - 1)
        run = int(np.logical_and.accumulate(passes[start.position : loosest + 1]).sum())
        if not run:
            break
        loosest = start.position + run - 1
        cutoffs.append(float(_CUTOFFS[loosest]))
    return cutoffs


def patients_needed(start: Start, threshold: float) -> float | None:
    """Roughly how many patients set aside would pass four times in five, if any number would."""
    if start.accuracy <= threshold or not start.share:
        return None
    spread = _Z_LEVEL * math.sqrt(threshold * (1 - threshold))
    spread += _Z_POWER * math.sqrt(start.accuracy * (1 - start.accuracy))
    return max((spread / (start.accuracy - threshold)) ** 2, least_answers(threshold)) / start.share


def _counts(scores: Floats, right: Bools) -> tuple[Ints, Ints]:
    def at_least(values: Floats) -> Ints:
        return len(values) - np.sort(values).searchsorted(_CUTOFFS)

    return at_least(scores), at_least(scores[right])
