"""Taking reports of outcomes, apart from HTTP."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from reticent.errors import PatientError
from reticent.records import Caller
from reticent.records.audit.cases import Whose
from reticent.records.audit.import_export import import_outcomes
from reticent.records.audit.meanings import Meaning, meaning_of
from reticent.records.audit.outcomes import attach, count_covered
from reticent.records.audit.reports import NO_SUCH_MODEL, NO_SUCH_PREDICTION, Report
from reticent.schemas.records import ImportedOutcomes, OutcomeTableOptions
from reticent.schemas.requests import Outcome, OutcomeReceipt, OutcomesResponse, PatientReceipt
from reticent.serving.errors import field_problem, invalid_request
from reticent.serving.service import Service
from reticent.tables import Table

_NOT_FOUND = {NO_SUCH_PREDICTION: "unknown_prediction", NO_SUCH_MODEL: "unknown_model"}


def attach_outcomes(service: Service, given: Sequence[Outcome], caller: Caller) -> OutcomesResponse:
    reports = [
        Report(_about(service, o, caller), o.outcome, o.correction, o.date and o.date.date())
        for o in given
    ]
    store, meanings = service.store, partial(_meaning, service)
    try:
        statuses = attach(store, reports, caller.name, caller.models, meanings)
    except PatientError as error:
        problems = [
            field_problem(["outcomes", p.patient, p.field], p.message) for p in error.problems
        ]
        if all(problem.message in _NOT_FOUND for problem in problems):
            raise invalid_request(problems, 404, _NOT_FOUND[problems[0].message]) from None
        raise invalid_request(problems) from None
    _count(service, Counter[str](statuses))
    return OutcomesResponse(
        [
            PatientReceipt(None, status, report.about.patient, report.about.model, count)
            if isinstance(report.about, Whose)
            else OutcomeReceipt(report.about, status)
            for report, status, count in zip(
                reports, statuses, count_covered(store, reports), strict=True
            )
        ]
    )


def attach_table(
    service: Service, table: Table, options: OutcomeTableOptions, caller: Caller
) -> ImportedOutcomes:
    known = caller.models or service.registry.loaded.models.keys()
    if options.model is None and len(known) == 1 and not table.find("model"):
        options = options.model_copy(update={"model": next(iter(known))})
    imported = import_outcomes(service.store, table, options, caller, partial(_meaning, service))
    _count(service, imported.statuses)
    return imported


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
