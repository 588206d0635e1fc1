"""A cohort's flow and a model's figures, as tables for a terminal."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from reticent.cli.console import print_table
from reticent.cohort.labelling.flow import Step
from reticent.errors import quoted
from reticent.schemas.monitoring import Accuracy
from reticent.schemas.predictions import UNPREDICTABLE
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.validation import AnswerCounts, Figures, Rate, Sets, Zones
from reticent.text import visible
from reticent.wording.numbers import span_of


def print_flow(flow: Sequence[Step]) -> None:
    """Say who was left out and why, if anyone was."""
    if len(flow) > 1:
        rows = [
            [visible(step.reason), str(step.excluded or ""), str(step.rows), str(step.patients)]
            for step in flow
        ]
        print_table([["", "Left out", "Rows left", "Patients left"], *rows], left=1)
        print()


def print_accuracy(accuracy: Iterable[Accuracy]) -> None:
    for years, figures in groupby(accuracy, lambda each: each.horizon):
        if years:
            print(f"Within {span_of(years)}:\n")
        print_answer_counts(figures)


def print_answer_counts(figures: Iterable[Figures | Accuracy]) -> None:
    """Print, for each threshold, all answers and then those of each class."""
    rows = [["Threshold", "Answer", "Answered", "Share", "Accuracy", "90% interval"]]
    for each in figures:
        shared = each.threshold is not None
        level = "by class" if each.threshold is None else _level(each.threshold)
        everyone = "(either)" if len(each.classes) == 2 else "(any)"
        rows.append([level, everyone, *_cells(each.overall)])
        rows += [
            ["" if shared else _level(each.thresholds[name]), visible(name), *_cells(answers)]
            for name, answers in each.classes.items()
        ]
    print_table(rows, left=2)
    print(flush=True)


def print_sets(sets: Sets) -> None:
    """Print how often each class was among the possible classes of its own patients."""
    if sets.size is None:
        return
    rows = [["True class", "Rows", "Still possible", "90% interval"]]
    for name, rate in [("(any)", sets.coverage), *sets.classes.items()]:
        rows.append([visible(name), str(rate.total), *_rate(rate)])
    print_table(rows, left=1)
    print(f"\nA patient had {sets.size:.2f} possible classes on average.\n", flush=True)


def print_zones(
    zones: Zones, classes: Sequence[str], cutoffs: Thresholds | None, *, weighted: bool
) -> None:
    """With ``cutoffs``, which are thresholds on a blend's risk, show each zone's risks too.

    Rates that are ``weighted`` are estimates, and have no counts to show.
    """
    named = {"Rule-out": zones.rule_out, "Between": zones.between, "Rule-in": zones.rule_in}
    answers = [visible(classes[0]), UNPREDICTABLE, visible(classes[1])]
    outcomes = ["Estimated event rate"] if weighted else ["Events", "Event rate"]
    rows = [["Zone", "Answer", "Rows", "Share", *outcomes, "90% interval"]]
    for (name, zone), answer in zip(named.items(), answers, strict=True):
        events = zone.events
        counts = [str(events.total), f"{zone.share:.0%}"]
        if not weighted:
            counts.append(str(events.count))
        rows.append([name, answer, *counts, *_rate(events)])
    if cutoffs:
        low, high = cutoffs.cutoffs
        risks = ["Risk", f"up to {100 * low:.4g}%", "", f"{100 * high:.4g}% or more"]
        rows = [[*row[:2], risk, *row[2:]] for row, risk in zip(rows, risks, strict=True)]
    print_table(rows, left=3 if cutoffs else 2)
    print()
    _print_rates(zones, classes, weighted)
    print(flush=True)


def _print_rates(zones: Zones, classes: Sequence[str], weighted: bool) -> None:
    for name, rate, label, side in (
        ("Sensitivity", zones.sensitivity, classes[1], "out"),
        ("Specificity", zones.specificity, classes[0], "in"),
    ):
        if rate.total:
            value, interval = _rate(rate)
            if weighted:
                who = f"the estimated share of {quoted(label)} who"
            else:
                who = f"{rate.count} of {rate.total} {visible(label)}"
            print(f"{name} {value} ({interval}): {who} were not ruled {side}.")


def _rate(rate: Rate) -> list[str]:
    if rate.value is None:
        return ["-", "-"]
    return [f"{rate.value:.1%}", f"{rate.low:.1%} to {rate.high:.1%}"]


def _level(threshold: float) -> str:
    return str(threshold).ljust(4, "0")


def _cells(answers: AnswerCounts) -> list[str]:
    counts = [str(answers.answered), f"{answers.share:.0%}"]
    if answers.accuracy is None:
        return [*counts, "-", "-"]
    return [*counts, f"{answers.accuracy:.3f}", f"{answers.low:.2f} to {answers.high:.2f}"]
