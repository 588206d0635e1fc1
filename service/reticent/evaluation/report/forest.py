"""The forest plot: each site's figures with their intervals, over the pooled ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reticent.evaluation.designs.by_site import BySite
from reticent.evaluation.measures.resampling import Estimate
from reticent.evaluation.report.drawing import GREY, RIGHT, WIDTH, image, label
from reticent.evaluation.verdicts.groups import Group

_ROWS_ON_A_PAGE = 32


@dataclass(frozen=True)
class _Panel:
    measure: str
    title: str
    always: tuple[float, float]
    """What the axis shows whatever the results. It grows to hold every estimate."""
    furthest: tuple[float, float]
    """An interval that runs beyond this, and beyond every estimate, ends in an arrow."""


_PANELS = (
    _Panel("auc", "AUC", (0.5, 1), (0, 1)),
    _Panel("slope", "Calibration slope", (0.5, 1.5), (-1, 3)),
    _Panel("ratio", "Observed / expected", (0.5, 1.5), (0, 3)),
    _Panel("accuracy", "Accuracy of answers", (0.7, 1), (0, 1)),
)


def forest_plots(found: BySite) -> list[str]:
    """One figure for each page of sites, all on the same axes."""
    means = {name: mean.estimate for name, mean in found.averages.items()}
    average = Group(found.column, "Average site", 0, **means)  # type: ignore[arg-type]
    summaries = [found.pooled, *([average] if means else [])]
    limits = [_limits(panel, [*found.sites, *summaries]) for panel in _PANELS]
    marks = (0.5, 1.0, 1.0, found.threshold)
    return [
        _forest(found.sites[start : start + _ROWS_ON_A_PAGE], summaries, limits, marks)
        for start in range(0, len(found.sites), _ROWS_ON_A_PAGE)
    ]


def _limits(panel: _Panel, groups: Sequence[Group]) -> tuple[float, float]:
    found: list[Estimate] = [each for group in groups if (each := getattr(group, panel.measure))]
    least, most = panel.furthest
    ends = [
        *panel.always,
        *(each.value for each in found),
        *(max(each.low, least) for each in found),
        *(min(each.high, most) for each in found),
    ]
    margin = 0.05 * (max(ends) - min(ends))
    return min(ends) - margin, max(ends) + margin


@image
def _forest(
    sites: Sequence[Group],
    summaries: Sequence[Group],
    limits: Sequence[tuple[float, float]],
    marks: Sequence[float | None],
) -> Figure:
    groups = [*sites, *summaries]
    places = [row + 0.5 * (row >= len(sites)) for row in range(len(groups))]
    figure = Figure((WIDTH, 0.23 * len(groups) + 0.8), layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharey=True)
    for axes, panel, ends, mark in zip(panels, _PANELS, limits, marks, strict=True):
        for place, group in zip(places, groups, strict=True):
            if group.rows or getattr(group, panel.measure):  # accuracy has no average
                _draw(axes, getattr(group, panel.measure), place, ends, pooled=place >= len(sites))
        if mark is not None:
            axes.axvline(mark, color=GREY, linewidth=0.7, linestyle=(0, (3, 2)), zorder=0)
        axes.axhline(len(sites) - 0.25, color="#dddddd", linewidth=0.6)
        axes.set(title=panel.title, xlim=ends, ylim=(places[-1] + 0.7, -0.7))
        axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
    names = [f"{label(g.name)} ({g.rows:,})" if g.rows else label(g.name) for g in groups]
    panels[0].set_yticks(places, names)
    return figure


def _draw(
    axes: Axes, found: Estimate | None, place: float, ends: tuple[float, float], *, pooled: bool
) -> None:
    if found is None:
        axes.text(sum(ends) / 2, place, "not assessed", color="#5a626c", ha="center", va="center")
        return
    colour = "black" if pooled else RIGHT
    axes.plot([found.low, found.high], [place, place], color=colour)
    axes.plot(found.value, place, "D" if pooled else "s", color=colour, markersize=4.5)
    for beyond, end, arrow in ((found.low < ends[0], 0, "<"), (found.high > ends[1], 1, ">")):
        if beyond:
            axes.plot(ends[end], place, arrow, color=colour, markersize=4, clip_on=False)
