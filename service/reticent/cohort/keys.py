"""Keys by which a patient is known again in a later table or in the records."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable

import numpy as np

from reticent.arrays import Floats, Ints
from reticent.cohort.text import fold

_KEY = np.dtype("<i8")


def keys_of_ids(ids: Iterable[str]) -> Ints:
    return _digests(fold(text).encode(errors="replace") for text in ids)


def keys_of_rows(values: Floats) -> Ints:
    """Without ids, a patient is their values. Equal rows are told apart by their order."""
    seen: Counter[bytes] = Counter()

    def numbered(row: bytes) -> bytes:
        seen[row] += 1
        return row + seen[row].to_bytes(8)

    plain = np.where(np.isnan(values), np.inf, values + 0.0).astype("<f8")
    return _digests(numbered(row.tobytes()) for row in plain)


def pack_keys(keys: Ints) -> str:
    return base64.b64encode(np.unique(keys).astype(_KEY).tobytes()).decode()


def unpack_keys(text: str) -> Ints:
    return np.frombuffer(base64.b64decode(text), _KEY).astype(np.intp)


def _digests(items: Iterable[bytes]) -> Ints:
    digests = (hashlib.blake2b(item, digest_size=_KEY.itemsize).digest() for item in items)
    return np.frombuffer(b"".join(digests), _KEY).astype(np.intp)
