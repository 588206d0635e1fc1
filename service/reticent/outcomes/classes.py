"""Three classes or more: a differential diagnosis, or the stages of one disease."""

from dataclasses import dataclass, replace

import numpy as np

from reticent.arrays import Bools, Floats, Labels
from reticent.metrics.survival import FollowUp
from reticent.outcomes.base import Outcome

MOST_CLASSES = 20


@dataclass(frozen=True)
class SeveralClasses(Outcome):
    """No class is the event, so none has a risk. A row's ending is the position of its class."""

    @property
    def positive_class(self) -> None:
        return None

    def labels(self, follow_up: FollowUp) -> Labels:
        return follow_up.endings

    def known(self, follow_up: FollowUp) -> Bools:
        return np.ones(len(follow_up.endings), dtype=bool)

    def competed(self, follow_up: FollowUp) -> Bools:
        return ~self.known(follow_up)

    def is_followed(self, follow_up: FollowUp) -> bool:
        return True

    def complete(self, reported: FollowUp, horizons: Floats | None = None) -> FollowUp:
        return replace(reported, years=np.zeros(len(reported.years)), previous=None)

    def mature_rows(self, starts: Floats, labels: Labels, now: float) -> Bools:
        return np.ones(len(starts), dtype=bool)
