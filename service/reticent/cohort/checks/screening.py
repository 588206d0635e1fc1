"""Running every check on a table's features."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.checks.leaks import Known, leaks
from reticent.cohort.checks.measurements import clear_codes, doubtful_numbers, share_of_false_zeros
from reticent.cohort.checks.weights import sign_of_weights
from reticent.cohort.columns import names
from reticent.cohort.columns.features import Features
from reticent.cohort.columns.spellings import is_stock_word
from reticent.cohort.keys import count_patients
from reticent.errors import Fault, quoted
from reticent.schemas.features import UNSEEN, Column
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.text import as_text, fold
from reticent.wording.notices import doubts, table_notices

_ENOUGH_ROWS = 30
_STRAY = 0.01
FEW_PATIENTS = 2  # so few that naming their category would identify them


@dataclass
class _Candidate:
    """A column on its way to being a feature."""

    column: Column
    values: Floats
    notices: list[Notice]
    left_out: bool = False
    is_weights: bool = False
    """If so, whatever else is odd about the column follows from that."""

    def leave_out(self, code: str, why: str) -> None:
        self.notices.append(table_notices.unusable_column(code, self.column.name, why))
        self.left_out = True


@dataclass(frozen=True)
class _Screen:
    table: Table
    study: Study
    patients: Ints
    classes: Sequence[Bools]
    stray_zeros: bool
    """Whether zeros for missing are so few, in every column, that reading them as gaps is safe."""
    faults: list[Fault] = field(default_factory=list)

    def run(self, candidate: _Candidate) -> _Candidate:
        steps: list[Callable[[_Candidate], None]] = [self.rare, self.codes]
        if not self.study.names_as_feature(candidate.column.name):
            steps = [self.weights, self.identifier, *steps, self.sparse]
        for step in (*steps, self.constant):
            if not (candidate.left_out or candidate.is_weights):
                step(candidate)
        return candidate

    def weights(self, candidate: _Candidate) -> None:
        if why := sign_of_weights(candidate.column, candidate.values, self.patients, self.classes):
            candidate.notices.append(doubts.looks_like_weights(candidate.column.name, why))
            candidate.is_weights = True

    def identifier(self, candidate: _Candidate) -> None:
        """An id that is each patient's own is plainly no feature. Any other may join patients."""
        column, filled = candidate.column, ~np.isnan(candidate.values)
        values, patients = candidate.values[filled], self.patients[filled]
        if column.type != "numeric" or not _looks_like_id(column.name, values):
            return
        distinct = len(np.unique(values))
        unshared = len(np.unique([values, patients], axis=1)[0]) == distinct
        if unshared and (names.is_id(column.name) or np.ptp(values) < 1.1 * distinct):
            candidate.leave_out("looks_like_id", "numbers the patients or the rows")
        else:
            candidate.notices.append(doubts.looks_like_id(column.name))

    def rare(self, candidate: _Candidate) -> None:
        column = candidate.column
        if column.type != "categorical":
            return
        candidate.values = np.where(candidate.values == UNSEEN, np.nan, candidate.values)
        in_file = self.table.declared.get(self.table.find(column.name) or "")
        in_dictionary = self.study.dictionary and in_file and in_file.categories
        if in_dictionary or self.study.lists_categories(column.name):
            return
        candidate.column = column = column.changed(declared=False)
        rare = rare_categories(column, candidate.values, self.patients)
        if not rare or fold(column.name) in map(fold, self.study.custom_features):
            return
        filled = ~np.isnan(candidate.values)
        candidate.column, candidate.values = without_categories(column, candidate.values, rare)
        candidate.notices = not_quoting(candidate.notices, column.name, rare)
        why = "has no category that more than two patients share"
        if candidate.column.categories:
            rows = np.flatnonzero(filled & np.isnan(candidate.values)).tolist()
            first = self.table.row_numbers[rows[0]]
            candidate.notices.append(table_notices.rare_category(column.name, len(rows), first))
        elif self.study.names_as_feature(column.name):
            why += ". List its categories, or leave it out"
            self.faults.append(Fault(self.table.source, why, (), column.name, code="rare_category"))
            candidate.left_out = True
        else:
            candidate.leave_out("rare_category", why)

    def codes(self, candidate: _Candidate) -> None:
        column = candidate.column
        if column.type != "numeric" or self.study.keeps(column.name):
            return
        labels = self.table.labels_of(column.name)
        codes = clear_codes(column, candidate.values, labels)
        if self.stray_zeros and share_of_false_zeros(column, candidate.values):
            codes.append(0.0)
        if codes:
            coded = np.isin(candidate.values, codes)
            candidate.values = np.where(coded, np.nan, candidate.values)
            candidate.column = column.changed(missing=(*column.missing, *map(as_text, codes)))
            candidate.notices.append(
                table_notices.read_as_missing(column.name, codes, int(coded.sum()))
            )

    def sparse(self, candidate: _Candidate) -> None:
        """Its range and its typical value would be one patient's."""
        if count_patients(self.patients[~np.isnan(candidate.values)]) <= FEW_PATIENTS:
            candidate.leave_out("empty_column", "has values for no more than two patients")

    def constant(self, candidate: _Candidate) -> None:
        """In a cohort of men, sex turns women away. A visit's day would turn everyone away."""
        column = candidate.column
        values = candidate.values[~np.isnan(candidate.values)]
        if (values != values[:1]).any():
            return
        stock = len(values) > 0 and is_stock_word(as_text(column.spelt(values[0])))
        who = names.describes_person(column.name) or (
            stock and not names.describes_occasion(column.name)
        )
        if who or self.study.names_as_feature(column.name):
            candidate.notices.append(table_notices.constant_column(column.name))
        else:
            candidate.leave_out("constant_column", "has the same value throughout")


def screen(features: Features, study: Study, patients: Ints, known: Known | None) -> Features:
    """Return the features as corrected, with the doubts among their notices."""
    by_column = np.ascontiguousarray(features.values.T)  # each check reads one at a time
    zeros = [
        share_of_false_zeros(column, cells)
        for column, cells in zip(features.columns, by_column, strict=True)
        if not study.keeps(column.name)
    ]
    classes = known.contrasts if known else []
    run = _Screen(features.table, study, patients, classes, max(zeros, default=0.0) <= _STRAY)
    read = {column.name for column in features.columns}
    notices = [notice for notice in features.notices if notice.column not in read]
    notices = [_if_shared(notice, features.table, study) for notice in notices]
    candidates = [
        run.run(_Candidate(column, cells, [n for n in features.notices if n.column == column.name]))
        for column, cells in zip(features.columns, by_column, strict=True)
    ]
    notices += [notice for candidate in candidates for notice in candidate.notices]
    kept = [candidate for candidate in candidates if not candidate.left_out]
    columns = [candidate.column for candidate in kept]
    values = np.array([c.values for c in kept]).reshape(len(kept), len(patients)).T
    found = list(leaks(columns, values, known)) if known else []
    settled = {c.column.name for c in kept if c.is_weights or study.names_as_feature(c.column.name)}
    notices += [doubt for doubt in found if doubt.column not in settled]
    doubted = {notice.column for notice in notices if notice.severity == "error"}
    numbers = doubtful_numbers(columns, values, classes)
    notices += [n for n in numbers if n.column not in doubted and not study.keeps(n.column or "")]
    faults = features.faults + run.faults
    if not (columns or faults):
        message = "has no column that can serve as a feature"
        faults.append(Fault(features.table.source, message, code="no_features"))
    values = np.ascontiguousarray(values)
    return replace(features, columns=columns, values=values, notices=notices, faults=faults)


def _if_shared(notice: Notice, table: Table, study: Study) -> Notice:
    """Ids in text are left out. But if rows share them, those rows may be one patient's."""
    name = notice.column or ""
    if notice.code != "looks_like_id" or study.id or not names.is_id(name):
        return notice
    ids = [fold(text) for text in table.texts(name) if text]
    return doubts.looks_like_id(name) if len(set(ids)) < len(ids) else notice


def _looks_like_id(name: str, values: Floats) -> bool:
    if (values != np.floor(values)).any():
        return False
    distinct = len(np.unique(values))
    if names.is_id(name) and distinct >= max(20, len(values) / 20):
        return True
    if distinct < _ENOUGH_ROWS or distinct < 0.98 * len(values):
        return False
    # Platelets per microlitre all differ too, but are not evenly spread.
    evenly = np.abs(np.sort(values) - np.linspace(values.min(), values.max(), len(values))).max()
    in_order = (values[1:] >= values[:-1]).all()
    return bool(evenly < (0.1 if in_order else 0.03) * np.ptp(values))


def rare_categories(column: Column, values: Floats, patients: Ints) -> list[str]:
    """Words such as yes and male are nobody's own, so they are never rare."""
    filled = values >= 0
    pairs = np.unique(patients[filled] * len(column.categories) + values[filled].astype(np.intp))
    counts = np.bincount(pairs % len(column.categories), minlength=len(column.categories))
    rare = {
        name: count
        for name, count in zip(column.categories, counts.tolist(), strict=True)
        if count <= FEW_PATIENTS and not is_stock_word(name)
    }
    # A codebook may list categories that nobody has. Beside rare ones, they may be somebody's too.
    return list(rare) if any(rare.values()) else []


def without_categories(
    column: Column, values: Floats, rare: Collection[str]
) -> tuple[Column, Floats]:
    """Their patients get a gap."""
    kept = [name for name in column.categories if name not in rare]
    recode = {text: name for text, name in column.recode.items() if name not in rare}
    moved = np.full(len(values), np.nan)
    for position, name in enumerate(kept):
        moved[values == column.categories.index(name)] = position
    return column.changed(categories=kept, recode=recode), moved


def not_quoting(notices: Iterable[Notice], column: str, texts: Collection[str]) -> list[Notice]:
    return [
        notice
        for notice in notices
        if notice.column not in (column, None)
        or not any(quoted(text) in notice.message for text in texts if text != column)
    ]
