"""Ids that sort by time, digests that serve as keys, and pseudonyms."""

import hashlib
import json
import re
import secrets
import time
from datetime import UTC, datetime

from reticent.schemas.times import zoned

_ID = re.compile(r"([0-9a-f]{8})([0-9a-f]{4})([0-9a-f]{4})([0-9a-f]{4})([0-9a-f]{12})")
_BETWEEN = re.compile(r"[\s\u2010-\u2015-]")


def new_ids(count: int) -> list[str]:
    """Return version 7 UUIDs (RFC 9562), which sort by time and then by their place here."""
    milliseconds, nanoseconds = divmod(time.time_ns(), 10**6)
    front = f"{_front(milliseconds)}-7{nanoseconds * 4096 // 10**6:03x}"
    shared, first = divmod(secrets.randbits(14 + 47), 2**47)
    front += f"-{0x8000 | shared:04x}-"
    return [f"{front}{number:012x}" for number in range(first, first + count)]


def first_id_at(moment: datetime) -> str:
    """Return what sorts after every id made before this moment, and before all the others."""
    milliseconds = max(int(zoned(moment).timestamp() * 1000), 0)
    return _front(milliseconds) + "-0000-0000-000000000000"


def time_of(made: str) -> datetime:
    """Return when an id was made, to the millisecond."""
    return datetime.fromtimestamp(int(made[:13].replace("-", ""), 16) / 1000, UTC)


def as_id(text: str) -> str | None:
    """Return an id in its stored spelling, whatever its spaces and dashes, or None."""
    found = _ID.fullmatch(_BETWEEN.sub("", text.lower()))
    return "-".join(found.groups()) if found else None


def _front(milliseconds: int) -> str:
    return f"{milliseconds >> 16:08x}-{milliseconds & 0xFFFF:04x}"


def digest_of(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def pseudonym(patient: str, salt: str) -> str:
    """What stands for a patient's id wherever a trace of them must outlast their erasure."""
    text = patient.encode(errors="surrogatepass")
    return hashlib.blake2b(text, digest_size=10, key=salt.encode()).hexdigest()
