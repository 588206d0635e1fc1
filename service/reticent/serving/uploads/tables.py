"""An uploaded table: read within a request's limits, quoting no cell, and answered as CSV."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from pathlib import Path

from reticent.advice import UPLOAD_OPTIONS, without_flags
from reticent.cohort.inputs.visit_tables import repeated_ids
from reticent.errors import DataError, Fault, TableError
from reticent.model.decision import REASONS
from reticent.model.export import csv_header, csv_row, last_cells, last_header
from reticent.model.wording import facts_of
from reticent.persistence.storage import SavedModel
from reticent.records.audit.entries import Subject
from reticent.schemas.features import ALWAYS_MISSING
from reticent.schemas.notices import Notice
from reticent.schemas.records import OutcomeTableOptions
from reticent.schemas.requests import FieldProblem, not_ahead
from reticent.schemas.tables import TableOptions, TableResponse, TableRow
from reticent.schemas.thresholds import parse_threshold
from reticent.schemas.times import zoned
from reticent.serving.errors import ApiError
from reticent.serving.notices import served
from reticent.serving.predict.job import Answers, PredictionJob, check_visits
from reticent.serving.settings import Settings
from reticent.tables import PARQUET, ZIPPED, Table, extension_of, table_from_bytes
from reticent.tables.limits import TooManyRowsError
from reticent.text import fold
from reticent.wording.cutoffs import for_patient
from reticent.wording.notices import table_notices

_ENDING = re.compile(r"(\.[a-z0-9]+)?(\.gz)?\Z")
_ROWS_PER_RECORD = 20  # in a REDCap export, with its events and repeats
_SPARE_ROWS = 100
_LONGEST_ID = 256


@dataclass(frozen=True)
class Limits:
    size: int
    """In bytes."""
    patients: int
    joined: bool = False
    """Whether the model was trained on a table with several rows for each patient."""

    @property
    def rows(self) -> int:
        """Where reading stops. There is room for units, notes and a header on every page."""
        most = self.patients * (_ROWS_PER_RECORD if self.joined else 1)
        return most + most // 10 + _SPARE_ROWS

    def gunzip(self, body: bytes) -> bytes:
        try:
            with gzip.open(io.BytesIO(body)) as file:
                content = file.read(self.size + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise DataError("The table is not a complete gzip file.") from None
        self._check_size(len(content))
        return content

    def screen(self, content: bytes, extension: str) -> None:
        """Refuse what is plainly too large. A damaged file is left for its reader to explain."""
        if extension in ZIPPED:
            self._screen_workbook(content)
        elif extension in PARQUET:
            self._screen_parquet(content)

    def check_patients(self, count: int) -> None:
        if count > self.patients:
            raise self._too_many()

    def too_many_rows(self) -> ApiError:
        return self._too_many(f"The table has over {self.rows:,} rows. ")

    def _screen_workbook(self, content: bytes) -> None:
        with (
            suppress(zipfile.BadZipFile, NotImplementedError, ValueError),
            zipfile.ZipFile(io.BytesIO(content)) as archive,
        ):
            self._check_size(sum(member.file_size for member in archive.infolist()))

    def _screen_parquet(self, content: bytes) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        with suppress(pa.ArrowException, OSError, ValueError):
            file = pq.ParquetFile(io.BytesIO(content))
            if file.metadata.num_rows > self.rows:
                raise self.too_many_rows()
            groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
            chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
            stored = sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks)
            self._check_size(stored)
            # A value that is stored once can fill every row, so count in batches that must fit.
            size = 0
            for batch in file.iter_batches(self.size // max(stored, 1), use_threads=False):
                size += batch.nbytes
                self._check_size(size)

    def _check_size(self, size: int) -> None:
        if size > self.size:
            message = f"Unpacked, the table is over the limit of {self.size:,} bytes."
            raise ApiError(413, "body_too_large", message)

    def _too_many(self, start: str = "") -> ApiError:
        message = f"{start}A table for this model may hold {self.patients:,} patients at most."
        return ApiError(413, "too_many_patients", message)


@contextmanager
def uploaded_table(
    body: bytes, options: TableOptions | OutcomeTableOptions, names: list[str], limits: Limits
) -> Iterator[Table]:
    """A ``DataError`` from reading it, or from inside the block, becomes an ``ApiError``."""
    # Only the ending is kept, and nothing opens this path.
    ending = _ENDING.search(options.filename.lower())
    path = Path(f"table{ending[0] if ending else ''}")
    try:
        content = limits.gunzip(body) if path.suffix == ".gz" else body
        limits.screen(content, extension_of(path))
        how = options.sheet, options.encoding
        yield table_from_bytes(content, path, names, *how, limits.size, limits.rows)
    except TooManyRowsError:
        raise limits.too_many_rows() from None
    except DataError as error:
        raise _refusal(error, path.name, names) from None


def _refusal(error: DataError, source: str, features: Sequence[str]) -> ApiError:
    """Only a ``TableError`` can quote a cell, and each of its faults has a form that does not."""
    if not isinstance(error, TableError):
        message = without_flags(str(error).replace(source, "The table", 1), UPLOAD_OPTIONS)
        return ApiError(422, "invalid_table", message)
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
    more = " The list of problems has more." if len(problems) > 1 else ""
    return ApiError(422, "invalid_table", f"{first}{more} {error.remainder}".strip(), problems)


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
        facts_at = cache(partial(for_patient, facts))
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
            warnings=served(self.notices, UPLOAD_OPTIONS)
            + saved.model.notices(thresholds, suggest=self.job.suggest),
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
                    facts_at(p.cutoffs).risk(p.risk.probability) if p.risk else None,
                    len(p.warnings),
                    p.visits_used,
                    subject.as_of and zoned(subject.as_of),
                    p.possible_classes,
                    max(p.probabilities.values()) if p.probabilities else None,
                    p.cutoffs,
                )
                for name, subject, p, made in zip(
                    self.ids, self.job.subjects, *answers, strict=True
                )
            ],
        )

    def _csv(self, answers: Answers) -> str:
        metadata, suggest = self.job.saved.model.metadata, self.job.suggest
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*csv_header(suggest=suggest), "prediction_id", *last_header(metadata)])
        for name, prediction, made in zip(self.ids, *answers, strict=True):
            cells = csv_row(
                replace(prediction, id=name), simulated=metadata.study.simulated, suggest=suggest
            )
            writer.writerow([*cells, made, *last_cells(prediction, metadata)])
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
        patients = reader.read(
            lambda: [table], options.id, options.decimal, history=options.history
        )
        ((ids, values, histories, as_of),) = patients.blocks()
        subjects = _subjects(table, patients.id_column)
        if as_of:
            subjects = _dated(table, subjects, as_of)
    unnamed = sum(subject.patient is None for subject in subjects)
    thresholds = saved.model.thresholds(parse_threshold(options.threshold))
    job = PredictionJob(
        saved, values, subjects, thresholds, suggest=options.suggest, histories=histories
    )
    check_visits(job.earlier_visits, saved, settings.max_history)
    notices = [table_notices.rows_without_id(unnamed)] if unnamed else []
    if saved.model.metadata.history and not options.history:
        notices += repeated_ids(ids)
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


def _dated(table: Table, subjects: list[Subject], as_of: list[datetime]) -> list[Subject]:
    for row, moment in zip(table.row_numbers, as_of, strict=True):
        try:
            not_ahead(moment)
        except ValueError as error:
            raise TableError(Fault(table.source, str(error), [row])) from None
    return [subject._replace(as_of=moment) for subject, moment in zip(subjects, as_of, strict=True)]
