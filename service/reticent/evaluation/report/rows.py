"""The rows of the report's tables, and the points of its figures."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, astuple
from itertools import pairwise

import numpy as np

from reticent.evaluation.class_findings import AnyFindings
from reticent.evaluation.findings import Findings
from reticent.evaluation.measures.baseline import (
    Contrast,
    Share,
    Summary,
    describe_attendance,
    standardised_difference,
)
from reticent.evaluation.measures.calibration_curve import CalibrationCurve
from reticent.evaluation.measures.incidence import IncidenceCurves
from reticent.evaluation.measures.pairs import MEASURES, PairResults, pair_thresholds
from reticent.evaluation.measures.performance import (
    CURVE_THRESHOLDS,
    Answers,
    HeldOut,
    Performance,
    ZoneResults,
)
from reticent.evaluation.measures.resampling import Estimate
from reticent.evaluation.measures.risks import DECISION_THRESHOLDS, RiskAssessment
from reticent.evaluation.measures.visits import ByVisit, VisitRisks
from reticent.evaluation.report.histograms import EDGES, estimate_bars, risk_bars
from reticent.evaluation.study_findings import StudyFindings
from reticent.evaluation.verdicts.risks import RiskFindings

Cell = str | float | None
Row = Mapping[str, Cell]

STEMS = ("risks", "calibration", "calibration-curve", "net-benefit", "risk-histogram")
"""Of the files on the risks."""

SIDES = ("negative", "positive")

RISK_MEASURES = {"auc": "auc", "slope": "slope", "ratio": "observed_over_expected"}


def estimates(**named: Estimate | None) -> dict[str, Cell]:
    """The values first, and then their intervals."""
    cells: dict[str, Cell] = {name: found.value if found else None for name, found in named.items()}
    for name, found in named.items():
        low, high = (found.low, found.high) if found else (None, None)
        cells |= {f"{name}_low": low, f"{name}_high": high}
    return cells


def prefixed(prefix: str, cells: Row) -> dict[str, Cell]:
    return {f"{prefix}_{name}": value for name, value in cells.items()}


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


def risk_sheets(risks: RiskFindings, *, sampled: bool) -> dict[str, list[Row]]:
    """By the stem of each file's name."""
    assessed = [
        each
        for each in (risks.assessment, *risks.other_horizons.values())
        if isinstance(each, RiskAssessment)
    ]
    sheets: dict[str, Callable[[RiskAssessment], Iterable[Row]]] = {
        "risks": lambda found: _risks(found, sampled=sampled),
        "calibration": _calibration,
        "calibration-curve": lambda found: smooth_curves(risks.calibration[found.horizon]),
        "net-benefit": _net_benefit,
        "risk-histogram": _histogram,
    }
    return {
        stem: [
            {**row, "horizon": found.horizon} if found.horizon else row
            for found in assessed
            for row in rows_of(found)
        ]
        for stem, rows_of in sheets.items()
    }


def _risks(found: RiskAssessment, *, sampled: bool) -> Iterator[Row]:
    for name, quality in found.models.items():
        row = estimates(
            auc=quality.auc, brier=quality.brier, slope=quality.slope, intercept=quality.intercept
        )
        row["mean_risk"] = quality.expected if sampled else float(quality.risks.mean())
        if not found.allows_for_censoring:
            row |= estimates(observed_over_expected=quality.ratio)
        else:
            row["aalen_johansen"] = found.aalen_johansen
            row |= estimates(observed_over_expected=quality.ratio, concordance=quality.concordance)
            row |= {"observed": found.prevalence, "expected": quality.expected}
            row["left_out"] = found.left_out
        yield {"model": name, **row}


def _calibration(found: RiskAssessment) -> Iterator[Row]:
    for name, quality in found.models.items():
        for group, (risk, share) in enumerate(quality.groups, start=1):
            yield {"model": name, "group": group, "risk": risk, **estimates(observed=share)}


def _net_benefit(found: RiskAssessment) -> Iterator[Row]:
    for name, quality in found.models.items():
        columns = np.column_stack([DECISION_THRESHOLDS, quality.net_benefit, found.treat_all])
        for risk, benefit, of_all in columns.tolist():
            yield {"model": name, "risk": risk, "net_benefit": benefit, "act_for_all": of_all}


def _histogram(found: RiskAssessment) -> Iterator[Row]:
    edges, counts = risk_bars(found)
    for (low, high), count in zip(pairwise(edges.tolist()), counts.tolist(), strict=True):
        yield {"model": next(iter(found.models)), "from": low, "to": high, "rows": count}


def smooth_curves(curves: Mapping[str, CalibrationCurve], axis: str = "risk") -> Iterator[Row]:
    for name, curve in curves.items():
        for risk, *observed in np.column_stack(astuple(curve)).tolist():
            yield {"model": name, axis: risk, **estimates(observed=Estimate(*observed))}


def incidence(found: IncidenceCurves | None) -> Iterator[Row]:
    if found is None:
        return
    for ending, curve in found.curves.items():
        points = zip(found.years.tolist(), found.at_risk.tolist(), curve.T.tolist(), strict=True)
        for years, at_risk, share in points:
            place: Row = {"ending": ending, "years": years, "at_risk": at_risk}
            yield {**place, **estimates(incidence=Estimate(*share))}


def baseline(findings: AnyFindings) -> Iterator[Row]:
    classes = findings.cohort.classes
    sides = SIDES if len(classes) == 2 else [f"class_{name}" for name in classes]
    for position, feature in enumerate(findings.baseline):
        for line in feature.lines:
            row: dict[str, Cell] = {
                "feature": feature.column.name,
                "level": line.level,
                "missing": feature.missing[0],
                "p_value": feature.p_value,
            }
            if isinstance(findings, StudyFindings):
                row["selected"] = float(findings.evaluation.selected[position])
            yield row | _by_class(sides, *line.figures)
    for name, figures in describe_attendance(findings.cohort).items():
        yield {"feature": f"({name})", **_by_class(sides, *figures)}


def _by_class(
    sides: Sequence[str], overall: Summary | None, *classes: Summary | None
) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    for side, summary in (*zip(sides, classes, strict=True), ("overall", overall)):
        cells |= prefixed(side, _summary(summary))
    return cells


def contrast(found: Contrast, classes: Sequence[str]) -> Iterator[Row]:
    sides = ("development", "validation")

    def row(
        name: str, level: str | None, figures: Iterable[Summary | None], missing: Iterable[Cell]
    ) -> Row:
        cells: dict[str, Cell] = {"feature": name, "level": level}
        for side, summary, rows, gaps in zip(sides, figures, found.rows, missing, strict=True):
            cells |= prefixed(side, {"rows": rows, "missing": gaps, **_summary(summary)})
        return cells | {"standardised_difference": standardised_difference(*figures)}

    for label, shares in found.outcomes.items():
        yield row("(outcome)", classes[label] if len(classes) > 2 else None, shares, (None, None))
    if any(found.follow_up):
        yield row("(years of follow-up)", None, found.follow_up, (None, None))
    for feature in found.features:
        for line in feature.lines:
            yield row(feature.column.name, line.level, line.figures, feature.missing)


def _summary(found: Summary | None) -> Row:
    if found is None:
        return {}
    if isinstance(found, Share):
        return {"count": None if found.count is None else float(found.count), "share": found.share}
    lower, upper = found.quartiles or (None, None)
    return {"mean": found.mean, "sd": found.sd, "median": found.median, "q1": lower, "q3": upper}


def visits(found: ByVisit | None) -> Iterator[Row]:
    if found is None:
        return
    for name, group in found.groups.items():
        counts = {"rows": group.rows, "patients": group.patients, "with_risk": group.with_risk}
        row = {"model": found.rule, "visits": name, **counts, **_visit_risks(group.risks)}
        gain = group.gain
        brier, auc, withheld = (
            (gain.scaled_brier, gain.auc, gain.withheld) if gain else (None, None, None)
        )
        row |= estimates(scaled_brier_gain=brier, auc_gain=auc)
        row |= prefixed("withheld", _visit_risks(withheld))
        yield row | {"note": group.note}


def _visit_risks(risks: VisitRisks | None) -> Row:
    names = {"observed": "observed", **RISK_MEASURES, "scaled_brier": "scaled_brier"}
    found = {name: getattr(risks, field, None) for field, name in names.items()}
    return {"expected": risks.expected if risks else None, **estimates(**found)}
