"""The tables of rules, zones and pairs, and the points of their figures."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import pairwise

import numpy as np

from reticent.evaluation.findings import Findings
from reticent.evaluation.measures.pairs import MEASURES, PairResults, pair_thresholds
from reticent.evaluation.measures.performance import (
    CURVE_THRESHOLDS,
    Answers,
    HeldOut,
    Performance,
    ZoneResults,
)
from reticent.evaluation.report.histograms import EDGES, estimate_bars
from reticent.evaluation.report.rows import SIDES, Cell, Row, estimates, prefixed
from reticent.evaluation.study_findings import StudyFindings


def rules(results: Iterable[Performance], findings: Findings) -> Iterator[Row]:
    for result in results:
        row: dict[str, Cell] = {"rule": result.rule, "threshold": result.threshold}
        row |= estimates(
            share=result.overall.share,
            accuracy=result.overall.accuracy,
            auc=result.auc,
            sensitivity=result.sensitivity,
            specificity=result.specificity,
        )
        judged = findings.promises(result.rule)
        for side, name, (answers, level) in zip(
            SIDES, findings.cohort.classes, result.by_class, strict=True
        ):
            counts: Row = {"class": name, "answered": answers.count, "correct": answers.correct}
            standing = {"standing": standing_cell(answers, level) if judged else None}
            row |= prefixed(side, {**counts, **estimates(accuracy=answers.accuracy), **standing})
        levels = {f"{side}_threshold": at for side, at in zip(SIDES, result.levels, strict=True)}
        yield row | result.unanswered | levels


def standing_cell(answers: Answers, threshold: float) -> str:
    """The table has its own documented words, and two of them for an inconclusive result."""
    inconclusive = "short" if answers.falls_short(threshold) else "met"
    words = {"confirmed": "shown", "inconclusive": inconclusive, "refuted": "broken"}
    return words.get(answers.standing(threshold) or "", "silent")


def trade_off(held_out: HeldOut) -> Iterator[Row]:
    for rule, curves in held_out.curves.items():
        for answers, curve in zip(("all", *SIDES), curves.tolist(), strict=True):
            for threshold, (share, accuracy) in zip(CURVE_THRESHOLDS, curve, strict=True):
                point = {"share": share, "accuracy": None if np.isnan(accuracy) else accuracy}
                yield {"rule": rule, "answers": answers, "threshold": threshold, **point}


def estimate_histograms(held_out: HeldOut) -> Iterator[Row]:
    for pair, bars in estimate_bars(held_out).items():
        for (low, high), (right, wrong) in zip(
            pairwise(EDGES.tolist()), bars.T.tolist(), strict=True
        ):
            yield {**pair._asdict(), "from": low, "to": high, "right": right, "wrong": wrong}


def zones(results: ZoneResults | None) -> Iterator[Row]:
    for zone in results.zones if results else ():
        found = estimates(share=zone.share, event_rate=zone.event_rate)
        yield {"zone": zone.name.lower(), "rows": zone.rows, **found}


def pairs(results: PairResults) -> Iterator[Row]:
    for pair in sorted(results.values):
        for threshold in pair_thresholds(pair):
            averages = {name: results.average(pair, threshold, name) for name in MEASURES}
            yield {
                **pair._asdict(),
                "threshold": threshold,
                **{name: found.mean if found else None for name, found in averages.items()},
                **{f"{name}_sd": found.sd if found else None for name, found in averages.items()},
                "runs": results.runs,
                "auc_runs": averages["auc"].runs if averages["auc"] else 0,
            }


def tests(findings: StudyFindings) -> Iterator[Row]:
    for (classifier, threshold), found in findings.comparisons.items():
        if found is not None:
            place: Row = {"classifier": classifier, "threshold": threshold, "runs": found.runs}
            friedman: Row = {"statistic": found.statistic, "p_value": found.p_value}
            yield {**place, "test": "friedman", "methods": " ".join(found.methods), **friedman}
            yield from ({**place, "test": "wilcoxon", **asdict(c)} for c in found.contrasts)
