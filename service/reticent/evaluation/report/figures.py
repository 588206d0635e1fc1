"""The report's figures of risks, rules and pairs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from reticent.arrays import Ints
from reticent.evaluation.measures.performance import CURVE_THRESHOLDS, HeldOut
from reticent.evaluation.measures.risks import DECISION_THRESHOLDS, RiskAssessment
from reticent.evaluation.report.drawing import GREY, LINES, RIGHT, WIDTH, WRONG, image, label
from reticent.evaluation.report.histograms import EDGES, reach_of, risk_bars
from reticent.evaluation.report.words import spelt_out
from reticent.model.predictor import Pair
from reticent.model.rules import THRESHOLDS
from reticent.wording.numbers import span_of

_MARKERS = "os^"
_DOTS: dict[str, Any] = {"marker": "o", "markersize": 3, "clip_on": False}


@image
def trade_off(held_out: HeldOut, classes: Sequence[str]) -> Figure:
    """Accuracy against share answered, as the threshold rises."""
    figure = Figure((WIDTH, 3.5), layout="constrained")
    panels = figure.subplots(1, 3)
    for name in held_out.fold_results:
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
        low = min(axes.get_ylim()[0], 0.78) if axes.dataLim.height >= 0 else 0.0
        axes.set(
            title=title, xlabel="Share answered", xlim=(0, None), ylim=(max(low, -0.01), 1.005)
        )
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
        for threshold in THRESHOLDS:
            axes.axhline(threshold, color="#dddddd", linewidth=0.6, zorder=0)
    for threshold, marker in zip(THRESHOLDS, _MARKERS, strict=True):
        panels[0].plot([], [], marker, color=GREY, markersize=3.6, label=f"at {threshold:.2f}")
    panels[0].set_ylabel("Accuracy among the answered")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    return figure


@image
def risk_plots(assessment: RiskAssessment) -> Figure:
    """Calibration, over a histogram of the risks, and the decision curve."""
    figure = Figure((WIDTH, 3.7), layout="constrained")
    panels = figure.subplot_mosaic("AC;BC", height_ratios=[6, 1])
    plot, spread, benefit = (panels[letter] for letter in "ABC")
    reach, (edges, counts) = reach_of(assessment), risk_bars(assessment)
    plot.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    for position, (name, quality) in enumerate(assessment.models.items()):
        line = LINES[name]
        risks, shares = zip(*quality.groups, strict=True)
        plot.plot(risks, [share.value for share in shares], **_DOTS | line)
        benefit.plot(DECISION_THRESHOLDS, quality.net_benefit, label=name, **line)
        if position == 0:
            lows, highs = [share.low for share in shares], [share.high for share in shares]
            plot.vlines(risks, lows, highs, color=line["color"], linewidth=0.8, alpha=0.6)
            spread.stairs(counts, edges, fill=True, color=line["color"], alpha=0.6)
    when = f" within {span_of(assessment.horizon)}" if assessment.horizon else ""
    how = ", weighted for censoring" if assessment.allows_for_censoring else ""
    plot.set(title=f"Calibration{when}", ylabel=f"Observed share{how}")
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
