"""Whose each row of a table is, and when: its id, its date and its place in a history."""

from dataclasses import replace

from reticent.arrays import Floats, Ints
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.inputs.key_columns import AS_OF, KeyColumn, Reading
from reticent.cohort.inputs.row_dates import Dates, read_dates
from reticent.cohort.inputs.visit_tables import dated_years, numbered_years, patients_of
from reticent.cohort.keys import refuse_rounded
from reticent.errors import Choice, Fault, TableError, collecting, listed, quoted
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.tables.grid import joined
from reticent.text import fold
from reticent.wording.notices import table_notices

_LONGEST_ID = 256


class RowKeys:
    """Takes a table block by block, and then has its ``faults`` or else its ``dates``."""

    def __init__(
        self, first: Table, ids: KeyColumn, dates: KeyColumn, study: Study, reading: Reading
    ) -> None:
        self.faults: list[Fault] = []
        self.notices: list[Notice] = []
        self.dates: Dates | None = None
        self._study, self._reading, self._source = study, reading, first.source
        self._recognised_date = dates.recognised
        self._blocks: list[Table] = []
        self._visits: tuple[Ints, Floats] | None = None
        self.id_column = self._readable(first, ids.name)
        self.date_column = self._readable(first, dates.name)
        self._numbered_by = self._time_in_numbers(first)
        self._note_ids(ids)
        self._note_dates(dates)
        if self.id_column and fold(self.id_column) == fold(self._timed_by or ""):
            message = "dates the rows, so it cannot name patients"
            self.faults.append(Fault(first.source, message, column=self.id_column))
            self.id_column = None

    def add(self, table: Table) -> list[str] | None:
        """Return a block's ids, if it has any."""
        kept = [self._timed_by, self.id_column if self._reading.history else None]
        if columns := {name: table.cells(name) for name in kept if name}:
            self._blocks.append(replace(table, columns=columns))
        if self.id_column is None:
            return None
        ids = table.texts(self.id_column)
        with collecting(self.faults):
            refuse_rounded(table, self.id_column, ids)
        rows = zip(table.row_numbers, ids, strict=True)
        if self._reading.recorded and (long := [n for n, text in rows if len(text) > _LONGEST_ID]):
            message = f"expected an id of at most {_LONGEST_ID} characters"
            self.faults.append(Fault(table.source, message, long, self.id_column))
        return ids

    def finish(self, *, gaps: bool = False) -> None:
        """Read the times, which takes all of them. With ``gaps``, a row may lack its date."""
        if not self._blocks:
            return
        table, study, reading = joined(self._blocks), self._study, self._reading
        if self.date_column:
            self._read_dates(table, self.date_column, gaps=gaps and not reading.history)
        if not (reading.history and self.id_column):
            return
        with collecting(self.faults):
            patients = patients_of(table, self.id_column)
            if self.dates:
                self._visits = patients, dated_years(self.dates, study)
            elif self._timed_by and not self.date_column:
                years = numbered_years(table, self._timed_by, patients, study, reading.decimal)
                self._visits = patients, years

    def histories(self, values: Floats) -> Histories | None:
        return Histories.of_table(*self._visits, values) if self._visits else None

    @property
    def _timed_by(self) -> str | None:
        return self.date_column or (self._numbered_by if self._reading.history else None)

    def _readable(self, table: Table, name: str | None) -> str | None:
        with collecting(self.faults):
            if name:
                table.cells(name)
            return name
        return None

    def _time_in_numbers(self, table: Table) -> str | None:
        visits = self._study.visits
        numbered = visits.time if visits and visits.unit != "dates" else None
        return table.find(numbered) if numbered else None

    def _read_dates(self, table: Table, name: str, *, gaps: bool) -> None:
        """Dates that nobody asked for, and that nothing depends on, do not stop a table."""
        reading = self._reading
        unasked = self._recognised_date and not reading.recorded
        try:
            # A study's dates are often shifted by a century, to make them anonymous.
            self.dates = read_dates(table, name, self._study, reading, gaps=gaps, future=unasked)
        except TableError as error:
            if unasked and not reading.history:
                self.notices.append(table_notices.dates_unread(name))
            else:
                self.faults += error.faults
        is_own = fold(name) == fold(self._study.clock.column or "")
        if self.dates and self._recognised_date and not is_own:
            self.notices.append(table_notices.dates_recognised(name))

    def _note_ids(self, ids: KeyColumn) -> None:
        reading = self._reading
        if ids.name and ids.recognised:
            self.notices.append(table_notices.id_recognised(ids.name))
        elif ids.candidates and (reading.recorded or reading.history):
            self._ask("id", ids.candidates, "name the patients")
        elif ids.candidates:
            self.notices.append(table_notices.id_offered(ids.candidates[0]))
        elif reading.history and not ids.name:
            message = (
                f"has no column {quoted(self._study.id or 'id')} to say whose visit each row is, "
                "which a history needs. If another does, name it with --id"
            )
            self.faults.append(Fault(self._source, message))

    def _note_dates(self, dates: KeyColumn) -> None:
        reading, clock = self._reading, self._study.clock
        untimed = reading.history and not (dates.name or self._numbered_by)
        if dates.candidates and (reading.recorded or untimed):
            self._ask("date", dates.candidates, "say when each patient was assessed")
        elif untimed:
            names = " or ".join(map(quoted, dict.fromkeys([AS_OF, clock.column or AS_OF])))
            message = f"has no column {names} to say when each visit was, which a history needs"
            self.faults.append(Fault(self._source, message))
        elif reading.recorded and self._numbered_by and not dates.name:
            self.notices.append(table_notices.times_are_not_dates(self._numbered_by))

    def _ask(self, option: str, candidates: tuple[str, ...], purpose: str) -> None:
        columns = "a column" if len(candidates) == 1 else "the columns"
        message = f"has {columns} {listed(candidates)}, which may {purpose}. Choose with --{option}"
        if not self._reading.history:
            message += f", or give --no-{option}"
        self.faults.append(Fault(self._source, message, choice=Choice(option, candidates)))
