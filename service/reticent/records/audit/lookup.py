"""Reading the audit trail."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Connection, func, or_, select, true

from reticent.records import Caller
from reticent.records.access.log import log_access
from reticent.records.audit.cases import (
    Whose,
    read_reports,
    read_revisions,
    steps,
    waiting_outcomes,
)
from reticent.records.audit.classes import stored_classes
from reticent.records.audit.precedence import Stated
from reticent.records.audit.withdrawals import read_withdrawals
from reticent.records.db.ids import as_id, digest_of, first_id_at
from reticent.records.db.store import Store
from reticent.records.db.tables import (
    feedback,
    is_real,
    is_withdrawn,
    patient_outcomes,
    predictions,
)
from reticent.schemas.records import (
    LONGEST_PAGE,
    Feedback,
    OutcomeQuery,
    OutcomeReport,
    Page,
    PatientOutcome,
    PatientOutcomes,
    Record,
    RecordedVisit,
    Revision,
)
from reticent.schemas.times import now, zoned
from reticent.study.durations import YEAR
from reticent.study.schema import Study
from reticent.tables.dates import as_years

_LEAP_YEAR = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Selection:
    """Which records. Whatever is None does not narrow them."""

    patient: str | None = None
    model: str | None = None
    version: str | None = None
    since: datetime | None = None
    before: datetime | None = None
    models: Collection[str] | None = None
    """Those that the caller is limited to."""
    due: Study | None = None
    """Only those whose outcome is due by this study, and missing."""

    @property
    def described(self) -> dict[str, object]:
        """For the access log, so without the patient."""
        return {name: getattr(self, name) for name in ("model", "version", "since", "before")}

    def conditions(self) -> list[ColumnElement[bool]]:
        p = predictions.c
        equal = {p.patient: self.patient, p.model: self.model}
        found = [column == value for column, value in equal.items() if value is not None]
        if self.version is not None:  # a name, or its running number
            numbered = p.version.like(f"{self.version.zfill(4)}-%")
            found.append(numbered if self.version.isdecimal() else p.version == self.version)
        if self.models is not None:
            found.append(p.model.in_(self.models))
        if self.due:
            found += [is_due(self.due), p.outcome.is_(None), is_real]
        if self.since:
            found.append(p.id >= first_id_at(self.since))
        if self.before:
            found.append(p.id < first_id_at(self.before))
        return found


def is_due(study: Study) -> ColumnElement[bool]:
    """Select the predictions that have had time for any outcome by their horizon to be reported."""
    p, default = predictions.c, study.years_ahead
    due = [
        (p.as_of <= now() - timedelta(seconds=study.at(years).seconds_to_settle))
        & (true() if years is None else func.coalesce(p.horizon, default) == years)
        for years in study.horizons or (None,)
    ]
    return or_(*due)


def has_more_than(store: Store, selection: Selection, count: int) -> bool:
    query = select(predictions.c.id).where(*selection.conditions()).offset(count).limit(1)
    with store.reading() as connection:
        return connection.scalar(query) is not None


def find_record(store: Store, prediction_id: str) -> Record | None:
    wanted = as_id(prediction_id)
    return next(iter(_read(store, [predictions.c.id == wanted], 1)), None) if wanted else None


def last_record(store: Store, patient: str, model: str) -> Record | None:
    """The newest that counts."""
    p = predictions.c
    # By the patient alone, or SQLite would go through all of the model's records.
    with store.reading() as connection:
        rows = connection.execute(select(p.id, p.model).where(p.patient == patient, is_real))
        newest = max((row.id for row in rows if row.model == model), default=None)
    return find_record(store, newest) if newest else None


def show_record(store: Store, prediction_id: str, caller: Caller) -> Record | None:
    """As ``find_record``, for someone to see: within their models, and in the access log."""
    record = find_record(store, prediction_id)
    if record is None or not caller.may_use(record.model):
        return None
    log_access(store, caller, "read", 1, [record.patient], prediction_id=record.prediction_id)
    return record


def show_page(
    store: Store, selection: Selection, after: str | None, limit: int, caller: Caller
) -> Page:
    """As ``page_of``, for someone to see. A search that finds nothing is logged too."""
    page = page_of(store, replace(selection, models=caller.models), after, limit)
    patients = [selection.patient, *(record.patient for record in page.predictions)]
    log_access(store, caller, "read", len(page.predictions), patients, **selection.described)
    return page


def show_assessments(
    store: Store, selection: Selection, most: int | None, caller: Caller
) -> Sequence[Any]:
    """Return only who was assessed when, oldest first, for someone to take away."""
    p, wanted = predictions.c, replace(selection, models=caller.models).conditions()
    query = select(p.id, p.patient, p.as_of, p.horizon).where(*wanted).order_by(p.id).limit(most)
    with store.reading() as connection:
        rows = connection.execute(query).all()
    patients = [row.patient for row in rows]
    log_access(store, caller, "export", len(rows), patients, **selection.described)
    return rows


def show_outcomes(store: Store, query: OutcomeQuery, caller: Caller) -> PatientOutcomes:
    """What was reported by patient, for someone to see. The patient may have no prediction."""
    r = patient_outcomes.c
    with store.reading() as connection:
        models = connection.scalars(select(r.model).distinct().where(r.patient == query.patient))
        wanted = [name for name in models if caller.may_use(name) and query.model in (None, name)]
        cases = read_reports(connection, [Whose(name, query.patient) for name in sorted(wanted)])
    log_access(store, caller, "read", len(cases), [query.patient], outcomes=True, model=query.model)
    found = []
    for key, case in cases.items():
        standing, reports = case.current(), list(map(as_report, case.reports))
        found.append(PatientOutcome(key.model, standing and as_report(standing), reports))
    return PatientOutcomes(found)


def revision_of(store: Store, patient: str, caller: Caller) -> Revision:
    """Return what changes when a patient's records do. It shows nothing, and so is not logged."""
    p, r = predictions.c, patient_outcomes.c
    with store.reading() as connection:
        made = connection.execute(select(p.id, p.model).where(p.patient == patient).order_by(p.id))
        ids = [row.id for row in made if caller.may_use(row.model)]
        reports = select(r.id, r.model, r.waiting).where(r.patient == patient).order_by(r.id)
        state = (
            ids,
            [tuple(row) for row in connection.execute(reports) if caller.may_use(row.model)],
            sorted(read_revisions(connection, ids).items()),
            [sorted(read_withdrawals(connection, some).items()) for some in steps(ids)],
        )
    # With the salt and the patient, nobody can tell a patient who has no records by the digest.
    return Revision(digest_of(store.salt, patient, repr(state)))


def page_of(store: Store, selection: Selection, after: str | None, limit: int) -> Page:
    later = [predictions.c.id > after] if after else []
    found = _read(store, [*selection.conditions(), *later], limit + 1)
    return Page(found[:limit], found[limit - 1].prediction_id if len(found) > limit else None)


def pages(store: Store, selection: Selection) -> Iterator[Page]:
    """Every record, without holding a transaction open for as long as the reader takes."""
    yield (page := page_of(store, selection, None, LONGEST_PAGE))
    while page.next:
        yield (page := page_of(store, selection, page.next, LONGEST_PAGE))


def _read(store: Store, conditions: list[ColumnElement[bool]], limit: int) -> list[Record]:
    responses = defaultdict(list)
    with store.reading() as connection:
        query = select(predictions, is_withdrawn.label("withdrawn")).where(*conditions)
        rows = connection.execute(query.order_by(predictions.c.id).limit(limit)).all()
        ids = [row.id for row in rows]
        given = select(feedback).where(feedback.c.prediction_id.in_(ids))
        for said in connection.execute(given.order_by(feedback.c.time)):
            response = Feedback(zoned(said.time), said.caller, orjson.loads(said.content))
            responses[said.prediction_id].append(response)
        histories = _outcome_histories(connection, rows)
        withdrawals = read_withdrawals(connection, ids)
    last = {name: history[-1] for name, history in histories.items() if history}
    return [
        Record(
            prediction_id=row.id,
            time=zoned(row.time),
            as_of=zoned(row.as_of),
            caller=row.caller,
            model=row.model,
            version=row.version,
            threshold=classes.thresholds.common,
            thresholds=classes.thresholds.by_class(classes.names),
            positive_class=classes.positive,
            patient=row.patient,
            features=orjson.loads(row.features),
            result=orjson.loads(row.result),
            outcome=report.outcome if report else None,
            outcome_history=histories[row.id],
            context=row.context and orjson.loads(row.context),
            feedback=responses[row.id],
            horizon=row.horizon,
            outcome_date=report.date if report else None,
            example=bool(row.example),
            history=_visits(row),
            outcome_source=report.source if report else None,
            outcome_resource=report.resource if report else None,
            outcome_waiting=bool(report and report.waiting),
            withdrawn=row.withdrawn,
            withdrawals=withdrawals[row.id],
        )
        for row in rows
        for classes, report in [(stored_classes(row), last.get(row.id))]
    ]


def _outcome_histories(
    connection: Connection, rows: Sequence[Any]
) -> dict[str, list[OutcomeReport]]:
    """What a chart says comes last while it waits, and so is the outcome that is shown."""
    revisions = read_revisions(connection, [row.id for row in rows])
    cases = read_reports(connection, {Whose(row.model, row.patient) for row in rows if row.patient})
    histories = {row.id: [as_report(each.stated) for each in revisions[row.id]] for row in rows}
    for name, stated in waiting_outcomes(connection, cases).items():
        if name in histories:
            histories[name].append(as_report(stated._replace(waiting=stated.censored_on is None)))
    return histories


def as_report(stated: Stated) -> OutcomeReport:
    origin = stated.source, stated.resource, stated.waiting, stated.censored_on, stated.report_id
    return OutcomeReport(stated.outcome, zoned(stated.time), stated.caller, stated.date, *origin)


def _visits(row: Any) -> list[RecordedVisit] | None:
    """A chart's count back from its latest results, and not from when it was opened."""
    if (stored := row.history) is None:
        return None
    latest = orjson.loads(row.context or "{}").get("visit")
    as_of = datetime.fromisoformat(latest) if latest else zoned(row.as_of)
    as_of = as_of if as_of.tzinfo else zoned(as_of)
    return [
        RecordedVisit(_before(as_of, visit["years_before"]), **visit)
        for visit in orjson.loads(stored)
    ]


def _before(moment: datetime, years: float) -> datetime:
    """Undo either of ``clock_of``'s counts: whole days on a leap year's calendar, or seconds."""
    years = min(years, moment.year - 2)  # a table's times can be any numbers
    if abs(years * 366 - round(years * 366)) > 1e-6:
        return moment - timedelta(seconds=round(years * YEAR))
    year, days = divmod(round((as_years(moment.date()) - years) * 366), 366)
    day = _LEAP_YEAR + timedelta(days=days)
    # By way of the month's first day, since that year may have no 29 February.
    return day.replace(year=year, day=1) + timedelta(days=day.day - 1)
