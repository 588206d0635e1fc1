"""An uploaded table of patients: the job that it makes, and its reply."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from reticent.advice import UPLOAD_OPTIONS
from reticent.cohort.inputs.key_columns import Reading
from reticent.cohort.inputs.row_dates import Dates
from reticent.cohort.inputs.tables import Block
from reticent.cohort.inputs.visit_tables import repeated_ids
from reticent.model.decision import REASONS
from reticent.model.export import csv_header, csv_rows, table_of
from reticent.model.wording import facts_of
from reticent.persistence.storage import SavedModel
from reticent.records.audit.entries import Subject
from reticent.schemas.features import ALWAYS_MISSING
from reticent.schemas.notices import Notice
from reticent.schemas.tables import TableOptions, TableResponse, TableRow
from reticent.schemas.thresholds import parse_threshold
from reticent.schemas.times import zoned
from reticent.serving.notices import served
from reticent.serving.predict.capacity import in_thread
from reticent.serving.predict.job import Answers, PredictionJob, check_visits
from reticent.serving.settings import Settings
from reticent.serving.uploads.readers import Readers
from reticent.serving.uploads.tables import Limits, UploadedFile, read_patients
from reticent.text import fold
from reticent.wording.cutoffs import for_patient
from reticent.wording.facts import Facts
from reticent.wording.notices import table_notices


@dataclass(frozen=True)
class Upload:
    job: PredictionJob
    ids: list[str]
    """As ``reticent predict`` writes them: the id column's cells, or else the rows' numbers."""
    as_of: Dates | None
    notices: list[Notice]

    def response(self, answers: Answers) -> TableResponse:
        saved, thresholds = self.job.saved, self.job.thresholds
        metadata, predictions = saved.model.metadata, answers.predictions
        classes = Counter(predictions.predicted_class)
        reasons = Counter(predictions.reason)
        facts = facts_of(metadata, thresholds)
        return TableResponse(
            model=saved.name,
            version=saved.version,
            threshold=thresholds.common,
            thresholds=thresholds.by_class(metadata.classes),
            guarantee=saved.model.guarantee(thresholds),
            patients=len(predictions),
            answered={label: classes[label] for label in metadata.classes},
            unanswered={reason: reasons[reason] for reason in REASONS if reason},
            warned=sum(map(bool, predictions.warnings)),
            warnings=served(self.notices, UPLOAD_OPTIONS)
            + saved.model.notices(thresholds, suggest=self.job.suggest),
            csv=self._csv(answers),
            horizon=metadata.study.years_ahead,
            names=facts.names,
            reused=list(answers.reused),
            rows=self._rows(answers, facts),
        )

    def _rows(self, answers: Answers, facts: Facts) -> list[TableRow]:
        made, facts_at = answers.predictions, cache(partial(for_patient, facts))
        risks = [risk[0] if risk else None for risk in made.risk]
        columns: list[Iterable[Any]] = [
            self.ids,
            answers.ids,
            made.predicted_class,
            made.reason,
            risks,
            [
                None if risk is None else facts_at(cutoffs).risk(risk)
                for risk, cutoffs in zip(risks, made.cutoffs, strict=True)
            ],
            map(len, made.warnings),
            made.visits_used,
            [subject.as_of and zoned(subject.as_of) for subject in self.job.subjects],
            made.possible_classes,
            [max(chances.values()) if chances else None for chances in made.probabilities],
            made.cutoffs,
        ]
        return [TableRow(*row) for row in zip(*columns, strict=True)]

    def _csv(self, answers: Answers) -> str:
        table = table_of(
            replace(answers.predictions, id=self.ids),
            self.job.saved.model.metadata,
            self.as_of,
            suggest=self.job.suggest,
            prediction_ids=answers.ids,
        )
        return csv_header(table) + csv_rows(table)


async def read_upload(
    body: bytes,
    options: TableOptions,
    saved: SavedModel,
    settings: Settings,
    readers: Readers,
    caller: str,
) -> Upload:
    """Read a table as ``reticent predict`` does, or raise ``ApiError``."""
    most = settings.max_patients
    if saved.model.predictor.refits:
        most = min(most, settings.max_transductive_patients)
    if options.suggest:
        most = min(most, settings.max_explained)
    reader = saved.model.inputs.tables
    limits = Limits(settings.max_body_bytes, most, reader.joins_rows)
    reading = Reading(
        id_column=options.id,
        date_column=options.date,
        date_order=options.date_order,
        decimal=options.decimal,
        history=options.history,
        no_id=options.no_id,
        no_date=options.no_date,
        recorded=True,
    )
    file = UploadedFile(body, options, reader.names, limits)
    found = await readers.read(caller, read_patients, file, reader, reading)
    upload = await in_thread(_upload, saved, options, *found)
    check_visits(upload.job.earlier_visits, saved, settings.max_history)
    return upload


def _upload(
    saved: SavedModel,
    options: TableOptions,
    patients: Block,
    id_column: str | None,
    found: list[Notice],
) -> Upload:
    ids, values, histories, as_of = patients
    # Or every "NA" would be one patient in the records.
    names = [n if id_column and fold(n) not in ALWAYS_MISSING else None for n in ids]
    subjects = list(map(Subject, names, as_of or [None] * len(ids)))
    unnamed = sum(subject.patient is None for subject in subjects)
    thresholds = saved.model.thresholds(parse_threshold(options.threshold))
    job = PredictionJob(
        saved, values, subjects, thresholds, suggest=options.suggest, histories=histories
    )
    notices = [table_notices.rows_without_id(unnamed)] if unnamed else []
    if saved.model.metadata.history and not options.history:
        notices += repeated_ids(ids)
    return Upload(job, ids, as_of, found + notices)
