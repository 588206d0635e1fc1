"""An uploaded table as a job, and its answers as the CSV of ``reticent predict``."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from reticent.errors import DataError, Fault, TableError
from reticent.messages import reading
from reticent.model.decision import REASONS
from reticent.model.export import csv_header, csv_row, horizon_cells, horizon_header
from reticent.persistence.storage import SavedModel
from reticent.records.entries import Subject
from reticent.schemas.errors import FieldProblem
from reticent.schemas.features import ALWAYS_MISSING
from reticent.schemas.notices import Notice
from reticent.schemas.tables import TableOptions, TableResponse
from reticent.schemas.thresholds import parse_threshold
from reticent.serving.errors import ApiError
from reticent.serving.job import Answers, PredictionJob
from reticent.serving.settings import Settings
from reticent.serving.uploads.limits import Limits
from reticent.tables import Table, extension_of, table_from_bytes
from reticent.tables.limits import TooManyRowsError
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
            warnings=self.notices + saved.model.notices(thresholds, suggest=self.job.suggest),
            csv=self._csv(answers),
            horizon=metadata.study.years_ahead,
        )

    def _csv(self, answers: Answers) -> str:
        study, suggest = self.job.saved.model.metadata.study, self.job.suggest
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*csv_header(suggest=suggest), "prediction_id", *horizon_header(study)])
        for name, prediction, entry in zip(self.ids, *answers, strict=True):
            cells = csv_row(
                replace(prediction, id=name), simulated=study.simulated, suggest=suggest
            )
            writer.writerow([*cells, entry.id, *horizon_cells(prediction)])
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
    reader = saved.model.tables
    limits = Limits(settings.max_body_bytes, most, reader.joins_rows)
    # Only the ending is kept, and nothing opens this path.
    ending = _ENDING.search(options.filename.lower())
    path = Path(f"table{ending[0] if ending else ''}")
    try:
        content = limits.gunzip(body) if path.suffix == ".gz" else body
        limits.screen(content, extension_of(path))
        how = options.sheet, options.encoding
        table = table_from_bytes(content, path, reader.names, *how, limits.size, limits.rows)
        table = reader.one_row_each(table)
        limits.check_patients(len(table))
        patients = reader.read(lambda: [table], options.id, options.decimal)
        subjects = _subjects(table, patients.id_column)
    except TooManyRowsError:
        raise limits.too_many_rows() from None
    except DataError as error:
        raise _refusal(error, path.name, reader.names) from None
    ((ids, values),) = patients.blocks()
    unnamed = sum(subject.patient is None for subject in subjects)
    thresholds = saved.model.thresholds(parse_threshold(options.threshold))
    job = PredictionJob(saved, values, subjects, thresholds, suggest=options.suggest)
    return Upload(job, ids, patients.notices + [reading.rows_without_id(unnamed)] * bool(unnamed))


def _refusal(error: DataError, source: str, features: list[str]) -> ApiError:
    """Only a ``TableError`` can quote a cell, and each of its faults has a form that does not."""
    if not isinstance(error, TableError):
        return ApiError(422, "invalid_table", str(error).replace(source, "The table", 1))
    problems = [
        FieldProblem(
            location=fault.place,
            patient=None,
            field=fault.column if fault.column in features else None,
            message=fault.words(public=True),
        )
        for fault in error.cells
        if fault.rows
    ]
    first = error.cells[0].line("The table", public=True)
    more = " The list of problems has more." * (len(problems) > 1)
    return ApiError(422, "invalid_table", f"{first}{more} {error.remainder}".strip(), problems)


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
