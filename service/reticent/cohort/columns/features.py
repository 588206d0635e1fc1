"""A table's features: which columns they are, what they hold, and what is wrong with them.

What neither the study nor the file says of a column is worked out from its cells.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from reticent.arrays import Floats
from reticent.cohort.columns.cells import ParsedColumn, count_texts, values_and_faults
from reticent.cohort.columns.spellings import (
    NO,
    YES,
    are_genotypes,
    doubts,
    not_recorded,
    synonyms,
    usual_spellings,
)
from reticent.cohort.redcap import bookkeeping_columns, is_checkbox, with_dictionary
from reticent.errors import Fault, StudyError, TableError, listed, quoted
from reticent.schemas.features import MAX_CATEGORIES, SHEET_ERRORS, Column, Feature, declared_type
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.tables.numbers import has_attachment, readings
from reticent.text import fold, fold_value
from reticent.wording.notices import table_notices

MOST_INFERRED_CATEGORIES = 50

_MANY_NUMBERS = 10
_DATE = re.compile(
    r"(?:\d{1,4}([-/.])\d{1,2}\1\d{2,4}|\d{1,2}[- ]?[a-z]{3,9}[- ]?\d{2,4})(?:[ t:]\d.*)?",
    re.IGNORECASE,
)
_AMOUNT = re.compile(
    r"(?:[<>]=?|[\u2264\u2265])? ?(?P<before>[$\u20ac\u00a3])? ?-?\d[\d.,]* ?"
    r"(?P<after>[cm]m (?:Hg|H2O)|(?:[x\u00d7*] ?|(?<= ))10[*^E]\d\d?/[^\d\s]{1,3}"
    r"|[^\d\s.,+:/-][^\d\s]{0,11}(?:[23]|(?<=/)1[.,]73 ?m[2\u00b2])?)?\+?"
)
_TICKS = YES | {"x", "\u2713"}
_NEEDED_FOR_A_UNIT, _MOST_UNITS, _FEWEST_AMOUNTS = 3, 4, 5


@dataclass(frozen=True)
class Features:
    table: Table
    """With what the study's dictionary declares."""
    columns: list[Column]
    values: Floats
    """(n, d) A bad cell is a gap here, and one of the ``faults``."""
    notices: list[Notice]
    faults: list[Fault]


def read_features(table: Table, study: Study, outcome_columns: Collection[str]) -> Features:
    """Read the features that the study lists, or else every column without another role."""
    private: list[str] = []
    if study.dictionary:
        table, private = with_dictionary(table, study.dictionary, study.encoding)
    taken = {
        fold(name)
        for name in (*outcome_columns, study.id, study.sample_weight, *study.drop)
        if name
    }
    notices = [*table.notices, *map(table_notices.unnamed_column, table.unnamed)]
    if not (features := study.features):
        if study.refresh.time and not study.keeps(study.refresh.time):
            taken.add(fold(study.refresh.time))
        asked = taken | set(map(fold, (*study.categorical, *study.keep)))
        skipped = [n for n in (*bookkeeping_columns(table), *private) if fold(n) not in asked]
        if skipped:
            notices.append(table_notices.bookkeeping(skipped))
        rest = (name for name in table.columns if fold(name) not in taken and name not in skipped)
        features = dict.fromkeys(rest, Feature())
    needed = {fold(name): table.find(name) or name for name in study.custom_features}
    if clash := [name for key, name in needed.items() if key in taken]:
        raise StudyError(
            f"Column {quoted(clash[0])} is the outcome or the id, or is dropped, so it can be "
            "neither the score nor a term of the equation."
        )
    present = set(map(fold, features))
    features = features | {name: Feature() for key, name in needed.items() if key not in present}
    columns, faults = [], list[Fault]()
    for name, feature in features.items():
        if fold(name) in taken:
            raise StudyError(f"Column {quoted(name)} holds the outcome, so it cannot be a feature.")
        stated, chosen = completed(feature, name, study), study.names_as_feature(name)
        try:
            column, found = infer_column(table, name, stated, chosen=chosen)
        except TableError as error:
            faults += error.faults
            continue
        notices += found
        if column:
            columns.append(column)
    values, columns, bad_cells = values_and_faults(table, columns, study.decimal)
    return Features(table, columns, values, notices, faults + bad_cells)


def completed(feature: Feature, name: str, study: Study) -> Feature:
    """Add what the study says of all its features."""
    changes: dict[str, object] = {
        "missing": tuple(dict.fromkeys([*study.missing_in(name), *feature.missing])),
        "bounds": feature.bounds or study.bounds,
    }
    if fold(name) in map(fold, study.categorical):
        changes["type"] = "categorical"
    return feature.model_copy(update=changes)


def advice_on_cells(study: Study) -> str:
    if study.features:
        return "Correct it, or train with a study that allows it or lists it as missing."
    return (
        "Correct it; or declare a code for missing values with --missing, a column of categories "
        "with --categorical, or one to leave out with --drop."
    )


def infer_column(
    table: Table, name: str, feature: Feature, *, chosen: bool
) -> tuple[Column | None, list[Notice]]:
    """Complete a feature from its cells, or return None for a column that cannot be one.

    A column that the study has ``chosen`` by name is never left out: that is an error instead.
    """
    listed_in_study = bool(feature.categories)
    feature = _with_declared(feature, table.declared.get(table.find(name) or name, Feature()))
    parsed = ParsedColumn(table, name, feature.missing)
    gaps = parsed.gaps
    errors = Counter({text: n for text, n in gaps.items() if fold(text) in SHEET_ERRORS})
    notices = [table_notices.error_cells(name, errors.total(), errors)] if errors else []
    settings, kind = feature.model_dump() | {"name": name}, declared_type(feature)
    if kind != "categorical" and parsed.has_more_numbers_than(_MANY_NUMBERS):
        return _numeric(parsed, settings, notices)  # without counting each of them
    counts = parsed.counts
    if kind is None and gaps[""] and len(counts) == 1:
        (tick,) = counts
        if is_checkbox(name) and fold_value(tick) not in NO:
            blank = "0" if fold_value(tick) == "1" else "Unchecked"
            boxes = {"type": "categorical", "categories": (blank, tick), "recode": {"": blank}}
            return Column.model_validate(settings | boxes), [*notices, table_notices.checkbox(name)]
        if fold_value(tick) in _TICKS:
            blank = "0" if fold_value(tick) == "1" else "no"
            boxes = {"type": "categorical", "categories": (blank, tick), "recode": {"": blank}}
            notices.append(table_notices.ticks_and_gaps(name, tick))
            return Column.model_validate(settings | boxes), notices
    same = {} if feature.categories or feature.recode or kind == "numeric" else synonyms(counts)
    evident = kind or ("categorical" if same else evident_type(counts))
    if not counts or evident in ("date", "text"):
        code, why = _why_unusable(counts, evident)
        if chosen:
            raise _refusal(table, name, code, why)
        return None, [*notices, table_notices.unusable_column(code, name, why)]
    if evident == "numeric":
        return _numeric(parsed, settings, notices)
    settings |= {"type": "categorical", "bounds": None}
    if feature.categories:
        used = {feature.recode.get(text, text) for text in counts}
        if not listed_in_study and (words := not_recorded(sorted(used & set(feature.categories)))):
            notices.append(table_notices.missing_as_category(name, words))
        return Column.model_validate(settings), notices
    if are_genotypes(counts) and not feature.recode:
        return Column.model_validate(settings | {"categories": sorted(counts)}), notices
    if same:
        notices.append(table_notices.spellings_merged(name, same))
    column = _with_categories(table, settings, counts, same or feature.recode)
    return column, notices + doubts(name, counts, column.categories, gaps)


def _numeric(
    parsed: ParsedColumn, settings: dict[str, Any], notices: list[Notice]
) -> tuple[Column, list[Notice]]:
    if unit := _unit_of(parsed, settings["unit"]):
        settings = settings | {"unit": unit}
        notices = [*notices, table_notices.unit_read(parsed.name, unit)]
    return Column.model_validate(settings | {"type": "numeric"}), notices


def evident_type(counts: Counter[str]) -> Literal["numeric", "categorical", "date", "text"]:
    """Numeric unless words prevail, so that a typo among numbers is an error and no category."""
    figures = [text for text in counts if not text[:1].isalpha()]  # as numbers and dates start
    numbers = list(islice(filter(readings, figures), _MANY_NUMBERS + 1))
    if 2 * sum(counts[text] for text in numbers) >= counts.total() or len(numbers) > _MANY_NUMBERS:
        return "numeric"
    if _are_amounts(figures, len(counts)):
        return "numeric"
    if 2 * sum(bool(_DATE.fullmatch(text)) for text in figures) > len(counts):
        return "date"
    most = min(MOST_INFERRED_CATEGORIES, max(_MANY_NUMBERS, counts.total() / 2))
    categories = set()
    for text in counts:
        categories.add(fold_value(text))
        if len(categories) > most:
            return "text"
    return "categorical"


def _are_amounts(texts: Collection[str], total: int) -> bool:
    """Whether these, among so many, are numbers with units or bounds, and not codes such as 2a."""
    amounts = list(filter(None, map(_AMOUNT.fullmatch, texts)))
    units = {fold(unit) for found in amounts if (unit := found["after"] or found["before"])}
    letters = all(len(unit) == 1 and unit.isalpha() for unit in units)
    if len(amounts) > max(_MANY_NUMBERS, 0.9 * total):
        return len(units) <= (1 if letters else _MOST_UNITS)
    if len(amounts) < total:
        return False
    if not units:  # such as a troponin, which is mostly under its limit
        return sum(bool(re.fullmatch(r"\d+[.,]\d+", text)) for text in texts) > 1
    return len(units) == 1 and not letters and len(amounts) >= _FEWEST_AMOUNTS


def _with_declared(feature: Feature, declared: Feature) -> Feature:
    """The study's word counts before the file's."""
    stated, given = declared_type(feature), declared.model_dump(exclude_defaults=True)
    if feature.categories or stated not in (None, declared_type(declared)):
        given = {key: given[key] for key in ("description", "unit") if key in given}
    if feature.recode:
        given.pop("categories", None)
    codes = set(map(fold_value, feature.missing))
    if "categories" in given:  # a label such as "Unknown" may be declared missing, by word or code
        gone = {to for code, to in declared.recode.items() if codes & {fold_value(code), fold(to)}}
        gone |= {label for label in declared.categories if fold_value(label) in codes}
        given["categories"] = tuple(label for label in declared.categories if label not in gone)
        given["recode"] = {code: to for code, to in declared.recode.items() if to not in gone}
        lost = [text for code, to in declared.recode.items() if to in gone for text in (code, to)]
        feature = feature.model_copy(update={"missing": (*feature.missing, *lost)})
    return feature.model_copy(update=given | feature.model_dump(exclude_defaults=True))


def _with_categories(
    table: Table, settings: dict[str, Any], counts: Counter[str], recode: dict[str, str]
) -> Column:
    recoded = {fold_value(text) for text in recode}
    others = (text for text, _ in counts.most_common() if fold_value(text) not in recoded)
    spellings = usual_spellings(others) | {fold_value(text): text for text in recode.values()}
    if len(spellings) > MAX_CATEGORIES:
        why = f"has more than the limit of {MAX_CATEGORIES} categories"
        raise _refusal(table, settings["name"], "too_many_categories", why)
    categories = [spellings[key] for key in sorted(spellings)]
    recode = {text: spellings[fold_value(to)] for text, to in recode.items()}
    return Column.model_validate(settings | {"categories": categories, "recode": recode})


def _unit_of(parsed: ParsedColumn, stated: str | None) -> str | None:
    """Return the unit that stands in every cell, if one does. A mixture is refused."""
    attached = count_texts(parsed.cells.where(has_attachment(parsed.cells) & ~parsed.is_gap))
    amounts = filter(None, map(_AMOUNT.fullmatch, attached))
    units = {found[0]: unit for found in amounts if (unit := found["after"] or found["before"])}
    uses: Counter[str] = Counter()
    for text, unit in units.items():
        uses[unit] += attached[text]
    if uses.total() < _NEEDED_FOR_A_UNIT:
        return None
    table, name, counts = parsed.table, parsed.name, parsed.counts
    commonest = stated or uses.most_common(1)[0][0]
    others = {text for text, unit in units.items() if fold(unit) != fold(commonest)}
    bare = set() if stated else set(filter(readings, counts))
    if not (others or bare):
        return commonest
    odd = set(units) if sum(counts[text] for text in bare) > uses.total() else others | bare
    rows = [n for n, text in zip(table.row_numbers, table.texts(name), strict=True) if text in odd]
    mixed = listed(dict.fromkeys([commonest, *uses])) + (" and none" if bare else "")
    remedy = "Convert the values to one unit" if others else "If all are in it, state the unit"
    remedy += ", or pass --categorical if they are codes" if others else " in a study file"
    message = f"the column mixes the units {mixed}. {remedy}"
    raise TableError(Fault(table.source, message, rows, name, code="mixed_units"))


def _why_unusable(counts: Counter[str], evident: str) -> tuple[str, str]:
    if not counts:
        return "empty_column", "has no values"
    if evident == "date":
        return "date_column", "holds dates; turn them into an age or a duration to use them"
    return "looks_like_id", (
        f"has {len(set(map(fold_value, counts)))} different texts, so it looks like an id or a "
        "note. If it names the patient, pass it as --id; if it is a feature, as --categorical"
    )


def _refusal(table: Table, name: str, code: str, why: str) -> TableError:
    return TableError(Fault(table.source, why, column=name, code=code))
