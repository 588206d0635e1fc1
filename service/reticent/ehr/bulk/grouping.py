"""Bringing each patient's resources together, in memory that does not grow with their number.

The resources wait in a file without a name, which goes with the process however that ends. DuckDB
sorts only their keys and places, and spills to a private folder.
"""

import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate, groupby
from operator import itemgetter
from tempfile import TemporaryDirectory, TemporaryFile, gettempdir
from typing import IO, TYPE_CHECKING, Any

from reticent.ehr.bulk.sifting import Sifted, patient_named
from reticent.errors import ReticentError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MEMORY_LIMIT = "200MB"

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "preserve_insertion_order": False,
    "threads": 1,  # each needs memory of its own, and sorting is a small part of the work
}
_TABLES = """
SET enable_external_access = false;
SET enable_progress_bar = false;
CREATE TABLE resources (
    kind TEXT, id TEXT, owner TEXT, medication TEXT, updated DOUBLE, digest BLOB, size BIGINT,
    stage TEXT, start BIGINT
);
CREATE TABLE identifiers (identifier TEXT, id TEXT);
CREATE TABLE merged (id TEXT, patient TEXT);
"""
_VIEWS = """
CREATE TABLE replaced AS
    SELECT kind, id, max(updated) AS newest FROM resources WHERE id <> '' AND updated IS NOT NULL
    GROUP BY kind, id HAVING min(updated) < max(updated) OR isinf(max(updated));
-- Until its correction was issued, the chart held the final result. So the past needs both.
CREATE TABLE corrected AS
    SELECT DISTINCT kind, id, owner, 'final' AS stage, true AS was_corrected
    FROM resources JOIN replaced USING (kind, id) WHERE updated = newest AND stage = 'revised';
CREATE VIEW standing AS
    SELECT resources.* FROM resources LEFT JOIN replaced USING (kind, id)
    LEFT JOIN corrected USING (kind, id, owner, stage)
    WHERE size > 0
    AND (newest IS NULL OR was_corrected OR coalesce(updated = newest, NOT isinf(newest)));
CREATE TABLE patients AS
    SELECT DISTINCT coalesce(patient, id) AS patient FROM standing LEFT JOIN merged USING (id)
    WHERE kind = 'Patient' AND id <> '';
CREATE TABLE owners AS
    SELECT owner, min(patient) AS patient FROM (
        SELECT patient AS owner, patient FROM patients
        UNION ALL SELECT id, patient FROM merged
        UNION ALL SELECT identifier, coalesce(patient, id)
        FROM identifiers LEFT JOIN merged USING (id)
    ) SEMI JOIN patients USING (patient)
    GROUP BY owner HAVING min(patient) = max(patient);
CREATE VIEW owned AS SELECT * FROM standing JOIN owners USING (owner);
"""
_UNOWNED = """
SELECT count(*) FILTER (kind = 'Patient'), count(*) FILTER (kind NOT IN ('Patient', 'Medication'))
FROM standing ANTI JOIN owners USING (owner)
"""
_PLACES = """
SELECT patient, kind, id, digest, start, size FROM owned
UNION ALL SELECT patient, kind, id, digest, start, size
FROM (SELECT DISTINCT patient, medication AS id FROM owned WHERE medication <> '')
JOIN standing USING (id) WHERE kind = 'Medication'
ORDER BY patient
"""


class Grouping:
    def __init__(self, database: "DuckDBPyConnection", bodies: IO[bytes]) -> None:
        self._database, self._bodies = database, bodies
        self._merges: list[tuple[str, str]] = []
        database.execute(_TABLES)

    def add(self, sifted: Sifted) -> None:
        starts = accumulate(map(len, sifted.bodies), initial=self._bodies.tell())
        self._insert("resources", [(*r, s) for r, s in zip(sifted.rows, starts, strict=False)])
        self._insert("identifiers", sifted.identifiers)
        self._bodies.write(b"".join(sifted.bodies))
        self._merges += sifted.merges

    def join(self, server: str) -> tuple[int, int]:
        """Return how many Patients have no id, and how many other resources have no Patient."""
        links = ((name, *patient_named(reference)) for name, reference in self._merges)
        # Another server may give the same id to someone else.
        here = ((a, b) for a, home, b in links if b and (not server or home in ("", server)))
        self._insert("merged", list(_connected(here).items()))
        self._database.execute(_VIEWS)
        ((nameless, unowned),) = self._database.execute(_UNOWNED).fetchall()
        return nameless, unowned

    def charts(self) -> Iterator[bytes]:
        """Give a JSON array for each patient, whatever the order of the files and their lines."""
        self._bodies.flush()
        found = self._database.execute(_PLACES)
        rows = (row for some in iter(lambda: found.fetchmany(10_000), []) for row in some)
        with open(self._bodies.fileno(), "rb", buffering=0, closefd=False) as file:
            for _, own in groupby(rows, itemgetter(0)):
                bodies = {}
                for *_, digest, start, size in sorted(own):
                    if digest not in bodies:
                        file.seek(start)
                        bodies[digest] = file.read(size)
                # A carriage return may be left, which JSON takes for a space, but no line feed.
                yield b"[" + b",".join(bodies.values()) + b"]"

    def _insert(self, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
        import pyarrow

        if rows:
            columns = {f"c{n}": column for n, column in enumerate(zip(*rows, strict=True))}
            self._database.from_arrow(pyarrow.table(columns)).insert_into(table)


@contextmanager
def grouping() -> Iterator[Grouping]:
    import duckdb

    try:
        with ExitStack() as stack:
            _exit_on_sigterm(stack)
            folder = stack.enter_context(TemporaryDirectory(prefix="reticent-"))
            settings = _SETTINGS | {"memory_limit": MEMORY_LIMIT, "temp_directory": folder}
            database = stack.enter_context(duckdb.connect(config=settings))
            yield Grouping(database, stack.enter_context(TemporaryFile()))
    except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
        cause = getattr(error, "strerror", None) or "no room is left"
        raise ReticentError(
            f"The export cannot be sorted in {gettempdir()}: {cause}. Set TMPDIR to a folder with "
            "room for twice the export's unpacked size."
        ) from None


def _exit_on_sigterm(stack: ExitStack) -> None:
    """As an exit, it lets the folder be removed."""
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)


def _connected(links: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return for each record the least id among those that it was merged with."""
    groups: dict[str, set[str]] = {}
    for pair in links:
        small, large = sorted((groups.setdefault(name, {name}) for name in pair), key=len)
        large |= small
        groups |= dict.fromkeys(small, large)
    distinct = {id(group): group for group in groups.values()}.values()
    return {name: least for group in distinct for least in [min(group)] for name in group}
