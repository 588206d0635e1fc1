"""An uploaded table as a job, and its answers as the CSV of ``reticent predict``."""

import csv
import io
from collections import Counter
from dataclasses import dataclass, replace

from reticent.errors import Fault, TableError
from reticent.model.decision import REASONS
from reticent.model.export import csv_header, csv_row, horizon_cells, horizon_header
from reticent.model.wording import facts_of
from reticent.persistence.storage import SavedModel
from reticent.records.audit.entries import Subject
from reticent.schemas.features import ALWAYS_MISSING
from reticent.schemas.notices import Notice
from reticent.schemas.tables import TableOptions, TableResponse, TableRow
from reticent.schemas.thresholds import parse_threshold
from reticent.serving.predict.job import Answers, PredictionJob
from reticent.serving.settings import Settings
from reticent.serving.uploads.tables import Limits, uploaded_table
from reticent.tables import Table
from reticent.text import fold
from reticent.wording.notices import table_notices

_LONGEST_ID = 256


@dataclass(frozen=True)
class Upload:
    job: PredictionJob
    ids: list[str]
    """As ``reticent predict`` writes them: the id column's cells, or else the rows' numbers."""
    notices: list[Notice]

    def response(self, answers: Answers) -> TableResponse:
        saved, thresholds = self.job.saved, self.job.thresholds
        metadata, predictions = saved.model.metadata, answers.predictions
        classes = Counter(prediction.predicted_class for prediction in predictions)
        reasons = Counter(prediction.reason for prediction in predictions)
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
            warned=sum(bool(prediction.warnings) for prediction in predictions),
            warnings=self.notices + saved.model.notices(thresholds, suggest=self.job.suggest),
            csv=self._csv(answers),
            horizon=metadata.study.years_ahead,
            names=facts.names,
            rows=[
                TableRow(
                    name,
                    made,
                    p.predicted_class,
                    p.reason,
                    p.risk.probability if p.risk else None,
                    facts.risk(p.risk.probability) if p.risk else None,
                    len(p.warnings),
                )
                for name, p, made in zip(self.ids, *answers, strict=True)
            ],
        )

    def _csv(self, answers: Answers) -> str:
        study, suggest = self.job.saved.model.metadata.study, self.job.suggest
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*csv_header(suggest=suggest), "prediction_id", *horizon_header(study)])
        for name, prediction, made in zip(self.ids, *answers, strict=True):
            cells = csv_row(
                replace(prediction, id=name), simulated=study.simulated, suggest=suggest
            )
            writer.writerow([*cells, made, *horizon_cells(prediction)])
        return text.getvalue()


def read_upload(
    body: bytes, options: TableOptions, saved: SavedModel, settings: Settings
) -> Upload:
    """Read a table as ``reticent predict`` does, or raise ``ApiError``."""
    most = settings.max_patients
    if saved.model.predictor.refits:
        most = min(most, settings.max_transductive_patients)
    if options.suggest:
        most = min(most, settings.max_explained)
    reader = saved.model.inputs.tables
    limits = Limits(settings.max_body_bytes, most, reader.joins_rows)
    with uploaded_table(body, options, reader.names, limits) as table:
        table = reader.one_row_each(table)
        limits.check_patients(len(table))
        patients = reader.read(lambda: [table], options.id, options.decimal)
        subjects = _subjects(table, patients.id_column)
    ((ids, values),) = patients.blocks()
    unnamed = sum(subject.patient is None for subject in subjects)
    thresholds = saved.model.thresholds(parse_threshold(options.threshold))
    job = PredictionJob(saved, values, subjects, thresholds, suggest=options.suggest)
    notices = [table_notices.rows_without_id(unnamed)] if unnamed else []
    return Upload(job, ids, patients.notices + notices)


def _subjects(table: Table, id_column: str | None) -> list[Subject]:
    if id_column is None:
        return [Subject()] * len(table)
    ids = table.texts(id_column)
    for row, name in enumerate(ids):
        if len(name) > _LONGEST_ID:
            message = f"expected an id of at most {_LONGEST_ID} characters"
            raise TableError(Fault(table.source, message, [table.row_numbers[row]], id_column))
    # Or every "NA" would be one patient in the records.
    return [Subject(None if fold(name) in ALWAYS_MISSING else name) for name in ids]
