"""Arrays with a row per patient, and arithmetic that does not depend on the size of a batch."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Annotated, Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Labels = NDArray[Any]
"""Each row's class, by its position. Of two classes they are booleans, and the second is true."""
ByClass = Annotated[Floats, "by class"]
"""With one more axis if there are several classes, and so of any number of dimensions."""
Matrix = Annotated[Floats, 2]
"""Of two dimensions. A saved field of any other array type has one."""

DECIMALS = 12
_PER_UNIT = 10.0**DECIMALS

_LIMITING = threading.Lock()
_limits: list[Any] = []

_UNAVAILABLE_BITS = np.uint64(0x7FF8_0000_0000_0A1A)
UNAVAILABLE = _UNAVAILABLE_BITS.view(np.float64)
"""A value that may have been measured, though no usable result is at hand, as in a stale chart.

Like R's NA it is a NaN with bits of its own, so it is missing to code that does not ask further.
"""

PerPatient = TypeVar("PerPatient")
"""Arrays with one row per patient, in any nesting of dataclasses and dicts.

What has a ``join`` of its own is not opened, and is indexed like an array.
"""


def is_unavailable(values: Floats) -> Bools:
    return np.asarray(np.asarray(values, np.float64).view(np.uint64) == _UNAVAILABLE_BITS)


def rounded(values: Floats) -> Floats:
    """Round to 12 decimals, so that numbers equal on paper compare as equal.

    Scores and estimates pass through here before they are ranked or held against a threshold:
    ``1 - 0.1`` then reaches 0.9, and two sums of the same terms tie.
    """
    return np.rint(values * _PER_UNIT) / _PER_UNIT  # as ``round`` does, but with less overhead


def side_by_side(*columns: Floats) -> Floats:
    """As ``np.column_stack`` of columns (n,), with less overhead."""
    return np.array(columns).T.copy()


def project(rows: Floats, directions: Floats) -> Floats:
    """Return ``rows @ directions.T``, shape (n, m), one row at a time.

    A matrix product picks its kernel by the shape of the whole batch, which changes the last bits
    of a patient's score with the company they are sent in. A product per row does not.
    """
    products: Floats = np.matvec(directions, rows)
    return products


def sigmoid(log_odds: Floats) -> Floats:
    """Turn log-odds into probabilities, without overflow at either end."""
    return np.exp(-np.logaddexp(0.0, -log_odds))


def logit(chances: Floats, surest: float = 1e-6) -> Floats:
    """Turn probabilities into log-odds. Since 0 and 1 have none, they count as ``surest`` away."""
    bounded = np.minimum(np.maximum(chances, surest), 1 - surest)
    return np.asarray(np.log(bounded / (1 - bounded)))


def effective(weights: Floats) -> Floats:
    """Scale weights to sum to the number of equal rows that would say as much (Kish's size)."""
    return weights * (float(weights.sum()) / max(float(weights @ weights), 1e-300))


def even_draws(weights: Floats, count: int) -> Ints:
    """Return ``count`` rows in order, at even steps along the weights' running sum."""
    totals = weights.cumsum()
    return np.asarray(totals.searchsorted((np.arange(count) + 0.5) / count * totals[-1]))


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Hold numpy to one thread, so that no result depends on the number of cores.

    The limit is the whole process's, so the last caller to leave restores what the first found.
    """
    with _LIMITING:
        _limits.append(_limits[0] if _limits else _numpys_threads().limit(limits=1))
    try:
        yield
    finally:
        with _LIMITING:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


@cache
def _numpys_threads() -> Any:
    """Searching the loaded libraries takes as long as a small fit, so it is done once."""
    return ThreadpoolController().select(user_api="blas")


def take(whole: PerPatient, rows: Ints | Bools | slice) -> PerPatient:
    """Keep the same rows of every array inside."""
    return cast(PerPatient, _combine([whole], lambda arrays: arrays[0][rows]))


def join(parts: Sequence[PerPatient]) -> PerPatient:
    """Put parts of the same structure end to end."""
    return cast(PerPatient, _combine(parts, _concatenate))


def _concatenate(parts: Sequence[Any]) -> Any:
    return parts[0].join(parts) if hasattr(parts[0], "join") else np.concatenate(parts)


def _combine(parts: Sequence[Any], action: Callable[[Any], Any]) -> Any:
    first = parts[0]
    if first is None:
        return None
    if isinstance(first, dict):
        return {key: _combine([part[key] for part in parts], action) for key in first}
    if is_dataclass(first) and not (isinstance(first, type) or hasattr(first, "join")):
        names = [field.name for field in fields(first)]
        return type(first)(*(_combine([getattr(p, name) for p in parts], action) for name in names))
    return action(parts)
