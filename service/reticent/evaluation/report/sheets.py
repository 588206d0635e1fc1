"""The CSV tables. Shares are fractions, and a figure that is undefined is an empty cell."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict

import numpy as np

from reticent.evaluation.findings import Findings, StudyFindings
from reticent.evaluation.pairs import MEASURES, PairResults, pair_thresholds
from reticent.evaluation.performance import Performance
from reticent.evaluation.resampling import Estimate
from reticent.evaluation.risks import DECISION_THRESHOLDS, RiskAssessment, RiskQuality
from reticent.text import spreadsheet_text

SHEETS = (
    "rules.csv",
    "flow.csv",
    "baseline.csv",
    "subgroups.csv",
    "risks.csv",
    "calibration.csv",
    "net-benefit.csv",
    "zones.csv",
    "pairs.csv",
    "tests.csv",
    "rules-external.csv",
)

Row = Mapping[str, str | float | None]

_SIDES = ("negative", "positive")


def render_sheets(findings: Findings) -> dict[str, str]:
    tables: list[Iterable[Row]] = [
        _rules(findings.results, findings),
        map(asdict, findings.cohort.flow),
        _baseline(findings),
        _subgroups(findings),
        _risks(findings),
        _calibration(findings),
        _net_benefit(findings),
        _zones(findings),
    ]
    if isinstance(findings, StudyFindings):
        pairs = _pairs(findings.evaluation.pairs)
        tables += [pairs, _tests(findings), _rules(findings.external, findings)]
    years = findings.study.years_ahead
    rows = {
        name: [
            row if years is None or "horizon" in row else {**row, "horizon": years} for row in table
        ]
        for name, table in zip(SHEETS, tables, strict=False)
    }
    return {name: _as_csv(table) for name, table in rows.items() if table}


def _as_csv(rows: Sequence[Row]) -> str:
    def cell(value: str | float | None) -> str | float | None:
        if isinstance(value, float):
            return float(f"{value:.6g}")
        return spreadsheet_text(value) if isinstance(value, str) else value

    text = io.StringIO()
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, names, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _estimates(**estimates: Estimate | None) -> dict[str, float | None]:
    """The values first, and then their intervals."""
    cells = {name: found.value if found else None for name, found in estimates.items()}
    for name, found in estimates.items():
        cells[f"{name}_low"], cells[f"{name}_high"] = (
            (found.low, found.high) if found else (None, None)
        )
    return cells


def _rules(results: Iterable[Performance], findings: Findings) -> Iterator[Row]:
    for result in results:
        row: dict[str, str | float | None] = {"rule": result.rule, "threshold": result.threshold}
        row |= _estimates(
            share=result.overall.share,
            accuracy=result.overall.accuracy,
            auc=result.auc,
            sensitivity=result.sensitivity,
            specificity=result.specificity,
        )
        judged = findings.promises(result.rule)
        for side, name, answers, stands in zip(
            _SIDES, findings.cohort.classes, result.classes, result.standings, strict=True
        ):
            own = {"class": name, "answered": answers.count, "correct": answers.correct}
            standing = {"standing": stands if judged else None}
            for part in (own, _estimates(accuracy=answers.accuracy), standing):
                row |= {f"{side}_{key}": value for key, value in part.items()}  # type: ignore[misc]
        levels = {f"{side}_threshold": at for side, at in zip(_SIDES, result.levels, strict=True)}
        yield row | result.unanswered | levels


def _assessed(findings: Findings) -> Iterator[tuple[RiskAssessment, str, RiskQuality, Row]]:
    """Each model at each horizon, with the cell that names the horizon."""
    for found in (findings.risks, *findings.further.values()):
        if isinstance(found, RiskAssessment):
            when = {"horizon": found.horizon} if found.horizon else {}
            yield from ((found, name, own, when) for name, own in found.models.items())


def _risks(findings: Findings) -> Iterator[Row]:
    for found, name, own, when in _assessed(findings):
        row = _estimates(auc=own.auc, brier=own.brier, slope=own.slope, intercept=own.intercept)
        if found.observed is not None:
            row |= {"mean_risk": float(own.risks.mean()), "aalen_johansen": found.observed}
            row |= _estimates(observed_over_expected=own.ratio, concordance=own.concordance)
        yield {"model": name, **row, **when}


def _calibration(findings: Findings) -> Iterator[Row]:
    for _, name, own, when in _assessed(findings):
        for group, (risk, share) in enumerate(own.groups, start=1):
            yield {
                "model": name,
                "group": group,
                "risk": risk,
                **_estimates(observed=share),
                **when,
            }


def _net_benefit(findings: Findings) -> Iterator[Row]:
    for found, name, own, when in _assessed(findings):
        columns = np.column_stack([DECISION_THRESHOLDS, own.net_benefit, found.treat_all])
        for risk, benefit, of_all in columns.tolist():
            yield {
                "model": name,
                "risk": risk,
                "net_benefit": benefit,
                "act_for_all": of_all,
                **when,
            }


def _zones(findings: Findings) -> Iterator[Row]:
    for zone in findings.zones.zones if findings.zones else ():
        found = _estimates(share=zone.share, event_rate=zone.event_rate)
        yield {"zone": zone.name.lower(), "rows": zone.rows, **found}


def _baseline(findings: Findings) -> Iterator[Row]:
    for position, feature in enumerate(findings.baseline):
        for line in feature.lines:
            row: dict[str, str | float | None] = {
                "feature": feature.column.name,
                "level": line.level,
                "missing": feature.missing,
                "p_value": feature.p_value,
            }
            if isinstance(findings, StudyFindings):
                row["selected"] = float(findings.evaluation.selected[position])
            kinds = ("mean", "sd") if line.level is None else ("count", "share")
            for side, figures in zip(_SIDES, line.figures, strict=True):
                row |= {f"{side}_{k}": v for k, v in zip(kinds, figures or (), strict=False)}
            yield row


def _subgroups(findings: Findings) -> Iterator[Row]:
    featured = findings.verdict.featured
    for group in findings.subgroups:
        yield {
            "rule": featured.rule,
            "threshold": featured.threshold,
            "column": group.column,
            "group": group.name,
            "rows": group.rows,
            "positives": group.positives,
            "answered": group.answered,
            **_estimates(share=group.share, error=group.error),
        }


def _pairs(results: PairResults) -> Iterator[Row]:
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


def _tests(findings: StudyFindings) -> Iterator[Row]:
    for (classifier, threshold), found in findings.comparisons.items():
        if found is not None:
            place: Row = {"classifier": classifier, "threshold": threshold, "runs": found.runs}
            friedman: Row = {"statistic": found.statistic, "p_value": found.p_value}
            yield {**place, "test": "friedman", "methods": " ".join(found.methods), **friedman}
            yield from ({**place, "test": "wilcoxon", **asdict(c)} for c in found.contrasts)
