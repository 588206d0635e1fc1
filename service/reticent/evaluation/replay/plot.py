"""A replay's accuracy over time, with and without refreshing."""

import io
import math

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from reticent.evaluation.replay.windows import Replay

_MOST_POINTS = 50
_LEAST_ROWS = 20  # behind a point: fewer would show nothing but chance


def draw(result: Replay) -> Figure:
    """Each point is the accuracy in a block, or in several small ones, at their middle row."""
    count = len(result.labels)
    size = result.step * math.ceil(max(count / _MOST_POINTS, _LEAST_ROWS) / result.step)
    firsts = np.arange(0, max(count - _LEAST_ROWS, 0) + 1, size)
    sizes = np.diff(firsts, append=count)
    times = result.times[firsts + sizes // 2]
    places = times.astype("datetime64[s]") if result.dated else times
    figure = Figure((7.4, 3.2), layout="constrained")
    axes = figure.subplots()
    for name, calls, line, colour in (
        ("Moving window", result.moving, "o-", "#0072b2"),
        ("Never refreshed", result.static, "s--", "#d55e00"),
    ):
        right, totals = (
            np.add.reduceat(result.weights * r, firsts) for r in (calls == result.labels, 1)
        )
        shares = right / np.where(totals > 0, totals, np.nan)
        label = f"{name}: {right.sum() / (totals.sum() or np.nan):.1%} overall"
        axes.plot(places, shares, line, color=colour, markersize=3, label=label)
    axes.set(xlabel="Date" if result.dated else "Time", ylabel=f"Accuracy per {sizes[0]:,} rows")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e5e5e5")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def render(result: Replay, file_format: str) -> bytes:
    image = io.BytesIO()
    with matplotlib.rc_context({"date.converter": "concise"}):
        draw(result).savefig(image, format=file_format, dpi=120)
    return image.getvalue()
