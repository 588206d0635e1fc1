"""The rows of the tables by subgroup, by site and by year."""

from collections.abc import Iterable, Iterator

from reticent.evaluation.class_findings import Groups
from reticent.evaluation.designs.by_site import BySite
from reticent.evaluation.measures.classes import ClassQuality
from reticent.evaluation.report.class_rows import class_measures, with_all
from reticent.evaluation.report.rows import RISK_MEASURES, SIDES, Row, estimates
from reticent.evaluation.verdicts.classes import Judged
from reticent.evaluation.verdicts.groups import Assessment, Group, Subgroup, estimate_of
from reticent.training.group_measures import results_of

_COLUMNS = {"ratio": "observed_over_expected"}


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
            **_group_risks(group),
            **(_promises(group.judged) if group.judged else {}),
        }


def _promises(judged: Subgroup) -> Row:
    """The other measures, and then those that the verdict names."""
    cells = estimates(
        sensitivity=judged.estimate("sensitivity", 1),
        specificity=judged.estimate("specificity", 1),
        **{f"{side}_accuracy": judged.estimate("accuracy", n) for n, side in enumerate(SIDES)},
    )
    for column, standings in (("failed", ["failed"]), ("too_few", ["too few", "doubtful"])):
        names = [
            f"{SIDES[label or 0]}_accuracy" if kind == "accuracy" else _COLUMNS.get(kind, kind)
            for (kind, label), standing in judged.standings.items()
            if standing in standings
        ]
        cells[column] = " ".join(names) or None
    return cells


def parts(groups: Iterable[Group], pooled: Group) -> Iterator[Row]:
    """Sites or years, and then all of them together."""
    for kind, group in (*(("group", each) for each in groups), ("pooled", pooled)):
        answers = estimates(share=group.share, accuracy=group.accuracy)
        yield {"kind": kind, **_counts(group), **answers, **_group_risks(group)}


def by_site(found: BySite) -> Iterator[Row]:
    yield from parts(found.sites, found.pooled)
    averages = {RISK_MEASURES[name]: average for name, average in found.averages.items()}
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


def _group_risks(group: Group) -> Row:
    measures = estimates(**{name: getattr(group, field) for field, name in RISK_MEASURES.items()})
    shares = {"positive_share": group.prevalence, "left_out": group.left_out}
    return {"with_risk": group.with_risk, **measures, "note": group.note, **shares}


def class_groups(found: Groups) -> Iterator[Row]:
    """Subgroups, whose promises are measured as the verdict on them was."""
    for key, judged in found.items():
        own = results_of(judged.results.cohort, judged.results.decisions)
        for label, row in zip([None, *own.judged_labels], _class_rows({key: judged}), strict=True):
            measures = {"accuracy": own.measure("accuracy", label)}
            if label is None:
                measures |= {"share": own.share, "coverage": own.measure("coverage")}
                measures |= dict.fromkeys(("sensitivity", "specificity"))
            else:
                for kind in ("sensitivity", "specificity", "ratio", "slope"):
                    measures[_COLUMNS.get(kind, kind)] = own.measure(kind, label)
                measures["coverage"] = measures["sensitivity"]
            yield {**row, **estimates(**{n: estimate_of(each) for n, each in measures.items()})}


def _class_rows(found: Groups) -> Iterator[Row]:
    for (column, group), judged in found.items():
        results = judged.results
        quality, sets = results.quality, results.sets
        for (name, count), own, answers, coverage in zip(
            with_all(results),
            [ClassQuality(quality.skill, None, None, None), *quality.classes],
            [results.answers.overall, *results.answers.classes],
            [sets.coverage, *sets.classes],
            strict=True,
        ):
            counts: Row = {"class": name, "patients": count, "answered": answers.count}
            shares = estimates(share=answers.share, accuracy=answers.accuracy, coverage=coverage)
            size = estimates(size=sets.size if name is None else None)
            yield {
                "column": column,
                "group": group,
                **counts,
                **class_measures(own),
                **shares,
                **size,
            }


def class_parts(found: Groups, column: str, pooled: Judged) -> Iterator[Row]:
    """Sites or years, and then all of them together."""
    for kind, each in (("group", found), ("pooled", {(column, "Pooled"): pooled})):
        yield from ({"kind": kind, **row} for row in _class_rows(each))
