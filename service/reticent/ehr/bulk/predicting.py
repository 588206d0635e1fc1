"""Predicting for a batch of an export's charts, except those that are in the records already."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from reticent.arrays import Floats
from reticent.cohort.inputs.histories import Histories
from reticent.ehr.fhir.assessment import Assessment
from reticent.ehr.fhir.recording import job_of
from reticent.errors import DataError
from reticent.persistence.storage import SavedModel
from reticent.records.audit.scored import Scored, add_scored, last_scored
from reticent.records.db.store import Store
from reticent.schemas.predictions import Prediction
from reticent.serving.predict.job import PredictionJob

_PREDICTION = TypeAdapter(Prediction)


class Answer(NamedTuple):
    """A prediction that is in the records, under the assessment's id."""

    assessment: Assessment
    values: Floats
    prediction: Prediction
    is_new: bool


class ExportPredictor:
    def __init__(self, saved: SavedModel, store: Store, caller: str, day: date) -> None:
        """``day`` is the last that the export covers."""
        self._saved, self._store, self._caller, self._day = saved, store, caller, day

    def refuse_if_older(self, scored: date | None) -> None:
        if scored and scored > self._day:
            raise DataError(
                f"This export goes up to {self._day}, and one of {scored} has been scored already. "
                "Give its time with --at if that is later, or else records of its own with "
                "--records."
            )

    def answers(self, eligible: Mapping[str, Assessment]) -> list[Answer]:
        """In the same order. A patient who was assessed since, from another chart, has none."""
        while (found := self._try(eligible)) is None:
            self._store.give_way()
        return [found[name] for name in eligible if name in found]

    def _try(self, eligible: Mapping[str, Assessment]) -> dict[str, Answer] | None:
        """None if another run or a server has scored one of these patients meanwhile."""
        last = last_scored(self._store, self._saved, eligible)
        found: dict[str, Answer] = {}
        changed: dict[str, PredictionJob] = {}
        for name, assessment in eligible.items():
            scored = last.get(name)
            if scored and (day := scored.context.get("export")):
                self.refuse_if_older(date.fromisoformat(day))
            if scored and (answer := self._if_unchanged(assessment, scored)):
                found[name] = answer
            elif scored is None or scored.as_of <= assessment.time:
                changed[name] = self._job(assessment)
        if not changed:
            return found
        job = _together(list(changed.values()))
        predictions = job.predict()
        entries = job.entries(predictions, self._caller)
        if not add_scored(self._store, self._saved, entries, last):
            return None
        self._store.give_way()
        for name, values, made, entry in zip(
            changed, job.values, predictions, entries, strict=True
        ):
            found[name] = Answer(replace(eligible[name], id=entry.id), values, made, is_new=True)
        return found

    def _job(self, assessment: Assessment) -> PredictionJob:
        context = {"route": "export", "export": str(self._day)}
        job = job_of(assessment, context, self._store.salt, assessment.time.replace(tzinfo=None))
        return replace(job, subjects=[job.subjects[0]._replace(example=False)])

    def _if_unchanged(self, assessment: Assessment, scored: Scored) -> Answer | None:
        # With no recent result the current visit is today, and a new day is no change to a chart.
        if (history := assessment.history) and (visit := scored.context.get("visit")):
            then = datetime.fromisoformat(visit)
            if any(each.time > then for each in (*history.visits, *history.others)):
                return None
            assessment = replace(assessment, history=replace(history, time=then))
        if (self._job(assessment).subjects[0].context or {})["chart"] != scored.context.get(
            "chart"
        ):
            return None
        values = self._saved.model.inputs.read_one(scored.features, scored.context)[0]
        prediction = _PREDICTION.validate_python(scored.result)
        return Answer(_as_then(assessment, scored), values, prediction, is_new=False)


def _as_then(assessment: Assessment, scored: Scored) -> Assessment:
    """With the time and the exact age that the prediction was made for."""
    ages = {column.name for column, origin in assessment.model.origins if origin.is_age}
    findings = [
        replace(each, value=scored.features.get(name))
        if (name := each.column.name) in ages
        else each
        for each in assessment.findings
    ]
    return replace(assessment, time=scored.as_of, findings=findings, id=scored.id)


def _together(jobs: Sequence[PredictionJob]) -> PredictionJob:
    """Without explanations, which take many times as long. The page makes one when it is asked."""
    histories = None
    if any(job.histories is not None for job in jobs):
        histories = Histories.join([job.histories or Histories.unknown(job.values) for job in jobs])
    return replace(
        jobs[0],
        values=np.concatenate([job.values for job in jobs]),
        subjects=[job.subjects[0] for job in jobs],
        explain=False,
        suggest=False,
        histories=histories,
    )
