"""Every error that a user can cause. Messages name fields and rows, never a patient's values."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import NamedTuple

from reticent.advice import UPLOAD_OPTIONS, without_flags

MOST_PROBLEMS = 20
MOST_CELLS = 100
_LONGEST_NAME = 80


class ReticentError(Exception):
    """Base class of the errors that Reticent raises on purpose."""


class StudyError(ReticentError):
    """The study's settings are wrong or contradict each other."""


class ThresholdError(ReticentError):
    """A threshold is out of range, or does not fit the model's classes."""


class DataError(ReticentError):
    """A table cannot be read, or cannot be trained on."""


class Choice(NamedTuple):
    """The option that settles a doubt about a table, and the values that would."""

    option: str
    values: tuple[str, ...]


class Fault(NamedTuple):
    """One thing that is wrong with a table: all of it, a row, or cells of one column."""

    source: str
    message: str
    rows: Sequence[int] = ()
    """As the user's editor numbers them."""
    column: str | None = None
    public: str | None = None
    """What to say over HTTP instead, if ``message`` may quote a patient's cell."""
    code: str = "bad_cell"
    choice: Choice | None = None

    @property
    def place(self) -> str:
        column = "" if self.column is None else f", column {quoted(self.column)}"
        return f"row {self.rows[0]}{column}" if self.rows else ""

    def words(self, *, public: bool = False) -> str:
        return (
            without_flags(self.public or self.message, UPLOAD_OPTIONS) if public else self.message
        )

    def line(self, source: str, *, public: bool = False) -> str:
        whole = source if self.column is None else f"{source}: column {quoted(self.column)}"
        lead = f"{source}, {self.place}:" if self.rows else whole
        return f"{lead} {self.words(public=public)}."

    def with_all_rows(self) -> str:
        """Its line, and its further rows up to ``MOST_CELLS``."""
        rows = ", ".join(f"row {row}" for row in self.rows[1:MOST_CELLS])
        if len(self.rows) > MOST_CELLS:
            rows += f" and {len(self.rows) - MOST_CELLS:,} more"
        line = self.line(self.source)
        return f"{line} Likewise in {rows}." if rows else line


class TableError(DataError):
    """Unlike any other error, its text may quote the table. Its faults have a ``public`` form."""

    def __init__(self, *faults: Fault, advice: str = "") -> None:
        super().__init__(*faults)
        self.faults, self.advice = faults, advice

    def __str__(self) -> str:
        causes: dict[Fault, list[int]] = {}
        for cell in self.cells:
            causes.setdefault(cell._replace(rows=()), []).extend(cell.rows)
        lines = [fault._replace(rows=rows).with_all_rows() for fault, rows in causes.items()]
        lines += [self.remainder, self.advice]
        return "\n".join(filter(None, lines))

    @property
    def cells(self) -> list[Fault]:
        """One fault for each cell, up to ``MOST_CELLS``, shared out so that every kind shows."""
        ranked = [
            (rank, fault._replace(rows=fault.rows[rank : rank + 1]))
            for fault in self.faults
            for rank in range(min(max(len(fault.rows), 1), MOST_CELLS))
        ]
        chosen = [fault for _, fault in sorted(ranked, key=lambda each: each[0])[:MOST_CELLS]]
        return sorted(chosen, key=lambda fault: (list(fault.rows), fault.place))

    @property
    def remainder(self) -> str:
        count = sum(len(fault.rows) for fault in self.faults)
        return f"These are {MOST_CELLS} of {count:,} bad cells." if count > MOST_CELLS else ""


@contextmanager
def collecting(faults: list[Fault]) -> Iterator[None]:
    """Add a ``TableError``'s faults to a list, so that they hide none that come later."""
    try:
        yield
    except TableError as error:
        faults += error.faults


def row_error(source: str, row: int, message: str) -> TableError:
    return TableError(Fault(source, message, [row]))


class DoubtError(DataError):
    """A table may give a wrong model. Each line names a doubt, and the flag that settles it."""


class TooFewPatientsError(DataError):
    """A cohort has too few patients of a class for the sensitivity or specificity asked of it."""


class HorizonError(DataError):
    """A horizon is not one of a model's, or a cohort's follow-up cannot support it."""


class ModelError(ReticentError):
    """A model cannot be saved, or a saved one cannot be trusted."""


class StoreError(ReticentError):
    """The records cannot be read or written."""


@dataclass(frozen=True)
class Problem:
    """One unacceptable field of one patient, whose position counts from 0."""

    patient: int
    field: str
    message: str
    visit: int | None = None
    """The position in the patient's history, if the field is an earlier visit's."""

    def __str__(self) -> str:
        visit = "" if self.visit is None else f", earlier visit {self.visit}"
        return f"Patient {self.patient}{visit}, field {quoted(self.field)}: {self.message}."


class PatientError(DataError):
    """Some patients have fields that the model does not accept."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(tuple(problems))
        self.problems = tuple(problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class ServiceError(ReticentError):
    """The service refused a client's request, or could not be reached."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        code: str = "",
        problems: Sequence[Problem] = (),
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.problems = status, code, tuple(problems)


def shortened(name: str) -> str:
    """Cut a user's name for something to a length that fits in a message."""
    return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "..."


def quoted(name: str) -> str:
    """Quote a user's name for something, with control characters made visible."""
    return repr(shortened(name))


def listed(names: Iterable[str], most: int = 12) -> str:
    """Quote the first few names and count the rest."""
    everything = list(names)
    shown = ", ".join(map(quoted, everything[:most]))
    return shown if len(everything) <= most else f"{shown} and {len(everything) - most} more"


def missing_extra(what: str, extra: str) -> str:
    """Name the extra's own packages: there may be no checkout, and no index has our Reticent."""
    from importlib.metadata import requires

    declared = (requirement.partition(";") for requirement in requires("reticent") or ())
    packages = " ".join(
        f'"{package.strip()}"'
        for package, _, marker in declared
        if re.fullmatch(rf"\s*extra == .{extra}.", marker)
    )
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    # An environment that uv made has no pip.
    install = f"{python} -m pip install" if find_spec("pip") else f"uv pip install -p {python}"
    return f"{what} needs the {extra} extra. Run: {install} {packages}"
