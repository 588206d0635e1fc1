"""Patients' ids, and the keys by which they are known again in a later table or the records."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.errors import Fault, TableError
from reticent.tables import Table
from reticent.text import fold_value

_KEY = np.dtype("<i8")
# A spreadsheet that saves a table again drops an id's leading zeros and a number's last digits.
_LEADING_ZEROS = re.compile(r"^0+(?=\d+$)")
_STEPS_OF_MANTISSA = 2**22
_HAS_VALUES: Ints = np.zeros(1, dtype=np.intp)  # a key that stands for no patient
_ROUNDED = re.compile(r"^(?:\d(?:[.,]\d+)?[eE]\+(?:1[1-9]|[2-9]\d)|\d{15}0+)$", re.MULTILINE)


def keys_of_ids(ids: Iterable[str]) -> Ints:
    plain = (_LEADING_ZEROS.sub("", fold_value(text)) for text in ids)
    return _digests(text.encode(errors="replace") for text in plain)


def keys_of_values(values: Floats) -> Ints:
    """Rows share a key if they are equal to about six digits."""
    return _digests(_rounded(values))


def keys_of_rows(values: Floats) -> Ints:
    """Without ids, a patient is their values. Equal rows are told apart by their order."""
    seen: Counter[bytes] = Counter()

    def numbered(row: bytes) -> bytes:
        seen[row] += 1
        return row + seen[row].to_bytes(8)

    return _digests(map(numbered, _rounded(values)))


def keys_with_values(keys: Ints, values: Floats) -> Ints:
    """Rows share a key if they are the same patient's and are equal."""
    return keys ^ keys_of_values(values)


def pack_keys(keys: Ints, values: Floats) -> str:
    """Salt the keys. A guess can still be tested against them, so they are sealed when saved.

    The salt comes from the cohort's ``values``, so that training again gives the same model.
    Each row's values are packed too, alone and with its key, since an id such as 1 proves nothing.
    """
    marks = keys_of_values(values)
    salt = hashlib.blake2b(marks.tobytes(), digest_size=16).hexdigest()
    everything = np.concatenate([keys, marks, keys_with_values(keys, values), _HAS_VALUES])
    packed = np.unique(_salted(everything, salt)).astype(_KEY).tobytes()
    return f"{salt}:{base64.b64encode(packed).decode()}"


def with_keys(packed: str, keys: Ints, values: Floats) -> str:
    """Add more patients to what ``pack_keys`` gave."""
    *earlier, last = packed.split(" ")
    salt, _, text = last.rpartition(":")
    more = np.concatenate([keys, keys_of_values(values), keys_with_values(keys, values)])
    known = np.frombuffer(base64.b64decode(text), _KEY)
    joined = np.union1d(known, _salted(more, salt) if salt else more).astype(_KEY).tobytes()
    return " ".join([*earlier, f"{salt}:{base64.b64encode(joined).decode()}"])


def has_values(packed: str) -> bool:
    """Whether the rows' values were packed. Format 1 packed the patients' keys alone."""
    return all(are_among(_HAS_VALUES, part)[0] for part in packed.split(" "))


def are_among(keys: Ints, packed: str) -> Bools:
    """``packed`` may be several results of ``pack_keys``, with spaces between them."""
    found = np.zeros(len(keys), dtype=bool)
    for part in packed.split():
        salt, _, text = part.rpartition(":")  # format 1 has no salt
        known = np.frombuffer(base64.b64decode(text), _KEY)
        found |= np.isin(_salted(keys, salt) if salt else keys, known)
    return found


def _salted(keys: Ints, salt: str) -> Ints:
    return _digests(f"{salt}:{key}".encode() for key in keys.tolist())


def _rounded(values: Floats) -> Iterable[bytes]:
    mantissas, exponents = np.frexp(values)
    with np.errstate(over="ignore"):  # the very largest numbers round up to infinity
        near = np.ldexp(np.round(mantissas * _STEPS_OF_MANTISSA) / _STEPS_OF_MANTISSA, exponents)
    return (row.tobytes() for row in np.where(np.isnan(near), np.inf, near + 0.0).astype("<f8"))


def _digests(items: Iterable[bytes]) -> Ints:
    digests = (hashlib.blake2b(item, digest_size=_KEY.itemsize).digest() for item in items)
    return np.frombuffer(b"".join(digests), _KEY).astype(np.intp)


def count_patients(patients: Ints) -> int:
    """They are numbered from 0, so no sorting is needed."""
    return int(np.count_nonzero(np.bincount(patients)))


def refuse_rounded(table: Table, name: str, ids: Sequence[str]) -> None:
    """A spreadsheet rounds long numbers, which makes one patient of many."""
    rounded = Counter(_ROUNDED.findall("\n".join(ids)))
    # One id of sixteen digits may end in 0 by chance, but not all of them.
    sure = any(not text.isdigit() for text in rounded) or rounded.total() == len(ids)
    shared = (n for n, text in zip(table.row_numbers, ids, strict=True) if rounded[text] > 1)
    if sure and (rows := list(shared)):
        message = (
            "a spreadsheet has rounded the ids, so that different patients now share one. Export "
            "the table again with this column as text"
        )
        raise TableError(Fault(table.source, message, rows[:1], name, code="rounded_ids"))
