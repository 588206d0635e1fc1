"""What an export says of itself, in the server's manifest and in its client's log.

The log's events are those of SMART's bulk-data-client, which other clients write too.
"""

from codecs import BOM_UTF8
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import orjson

from reticent.ehr.bulk.files import LONGEST_LINE, Files, read_lines
from reticent.ehr.fhir.resources.elements import number, part, parts, read_date, text
from reticent.errors import DataError
from reticent.schemas.fhir import Json, items

_CUT_EVERY_CHART = ("_since", "_until", "_elements")


@dataclass
class Manifest:
    time: datetime | None = None
    server: str = ""
    gaps: set[str] = field(default_factory=set)
    """Why any chart may lack something."""
    filtered: set[str] = field(default_factory=set)
    """The kinds of which only some resources were asked for."""
    counts: Counter[str] = field(default_factory=Counter)
    """How many resources of each kind there should be, where the server said so."""
    has_errors: bool = False

    def note_time(self, value: Any) -> None:
        """Of several exports in one folder, all is known only up to the earliest."""
        if span := read_date(value):
            self.time = min(self.time or span.first, span.first)

    def note_request(self, url: str, posted: Any = None) -> None:
        path, _, query = url.partition("?")
        base = path.rpartition("/")[0].removesuffix("/Patient").partition("/Group/")[0]
        self.server = base or self.server
        asked: list[tuple[str, Any]] = [*parse_qsl(query), *part(posted).items()]
        for name, value in asked:
            if value and name in _CUT_EVERY_CHART:
                self.gaps.add(f"the export was limited by {name}")
            elif value and name == "patient":
                self.filtered.add("Patient")
            elif name == "_typeFilter":
                searches = (search for each in items(value) for search in text(each).split(","))
                self.filtered |= {s.partition("?")[0].strip() for s in searches if "?" in s}


def read_manifest(files: Files) -> Manifest:
    manifest = Manifest()
    for path in files.manifests:
        _add_manifest(manifest, _load(path))
    for path in files.logs:
        _add_log(manifest, path)
    return manifest


def _load(path: Path) -> Json:
    try:
        with path.open("rb") as file:
            return part(orjson.loads(file.read(LONGEST_LINE).removeprefix(BOM_UTF8)))
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    except orjson.JSONDecodeError as error:
        raise DataError(f"{path}, line {error.lineno}: expected JSON, in UTF-8.") from None


def _add_manifest(manifest: Manifest, content: Json) -> None:
    manifest.note_time(content.get("transactionTime"))
    manifest.note_request(text(content.get("request")))
    manifest.has_errors |= any(file.get("count") != 0 for file in parts(content.get("error")))
    counts: Counter[str] = Counter()
    for file in parts(content.get("output")):
        counts[text(file.get("type"))] += int(number(file.get("count")) or 0)
    manifest.counts |= counts


def _add_log(manifest: Manifest, path: Path) -> None:
    """A client adds to its log at each run, so only the last kick-off counts."""
    kickoff: Json = {}
    time, has_errors, has_failed, waiting = None, False, False, set[str]()
    for batch in read_lines(path):
        for _, _, event in batch.objects():
            name, detail = text(event.get("eventId")), part(event.get("eventDetail"))
            if name == "kickoff":
                kickoff, time, has_errors, waiting = detail, None, False, set()
                has_failed = bool(detail.get("errorCode"))
            elif name in ("download_request", "download_error"):
                waiting.add(text(detail.get("fileUrl")))
            elif name == "download_complete":
                waiting.discard(text(detail.get("fileUrl")))
            elif name in ("status_error", "client_error", "export_complete"):
                has_failed = name != "export_complete"
            time = detail.get("transactionTime") or time
            has_errors |= bool(detail.get("errorFileCount") or detail.get("totalErrorFileCount"))
    manifest.note_time(time)
    manifest.note_request(text(kickoff.get("exportUrl")), kickoff.get("requestParameters"))
    manifest.has_errors |= has_errors
    if has_failed or waiting:
        manifest.gaps.add("the export's log shows that its download did not finish")
