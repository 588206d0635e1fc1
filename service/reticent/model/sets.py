"""Which of several classes are still possible for each patient."""

import numpy as np

from reticent.arrays import Bools, Floats, Ints, rounded


def fewest(chances: Floats, levels: Floats) -> Bools:
    """Return (n, K): the fewest classes whose chances together reach each patient's level."""
    order = np.argsort(-chances, axis=1, kind="stable")
    falling = np.take_along_axis(chances, order, axis=1)
    needed = (rounded(falling.cumsum(axis=1)) < levels[:, None]).sum(axis=1) + 1
    return np.asarray(order.argsort(axis=1) < needed[:, None])


def shortest_run(chances: Floats, levels: Floats) -> Bools:
    """The same among runs of neighbours that hold the likeliest. Of equal runs, the likelier."""
    count, places = len(chances), np.arange(chances.shape[1])
    sums = np.column_stack([np.zeros(count), chances.cumsum(axis=1)])
    likeliest = chances.argmax(axis=1)[:, None]
    found = np.ones(chances.shape, dtype=bool)
    for length in places[:0:-1].tolist():  # so that the shortest is the last to be written
        starts = places[: len(places) - length + 1]
        holds = (starts <= likeliest) & (likeliest < starts + length)
        totals = np.where(holds, rounded(sums[:, length:] - sums[:, :-length]), -1.0)
        reached, start = totals.max(axis=1) >= levels, totals.argmax(axis=1)[:, None]
        found[reached] = ((start <= places) & (places < start + length))[reached]
    return found


def without_holes(possible: Bools) -> Bools:
    """A stage between two that are possible is possible too."""
    either_way = np.logical_or.accumulate(possible[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(np.logical_or.accumulate(possible, axis=1) & either_way)


def runners_up(chances: Floats, *, ordered: bool) -> Ints:
    """The next likeliest class, or among stages the likelier neighbour."""
    distances = np.abs(np.arange(chances.shape[1]) - chances.argmax(axis=1)[:, None])
    rivals = distances == 1 if ordered else distances > 0
    return np.asarray(np.where(rivals, chances, -1.0).argmax(axis=1))
