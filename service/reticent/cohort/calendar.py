"""A study's limits on calendar years, which say when its data end and not who is eligible."""

import re

from reticent.cohort.columns.parsed import ParsedColumn
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.study.visits import Condition
from reticent.tables import Table
from reticent.text import as_text, fold, fold_value
from reticent.wording.notices import evaluation

_YEAR_OR_DAY = re.compile(r"(?:19|20)\d\d(?:\.\d+|[01]\d[0-3]\d)?")
_CALENDAR = re.compile(r"year|yr|date|jahr|datum|ann[ée]e|anno|a[nñ]o\b|jaar|period|cohort|wave")
_BIRTH = re.compile(r"birth|born|dob\b|yob\b|geb|naiss|nac|nasc")


def for_later_years(study: Study, table: Table, where: str = "here") -> tuple[Study, list[Notice]]:
    """Lift the last year of ``[include]``. The first stays, as does every other criterion."""
    include, notices = dict(study.include), []
    for name, condition in study.include.items():
        if not _limits_years(name, condition, study, table):
            continue
        years = _limits(condition)
        first = min(map(float, years)) if condition.values else condition.min
        if table.find(name) is None:
            first = None
        elif condition.max is None and not condition.values:
            continue
        del include[name]
        include |= {} if first is None else {name: Condition(min=first)}
        notices.append(
            evaluation.later_years_included(name, as_text(first) if first else None, where)
        )
    return study.model_copy(update={"include": include}), notices


def _limits(condition: Condition) -> list[str]:
    ends = [as_text(end) for end in (condition.min, condition.max) if end is not None]
    return ends or list(map(fold_value, condition.values))


def _limits_years(name: str, condition: Condition, study: Study, table: Table) -> bool:
    """A birth weight of 2000 g is no year, and a year of birth stands for an age."""
    limits = _limits(condition)
    if not limits or not all(map(_YEAR_OR_DAY.fullmatch, limits)) or _BIRTH.search(fold(name)):
        return False
    if table.find(name) is None:
        return bool(_CALENDAR.search(fold(name)))
    cells = set(map(fold_value, ParsedColumn(table, name, study.missing_in(name)).counts))
    years = sum(bool(_YEAR_OR_DAY.fullmatch(cell.replace(",", "."))) for cell in cells)
    return years == len(cells) or (2 * years >= len(cells) and bool(_CALENDAR.search(fold(name))))
