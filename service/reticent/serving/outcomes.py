"""Taking reports of outcomes, apart from HTTP."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from reticent.advice import UPLOAD_OPTIONS
from reticent.errors import MOST_PROBLEMS, PatientError
from reticent.records import Caller
from reticent.records.access.log import log_access
from reticent.records.audit.cases import Whose
from reticent.records.audit.changes import (
    OutcomeChangedError,
    attach_as_seen,
    preview,
    show_changes,
)
from reticent.records.audit.meanings import Meaning, meaning_of
from reticent.records.audit.outcome_tables import import_outcomes, preview_outcomes
from reticent.records.audit.outcomes import attach_checked, count_covered
from reticent.records.audit.reports import NO_SUCH_MODEL, NO_SUCH_PREDICTION, Report, checked
from reticent.schemas.outcome_changes import OutcomeChanges, OutcomePreview
from reticent.schemas.records import ImportedOutcomes, OutcomeTableOptions
from reticent.schemas.requests import Outcome, OutcomeReceipt, OutcomesResponse, PatientReceipt
from reticent.serving.errors import ApiError, field_problem, invalid_request
from reticent.serving.notices import served
from reticent.serving.service import Service
from reticent.tables import Table

_NOT_FOUND = {NO_SUCH_PREDICTION: "unknown_prediction", NO_SUCH_MODEL: "unknown_model"}


def attach_outcomes(service: Service, given: Sequence[Outcome], caller: Caller) -> OutcomesResponse:
    store = service.store
    with _refusing(service, caller):
        reports = _checked(service, given, caller)
        if any(report.replaces is not None for report in reports):
            statuses = attach_as_seen(store, reports, caller.name)
        else:
            statuses = attach_checked(store, reports, caller.name)
    _count(service, Counter[str](statuses))
    return OutcomesResponse(
        [
            PatientReceipt(None, status, report.about.patient, report.about.model, count)
            if isinstance(report.about, Whose)
            else OutcomeReceipt(sent.prediction_id, status)
            for sent, report, status, count in zip(
                given, reports, statuses, count_covered(store, reports), strict=True
            )
        ]
    )


def preview_reports(service: Service, given: Sequence[Outcome], caller: Caller) -> OutcomeChanges:
    with _refusing(service, caller):
        changes = preview(service.store, _checked(service, given, caller), caller.name)
    return OutcomeChanges(show_changes(service.store, changes, [None] * len(changes), caller))


def attach_table(
    service: Service, table: Table, options: OutcomeTableOptions, caller: Caller
) -> ImportedOutcomes:
    options, meanings = _with_model(service, table, options, caller), partial(_meaning, service)
    with _refusing(service, caller):
        imported = import_outcomes(service.store, table, options, caller, meanings)
    _count(service, imported.statuses)
    return replace(imported, warnings=served(imported.warnings, UPLOAD_OPTIONS))


def preview_table(
    service: Service, table: Table, options: OutcomeTableOptions, caller: Caller
) -> OutcomePreview:
    options = _with_model(service, table, options, caller)
    found = preview_outcomes(service.store, table, options, caller, partial(_meaning, service))
    return replace(found, warnings=served(found.warnings, UPLOAD_OPTIONS))


def _with_model(
    service: Service, table: Table, options: OutcomeTableOptions, caller: Caller
) -> OutcomeTableOptions:
    known = caller.models or service.registry.loaded.models.keys()
    if options.model is None and len(known) == 1 and not table.find("model"):
        return options.model_copy(update={"model": next(iter(known))})
    return options


def _checked(service: Service, given: Sequence[Outcome], caller: Caller) -> list[Report]:
    reports = [
        Report(
            _about(service, o, caller),
            o.outcome,
            o.correction,
            o.date and o.date.date(),
            replaces=o.replaces,
        )
        for o in given
    ]
    return checked(service.store, reports, caller.models, partial(_meaning, service))


@contextmanager
def _refusing(service: Service, caller: Caller) -> Iterator[None]:
    try:
        yield
    except OutcomeChangedError as error:  # which tells as much as a preview
        log_access(service.store, caller, "read", len(error.patients), error.patients, preview=True)
        raise ApiError(409, "outcome_changed", str(error)) from None
    except PatientError as error:
        problems = [
            field_problem(["outcomes", p.patient, p.field], p.message)
            for p in error.problems[:MOST_PROBLEMS]
        ]
        if all(problem.message in _NOT_FOUND for problem in problems):
            raise invalid_request(problems, 404, _NOT_FOUND[problems[0].message]) from None
        raise invalid_request(problems) from None


def _about(service: Service, outcome: Outcome, caller: Caller) -> str | Whose:
    if outcome.patient is None:
        return outcome.prediction_id or ""
    model = service.find(caller, None, None).name if outcome.model is None else outcome.model
    return Whose(model, outcome.patient)


def _meaning(service: Service, name: str) -> Meaning | None:
    loaded = service.registry.loaded
    saved = loaded.models.get(name)
    return meaning_of(saved.model, loaded.mappings.get(name)) if saved else None


def _count(service: Service, statuses: Mapping[str, int]) -> None:
    for status, count in statuses.items():
        service.metrics.outcomes.labels(status).inc(count)
