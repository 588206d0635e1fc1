"""A plot of each feature's effect on the risk."""

import io
import math
import textwrap
import warnings
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from reticent.model.summary import outcome_words
from reticent.model.trained import TrainedModel
from reticent.schemas.publication import Effect

MOST_DRAWN = 24
_BLUE = "#0072b2"
_COLOURS = (_BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LINES, _MARKERS = ("-", "--", "-."), "os^"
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
    grouped = groupby(model.effects, lambda effect: effect.feature)
    features, metadata = [list(effects) for _, effects in grouped][:MOST_DRAWN], model.metadata
    first, styles = features[0][0], _styles(len(features[0]), ordered=metadata.outcome.ordered)
    across, on_risk = min(len(features), _COLUMNS), first.scale == "risk"
    down = math.ceil(len(features) / across)
    width = max(2.5 * across, 6.5) + (1.5 if first.of_class else 0)
    figure = NotebookFigure((width, max(2.1 * down, 0.2 * len(styles)) + 1), layout="constrained")
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for axes, effects in zip(panels, features, strict=False):
        _draw(axes, effects, styles)
    for axes in panels[len(features) :]:
        axes.remove()
    panels[0].set_ylim(*((0, min(panels[0].get_ylim()[1], 1)) if on_risk else (-1, 1)))
    if on_risk:
        panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    if first.of_class:
        subject, names = "Chance of each class", [name[:30] for name in metadata.outcome.names]
        key = figure.legend(
            [Line2D([], [], **style) for style in styles],
            names,
            loc="outside right center",
            fontsize=8,
            frameon=False,
            handlelength=4,
        )
        for text in key.get_texts():
            text.set_parse_math(False)
    else:
        subject = f"{'Risk of' if on_risk else 'Vote for'} {outcome_words(metadata)}"
    title = f"{subject}, for a typical patient"
    if metadata.study.simulated:
        title += " (simulated cohort)"
    figure.suptitle(title, parse_math=False)
    note = "One feature changes, and the others stay typical (dotted). Associations, not causes."
    if first.points[0].low is not None:
        note += " Bands and bars are 90% ranges."
    figure.supxlabel(textwrap.fill(note, 30 * max(across, 3)), fontsize=8)
    return figure


def _styles(count: int, *, ordered: bool) -> list[dict[str, Any]]:
    """Stages run from dark to light. Lines that are alike in colour differ in their dashes."""
    colours = [_COLOURS[n % len(_COLOURS)] for n in range(count)]
    stages = colormaps["viridis"](np.linspace(0, 0.9, count))
    kinds = [n % len(_LINES) if ordered else n // len(_COLOURS) for n in range(count)]
    return [
        {"color": colour, "linestyle": _LINES[kind], "marker": _MARKERS[kind]}
        for colour, kind in zip(stages if ordered else colours, kinds, strict=True)
    ]


def _shown(effects: list[Effect]) -> list[int]:
    """The positions of the points to draw: the typical category, and those furthest from it."""
    values, typical = [point.value for point in effects[0].points], effects[0].typical
    if not isinstance(typical, str):
        return list(range(len(values)))
    risks = np.array([[point.risk for point in effect.points] for effect in effects])
    usual = values.index(typical)
    distances = np.abs(risks - risks[:, [usual]]).max(axis=0)
    distances[usual] = np.inf
    return sorted(np.argsort(-distances, kind="stable")[:_MOST_CATEGORIES].tolist())


def _draw(axes: Axes, effects: list[Effect], styles: list[dict[str, Any]]) -> None:
    """One feature's effect, or its effects on each of several classes."""
    effect, shown = effects[0], _shown(effects)
    values, named = [effect.points[n].value for n in shown], isinstance(effect.typical, str)
    offsets = np.linspace(-0.4, 0.4, len(effects) + 2)[1:-1]
    for each, style, offset in zip(effects, styles, offsets, strict=True):
        points = [each.points[n] for n in shown]
        risks = [point.risk for point in points]
        lows = [point.risk if point.low is None else point.low for point in points]
        highs = [point.risk if point.high is None else point.high for point in points]
        if named:
            places = np.arange(len(points)) + offset
            axes.vlines(places, lows, highs, color=_BLUE)
            axes.plot(places, risks, color=style["color"], marker=style["marker"], linestyle="")
        else:
            axes.fill_between(values, lows, highs, color=_BLUE, alpha=0.18, linewidth=0)
            axes.plot(values, risks, color=style["color"], linestyle=style["linestyle"])
    if named:
        labels = [str(value)[:18] for value in values]
        slant = {"rotation": 40, "ha": "right"} if sum(map(len, labels)) > 24 else {}
        axes.set_xticks(range(len(values)), labels, parse_math=False, **slant)  # type: ignore[arg-type]
        axes.set_xlim(-0.6, len(values) - 0.4)
    typical = values.index(effect.typical) if named else float(effect.typical)
    axes.axvline(typical, color="#666666", linestyle=":", linewidth=0.9)
    name = effect.feature + (f" ({effect.unit})" if effect.unit else "")
    axes.set_title(textwrap.fill(name[:60], 30), fontsize=9, parse_math=False)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e5e5e5")
    axes.set_axisbelow(True)
