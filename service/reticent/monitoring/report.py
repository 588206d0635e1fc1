"""How one version of a model is doing in service. See docs/guides/monitoring.md."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sqlalchemy import select

from reticent.arrays import take
from reticent.cores import read_ahead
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
from reticent.monitoring.answers import read_records
from reticent.monitoring.charts import chart_outcomes, export_notices
from reticent.monitoring.columns import read_values
from reticent.monitoring.contacts import Contacts
from reticent.monitoring.feed import RecordFeed
from reticent.monitoring.groupings import unrecorded_subgroups
from reticent.monitoring.groups import GroupOutcomes, group_outcomes
from reticent.monitoring.pages import Page, PageReader
from reticent.monitoring.promises import shortfall
from reticent.monitoring.reported import OutcomeTable
from reticent.monitoring.tally import Tally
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
    Monitoring,
    OutcomeCounts,
    PeriodGroup,
    RiskGroup,
)
from reticent.schemas.notices import Notice
from reticent.schemas.validation import Sets, Zones
from reticent.wording.notices import model_notices, operations

_PAGES_AHEAD = 3  # since the tally takes two or three at once, and then works for long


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
        self._store, self._saved, self._horizon = store, saved.at(horizon), horizon
        self._feed = RecordFeed(PageReader(store, saved, horizon))
        self._tally = Tally(self._saved.model, drift=not horizon)
        self._outcomes, self._contacts = OutcomeTable(self._saved), Contacts(store, saved.name)
        self._verdicts: dict[tuple[int, int, int], _Verdict] = {}

    def revise(self) -> None:
        """Forget what has been removed or withdrawn. The next report tallies the rest again."""
        if (lost := self._feed.revise()) is not None:
            self._tally = Tally(self._saved.model, drift=not self._horizon)
            self._outcomes.known.drop(lost)
        self._contacts.update()

    def report(self) -> Monitoring:
        self.revise()
        self._tally.extend(read_ahead(self._read(), _PAGES_AHEAD, jobs=2))
        saved, metadata, moment = self._saved, self._saved.model.metadata, time.time()
        tally, verdict = self._tally, self._verdict(moment)
        patients, expected = len(tally.roster.due), int((tally.roster.due <= moment).sum())
        missing, early = expected - verdict.counted, self._early(moment)
        other = None if verdict.counted else self._version_with_outcomes()
        answered = tally.answered
        unrecorded = unrecorded_subgroups(saved.model)
        has_events = bool(metadata.study.fhir and metadata.study.fhir.events)
        charts = chart_outcomes(self._store, saved.name, expected=has_events and patients > 0)
        warnings = (
            *export_notices(charts),
            model_notices.predictions_without_id(tally.unnamed) if tally.unnamed else None,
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
            predictions=tally.predictions,
            patients=patients,
            answered=answered,
            share_answered=sum(answered.values()) / patients if patients else None,
            unanswered=tally.unanswered,
            outcomes=OutcomeCounts(
                verdict.counted, patients - expected, missing, verdict.censored, early
            ),
            outcomes_in=other,
            accuracy=verdict.accuracy,
            alarms=Alarms(
                tally.drift.alarm,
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
            groups=list(tally.groups.report(verdict.groups, verdict.alarm.groups)),
            charts=charts,
            volume=tally.volume,
        )

    def _read(self) -> Iterator[Page]:
        for page in self._feed.read():
            yield page
            self._read_outcomes()
        self._read_outcomes()

    def _read_outcomes(self) -> None:
        ids = self._feed.take_reported()
        self._outcomes.known.drop(ids)
        for alike in read_records(self._store, ids):
            features = "\n".join(alike.records.texts["features"])
            self._outcomes.add(alike, read_values(self._saved.model, features))

    def _early(self, moment: float) -> int:
        """Count the patients who are not yet due, and have an outcome all the same."""
        known = self._outcomes.known.rows
        keys = np.unique(known.keys[known.due > moment])
        return int((self._tally.roster.due_of(keys) > moment).sum())

    def _verdict(self, moment: float) -> _Verdict:
        """Weights for censoring depend on every outcome, so any change judges them all again."""
        known = self._outcomes.known
        state = known.revision, self._contacts.revision, int((known.rows.due <= moment).sum())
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
