"""The tables that describe patients, and the results for groups of them."""

from collections.abc import Iterable, Iterator

from reticent.evaluation.designs.by_site import BySite
from reticent.evaluation.findings import Findings
from reticent.evaluation.measures.baseline import Contrast
from reticent.evaluation.measures.summaries import Share, Summary, standardised_difference
from reticent.evaluation.report.rows import SIDES, Cell, Row, estimates, prefixed
from reticent.evaluation.study_findings import StudyFindings
from reticent.evaluation.verdicts.assessment import Assessment
from reticent.evaluation.verdicts.groups import Group

_MEASURES = {"auc": "auc", "slope": "slope", "ratio": "observed_over_expected"}


def baseline(findings: Findings) -> Iterator[Row]:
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
            overall, *classes = line.figures
            for side, summary in (*zip(SIDES, classes, strict=True), ("overall", overall)):
                row |= prefixed(side, _summary(summary))
            yield row


def contrast(found: Contrast) -> Iterator[Row]:
    sides = ("development", "validation")

    def row(
        name: str, level: str | None, figures: Iterable[Summary | None], missing: Iterable[Cell]
    ) -> Row:
        cells: dict[str, Cell] = {"feature": name, "level": level}
        for side, summary, rows, gaps in zip(sides, figures, found.rows, missing, strict=True):
            cells |= prefixed(side, {"rows": rows, "missing": gaps, **_summary(summary)})
        return cells | {"standardised_difference": standardised_difference(*figures)}

    yield row("(outcome)", None, found.outcome, (None, None))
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


def subgroups(assessed: Assessment) -> Iterator[Row]:
    if assessed.verdict is None:
        return
    featured = assessed.verdict.featured
    for group in assessed.subgroups:
        yield {
            "rule": featured.rule,
            "threshold": featured.threshold,
            **_counts(group),
            **estimates(share=group.share, error=group.error),
            **_risks(group),
        }


def parts(groups: Iterable[Group], pooled: Group) -> Iterator[Row]:
    """Sites or years, and then all of them together."""
    for kind, group in (*(("group", each) for each in groups), ("pooled", pooled)):
        answers = estimates(share=group.share, accuracy=group.accuracy)
        yield {"kind": kind, **_counts(group), **answers, **_risks(group)}


def by_site(found: BySite) -> Iterator[Row]:
    yield from parts(found.sites, found.pooled)
    averages = {_MEASURES[name]: average for name, average in found.averages.items()}
    if averages:
        cells = estimates(**{name: average.estimate for name, average in averages.items()})
        yield {"kind": "average", "column": found.column, "group": "Average site", **cells}
    ranges = {
        f"{name}_{end}": value
        for name, average in averages.items()
        for end, value in zip(("low", "high"), average.new_site or (), strict=False)
    }
    if ranges:
        yield {"kind": "prediction", "column": found.column, "group": "A new site", **ranges}


def _counts(group: Group) -> Row:
    return {
        "column": group.column,
        "group": group.name,
        "rows": group.rows,
        "positives": group.positives,
        "answered": group.answered,
    }


def _risks(group: Group) -> Row:
    measures = estimates(**{name: getattr(group, field) for field, name in _MEASURES.items()})
    shares = {"positive_share": group.prevalence, "left_out": group.left_out}
    return {"with_risk": group.with_risk, **measures, "note": group.note, **shares}
