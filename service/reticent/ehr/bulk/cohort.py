"""From an export to a table of visits, its history, and the study that trains on them."""

import csv
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import orjson

from reticent.cohort.history_file import Line, history_beside, patient_key
from reticent.ehr.bulk.cohort_rows import HORIZONS, NO_ENDING, NO_NAME, PatientRows, rows_of
from reticent.ehr.bulk.cohort_study import DATE, ID, STATUS, STATUS_DATE, CohortStudy
from reticent.ehr.bulk.export import Export
from reticent.ehr.fhir.features.presence import KINDS
from reticent.ehr.fhir.mapped import Sources
from reticent.errors import DataError, ReticentError
from reticent.output import replacing
from reticent.schemas.charts import ChartCohort, LeftOut
from reticent.schemas.notices import Notice
from reticent.study.durations import PER_YEAR
from reticent.study.fhir import FhirMapping
from reticent.wording.notices import charts

_SHARED = "the record number is another patient's too"
_MANY_UNDATABLE = 0.05
_MANY_UNENDED = 0.1  # beside the patients with the event, whom they may well be among


def write_cohort(
    source: Path, folder: Path, table: Path, horizon: Any = None, jobs: int | None = None
) -> ChartCohort:
    """No file takes its place before all are written."""
    study = CohortStudy.open(source, table, horizon)
    place = study.destination() if study.mapping.events else None
    export = Export.open(folder, study.mapping, jobs)
    if export.gaps:
        raise DataError(
            f"A cohort needs whole charts, and {'; '.join(export.gaps)}. Export them again, in "
            "full and without _since."
        )
    until = export.time or export.latest or datetime.now(UTC)
    work = partial(rows_of, Sources(study.mapping, study.columns), until)
    names, tally = [column.name for column in study.columns], _Tally()
    with ExitStack() as staged:
        rows, history = (_private(staged, path) for path in (table, history_beside(table)))
        csv.writer(rows, lineterminator="\n").writerow([ID, DATE, *names, STATUS, STATUS_DATE])
        csv.writer(history, lineterminator="\n").writerow(Line._fields)
        for patient in _told_apart(export.map(work), table.parent):
            rows.write(patient.table)
            history.write(patient.history)
            tally.add(patient)
        tally.add_unnamed(export.unnamed)
        horizons = (study.horizons or (tally.horizon,)) if place else ()
        found = [name for name in names if tally.gaps[name] < tally.rows]
        empty = [name for name in names if name not in found] if found and place else []
        if place:
            text = study.text(horizons, empty, tally.lag(max(horizons)))
            print(text, end="", file=_private(staged, place), flush=True)
        rows.flush()
        history.flush()
    return ChartCohort(
        table,
        history_beside(table),
        place,
        horizons,
        tally.patients,
        tally.rows,
        {status: tally.statuses[status] for status in ("event", "competing", "last_contact")},
        tally.left_out,
        {name: tally.gaps[name] / tally.rows for name in names if tally.rows},
        (*_about_the_charts(study, export, tally), *_about_the_study(study, place, tally, empty)),
    )


def _private(staged: ExitStack, path: Path) -> TextIO:
    if path.exists() and not path.is_file():
        raise ReticentError(f"Cannot write {path}: it is no ordinary file.")
    return staged.enter_context(replacing(path))


def _told_apart(patients: Iterable[PatientRows], folder: Path) -> Iterator[PatientRows]:
    """Leave out all who share a name. That is known only at the end, so the rows wait on disk."""
    uses: Counter[str] = Counter()
    with tempfile.TemporaryFile(dir=folder) as waiting:
        for patient in patients:
            uses[patient_key(patient.name)] += 1
            waiting.write(orjson.dumps(patient, option=orjson.OPT_APPEND_NEWLINE))
        waiting.seek(0)
        for line in waiting:
            patient = PatientRows(**orjson.loads(line))
            if uses[patient_key(patient.name)] > 1 and patient.days:
                patient = PatientRows(patient.name, left_out={_SHARED: patient.days})
            yield patient


class _Tally:
    def __init__(self) -> None:
        self.patients = self.rows = self.censored_deaths = 0
        self.statuses: Counter[str] = Counter()
        self.gaps: Counter[str] = Counter()
        self.undatable: Counter[str] = Counter()
        self.lost_patients: Counter[str] = Counter()
        self._lost_days: Counter[str] = Counter()
        self._followed: Counter[float] = Counter()
        self._intervals: Counter[int] = Counter()
        self._most_followed = 0

    def add(self, patient: PatientRows) -> None:
        self._lost_days.update(patient.left_out)
        if not patient.rows:
            self.lost_patients[next(iter(patient.left_out))] += 1
            return
        self.patients += 1
        self.rows += patient.rows
        self.statuses[patient.status] += 1
        self.censored_deaths += patient.is_censored_death
        self.gaps.update(patient.gaps)
        self.undatable.update(patient.undatable)
        self._followed.update(dict(zip(HORIZONS, patient.followed, strict=True)))
        self._intervals.update(patient.intervals)
        self._most_followed = max(self._most_followed, patient.days_followed)

    def add_unnamed(self, patients: int) -> None:
        if patients:
            self.lost_patients[NO_NAME] += patients
            self._lost_days[NO_NAME] += 0

    @property
    def horizon(self) -> float:
        """The longest for which half of the rows were followed."""
        supported = (years for years in HORIZONS if 2 * self._followed[years] >= self.rows)
        return max(supported, default=min(HORIZONS)) if self.rows else 1.0

    def lag(self, horizon: float) -> float:
        """The usual years between two rows, but never so many that the horizon is out of reach.

        Each interval weighs by its length, or the days of one hospital stay would set it.
        """
        days = np.array(sorted(self._intervals) or [0])
        passed = np.cumsum([each * self._intervals[each] for each in days.tolist()])
        usual = int(days[passed.searchsorted(passed[-1] / 2)]) / PER_YEAR["days"]
        spare = self._most_followed / PER_YEAR["days"] - horizon
        return round(max(min(usual, spare / 2), 0.0), 2)

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        found = (LeftOut(why, self.lost_patients[why], n) for why, n in self._lost_days.items())
        return tuple(sorted(found, key=lambda each: (-each.patients, -each.days, each.reason)))


def _about_the_charts(study: CohortStudy, export: Export, tally: _Tally) -> Iterator[Notice]:
    if lacking := [k[0] for k in _kinds_read(study.mapping) if export.kinds.isdisjoint(k)]:
        yield charts.kind_not_exported(lacking)
    if not export.is_whole:
        yield charts.export_filtered(export.why_not_whole)
    if export.without_patient:
        yield charts.resources_without_patient(export.without_patient)
    if not tally.rows:
        yield charts.empty_cohort()
    if shared := tally.lost_patients[_SHARED]:
        yield charts.shared_numbers(shared)
    if (unended := tally.lost_patients[NO_ENDING]) > _MANY_UNENDED * tally.statuses["event"]:
        yield charts.endings_unknown(unended, tally.statuses["event"])
    if tally.censored_deaths:
        yield charts.deaths_censored(tally.censored_deaths)
    for column, origin in study.mapping.origins(study.columns):
        if origin.listing and (rows := tally.undatable[column.name]) > _MANY_UNDATABLE * tally.rows:
            yield charts.undatable_entries(column.name, origin.listing, rows / tally.rows)


def _about_the_study(
    study: CohortStudy, place: Path | None, tally: _Tally, empty: Sequence[str]
) -> Iterator[Notice]:
    if place is None:
        yield charts.no_events_mapped()
        return
    yield from map(charts.never_found, empty)
    if lost := list(study.lost_settings()):
        yield charts.settings_left_out(lost)
    if tally.rows and not study.horizons:
        yield charts.horizon_chosen(tally.horizon)
    if place != (usual := study.table.with_suffix(".toml")):
        yield charts.study_kept(usual.name, place.name)


def _kinds_read(mapping: FhirMapping) -> list[tuple[str, ...]]:
    """Of each group, one kind of resource must be there."""
    origins, rules = mapping.features.values(), mapping.eligibility
    kinds = {KINDS[origin.listing] for origin in origins if origin.listing}
    if rules.exclude or rules.require or (mapping.events and mapping.events.has_diagnoses):
        kinds.add(KINDS["conditions"])
    return [("Observation",), *sorted(kinds)]
