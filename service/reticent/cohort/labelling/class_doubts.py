"""Whether three labels or more are classes, and not a measurement, a status or slips."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

import numpy as np

from reticent.cohort.columns import names
from reticent.cohort.columns.spellings import alike, not_recorded, synonyms
from reticent.cohort.labelling.classes import CENSORING
from reticent.schemas.notices import Notice
from reticent.study.visits import DEATH
from reticent.tables.numbers import readings
from reticent.text import fold_value
from reticent.wording.notices import doubts

_MOST_CODES, _HIGHEST_CODE = 10, 20
_MOST_STATUSES = 4
_LONG_WORD = 5  # letters. Shorter words, such as AD and PD, differ by one and mean different things
_WORD = re.compile(r"[^\W_]+")
_NUMERAL = re.compile("[ivx]+$")


def class_doubts(
    name: str,
    patients: Mapping[str, int],
    cells: Mapping[str, str],
    columns: Iterable[str],
    *,
    ordered: bool,
) -> Iterator[Notice]:
    """``patients`` are by label, and ``cells`` say how the table writes each folded one.

    Whoever has ``ordered`` the labels has read each of them.
    """
    if gap := next(iter(not_recorded(patients) or _codes_apart(patients)), None):
        yield doubts.missing_as_class(name, gap, cells[fold_value(gap)])
    if ordered:
        return
    if why := why_a_measurement(name, {k: n for k, n in patients.items() if k != gap}):
        yield doubts.looks_like_measurement(name, why)
    elif _are_statuses(name, patients, columns):
        yield doubts.looks_like_status(name, patients)
    stock = synonyms(Counter(patients))
    for pair in combinations(sorted(patients, key=patients.__getitem__), 2):
        if are_spellings_of_one(*pair) or len({stock.get(word, word) for word in pair}) == 1:
            yield doubts.similar_classes(name, *pair)


def as_number(label: str) -> float | None:
    return next(iter(readings(label).values()), None)


def _numbers(patients: Mapping[str, int]) -> dict[float, int]:
    """The patients by number, rising, if most labels are numbers."""
    found = {n: count for label, count in patients.items() if (n := as_number(label)) is not None}
    return dict(sorted(found.items())) if 2 * len(found) > len(patients) else {}


def _codes_apart(patients: Mapping[str, int]) -> list[str]:
    """Such as the 9 of 0, 1, 9."""
    numbers = _numbers(patients)
    codes = [label for label in patients if re.fullmatch(r"9|88+|77+|-\d+", fold_value(label))]
    return [
        code
        for code in codes
        if numbers and not any(0 < abs(n - int(fold_value(code))) <= 1 for n in numbers)
    ]


def why_a_measurement(name: str, patients: Mapping[str, int]) -> str | None:
    numbers = _numbers(patients)
    if not numbers:
        return None
    if any(number % 1 for number in numbers):
        return "it has fractions"
    if len(numbers) > _MOST_CODES:
        return f"it has {len(numbers)} different numbers"
    if max(map(abs, numbers)) > _HIGHEST_CODE:
        return "its numbers are larger than codes usually are"
    if names.is_amount(name):
        return "its name is that of a score or an amount"
    counts = np.array(list(numbers.values()))
    tail = counts[counts.argmax() :]
    thins_out = len(tail) >= 4 and (np.diff(tail) <= 0).all() and tail[-1] < tail[0] / 4
    if min(numbers) == 0 and len(numbers) >= 5 and thins_out:
        return "its numbers start at 0 and grow ever rarer"
    return None


def _are_statuses(name: str, patients: Mapping[str, int], columns: Iterable[str]) -> bool:
    if _numbers(patients):
        timed = any(names.is_follow_up(other) or names.is_time(other, name) for other in columns)
        plainly = names.words(name) in ("status", "event") or names.may_flag_no_event(name)
        return len(patients) <= _MOST_STATUSES and (plainly or (timed and names.is_status(name)))
    words = list(map(names.words, patients))
    if any(re.search(r"\b(?:censor\w*|cens|ltfu|lost to)\b", word) for word in words):
        return True
    return any(map(DEATH.search, words)) and any(map(CENSORING.search, words))


def are_spellings_of_one(one: str, other: str) -> bool:
    """Such as "Lewy body" and "Lewy-body", but not "type A" and "type B", or STEMI and NSTEMI."""
    one, other = fold_value(one), fold_value(other)
    if alike([one, other]):
        return True
    firsts, seconds = (_WORD.findall(re.sub("['\u2019]", "", label)) for label in (one, other))
    if len(firsts) != len(seconds) or re.findall("[-+<>]", one) != re.findall("[-+<>]", other):
        return False
    differing = [(a, b) for a, b in zip(firsts, seconds, strict=True) if a != b]
    if len(differing) != 1:
        return not differing and any(map(str.isalpha, one))
    a, b = differing[0]
    if not (a + b).isalpha() or _NUMERAL.sub("", a) == _NUMERAL.sub("", b):
        return False
    if sorted(a) == sorted(b):
        return len(a) > 2 and _one_slip_apart(a, b)
    # A first letter can negate, as in atypical, and a last can name a kind, as in typeA.
    inside = a[0] == b[0] and a[:-1] != b[:-1]
    return inside and max(len(a), len(b)) >= _LONG_WORD and _one_slip_apart(a, b)


def may_mean(rare: str, label: str) -> bool:
    """A looser test, for a label that few patients have: "AD?", "probable AD" or "ADD" for AD."""
    rare, label = fold_value(rare), fold_value(label)
    if as_number(rare) is not None and as_number(label) is not None:
        return False
    first, second = _WORD.findall(rare), _WORD.findall(label)
    within = bool(first and second) and (set(second) <= set(first) or set(first) <= set(second))
    cut_short = min(len(rare), len(label)) > 2 and (
        rare.startswith(label) or label.startswith(rare)
    )
    slip = _one_slip_apart("".join(first), "".join(second))
    return within or cut_short or slip or bool(alike([rare, label]))


def _one_slip_apart(one: str, other: str) -> bool:
    """A letter is added, lost, changed, or swapped with the next."""
    pairs = enumerate(zip(one, other, strict=False))
    same = next((n for n, (a, b) in pairs if a != b), min(len(one), len(other)))
    a, b = one[same:], other[same:]
    swapped = a[:2] == b[:2][::-1] and a[2:] == b[2:]
    return swapped or a[1:] == b[1:] or a[1:] == b or a == b[1:]
