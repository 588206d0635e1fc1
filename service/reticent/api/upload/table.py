"""An uploaded table as a question, and its answers as the CSV of ``reticent predict``."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from reticent.api.question import Answers, Question
from reticent.api.schemas.tables import TableOptions, TableResponse
from reticent.api.settings import Settings
from reticent.api.upload.limits import Limits
from reticent.api.upload.refusal import refusal
from reticent.cohort.features import ALWAYS_MISSING
from reticent.cohort.notices import Notice
from reticent.cohort.patients import patients_from_table
from reticent.cohort.tables import Table, extension_of, table_from_bytes
from reticent.cohort.text import fold
from reticent.errors import DataError
from reticent.model.advice import NO_NEXT_TESTS, SIMULATED
from reticent.model.decision import REASONS
from reticent.model.export import csv_header, csv_row
from reticent.model.facts import Facts
from reticent.model.thresholds import parse_threshold
from reticent.persistence.storage import SavedModel
from reticent.records.entries import Subject

_ENDING = re.compile(r"(\.[a-z0-9]+)?(\.gz)?\Z")
_LONGEST_ID = 256


@dataclass(frozen=True)
class Upload:
    question: Question
    ids: list[str]
    """As ``reticent predict`` writes them: the id column's cells, or else the rows' numbers."""
    notices: list[Notice]

    def response(self, answers: Answers) -> TableResponse:
        saved, thresholds = self.question.saved, self.question.thresholds
        facts, predictions = saved.model.facts, answers.predictions
        classes = Counter(prediction.predicted_class for prediction in predictions)
        reasons = Counter(prediction.reason for prediction in predictions)
        return TableResponse(
            model=saved.name,
            version=saved.version,
            threshold=thresholds.common,
            thresholds=thresholds.by_class(facts.classes),
            guarantee=saved.model.guarantee(thresholds),
            patients=len(predictions),
            answered={label: classes[label] for label in facts.classes},
            unanswered={reason: reasons[reason] for reason in REASONS if reason},
            warned=sum(bool(prediction.warnings) for prediction in predictions),
            warnings=self.notices + self._model_notices(),
            csv=self._csv(answers),
        )

    def _model_notices(self) -> list[Notice]:
        model = self.question.saved.model
        messages = {
            "simulated": SIMULATED if model.facts.study.simulated else None,
            "threshold_out_of_reach": model.out_of_reach(self.question.thresholds),
            "no_next_tests": NO_NEXT_TESTS
            * (self.question.suggest and not model.facts.rule.blends),
        }
        return [Notice(code, message) for code, message in messages.items() if message]

    def _csv(self, answers: Answers) -> str:
        simulated = self.question.saved.model.facts.study.simulated
        suggest = self.question.suggest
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
    if saved.model.predictor.transduction:
        most = min(most, settings.max_transductive_patients)
    if options.suggest:
        most = min(most, settings.max_explained)
    limits = Limits(settings.max_body_bytes, most)
    # Only the ending is kept, and nothing opens this path.
    ending = _ENDING.search(options.filename.lower())
    path = Path(f"table{ending[0] if ending else ''}")
    names = [column.name for column in saved.model.facts.columns]
    try:
        content = limits.gunzip(body) if path.suffix == ".gz" else body
        limits.screen(content, extension_of(path))
        table = table_from_bytes(content, path, names, options.sheet)
        limits.check_patients(len(table))
        return _ask(table, options, saved)
    except DataError as error:
        raise refusal(error, path.name, names) from None


def _ask(table: Table, options: TableOptions, saved: SavedModel) -> Upload:
    facts = saved.model.facts
    id_column = _id_column(table, facts, options.id)
    patients = patients_from_table(
        table, facts.columns, facts.other_columns, id_column, options.decimal, facts.unused
    )
    subjects = _subjects(table, id_column)
    notices = list(patients.notices)
    if unnamed := sum(subject.patient is None for subject in subjects):
        message = f"Rows without a patient's id: {unnamed:,}. They are recorded without one."
        notices.append(Notice("no_id", message))
    thresholds = saved.model.thresholds(parse_threshold(options.threshold))
    question = Question(saved, patients.values, subjects, thresholds, suggest=options.suggest)
    return Upload(question, patients.ids, notices)


def _id_column(table: Table, facts: Facts, wanted: str | None) -> str | None:
    """Return the column that ``patients_from_table`` takes ids from, or None for row numbers."""
    if wanted:
        table.require([wanted])
        return wanted
    taken = map(fold, (*(column.name for column in facts.columns), *facts.other_columns))
    candidates = (facts.study.id, None if "id" in taken else "id")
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
