"""A plot of each feature's effect on the risk."""

import io
import math
import textwrap
import warnings

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from reticent.model.summary import outcome_words
from reticent.model.trained import TrainedModel
from reticent.schemas.publication import Effect

MOST_DRAWN = 24
_BLUE = "#0072b2"
_COLUMNS = 4
_MOST_CATEGORIES = 12


class NotebookFigure(Figure):
    """A notebook shows a plain figure only once pyplot is in use. This one shows itself."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # of glyphs that the font lacks
            self.savefig(image, format="png")
        return image.getvalue()


def draw_effects(model: TrainedModel) -> Figure:
    """The panels share one axis, so that a small effect looks small."""
    effects, metadata = model.effects[:MOST_DRAWN], model.metadata
    across, on_risk = min(len(effects), _COLUMNS), effects[0].scale == "risk"
    down = math.ceil(len(effects) / across)
    figure = NotebookFigure((max(2.5 * across, 6.5), 2.1 * down + 1), layout="constrained")
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for axes, effect in zip(panels, effects, strict=False):
        _draw(axes, effect)
    for axes in panels[len(effects) :]:
        axes.remove()
    panels[0].set_ylim(*((0, min(panels[0].get_ylim()[1], 1)) if on_risk else (-1, 1)))
    if on_risk:
        panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    title = (
        f"{'Risk of' if on_risk else 'Vote for'} {outcome_words(metadata)}, for a typical patient"
    )
    if metadata.study.simulated:
        title += " (simulated cohort)"
    figure.suptitle(title, parse_math=False)
    note = "One feature changes, and the others stay typical (dotted). Associations, not causes."
    if effects[0].points[0].low is not None:
        note += " Bands and bars are 90% ranges."
    figure.supxlabel(textwrap.fill(note, 30 * max(across, 3)), fontsize=8)
    return figure


def _draw(axes: Axes, effect: Effect) -> None:
    points, named = effect.points, isinstance(effect.typical, str)
    if named:  # the typical category, then those furthest from it
        usual = next((p.risk for p in points if p.value == effect.typical), 0.0)
        ranked = sorted(points, key=lambda p: (p.value != effect.typical, -abs(p.risk - usual)))
        points = tuple(point for point in points if point in ranked[:_MOST_CATEGORIES])
    values, risks = [point.value for point in points], [point.risk for point in points]
    lows = [point.risk if point.low is None else point.low for point in points]
    highs = [point.risk if point.high is None else point.high for point in points]
    if named:
        places = range(len(points))
        axes.vlines(places, lows, highs, color=_BLUE)
        axes.plot(places, risks, "o", color=_BLUE)
        labels = [str(value)[:18] for value in values]
        slant = {"rotation": 40, "ha": "right"} if sum(map(len, labels)) > 24 else {}
        axes.set_xticks(places, labels, parse_math=False, **slant)  # type: ignore[arg-type]
        axes.set_xlim(-0.6, len(points) - 0.4)
    else:
        axes.fill_between(values, lows, highs, color=_BLUE, alpha=0.18, linewidth=0)
        axes.plot(values, risks, color=_BLUE)
    typical = values.index(effect.typical) if named else float(effect.typical)
    axes.axvline(typical, color="#666666", linestyle=":", linewidth=0.9)
    name = effect.feature + (f" ({effect.unit})" if effect.unit else "")
    axes.set_title(textwrap.fill(name[:60], 30), fontsize=9, parse_math=False)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e5e5e5")
    axes.set_axisbelow(True)
