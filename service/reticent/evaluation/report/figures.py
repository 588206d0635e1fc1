"""The report's figures, each the address of an SVG image that holds its own data."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from reticent.arrays import Ints
from reticent.evaluation.designs.by_site import BySite
from reticent.evaluation.measures.calibration_curve import CalibrationCurve, class_curves
from reticent.evaluation.measures.classes import ClassResults
from reticent.evaluation.measures.incidence import IncidenceCurves
from reticent.evaluation.measures.performance import CURVE_THRESHOLDS, HeldOut
from reticent.evaluation.measures.resampling import Estimate
from reticent.evaluation.measures.risks import DECISION_THRESHOLDS, RiskAssessment
from reticent.evaluation.report.histograms import EDGES, reach_of, risk_bars
from reticent.evaluation.report.words import spelt_out
from reticent.evaluation.verdicts.groups import Group
from reticent.model.predictor import Pair
from reticent.model.rules import THRESHOLDS
from reticent.wording.numbers import span_of

Arguments = ParamSpec("Arguments")

# Okabe and Ito's colours, which stay apart under colour blindness; dashes do that in grey print.
LINES: dict[str, dict[str, Any]] = {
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
    "score": {"color": "#999933", "linestyle": (0, (6, 1, 1, 1))},
    "equation": {"color": "#aa4499", "linestyle": (0, (2, 1))},
    "cox": {"color": "#8c510a", "linestyle": (0, (2, 2))},
}
RIGHT, WRONG, GREY = "#1f4e79", "#f0a030", "#8a8f96"
WIDTH = 7.0  # inches, as between the margins of A4, so that text prints at its stated size
_LONGEST = 28
_STYLE: Any = {
    "font.size": 8.5,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser sets the text, in whatever script a label is
    "svg.hashsalt": "reticent",
    "text.parse_math": False,  # a label may hold dollar signs
}

_MARKERS = "os^"
_DOTS: dict[str, Any] = {
    "marker": "o",
    "markersize": 3.5,
    "markerfacecolor": "white",
    "linestyle": "",
    "clip_on": False,
    "zorder": 5,
}
_BAND: dict[str, Any] = {"alpha": 0.16, "linewidth": 0}
_ENDINGS: dict[str, dict[str, Any]] = {
    "event": {"color": "#0072b2", "linewidth": 1.6},
    "competing": {"color": "#d55e00", "linestyle": (0, (4, 1.5))},
}

_ROWS_ON_A_PAGE = 32
_PANELS_IN_A_ROW = 5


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


def image(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    @wraps(draw)
    def address(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        svg = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            draw(*arguments, **options).savefig(svg, format="svg", metadata=metadata)
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    return address


def label(text: str, longest: int = _LONGEST) -> str:
    """XML allows no control characters, and a panel has room for little."""
    printable = "".join(c for c in text if c.isprintable())
    if len(printable) <= longest:
        return printable
    return printable[: longest - 1] + "\N{HORIZONTAL ELLIPSIS}"


@image
def trade_off(held_out: HeldOut, rules: Sequence[str], classes: Sequence[str]) -> Figure:
    """Accuracy against share answered, as the threshold rises."""
    figure = Figure((WIDTH, 3.5 if len(rules) > 2 else 2.5), layout="constrained")
    panels = figure.subplots(1, 3)
    for name in rules:
        marked = () if held_out.rule(name).measures_margins else THRESHOLDS
        line = LINES[name]
        for axes, curve in zip(panels, held_out.curves[name], strict=True):
            marks = curve[[CURVE_THRESHOLDS.index(threshold) for threshold in THRESHOLDS]]
            # At the lowest thresholds conflicts cost answers, and the curve would double back.
            axes.plot(*curve[curve[:, 0].argmax() :].T, label=name, **line)
            for point, marker, _ in zip(marks, _MARKERS, marked, strict=False):
                axes.plot(*point, marker, color=line["color"], markersize=3.6, zorder=5)
    titles = ["All answers", *(f"“{label(name)}” answers" for name in classes)]
    for axes, title in zip(panels, titles, strict=True):
        low = min(axes.get_ylim()[0], 0.78)
        if not axes.dataLim.height >= 0:
            axes.text(0.5, 0.4, "too few answers", transform=axes.transAxes, ha="center")
            axes.set_xlim(0, 1)
            low = 0.0
        axes.set(
            title=title, xlabel="Share answered", xlim=(0, None), ylim=(max(low, -0.01), 1.005)
        )
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
        for threshold in THRESHOLDS:
            axes.axhline(threshold, color="#dddddd", linewidth=0.6, zorder=0)
    for threshold, marker in zip(THRESHOLDS, _MARKERS, strict=True):
        panels[0].plot([], [], marker, color=GREY, markersize=3.6, label=f"at {threshold:.2f}")
    panels[0].set_ylabel("Answers that are right")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    return figure


@image
def risk_plots(assessment: RiskAssessment, curves: Mapping[str, CalibrationCurve]) -> Figure:
    """Calibration, over a histogram of the risks, and the decision curve."""
    figure = Figure((WIDTH, 3.7), layout="constrained")
    panels = figure.subplot_mosaic("AC;BC", height_ratios=[6, 1])
    plot, spread, benefit = (panels[letter] for letter in "ABC")
    reach, (edges, counts) = reach_of(assessment), risk_bars(assessment)
    judged = next(iter(assessment.models))
    _calibration(plot, judged, assessment.judged.groups, curves)
    spread.stairs(counts, edges, fill=True, color=LINES[judged]["color"], alpha=0.6)
    for name, quality in assessment.models.items():
        benefit.plot(DECISION_THRESHOLDS, quality.net_benefit, label=name, **LINES[name])
    when = f" within {span_of(assessment.horizon)}" if assessment.horizon else ""
    plot.set(title=f"Calibration{when}", ylabel="Observed share")
    plot.set(ylim=(0, reach))
    plot.set(xlim=(0, reach), xticklabels=[])
    spread.set(xlim=(0, reach), xlabel="Predicted risk", yticks=[])
    spread.spines["left"].set_visible(False)
    benefit.plot(DECISION_THRESHOLDS, assessment.treat_all, color=GREY, label="act for all")
    benefit.axhline(0, color="black", linewidth=0.6, label="act for none")
    top = max(assessment.prevalence, 0.01)
    benefit.set(
        title=f"Decision curve{when}", xlabel="Risk at which one would act", ylabel="Net benefit"
    )
    shown = reach >= DECISION_THRESHOLDS
    worst = min(float(each.net_benefit[shown].min()) for each in assessment.models.values())
    if worst < -top:  # harm has no floor, so what lies far below zero is drawn closer together
        benefit.set_yscale("symlog", linthresh=top, linscale=3)
        ticks = np.array([worst, -top, -top / 2, 0, top / 2, top][worst > -2 * top :])
        benefit.set_yticks(ticks, [f"{tick:.2g}" for tick in ticks])
        benefit.minorticks_off()
    benefit.set(xlim=(0, min(reach, 0.95)), ylim=(min(-0.15 * top, 1.05 * worst), 1.08 * top))
    figure.legend(*benefit.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


def _calibration(
    axes: Axes,
    judged: str,
    groups: Sequence[tuple[float, Estimate]],
    curves: Mapping[str, CalibrationCurve],
) -> None:
    """Every model's smooth curve, with a band and points for the ``judged`` one."""
    colour = LINES[judged]["color"]
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    for name, curve in curves.items():
        axes.plot(curve.risks, curve.observed, **LINES[name])
        if name == judged:
            axes.fill_between(curve.risks, curve.low, curve.high, color=colour, **_BAND)
    risks, shares = [risk for risk, _ in groups], [share for _, share in groups]
    axes.plot(risks, [share.value for share in shares], color=colour, **_DOTS)
    lows, highs = [share.low for share in shares], [share.high for share in shares]
    axes.vlines(risks, lows, highs, color=colour, linewidth=0.7, alpha=0.6)


@image
def incidence_plot(found: IncidenceCurves, names: Mapping[str, str], horizon: float) -> Figure:
    """Cumulative incidence, over the numbers at risk. ``names`` are the curves' labels."""
    figure = Figure((WIDTH, 2.9), layout="constrained")
    axes, end = figure.subplots(), float(found.years[-1])
    for ending, (share, low, high) in found.curves.items():
        line = _ENDINGS[ending]
        axes.step(found.years, share, where="post", label=label(names[ending], 60), **line)
        axes.fill_between(found.years, low, high, step="post", color=line["color"], **_BAND)
    axes.axvline(horizon, color=GREY, linewidth=0.7, linestyle=(0, (1, 2)), label="horizon")
    axes.set(xlim=(0, end or horizon), ylim=(0, None), ylabel="Cumulative incidence")
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.locator_params(axis="y", nbins=6, steps=[1, 2, 5, 10])
    ticks = MaxNLocator(10, steps=[1, 2, 5, 10], integer=end >= 3).tick_values(0, end or horizon)
    ticks = [tick for tick in ticks if 0 <= tick <= end]
    at_risk = found.at_risk[found.years.searchsorted(ticks)]
    axes.set_xticks(ticks, [f"{t:g}\n({n:,})" for t, n in zip(ticks, at_risk, strict=True)])
    axes.set_xlabel("Years (patients at risk)")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


@image
def class_plots(results: ClassResults) -> Figure:
    """The calibration of each class's chance."""
    names = results.cohort.outcome.names
    rows = math.ceil(len(names) / _PANELS_IN_A_ROW)
    columns = math.ceil(len(names) / rows)
    figure = Figure((WIDTH, rows * (6.2 / columns + 0.3) + 0.5), layout="constrained")
    for position, (name, curves) in enumerate(zip(names, class_curves(results), strict=True)):
        axes = figure.add_subplot(rows, columns, position + 1)
        _calibration(axes, results.rule, results.calibration[results.rule][position], curves)
        axes.set(title=label(name, 100 // columns), xlim=(0, 1), ylim=(0, 1))
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        axes.set_yticks([0, 0.5, 1], ["0", "0.5", "1"])
    figure.supxlabel("Predicted chance", fontsize="medium")
    figure.supylabel("Observed share", fontsize="medium")
    lines = [Line2D([], [], label=model, **LINES[model]) for model in results.calibration]
    figure.legend(handles=lines, loc="outside upper center", ncols=2)
    return figure


@image
def estimate_grid(
    bars: Mapping[Pair, Ints], classifiers: Sequence[str], methods: Sequence[str]
) -> Figure:
    """The paper's Figure 3."""
    figure = Figure((WIDTH, 0.7 * len(classifiers) + 0.7))
    spacing = {"left": 0.12, "right": 0.99, "top": 0.89, "bottom": 0.08, "wspace": 0.22}
    grid = figure.subplots(len(classifiers), len(methods), gridspec_kw=spacing)
    for row, classifier in zip(grid, classifiers, strict=True):
        for axes, method in zip(row, methods, strict=True):
            _histogram(axes, bars[Pair(classifier, method)])
            axes.set(yticks=[], xticks=[])
            axes.spines["left"].set_visible(False)
        name = spelt_out(classifier).replace(" ", "\n", 1)
        row[0].set_ylabel(name, rotation=0, ha="right", va="center")
    for top, bottom, method in zip(grid[0], grid[-1], methods, strict=True):
        top.set_title(spelt_out(method).replace(" ", "\n"))
        bottom.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="upper center", ncols=2)
    figure.supxlabel("Estimate, on the scale of the positive class", fontsize="medium")
    return figure


@image
def estimate_histogram(bars: Ints, title: str) -> Figure:
    """The paper's Figure 4."""
    figure = Figure((WIDTH, 1.9), layout="constrained")
    axes = figure.subplots()
    _histogram(axes, bars)
    axes.set(xlabel=title, ylabel="Predictions")
    axes.legend(loc="upper center", ncols=2)
    return figure


def _histogram(axes: Axes, bars: Ints) -> None:
    right, wrong = bars
    axes.stairs(right + wrong, EDGES, baseline=wrong, fill=True, color=RIGHT, lw=0, label="right")
    axes.stairs(wrong, EDGES, fill=True, color=WRONG, lw=0, label="wrong")
    axes.set(xlim=(0, 1), ylim=(0, None))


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
