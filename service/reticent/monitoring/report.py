"""How one version of a model is doing in service. See docs/guides/monitoring.md."""

import time
import zlib
from array import array
from collections import Counter
from dataclasses import replace
from datetime import date
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import select

from reticent.arrays import Bools, take
from reticent.model.decision import REASONS
from reticent.monitoring.accuracy import (
    accuracy,
    by_period,
    by_risk,
    judge,
    promised_rates,
    promised_sensitivity,
    shortfalls,
    usual_figures,
)
from reticent.monitoring.alarms import DriftMonitor
from reticent.monitoring.charts import chart_outcomes, export_notices
from reticent.monitoring.contacts import Contacts
from reticent.monitoring.feed import RecordFeed, Rows
from reticent.monitoring.groupings import unrecorded_subgroups
from reticent.monitoring.groups import GroupCounts, GroupOutcomes, group_outcomes
from reticent.monitoring.lists import ListFinder
from reticent.monitoring.promises import shortfall
from reticent.monitoring.reported import UNNAMED, OutcomeTable, due_times, stored_values
from reticent.monitoring.window import unreported
from reticent.persistence.sealing import missing_secrets
from reticent.persistence.storage import SavedModel
from reticent.records.audit.lookup import is_due
from reticent.records.db.store import Store
from reticent.records.db.tables import is_real, predictions
from reticent.schemas.monitoring import (
    Accuracy,
    Alarm,
    Alarms,
    DayVolume,
    Monitoring,
    OutcomeCounts,
    PeriodGroup,
    RiskGroup,
)
from reticent.schemas.notices import Notice
from reticent.schemas.validation import Sets, Zones
from reticent.wording.notices import model_notices, operations


class _Verdict(NamedTuple):
    """What the counted outcomes say."""

    counted: int
    censored: int
    fitted: int
    accuracy: list[Accuracy]
    alarm: Alarm
    zones: Zones | None
    sets: Sets | None
    calibration: dict[str, list[RiskGroup]]
    periods: dict[str, list[PeriodGroup]]
    """Both are by class."""
    groups: list[list[GroupOutcomes]]
    warnings: list[Notice]


def monitor(store: Store, saved: SavedModel, horizon: float | None = None) -> Monitoring:
    return VersionMonitor(store, saved, horizon).report()


def one_of_several(saved: SavedModel, horizon: float | None) -> float | None:
    """Return a horizon as the model states it, or None if the whole report is of that one."""
    study = saved.at(horizon).model.metadata.study
    return study.years_ahead if horizon and len(saved.model.by_horizon) > 1 else None


def with_alarms_of(whole: Monitoring, part: Monitoring) -> Monitoring:
    """Return one horizon's figures, with the alarms that test every horizon together."""
    failed = {(group.column, group.name) for group in whole.alarms.accuracy.groups}
    groups = []
    for group in part.groups:
        if (group.column, group.name) in failed:
            group = replace(group, state="failed")
        elif group.state == "failed":
            group = replace(group, state="no_alarm")
        groups.append(group)
    alarms = replace(whole.alarms, shortfalls=part.alarms.shortfalls)
    return replace(part, alarms=alarms, groups=groups, outcomes_in=whole.outcomes_in)


class VersionMonitor:
    """Remembers what it has read, so that each report reads only the records since the last.

    With a ``horizon``, it reads only the predictions for that one. Its alarms are then not the
    version's, so show its report through ``with_alarms_of``.
    """

    def __init__(self, store: Store, saved: SavedModel, horizon: float | None = None) -> None:
        self._default, self._horizon = saved.model.metadata.study.years_ahead, horizon
        saved = saved.at(horizon)
        self._store, self._saved = store, saved
        self.feed = RecordFeed(store, saved.name, saved.version)
        self._drift, self._outcomes = DriftMonitor(saved.model), OutcomeTable(saved)
        self._contacts, self._groups = Contacts(store, saved.name), GroupCounts(saved.model)
        self._lists = ListFinder(saved.model.metadata.fitted_on)
        self._numbers: dict[str, int] = {}
        self._due = array("d")
        """By patient's number: when the first of their predictions falls due."""
        self._kinds: Counter[str] = Counter()
        self._days: Counter[tuple[date, bool]] = Counter()
        self._total = self._unnamed = 0
        self._verdicts: dict[tuple[int, int, int], _Verdict] = {}

    def report(self) -> Monitoring:
        changed: list[Any] = []
        for rows, new in self.feed.read():
            if self._horizon:
                rows = [row for row in rows if (row.horizon or self._default) == self._horizon]
            if new:
                self._take(rows)
            else:
                changed += rows
        self._outcomes.change(changed, self._numbered(changed))
        saved, metadata, moment = self._saved, self._saved.model.metadata, time.time()
        verdict, patients = self._verdict(moment), len(self._due)
        due = np.array(self._due) <= moment
        expected, days = int(due.sum()), self._days
        early = self._early(due, moment)
        missing = expected - verdict.counted
        other = None if verdict.counted else self._version_with_outcomes()
        answered = {label: self._kinds[f"class {label}"] for label in metadata.classes}
        unrecorded = unrecorded_subgroups(saved.model)
        has_events = bool(metadata.study.fhir and metadata.study.fhir.events)
        charts = chart_outcomes(self._store, saved.name, expected=has_events and patients > 0)
        warnings = (
            *export_notices(charts),
            model_notices.predictions_without_id(self._unnamed) if self._unnamed else None,
            unreported(missing, expected),
            model_notices.fitted_patients(verdict.fitted) if verdict.fitted else None,
            operations.overlap_unchecked(missing_secrets(metadata)) if metadata.unopened else None,
            model_notices.outcomes_elsewhere(other) if other else None,
            operations.groups_not_monitored(unrecorded) if unrecorded else None,
            *verdict.warnings,
        )
        positive = metadata.outcome.positive_class
        return Monitoring(
            model=saved.name,
            version=saved.version,
            predictions=self._total,
            patients=patients,
            answered=answered,
            share_answered=sum(answered.values()) / patients if patients else None,
            unanswered={reason: self._kinds[reason] for reason in REASONS if reason},
            outcomes=OutcomeCounts(
                verdict.counted, patients - expected, missing, verdict.censored, early
            ),
            outcomes_in=other,
            accuracy=verdict.accuracy,
            alarms=Alarms(
                self._drift.alarm,
                verdict.alarm,
                shortfalls(
                    saved.model, verdict.accuracy, verdict.zones, weighted=bool(verdict.censored)
                ),
            ),
            warnings=[warning for warning in warnings if warning],
            zones=verdict.zones,
            promised=promised_rates(metadata),
            horizon=metadata.study.years_ahead,
            calibration=verdict.calibration[positive] if positive else [],
            periods=verdict.periods[positive] if positive else [],
            sets=verdict.sets,
            sensitivity=promised_sensitivity(metadata),
            class_calibration={} if positive else verdict.calibration,
            class_periods={} if positive else verdict.periods,
            groups=list(self._groups.report(verdict.groups, verdict.alarm.groups)),
            charts=charts,
            volume=[
                DayVolume(day, days[day, True] + days[day, False], days[day, True])
                for day in sorted({day for day, _ in days})
            ],
        )

    def _early(self, due: Bools, moment: float) -> int:
        """Count the patients who are not yet ``due``, and have an outcome all the same."""
        patients, times = self._outcomes.reported()
        named = np.zeros(len(due), dtype=bool)
        named[patients[patients != UNNAMED]] = True
        return int((named & ~due).sum() + ((patients == UNNAMED) & (times > moment)).sum())

    def _take(self, rows: Rows) -> None:
        model, firsts = self._saved.model, []
        for row, due in zip(rows, due_times(model, rows).tolist(), strict=True):
            if (number := self._numbers.get(row.patient)) is not None:
                self._due[number] = min(self._due[number], due)
                continue
            if row.patient is None:
                self._unnamed += 1
            else:
                self._numbers[row.patient] = len(self._due)
            self._due.append(due)
            firsts.append(row)
        self._total += len(rows)
        self._days.update((row.time.date(), row.reason is None) for row in rows)
        self._kinds.update(row.reason or f"class {row.predicted_class}" for row in firsts)
        listed = self._lists.listed([row.patient for row in firsts], [row.time for row in firsts])
        firsts = list(_unsorted(firsts))
        values = stored_values(model, firsts)
        if not self._horizon:
            self._drift.observe(values, listed)
        self._groups.add(values, [None if row.reason else row.predicted_class for row in firsts])
        self._outcomes.add(rows, self._numbered(rows))

    def _numbered(self, rows: Rows) -> list[int]:
        return [self._numbers.get(row.patient, UNNAMED) for row in rows]

    def _verdict(self, moment: float) -> _Verdict:
        """Weights for censoring depend on every outcome, so any change judges them all again."""
        self._contacts.update()
        state = self._outcomes.revision, self._contacts.revision, self._outcomes.count_due(moment)
        if state not in self._verdicts:
            model, counted = self._saved.model, self._outcomes.counted(moment, self._contacts)
            judged, warnings = judge(model, counted)
            counts = len(counted.ids), int(judged.censored.sum()), int(counted.fitted.sum())
            # The fitted patients would flatter the figures. If they fail, that is still an alarm.
            alarm = shortfall(model, judged)
            judged, counted = take(judged, ~counted.fitted), take(counted, ~counted.fitted)
            figures = list(accuracy(model, judged)), alarm
            usual = usual_figures(model.metadata, judged)
            assessed = counted.due - model.metadata.study.seconds_to_settle
            positive, classes = model.metadata.outcome.positive_class, model.metadata.classes
            labels = {name: k for k, name in enumerate(classes) if positive in (name, None)}
            curves = (
                {name: by_risk(judged, label) for name, label in labels.items()},
                {name: by_period(judged, label, assessed) for name, label in labels.items()},
            )
            groups = group_outcomes(model, judged)
            self._verdicts = {state: _Verdict(*counts, *figures, *usual, *curves, groups, warnings)}
        return self._verdicts[state]

    def _version_with_outcomes(self) -> str | None:
        """A version may be replaced years before its outcomes fall due, and then nobody looks."""
        p, saved = predictions.c, self._saved
        others = select(p.version).where(p.model == saved.name, p.outcome.is_not(None))
        others = others.where(
            p.version != saved.version, is_due(saved.model.metadata.study), is_real
        )
        with self._store.reading() as connection:
            found: str | None = connection.scalar(others.order_by(p.version.desc()).limit(1))
        return found


def _unsorted(rows: Rows) -> Rows:
    """Shuffle each request's patients. They came at once, so their order says nothing of time."""
    shuffled = []
    for _, together in groupby(rows, lambda row: row.time):
        group = list(together)
        if len(group) > 1:
            random = np.random.default_rng(zlib.crc32((group[0].patient or group[0].id).encode()))
            group = [group[place] for place in random.permutation(len(group))]
        shuffled += group
    return shuffled
