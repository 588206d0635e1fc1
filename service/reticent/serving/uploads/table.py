"""An uploaded table as a question, and its answers as the CSV of ``reticent predict``."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from reticent.cohort.patients import patients_from_table
from reticent.errors import DataError
from reticent.messages.validation import NO_NEXT_TESTS, SIMULATED
from reticent.model.decision import REASONS
from reticent.model.export import csv_header, csv_row
from reticent.model.metadata import Metadata
from reticent.persistence.storage import SavedModel
from reticent.records.entries import Subject
from reticent.schemas.features import ALWAYS_MISSING
from reticent.schemas.notices import Notice
from reticent.schemas.tables import TableOptions, TableResponse
from reticent.schemas.thresholds import parse_threshold
from reticent.serving.job import Answers, PredictionJob
from reticent.serving.settings import Settings
from reticent.serving.uploads.limits import Limits
from reticent.serving.uploads.refusal import refusal
from reticent.tables import Table, extension_of, table_from_bytes
from reticent.text import fold

_ENDING = re.compile(r"(\.[a-z0-9]+)?(\.gz)?\Z")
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
            warnings=self.notices + self._model_notices(),
            csv=self._csv(answers),
        )

    def _model_notices(self) -> list[Notice]:
        model = self.job.saved.model
        messages = {
            "simulated": SIMULATED if model.metadata.study.simulated else None,
            "threshold_out_of_reach": model.out_of_reach(self.job.thresholds),
            "no_next_tests": NO_NEXT_TESTS * (self.job.suggest and not model.metadata.rule.blends),
        }
        return [Notice(code, message) for code, message in messages.items() if message]

    def _csv(self, answers: Answers) -> str:
        simulated = self.job.saved.model.metadata.study.simulated
        suggest = self.job.suggest
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*csv_header(suggest=suggest), "prediction_id"])
        for name, prediction, entry in zip(self.ids, *answers, strict=True):
            cells = csv_row(replace(prediction, id=name), simulated=simulated, suggest=suggest)
            writer.writerow([*cells, entry.id])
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
    limits = Limits(settings.max_body_bytes, most)
    # Only the ending is kept, and nothing opens this path.
    ending = _ENDING.search(options.filename.lower())
    path = Path(f"table{ending[0] if ending else ''}")
    names = [column.name for column in saved.model.metadata.columns]
    try:
        content = limits.gunzip(body) if path.suffix == ".gz" else body
        limits.screen(content, extension_of(path))
        table = table_from_bytes(content, path, names, options.sheet)
        limits.check_patients(len(table))
        return _ask(table, options, saved)
    except DataError as error:
        raise refusal(error, path.name, names) from None


def _ask(table: Table, options: TableOptions, saved: SavedModel) -> Upload:
    metadata = saved.model.metadata
    id_column = _id_column(table, metadata, options.id)
    patients = patients_from_table(
        table, metadata.columns, metadata.other_columns, id_column, options.decimal, metadata.unused
    )
    subjects = _subjects(table, id_column)
    notices = list(patients.notices)
    if unnamed := sum(subject.patient is None for subject in subjects):
        message = f"Rows without a patient's id: {unnamed:,}. They are recorded without one."
        notices.append(Notice("no_id", message))
    thresholds = saved.model.thresholds(parse_threshold(options.threshold))
    job = PredictionJob(saved, patients.values, subjects, thresholds, suggest=options.suggest)
    return Upload(job, patients.ids, notices)


def _id_column(table: Table, metadata: Metadata, wanted: str | None) -> str | None:
    """Return the column that ``patients_from_table`` takes ids from, or None for row numbers."""
    if wanted:
        table.require([wanted])
        return wanted
    taken = map(fold, (*(column.name for column in metadata.columns), *metadata.other_columns))
    candidates = (metadata.study.id, None if "id" in taken else "id")
    return next((name for name in candidates if name and table.find(name)), None)


def _subjects(table: Table, id_column: str | None) -> list[Subject]:
    if id_column is None:
        return [Subject()] * len(table)
    ids = table.texts(id_column)
    for row, name in enumerate(ids):
        if len(name) > _LONGEST_ID:
            place = table.place(row, id_column)
            raise DataError(f"{place}: expected an id of at most {_LONGEST_ID} characters.")
    # Or every "NA" would be one patient in the records.
    return [Subject(None if fold(name) in ALWAYS_MISSING else name) for name in ids]
