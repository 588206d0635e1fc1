"""Scoring every chart of an export: the nightly job. See docs/guides/charts.md.

Each batch commits by itself, and what is in the records already is not added again. So a run can be
repeated, or killed at any point.
"""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import fields
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from reticent.ehr.bulk.export import Export
from reticent.ehr.bulk.predicting import Answer, ExportPredictor
from reticent.ehr.bulk.shuffling import shuffled
from reticent.ehr.fhir.assessment import Assessment, read_chart
from reticent.ehr.fhir.events import ending_of
from reticent.ehr.fhir.features.presence import KINDS
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.recording import outcome_of
from reticent.ehr.fhir.resources.bundles import Chart
from reticent.ehr.fhir.resources.identity import Identity
from reticent.ehr.fhir.risk_assessment import risk_assessment
from reticent.errors import DataError, ModelError, quoted
from reticent.output import replacing
from reticent.persistence.history import versions_in
from reticent.persistence.mappings import current_mapping
from reticent.persistence.storage import load_model
from reticent.persistence.versions import RETIRED_FILE
from reticent.records import DEFAULT_RECORDS
from reticent.records.audit.chart_outcomes import (
    ChartOutcome,
    latest_export,
    note_export,
    report_charts,
)
from reticent.records.audit.charts import Decline
from reticent.records.audit.scored import add_new_declines
from reticent.records.db.store import Store
from reticent.schemas.charts import Scoring
from reticent.schemas.notices import Notice
from reticent.schemas.times import zoned
from reticent.wording.notices import scoring as notices

_BATCH = 250  # patients in one commit, for which a server's predictions wait
_STALE = timedelta(days=7)
_SLACK = timedelta(days=1)  # which covers every time zone


class _Read(NamedTuple):
    parts: dict[str, Any]
    """The fields of an ``Assessment`` but its model, which is too large to go with each."""
    outcome: ChartOutcome | None
    lacking: list[str]


def score_charts(
    model: str | Path,
    export: str | Path,
    *,
    records: str | Path = DEFAULT_RECORDS,
    out: str | Path | None = None,
    at: datetime | None = None,
    caller: str = "python",
    jobs: int | None = None,
) -> Scoring:
    """Score each eligible patient whose chart has changed, and record everyone's outcome.

    - ``model``: a folder such as ``models/NAME``. ``export``: a folder of FHIR Bulk Data files.
    - ``records``: a SQLite file, or PostgreSQL's URL. ``caller``: whom they name.
    - ``out``: a file for every eligible patient's current RiskAssessment.
    - ``at``: when the export was made, in UTC if it has no zone. By default its own time, or now.
    - ``jobs``: the processes to read in, by default one for each CPU.

    >>> done = reticent.score_charts("models/example", "export", records="nightly.db", jobs=1)
    >>> done.patients, done.scored.total() + done.declined.total()
    (5, 5)
    """
    mapped, now = _model_in_use(Path(model)), datetime.now(UTC)
    if at and (at := at if at.tzinfo else zoned(at)) > now:
        raise DataError("--at is in the future. Give the time at which the export was made.")
    output = nullcontext() if out is None else replacing(Path(out))
    with output as file, Store(records) as store:
        if out and store.file and Path(out).exists() and store.file.samefile(out):
            raise DataError(f"{out} holds the records. Give --out another file.")
        opened = Export.open(Path(export), mapped.mapping, jobs)
        if opened.gaps:
            raise DataError(f"No chart can be scored, since {'; '.join(opened.gaps)}.")
        read_at = min(at or opened.time or now, now).astimezone(UTC)
        # Outcomes are known no further than the export goes, whenever it is read.
        until = min(read_at, opened.time or at or opened.latest or now).astimezone(UTC)
        done = Scoring(mapped.saved.name, mapped.saved.version, read_at, opened.patients)
        run = _Run(mapped, store, caller, until.date(), done)
        charts = opened.map(partial(_read, mapped, read_at, until))
        # In id order, which follows enrolment, the patients would seem to drift.
        for batch in shuffled(charts, _BATCH):
            answers = run.record(batch)
            if file:
                file.writelines(map(_line, answers))
        run.finish(opened)
    done.warnings += _about_dates(opened, at)
    return done


def _model_in_use(folder: Path) -> Mapped:
    versions_in(folder)  # and not one version's, where neither a mapping nor retirement would show
    saved = load_model(folder)
    if (folder / RETIRED_FILE).exists():
        raise ModelError(f"Model {quoted(saved.name)} is retired, so it scores nobody.")
    if (found := current_mapping(folder, saved.model.metadata)) is None:
        raise ModelError("This model has no mapping. Give it one with `reticent mapping set`.")
    return Mapped(saved, found.mapping, found.name)


def _read(
    model: Mapped, at: datetime, until: datetime, chart: Chart, identity: Identity
) -> tuple[str, _Read]:
    name = identity.name(model.mapping)
    ending = ending_of(chart, identity, model.mapping, until, from_export=True)
    if lacking := _lacking(model, chart):
        chart.gaps.add("the export lacks a type of resource")
    assessment = read_chart(model, chart, identity, at)
    parts = {f.name: getattr(assessment, f.name) for f in fields(assessment) if f.name != "model"}
    return name, _Read(parts, outcome_of(name, ending) if ending else None, lacking)


def _lacking(model: Mapped, chart: Chart) -> list[str]:
    """Name the kinds of resource whose lack would be read as a patient's having none."""
    rules = model.mapping.eligibility
    needed: set[tuple[str, ...]] = {KINDS[o.listing] for _, o in model.origins if o.listing}
    if any(origin.codes for _, origin in model.origins):
        needed.add(("Observation",))
    if rules.exclude or rules.require:
        needed.add(("Condition",))
    return sorted(
        kinds[0]
        for kinds in needed
        if chart.searched.isdisjoint(kinds) or chart.partial.intersection(kinds)
    )


class _Run:
    def __init__(self, model: Mapped, store: Store, caller: str, day: date, done: Scoring) -> None:
        self._model, self._store, self._caller = model, store, caller
        self._day, self._done, self._left_out = day, done, done.patients
        self._lacking: set[str] = set()
        self._unnumbered = 0
        self._predictor = ExportPredictor(model.saved, store, caller, day)
        with store.reading() as connection:
            self._predictor.refuse_if_older(latest_export(connection, done.model))

    def record(self, batch: Mapping[str, _Read]) -> list[Answer]:
        """Record all that these charts say, and return the eligible patients' current answers."""
        read = {name: Assessment(self._model, **each.parts) for name, each in batch.items()}
        eligible = {name: each for name, each in read.items() if not each.objections}
        answers, done = self._predictor.answers(eligible), self._done
        done.scored.update(each.prediction.predicted_class for each in answers if each.is_new)
        done.unchanged += sum(not each.is_new for each in answers)
        done.assessed_since += len(eligible) - len(answers)
        self._decline({name: each for name, each in read.items() if each.objections})
        found = [each.outcome for each in batch.values() if each.outcome]
        done.outcomes.update(
            report_charts(self._store, done.model, found, "export", self._caller, self._day)
        )
        self._lacking.update(*(each.lacking for each in batch.values()))
        self._left_out -= len(batch)
        self._unnumbered += sum(not a.identity.number(a.model.mapping) for a in read.values())
        return answers

    def _decline(self, declined: Mapping[str, Assessment]) -> None:
        done, mapping = self._done, self._model.name
        reasons = {
            (Decline(done.model, done.version, mapping, name, self._caller), objection.ground)
            for name, each in declined.items()
            for objection in each.objections
        }
        if add_new_declines(self._store, reasons):
            self._store.give_way()
        done.declined.update(each.objections[0].ground for each in declined.values())

    def finish(self, export: Export) -> None:
        """Only now that everyone's outcome is in may monitoring count any of them."""
        done, events = self._done, self._model.mapping.events
        if self._lacking:
            done.warnings.append(notices.export_lacks_resources(sorted(self._lacking)))
        if self._left_out:
            done.warnings.append(notices.patients_not_told_apart(self._left_out))
        if self._model.mapping.identifier and self._unnumbered:
            done.warnings.append(notices.filed_by_id(self._unnumbered))
        if events is None:
            return
        missing = self._lacking | ({"Condition"} if events.has_diagnoses else set())
        reasons = [f"the export has no {kind}s" for kind in sorted(missing - export.kinds)]
        if reasons := reasons + export.why_not_whole:
            done.warnings.append(notices.export_not_counted(reasons))
        else:
            note_export(self._store, done.model, self._day, self._caller)
            done.counted_until = self._day


def _about_dates(export: Export, at: datetime | None) -> Iterator[Notice]:
    if last := export.time or export.latest:
        if (age := (at or datetime.now(UTC)) - last) > _STALE:
            yield notices.export_stale(last.date(), age.days)
        if at and last > at + _SLACK:
            yield notices.export_later_than_at(last.date())


def _line(answer: Answer) -> str:
    resource = risk_assessment(answer.assessment.answered(answer.prediction, answer.values))
    return orjson.dumps(resource, option=orjson.OPT_APPEND_NEWLINE).decode()
