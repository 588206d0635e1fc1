"""Working out from a column's cells what the study did not say about it."""

import re
from collections import Counter
from itertools import islice

from reticent.cohort.cells import missing_among
from reticent.cohort.outcome.classes import usual_spellings
from reticent.errors import DataError, quoted
from reticent.messages import notice
from reticent.schemas.features import MAX_CATEGORIES, Column, Feature, declared_type
from reticent.schemas.notices import Notice
from reticent.tables import Table
from reticent.tables.numbers import readings
from reticent.text import fold_value

MOST_INFERRED_CATEGORIES = 50

_MANY_NUMBERS = 10
_DATE = re.compile(
    r"(?:\d{1,4}([-/.])\d{1,2}\1\d{2,4}|\d{1,2}[- ][a-z]{3,9}[- ]\d{2,4})(?:[ t]\d.*)?",
    re.IGNORECASE,
)
_NUMBER_WITH_UNIT = re.compile(r"[<>\u2264\u2265$\u20ac\u00a3]? ?-?\d[\d.,]* ?[^\d\s]{0,12}")


def infer_column(
    table: Table, name: str, feature: Feature, *, chosen: bool
) -> tuple[Column | None, list[Notice]]:
    """Complete a feature from its cells, or return None for a column that cannot be one.

    A column that the study has ``chosen`` by name is never left out: that is an error instead.
    """
    settings = feature.model_dump() | {"name": name}
    probe = Column(name=name, type="categorical", missing=feature.missing)
    counts = Counter(table.texts(name))
    for text in missing_among(probe, counts):
        del counts[text]
    in_format = table.categories.get(table.find(name) or name)
    kind = declared_type(feature) or ("categorical" if in_format else None)
    unusable = _why_unusable(counts, stated=kind is not None)
    if unusable and chosen:
        raise DataError(f"{table.source}: column {quoted(name)} {unusable[1]}.")
    if unusable:
        return None, [notice.unusable_column(unusable[0], name, unusable[1])]
    if (kind or _evident_type(counts)) == "numeric":
        return Column.model_validate(settings | {"type": "numeric"}), []
    settings["type"] = "categorical"
    if feature.categories:
        return Column.model_validate(settings), []
    if in_format:
        return _with_categories(table, settings, sorted(in_format, key=fold_value)), []
    spellings = usual_spellings(counts.elements())
    column = _with_categories(table, settings, [spellings[key] for key in sorted(spellings)])
    return column, _spelling_notices(name, counts, spellings)


def _with_categories(table: Table, settings: dict[str, object], categories: list[str]) -> Column:
    if len(categories) > MAX_CATEGORIES:
        raise DataError(
            f"{table.source}: column {quoted(str(settings['name']))} has more than the limit of "
            f"{MAX_CATEGORIES} categories."
        )
    return Column.model_validate(settings | {"categories": categories})


def _evident_type(counts: Counter[str]) -> str:
    """Numeric unless words prevail, so that a typo among numbers is an error and no category."""
    numbers = list(islice(filter(readings, counts), _MANY_NUMBERS + 1))
    if 2 * sum(counts[text] for text in numbers) >= counts.total() or len(numbers) > _MANY_NUMBERS:
        return "numeric"
    measures = sum(bool(_NUMBER_WITH_UNIT.fullmatch(text)) for text in counts)
    return "numeric" if measures > max(_MANY_NUMBERS, 0.9 * len(counts)) else "categorical"


def _why_unusable(counts: Counter[str], *, stated: bool) -> tuple[str, str] | None:
    if not counts:
        return "empty_column", "has no values"
    if stated or _evident_type(counts) == "numeric":
        return None
    if 2 * sum(bool(_DATE.fullmatch(text)) for text in counts) > len(counts):
        return "date_column", "holds dates; turn them into an age or a duration to use them"
    distinct = len({fold_value(text) for text in counts})
    if distinct > min(MOST_INFERRED_CATEGORIES, max(_MANY_NUMBERS, counts.total() / 2)):
        return "looks_like_id", (
            f"has {distinct} different texts, so it looks like an id or a note. If it names the "
            "patient, pass it as --id; if it is a feature, as --categorical"
        )
    return None


def _spelling_notices(name: str, counts: Counter[str], spellings: dict[str, str]) -> list[Notice]:
    notices = []
    # A slip is rare. Spellings that are each common may be different things, such as genotypes.
    common = [text for text, n in counts.items() if n >= max(5, counts.total() / 20)]
    uses = Counter(map(fold_value, common))
    if merged := sorted(text for text in common if uses[fold_value(text)] > 1):
        notices.append(notice.categories_merged(name, merged))
    totals = Counter(map(fold_value, counts.elements()))
    if rare := sorted(spellings[key] for key, n in totals.items() if n == 1):
        notices.append(notice.rare_category(name, rare))
    return notices
