"""The report's figures, each as the address of an SVG image that holds its own data."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from reticent.arrays import Bools, Floats
from reticent.errors import shortened
from reticent.evaluation.performance import HeldOut
from reticent.evaluation.risks import DECISION_THRESHOLDS, RiskAssessment
from reticent.messages.answers import span_of
from reticent.model.rules import THRESHOLDS, Pair
from reticent.uncertainty import Votes

Arguments = ParamSpec("Arguments")

# Okabe and Ito's colours, which stay apart under colour blindness; dashes do that in grey print.
_LINES: dict[str, dict[str, Any]] = {
    "blend": {"color": "#0072b2", "linewidth": 2.0, "zorder": 4},
    "calibrated": {"color": "#44aa99", "linewidth": 1.5},
    "ridge": {"color": "#882255", "linestyle": (0, (4, 2))},
    "certified": {"color": "#56b4e9", "linestyle": (0, (5, 1))},
    "r1": {"color": "#d55e00"},
    "r2": {"color": "#e69f00", "linestyle": (0, (3, 1))},
    "r3": {"color": "#cc79a7"},
    "r4": {"color": "#009e73", "linestyle": (0, (4, 1, 1, 1))},
    "dcp": {"color": "#999999"},
    "custom": {"color": "#332288", "linewidth": 2.0},
    "logistic": {"color": "#222222", "linestyle": (0, (1, 1))},
    "cox": {"color": "#8c510a", "linestyle": (0, (2, 2))},
}
_RIGHT, _WRONG, _GREY = "#1f4e79", "#f0a030", "#8a8f96"
_MARKERS = "os^"
_WIDTH = 7.4
_BINS: Floats = np.linspace(0, 1, 26)
_STYLE: Any = {
    "font.size": 8,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser sets the text, in whatever script a label is
    "svg.hashsalt": "reticent",
    "text.parse_math": False,  # a label may hold dollar signs
}


def _image(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    @wraps(draw)
    def address(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        svg = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            draw(*arguments, **options).savefig(svg, format="svg", metadata=metadata)
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    return address


def _label(text: str) -> str:
    """XML allows no control characters, and a panel has room for little."""
    return "".join(c for c in shortened(text)[:28] if c.isprintable())


@_image
def trade_off(held_out: HeldOut) -> Figure:
    """Accuracy against share answered, as the threshold rises."""
    figure = Figure((_WIDTH, 3.5), layout="constrained")
    panels = figure.subplots(1, 3)
    for name in held_out.fold_results:
        marked = () if held_out.rule(name).measures_margins else THRESHOLDS
        line = _LINES[name]
        for axes, curve, marks in zip(
            panels, held_out.curve(name), held_out.curve(name, THRESHOLDS), strict=True
        ):
            # At the lowest thresholds conflicts cost answers, and the curve would double back.
            axes.plot(*curve[curve[:, 0].argmax() :].T, label=name, **line)
            for point, marker, _ in zip(marks, _MARKERS, marked, strict=False):
                axes.plot(*point, marker, color=line["color"], markersize=3.6, zorder=5)
    titles = ["All answers", *(f"{_label(name)} answers" for name in held_out.cohort.classes)]
    for axes, title in zip(panels, titles, strict=True):
        low = min(axes.get_ylim()[0], 0.78) if axes.dataLim.height >= 0 else 0.5
        axes.set(title=title, xlabel="Share answered", xlim=(0, None), ylim=(max(low, 0), 1.005))
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
        for threshold in THRESHOLDS:
            axes.axhline(threshold, color="#dddddd", linewidth=0.6, zorder=0)
    for threshold, marker in zip(THRESHOLDS, _MARKERS, strict=True):
        panels[0].plot([], [], marker, color=_GREY, markersize=3.6, label=f"at {threshold:.2f}")
    panels[0].set_ylabel("Accuracy among the answered")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    return figure


@_image
def risk_plots(assessment: RiskAssessment, positive: str) -> Figure:
    """Calibration, over a histogram of the risks, and the decision curve."""
    figure = Figure((_WIDTH, 3.7), layout="constrained")
    panels = figure.subplot_mosaic("AC;BC", height_ratios=[6, 1])
    plot, spread, benefit = (panels[letter] for letter in "ABC")
    # With a rare outcome, everything that matters lies in the corner.
    highest = max(max(r, s.high) for own in assessment.models.values() for r, s in own.groups)
    reach = min(math.ceil(12 * highest) / 10, 1.0)
    plot.plot([0, 1], [0, 1], color=_GREY, linewidth=0.6)
    for position, (name, quality) in enumerate(assessment.models.items()):
        line = _LINES[name]
        risks, shares = zip(*quality.groups, strict=True)
        plot.plot(risks, [share.value for share in shares], marker="o", markersize=3, **line)
        benefit.plot(DECISION_THRESHOLDS, quality.net_benefit, label=name, **line)
        if position == 0:
            lows, highs = [share.low for share in shares], [share.high for share in shares]
            plot.vlines(risks, lows, highs, color=line["color"], linewidth=0.8, alpha=0.6)
            spread.hist(quality.risks, (reach * _BINS).tolist(), color=line["color"], alpha=0.6)
    when = f" within {span_of(assessment.horizon)}" if assessment.horizon else ""
    how = "" if assessment.observed is None else ", by Aalen-Johansen"
    plot.set(title=f"Calibration{when}", ylabel=f"Observed share {_label(positive)}{how}")
    plot.set(ylim=(0, reach))
    plot.set(xlim=(0, reach), xticklabels=[])
    spread.set(xlim=(0, reach), xlabel="Predicted risk", yticks=[])
    spread.spines["left"].set_visible(False)
    benefit.plot(DECISION_THRESHOLDS, assessment.treat_all, color=_GREY, label="act for all")
    benefit.axhline(0, color="black", linewidth=0.6, label="act for none")
    top = max(assessment.prevalence, 0.01)
    benefit.set(
        title=f"Decision curve{when}", xlabel="Risk at which one would act", ylabel="Net benefit"
    )
    benefit.set(xlim=(0, min(reach, 0.95)), ylim=(-0.15 * top, 1.08 * top))
    benefit.legend(loc="upper right")
    return figure


@_image
def estimate_grid(
    votes: Mapping[Pair, Votes], labels: Bools, classifiers: Sequence[str], methods: Sequence[str]
) -> Figure:
    """The paper's Figure 3."""
    figure = Figure((_WIDTH, 0.75 * len(classifiers) + 0.7))
    spacing = {"left": 0.09, "right": 0.99, "top": 0.93, "bottom": 0.07, "wspace": 0.22}
    grid = figure.subplots(len(classifiers), len(methods), gridspec_kw=spacing)
    for row, classifier in zip(grid, classifiers, strict=True):
        for axes, method in zip(row, methods, strict=True):
            _histogram(axes, votes[Pair(classifier, method)], labels)
            axes.set(yticks=[], xticks=[])
            axes.spines["left"].set_visible(False)
        row[0].set_ylabel(classifier, rotation=0, ha="right", va="center")
    for top, bottom, method in zip(grid[0], grid[-1], methods, strict=True):
        top.set_title(method)
        bottom.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="upper center", ncols=2)
    figure.supxlabel("Estimate, on the scale of the positive class", fontsize=8)
    return figure


@_image
def estimate_histogram(votes: Votes, labels: Bools, title: str) -> Figure:
    """The paper's Figure 4."""
    figure = Figure((_WIDTH, 1.9), layout="constrained")
    axes = figure.subplots()
    _histogram(axes, votes, labels)
    axes.set(xlabel=title, ylabel="Predictions")
    axes.legend(loc="upper center", ncols=2)
    return figure


def _histogram(axes: Axes, votes: Votes, labels: Bools) -> None:
    sureness = votes.estimate.clip(0.5)
    places, right = np.where(votes.positive, sureness, 1 - sureness), votes.positive == labels
    wrong, everyone = (np.histogram(some, _BINS)[0] for some in (places[~right], places))
    axes.stairs(everyone, _BINS, baseline=wrong, fill=True, color=_RIGHT, lw=0, label="right")
    axes.stairs(wrong, _BINS, fill=True, color=_WRONG, lw=0, label="wrong")
    axes.set(xlim=(0, 1), ylim=(0, None))
