"""The experiments of Luo 2011: dynamic conformal prediction against transductive SVM refits.

Its six small sets are cross-validated, with C and gamma tuned inside each fold and shared by both
methods. MIT-BIH goes through Reticent's replay. Times are processor time on one thread.
"""

import argparse
import sys
from pathlib import Path
from time import process_time

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from reticent.arrays import Bools
from reticent.classifiers.svm import scale_gamma
from reticent.cohort.assembly import read_cohort
from reticent.cohort.timeline import Timeline, read_timeline
from reticent.evaluation.replay.windows import Forced, replay
from reticent.model.rules import RULES
from reticent.study.durations import Refresh
from reticent.study.schema import Study
from reticent.training.feature_selection import encode_cohort
from reticent.training.parallel import Workers
from reticent.training.splits import assign_folds
from reticent.training.tuning import tune, with_settings
from tests.simulations.cohorts import LUO_SETS, MITBIH, STUDIES
from tests.simulations.lagrange import Calls, average_errors, transduce

FOLDS = 5
METHODS = ("DCP", "Transductive")
COLOURS = {"right": "#0072b2", "wrong": "#d55e00"}
HISTORY, TESTED = 54_088, 40_000
# The first is the one that the targets are for.
REPLAYS = (("seconds", 10_000, 2_000), ("seconds", 4_000, 1_000), ("record", 4_000, 1_000))
LEAST_ACCURACY, LEAST_RATIO = 0.98, 500

Results = dict[str, tuple[Calls, Bools]]
"""By method: its calls, and which were right."""


def as_published(study: Study) -> Study:
    """The paper read Pima's zeros as numbers."""
    zeros = tuple(entry.partition("=")[0] for entry in study.missing)
    return study.model_copy(update={"missing": (), "keep": zeros})


def compare(name: str) -> Results:
    study, rule = as_published(STUDIES[name]), RULES["dcp"]
    cohort = read_cohort(study)
    folds = assign_folds(cohort, FOLDS, study.seed)
    parts: list[tuple[Calls, Calls]] = []
    seconds = np.zeros(2)
    for fold in range(FOLDS):
        known, new = cohort.take(folds != fold), cohort.values[folds == fold]
        encoder, rows = encode_cohort(known, study)
        settings = tune(known, rows, study, rule)
        began = process_time()
        decisions = Forced.fit(known, with_settings(study, settings), rule).decide(new)
        middle = process_time()
        svm = settings["svm_rbf"]
        refits = transduce(rows, known.labels, encoder.encode(new)[0], svm["C"], svm["gamma"])
        seconds += middle - began, process_time() - middle
        distances = np.tan(decisions.estimate * np.pi / 2)
        dynamic = Calls(decisions.positive, decisions.estimate, distances, decisions.positive)
        parts.append((dynamic, refits))
    labels = cohort.labels[folds.argsort(kind="stable")]
    results = {}
    for method, own, taken in zip(METHODS, zip(*parts, strict=True), seconds, strict=True):
        calls = Calls(*map(np.concatenate, zip(*own, strict=True)))
        right = calls.positive == labels
        results[method] = calls, right
        repaired = f" ({np.mean(calls.repaired == labels):.3f})" if method != METHODS[0] else ""
        print(
            f"| {name} | {method} | {right.mean():.3f}{repaired} | {taken:.2f} "
            f"| {average_errors(calls.confidence, right):.0f} "
            f"| {roc_auc_score(right, calls.confidence):.2f} |",
            flush=True,
        )
    return results


def plot_confidences(results: dict[str, Results], path: Path) -> None:
    """The paper's Figure 3, for every set."""
    figure = Figure((10, 3.9), layout="constrained")
    grid = figure.subplots(len(METHODS), len(results), sharey=True)
    for row, method, score in zip(grid, METHODS, ("Distance", "Multiplier / C"), strict=True):
        for axes, (name, own) in zip(row, results.items(), strict=True):
            calls, right = own[method]
            colours = np.where(right, COLOURS["right"], COLOURS["wrong"])
            axes.scatter(calls.score, calls.confidence, s=5, c=colours, linewidths=0)
            axes.set(
                xlabel=score,
                xlim=(0, 1.06 * calls.score.max()),
                title=name if method == METHODS[0] else "",
            )
        row[0].set(ylabel=f"{method}\nconfidence", ylim=(0, 1.03))
    for label, colour in COLOURS.items():
        grid[1, 0].plot([], [], ".", color=colour, label=label)
    grid[1, 0].legend(loc="upper left", frameon=False, handletextpad=0)
    figure.savefig(path, dpi=90)


def time_refits(timeline: Timeline, study: Study, beats: int) -> float:
    """Return the baseline's seconds per beat, for evenly spaced beats, each on its own window."""
    cohort, size, seconds = timeline.cohort, study.refresh.window, 0.0
    assert isinstance(size, int)
    for beat in np.linspace(HISTORY, HISTORY + TESTED - 1, beats, dtype=int):
        window = cohort.take(np.arange(beat - size, beat))
        encoder, rows = encode_cohort(window, study)
        new, _ = encoder.encode(cohort.values[[beat]])
        began = process_time()
        transduce(rows, window.labels, new, study.classifiers["svm_rbf"]["C"], scale_gamma(rows))
        seconds += process_time() - began
    return seconds / beats


def mitbih(beats: int) -> bool:
    print("| Order | Window, step | Moving | Never refreshed | Seconds |\n|---|---|---|---|---|")
    timelines: dict[str, Timeline] = {}
    runs = []
    for order, window, step in REPLAYS:
        study = MITBIH.model_copy(update={"refresh": Refresh(time=order, window=window)})
        if order not in timelines:
            timelines[order] = read_timeline(study)
        began = process_time()
        result = replay(timelines[order], study, Workers(1), start=HISTORY, step=step, limit=TESTED)
        seconds, figures = process_time() - began, result.summary()
        runs.append((timelines[order], study, figures["accuracy"], seconds / figures["tested"]))
        print(
            f"| {order} | {window:,}, {step:,} | {figures['accuracy']:.4f} "
            f"| {figures['static_accuracy']:.4f} | {seconds:.1f} |",
            flush=True,
        )
    timeline, study, accuracy, dynamic = runs[0]
    transductive = time_refits(timeline, study, beats)
    ratio = transductive / dynamic
    print(
        f"\nPer beat: DCP {1000 * dynamic:.2f} ms with its refits, transductive "
        f"{1000 * transductive:.0f} ms over {beats} beats: {ratio:,.0f} times faster"
    )
    met = accuracy >= LEAST_ACCURACY and ratio >= LEAST_RATIO
    print(f"At least {LEAST_ACCURACY:.1%}, {LEAST_RATIO} times faster:", "met" if met else "MISSED")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("sets", "mitbih"))
    parser.add_argument("--beats", type=int, default=20, help="to time the baseline on")
    parser.add_argument("--plot", type=Path, help="where to draw the confidence curves")
    options = parser.parse_args()
    with threadpool_limits(1):
        if options.only != "mitbih":
            print("| Set | Method | Accuracy | Seconds | Average errors | AUC of confidence |")
            print("|---|---|---|---|---|---|")
            results = {name: compare(name) for name in LUO_SETS}
            print()
            if options.plot:
                plot_confidences(results, options.plot)
        return 0 if options.only == "sets" or mitbih(options.beats) else 1


if __name__ == "__main__":
    sys.exit(main())
