"""A recorded prediction, explained again by the version that made it."""

from dataclasses import replace
from datetime import UTC, datetime

from anyio.to_thread import run_sync

from reticent.model.wording import facts_of
from reticent.records import Caller
from reticent.records.audit.entries import Subject
from reticent.records.audit.lookup import find_record, show_record
from reticent.schemas.predictions import Cutoffs
from reticent.schemas.records import Record, RecordWording, Review
from reticent.schemas.requests import PredictResponse, RecordedPrediction
from reticent.schemas.thresholds import Thresholds
from reticent.serving.concurrency import Abandoned
from reticent.serving.errors import ApiError
from reticent.serving.predict.job import PredictionJob
from reticent.serving.predict.repeats import REVIEWABLE_FOR
from reticent.serving.service import Service
from reticent.wording.cutoffs import in_a_line
from reticent.wording.names import answer_names
from reticent.wording.numbers import percent_between


def recent_request(service: Service, prediction_id: str, caller: Caller) -> Record | None:
    """What a caller may see without the right to read records: their request, and its answer."""
    found = find_record(service.store, prediction_id)
    if not found or found.caller != caller.name or found.time < datetime.now(UTC) - REVIEWABLE_FOR:
        return None
    shown = show_record(service.store, prediction_id, caller)
    return shown and replace(
        shown,
        outcome=None,
        outcome_date=None,
        outcome_history=[],
        outcome_source=None,
        outcome_resource=None,
        outcome_waiting=False,
        feedback=[],
    )


def with_words(service: Service, record: Record) -> Record:
    """By the names of the version in use, or by the record's own labels if that has others."""
    thresholds, labels = Thresholds(*record.thresholds.values()), tuple(record.thresholds)
    event, cutoffs = record.positive_class or "", None
    classes = {label: label for label in labels}
    answers = answer_names(classes, thresholds)
    saved = service.registry.loaded.models.get(record.model)
    if saved and saved.model.metadata.classes == labels:
        facts = facts_of(saved.model.metadata, thresholds)
        event, answers, cutoffs = facts.names.event, facts.names.answers, facts.cutoffs
        classes = facts.names.classes
    result, applied = record.result, None
    if recorded := result.get("cutoffs"):
        own = Cutoffs(**recorded)
        cutoffs, applied = (own.rule_out, own.rule_in), in_a_line(own)
    risk = percent_between(result["risk"]["probability"], cutoffs) if result["risk"] else None
    risks = [percent_between(each["probability"], cutoffs) for each in result.get("risks") or ()]
    answer = answers[result["predicted_class"]]
    wording = RecordWording(event, answer, risk, risks, applied, classes)
    return replace(record, wording=wording)


async def review(service: Service, record: Record, abandoned: Abandoned) -> Review:
    try:
        saved = await run_sync(service.registry.find, record.model, record.version)
    except ApiError:
        return Review(with_words(service, record), None)
    saved = saved.at(record.horizon)
    model = saved.model
    values = model.inputs.read_one(record.features, record.context)
    histories = None
    if record.history is not None:
        visits = [vars(visit) for visit in record.history]
        histories = model.inputs.histories_from_records(values, [visits], [record.context])
    job = PredictionJob(
        saved,
        values,
        [Subject(record.patient)],
        Thresholds(*record.thresholds.values()),
        details=True,
        explain=True,
        suggest=model.metadata.rule.policy.next_tests,
        words=True,
        histories=histories,
    )
    (prediction,) = await service.predict(job, abandoned)
    then = record.result["predicted_class"], record.result.get("possible_classes")
    if (prediction.predicted_class, prediction.possible_classes) != then:
        return Review(with_words(service, record), None)  # what was said then is what stands
    recorded = RecordedPrediction(**vars(prediction), prediction_id=record.prediction_id)
    return Review(record, replace(PredictResponse(**job.envelope()), predictions=[recorded]))
