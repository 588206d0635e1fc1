"""The CSV tables. Shares are fractions, and a figure that is undefined is an empty cell."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from reticent.cohort.cohort import Cohort
from reticent.evaluation.class_findings import AnyFindings, ClassFindings, Tested
from reticent.evaluation.designs.holdout import OtherCohort
from reticent.evaluation.findings import Findings, ModelFindings
from reticent.evaluation.measures.incidence import incidence_curves, states_of
from reticent.evaluation.report import class_rows, group_rows, rows
from reticent.evaluation.report.checklist import checklist
from reticent.evaluation.report.rows import STEMS, Cell, Row
from reticent.evaluation.study_findings import StudyFindings
from reticent.evaluation.verdicts.groups import Assessment
from reticent.text import spreadsheet_text

_OF_EACH_COHORT = (
    "rules",
    "zones",
    "baseline",
    "subgroups",
    "visits",
    "flow",
    "outcomes",
    "incidence",
    *STEMS,
    *class_rows.STEMS,
)
_OF_THE_REPORT = ("trade-off", "pairs", "tests", "estimate-histograms", "tripod-checklist")
SHEETS = tuple(
    f"{stem}.csv"
    for stem in (
        *(stem + which for which in ("", "-external", "-later") for stem in _OF_EACH_COHORT),
        *_OF_THE_REPORT,
        *("baseline-compared", "by-site", "by-time"),
    )
)
"""Every name that a report may write."""

_Tables = dict[str, Iterable[Row]]


def make_sheets(findings: AnyFindings) -> dict[str, list[Row]]:
    """Return the tables that have rows, by the names of their files."""
    tables: _Tables = {
        **(_of_several(findings) if isinstance(findings, ClassFindings) else _of_two(findings)),
        **_of_participants(findings.cohort),
        "baseline": rows.baseline(findings),
        "tripod-checklist": (item.row for item in checklist(findings)),
    }
    years = findings.study.years_ahead
    sheets = {
        f"{stem}.csv": [
            row if years is None or "horizon" in row else {**row, "horizon": years} for row in table
        ]
        for stem, table in tables.items()
    }
    return {name: table for name, table in sheets.items() if table}


def _of_participants(cohort: Cohort, which: str = "") -> _Tables:
    return {
        f"flow{which}": map(asdict, cohort.flow),
        f"outcomes{which}": map(asdict, states_of(cohort)),
        f"incidence{which}": rows.incidence(incidence_curves(cohort)),
    }


def _of_several(findings: ClassFindings) -> _Tables:
    tables, classes = _of_tested(findings.tested), findings.cohort.classes
    if contrast := findings.tested.contrast:
        tables["baseline-compared"] = rows.contrast(contrast, classes)
    external, by_site, by_time = findings.external, findings.by_site, findings.by_time
    for which, other in (("external", external), ("later", by_time and by_time.later)):
        if other and other.contrast:
            theirs = _of_tested(other) | {"baseline": rows.contrast(other.contrast, classes)}
            tables |= {f"{stem}-{which}": table for stem, table in theirs.items()}
    if external:
        tables |= _of_participants(external.cohort, "-external")
    if by_site:
        tables["by-site"] = group_rows.class_parts(by_site.sites, by_site.column, by_site.pooled)
    if by_time:
        column = by_time.periods.column
        tables["by-time"] = group_rows.class_parts(by_time.years, column, by_time.later.whole)
    return tables


def _of_tested(tested: Tested) -> _Tables:
    return class_rows.of_cohort(tested) | {"subgroups": group_rows.class_groups(tested.subgroups)}


def _of_two(findings: Findings) -> _Tables:
    tables = _of_cohort(findings, findings) | {"trade-off": rows.trade_off(findings.held_out)}
    if isinstance(findings, ModelFindings):
        tables["baseline-compared"] = rows.contrast(findings.contrast, findings.cohort.classes)
    if isinstance(findings, StudyFindings):
        tables |= _of_study(findings)
    return tables


def _of_study(findings: StudyFindings) -> _Tables:
    tables: _Tables = {
        "pairs": rows.pairs(findings.evaluation.pairs),
        "tests": rows.tests(findings),
        "estimate-histograms": rows.estimate_histograms(findings.held_out),
    }
    if external := findings.external:
        tables |= _of_other(external, "external", findings)
        tables |= _of_participants(external.cohort, "-external")
    if findings.by_site:
        tables["by-site"] = group_rows.by_site(findings.by_site)
    if by_time := findings.by_time:
        tables |= _of_other(by_time.later, "later", findings)
        tables["by-time"] = group_rows.parts(by_time.years, by_time.pooled)
    return tables


def _of_other(other: OtherCohort, which: str, findings: Findings) -> _Tables:
    tables = _of_cohort(other, findings)
    tables["baseline"] = rows.contrast(other.contrast, findings.cohort.classes)
    return {f"{stem}-{which}": table for stem, table in tables.items()}


def _of_cohort(assessed: Assessment, findings: Findings) -> _Tables:
    return {
        "rules": rows.rules(assessed.results, findings),
        "subgroups": group_rows.subgroups(assessed),
        "visits": rows.visits(assessed.by_visit),
        **rows.risk_sheets(assessed.risks, sampled=assessed.cohort.sampling is not None),
        "zones": rows.zones(assessed.zones),
    }


def as_csv(table: Sequence[Row]) -> str:
    def cell(value: Cell) -> Cell:
        if isinstance(value, float):
            return float(f"{value:.6g}")
        return spreadsheet_text(value) if isinstance(value, str) else value

    text = io.StringIO()
    names = list(dict.fromkeys(name for row in table for name in row))
    writer = csv.DictWriter(text, names, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: cell(value) for name, value in row.items()} for row in table)
    return text.getvalue()
