"""A FHIR Bulk Data export, as one chart for each patient."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Self, TypeVar

import orjson

from reticent.cores import in_order
from reticent.ehr.bulk.files import BATCH_BYTES, find_files, read_lines
from reticent.ehr.bulk.grouping import grouping
from reticent.ehr.bulk.manifest import Manifest, read_manifest
from reticent.ehr.bulk.sifting import UUID, Sieve, Sifted
from reticent.ehr.fhir.resources.bundles import Chart, unpack
from reticent.ehr.fhir.resources.elements import read_date, text
from reticent.ehr.fhir.resources.identity import Identity, NoPatientError, split_reference
from reticent.errors import DataError
from reticent.study.fhir import FhirMapping

Result = TypeVar("Result")
Work = Callable[[Chart, Identity], Result]


@dataclass(frozen=True)
class _Shared:
    """What is true of every chart of one export."""

    server: str
    kinds: frozenset[str]
    filtered: frozenset[str]
    gaps: frozenset[str]
    warned: bool

    def chart(self, line: bytes) -> Chart:
        entries = [
            {"resource": resource, "fullUrl": UUID + name if name else ""}
            for resource in orjson.loads(line)
            for name in [text(resource.get("id"))]
        ]
        chart = unpack({"resourceType": "Bundle", "entry": entries})
        chart.searched = set(self.kinds)
        chart.partial |= self.filtered
        if "Observation" in self.filtered:
            chart.history_gaps.add(_only_some("Observation"))
        chart.gaps |= self.gaps
        chart.dated_gaps -= self.gaps
        chart.warned |= self.warned
        return chart


@dataclass
class Export:
    time: datetime | None
    """Its ``transactionTime``, if a manifest or a client's log gives that."""
    latest: datetime | None
    """The latest date in it that is not in the future."""
    patients: int
    """Records that were merged count once."""
    without_patient: int
    """How many resources belong to none of its Patients, and so are in no chart."""
    unnamed: int
    """How many patients are left out as they cannot be named. Final once ``map`` has ended."""
    _shared: _Shared
    _charts: IO[bytes] = field(repr=False)
    """A line for each patient."""
    _jobs: int | None

    @classmethod
    def open(
        cls, folder: Path, mapping: FhirMapping | None = None, jobs: int | None = None
    ) -> Self:
        """Read and check every line, so that a damaged one is found before any work is done.

        Of what the ``mapping`` does not read, only the dates of contacts are kept. ``jobs`` is the
        number of processes, by default one for each core.
        """
        files, now = find_files(folder), datetime.now(UTC)
        manifest, sieve, total = read_manifest(files), Sieve(mapping, now), Sifted()
        batches = (batch for path in files.resources for batch in read_lines(path))
        with grouping() as groups:
            for sifted in in_order(sieve, batches, jobs):
                groups.add(sifted)
                _add_up(total, sifted)
            if not total.kinds["Patient"]:
                raise DataError(f"{folder} holds no Patients. Export that type of resource too.")
            shared = _shared(manifest, total, sieve.kinds, mapping)
            nameless, unowned = groups.join(shared.server)
            charts, patients = TemporaryFile(), nameless  # noqa: SIM115
            weakref.finalize(shared, charts.close)
            for chart in groups.charts():
                charts.write(chart + b"\n")
                patients += 1
            charts.flush()
        span = read_date(total.latest)
        latest = min(span.last if len(span.day) == 10 else span.first, now) if span else None
        return cls(manifest.time, latest, patients, unowned, nameless, shared, charts, jobs)

    @property
    def kinds(self) -> frozenset[str]:
        """The types of resource that it holds."""
        return self._shared.kinds

    @property
    def gaps(self) -> list[str]:
        """Why any of its charts may lack something. Each chart has these among its own gaps."""
        return sorted(self._shared.gaps)

    @property
    def why_not_whole(self) -> list[str]:
        return sorted(self._shared.gaps.union(map(_only_some, self._shared.filtered)))

    @property
    def is_whole(self) -> bool:
        """Whether it has every patient's whole chart, for all that it shows."""
        return not self.why_not_whole

    def map(self, work: Work[Result]) -> Iterator[Result]:
        """Give ``work(chart, identity)`` for each patient, in the order of their ids.

        ``work`` may be sent to other processes, once to each. It raises ``NoPatientError`` for a
        patient whom it cannot name, who is then counted and has no result.
        """
        done = 0
        for results in in_order(partial(_work_on, work, self._shared), self._batches(), self._jobs):
            done += len(results)
            yield from results
        self.unnamed = self.patients - done

    def _batches(self) -> Iterator[list[bytes]]:
        position = 0
        while True:
            self._charts.seek(position)
            if not (lines := self._charts.readlines(BATCH_BYTES)):
                return
            position = self._charts.tell()
            yield lines


def _work_on(work: Work[Result], shared: _Shared, lines: list[bytes]) -> list[Result]:
    results = []
    for chart in map(shared.chart, lines):
        try:
            results.append(work(chart, Identity(chart, server=shared.server)))
        except NoPatientError:
            continue
    return results


def _add_up(total: Sifted, sifted: Sifted) -> None:
    total.kinds += sifted.kinds
    total.servers += sifted.servers
    total.gaps |= sifted.gaps
    total.warned |= sifted.warned
    total.latest = max(total.latest, sifted.latest)


def _only_some(kind: str) -> str:
    return f"the export was limited to some {kind}s"


def _shared(
    manifest: Manifest, total: Sifted, read: set[str], mapping: FhirMapping | None
) -> _Shared:
    gaps = manifest.gaps | total.gaps
    if manifest.has_errors and not total.kinds["OperationOutcome"]:
        gaps.add("the export reports errors, in files that are not in its folder")
    for kind in read.intersection(manifest.counts - total.kinds):
        gaps.add(f"the export has fewer {kind}s than its manifest lists")
    filtered = frozenset(manifest.filtered & read)
    has_rules = mapping is None or mapping.eligibility.exclude or mapping.eligibility.require
    if "Condition" in filtered and has_rules:
        gaps.add(_only_some("Condition"))
    kinds = frozenset(total.kinds) - {"OperationOutcome", "Bundle"}
    return _Shared(_home(manifest, total.servers), kinds, filtered, frozenset(gaps), total.warned)


def _home(manifest: Manifest, servers: Counter[str]) -> str:
    """Behind a proxy, an EHR has one name in the request and another in its references."""
    commonest = max(sorted(servers), key=servers.__getitem__, default="")
    return commonest or split_reference(f"{manifest.server}/Patient/any")[0]
