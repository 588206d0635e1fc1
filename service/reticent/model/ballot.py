"""All that is known of some patients before a threshold is applied."""

from dataclasses import dataclass

from reticent.arrays import Bools, Floats, Ints
from reticent.model.rules import Pair
from reticent.uncertainty import Votes


@dataclass(frozen=True)
class Blended:
    """What a blend makes of n patients."""

    risk: Floats
    """(n, 3) The risk, and the low and the high end of its range."""
    pair_log_odds: Floats
    """(n, pairs)"""
    sources: Ints
    """(n, 2) The pair to name for a negative and for a positive answer."""


@dataclass(frozen=True)
class Ballot:
    """Holds either each pair's ``votes`` or one ``blended`` risk, and what the guards say."""

    votes: dict[Pair, Votes]
    lacks_data: Bools
    atypical: Bools
    blended: Blended | None = None
