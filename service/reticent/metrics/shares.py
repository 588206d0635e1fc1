"""The interval of a share, where rows stand for unequal numbers of a population."""

from typing import NamedTuple

from reticent.arrays import Floats


class Tally(NamedTuple):
    """The hits or the misses, as a weighted count."""

    total: float
    variance: float
    unseen: float
    """The weight that one more of them would have."""

    @classmethod
    def of(cls, counts: Floats, weights: Floats, unseen: float) -> "Tally":
        """Each row is worth ``counts`` patients, who each have its weight."""
        return cls(float(counts @ weights), float(counts @ weights**2), unseen)

    @property
    def size(self) -> float:
        """The number of equal rows that would say as much."""
        return self.total**2 / self.variance if self.total else 0.0


def weighted_interval(hits: Tally, misses: Tally, tail: float) -> tuple[float, float]:
    """With equal weights it is Clopper and Pearson's, with ``tail`` outside each end.

    Each count is taken as a gamma variable, and each end allows for one more row against it, as
    Fay and Feuer (1997) do for a standardised rate.
    """
    return _lowest(hits, misses, tail), 1 - _lowest(misses, hits, tail)


def _lowest(own: Tally, other: Tally, tail: float) -> float:
    from scipy.special import betaincinv

    if not own.total:
        return 0.0
    more = Tally(other.total + other.unseen, other.variance + other.unseen**2, other.unseen)
    part = float(betaincinv(own.size, more.size, tail))
    ours, theirs = part * own.total / own.size, (1 - part) * more.total / more.size
    return ours / (ours + theirs)
