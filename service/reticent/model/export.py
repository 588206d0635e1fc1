"""Predictions as a table: a DataFrame, or a CSV file that is safe to open in a spreadsheet."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import filterfalse
from typing import Any, NamedTuple

import orjson

from reticent.model.metadata import Metadata
from reticent.model.predictions import Predictions
from reticent.schemas.predictions import CUTOFF_COLUMNS, NextTest
from reticent.schemas.times import written_time
from reticent.text import as_text, spreadsheet_text
from reticent.wording.notices.model_notices import SIMULATED

HORIZON_COLUMNS = ("horizon", "competing_risk")
PROBABILITY = "probability_"
"""Followed by a class's name."""

_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_PLAIN_FROM, _PLAIN_BELOW = 1e-4, 1e16  # outside, Python writes a number with an exponent


def _texts(cells: Sequence[str | None]) -> Iterable[str]:
    """Each distinct text is looked at once, and one of letters and digits alone needs no change."""
    distinct = filterfalse(str.isalnum, filter(None, set(cells)))
    changed: dict[Any, Any] = {text: _quoted(spreadsheet_text(text)) for text in distinct}
    changed[None] = ""
    return map(changed.get, cells, cells)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _numbers(cells: Sequence[float | None]) -> Iterable[str]:
    """As ``repr`` writes them. orjson finds the same digits several times as fast."""
    texts = orjson.dumps(cells).decode()[1:-1].replace("null", "").split(",")
    for row, number in enumerate(cells):
        if number and not _PLAIN_FROM <= number < _PLAIN_BELOW:
            texts[row] = repr(number)
    return texts if cells else ()


def _years(cells: Sequence[float | None]) -> Iterable[str]:
    written = {years: "" if years is None else as_text(years) for years in set(cells)}
    return map(written.__getitem__, cells)


class Column(NamedTuple):
    name: str
    cells: Sequence[Any]
    write: Callable[[Sequence[Any]], Iterable[str]] = _texts
    """Turns the cells into those of a CSV file."""
    dtype: type | None = None
    """In a DataFrame, where a column without any value would not show it."""


def table_of(
    made: Predictions,
    metadata: Metadata,
    as_of: Sequence[datetime | None] | None,
    *,
    suggest: bool,
    prediction_ids: Sequence[str] | None = None,
) -> list[Column]:
    """The columns of only some models or tables come last, so every other keeps its place."""
    notes = [SIMULATED.message] if metadata.study.simulated else []
    columns = [
        Column("id", made.id),
        Column("predicted_class", made.predicted_class),
        _floats("uncertainty_estimate", made.uncertainty_estimate),
        Column("classifier", [source and source.classifier for source in made.source]),
        Column("method", [source and source.method for source in made.source]),
        Column("reason", made.reason),
        *(
            _floats(name, [risk and risk[place] for risk in made.risk])
            for place, name in enumerate(("risk", "risk_low", "risk_high"))
        ),
        Column("warnings", [" | ".join(warnings + notes) for warnings in made.warnings]),
    ]
    if suggest:
        columns.append(Column("next_tests", list(map(_next_tests, made.next_tests))))
    if prediction_ids is not None:
        columns.append(Column("prediction_id", prediction_ids))
    columns += _of_some_models(made, metadata)
    if as_of is not None:
        written = {moment: moment and written_time(moment) for moment in set(as_of)}
        columns.append(Column("as_of", [written[moment] for moment in as_of]))
    return columns


def _of_some_models(made: Predictions, metadata: Metadata) -> Iterator[Column]:
    if metadata.study.horizons:
        horizon, competing = HORIZON_COLUMNS
        yield Column(horizon, made.horizon, _years, float)
        yield _floats(competing, made.competing_risk)
    if metadata.history:
        yield Column("visits_used", made.visits_used, _numbers)
    if metadata.rule.policy.sets:
        for name in metadata.classes:
            yield _floats(PROBABILITY + name, [each and each[name] for each in made.probabilities])
        possible = [classes and "|".join(classes) for classes in made.possible_classes]
        yield Column("possible_classes", possible)
    if metadata.has_cutoffs:
        rule_out, rule_in, out_group, in_group = CUTOFF_COLUMNS
        yield _floats(rule_out, [each and each.rule_out for each in made.cutoffs])
        yield _floats(rule_in, [each and each.rule_in for each in made.cutoffs])
        yield Column(out_group, [each and each.rule_out_group for each in made.cutoffs])
        yield Column(in_group, [each and each.rule_in_group for each in made.cutoffs])


def _floats(name: str, cells: Sequence[Any]) -> Column:
    return Column(name, cells, _numbers, float)


def _next_tests(tests: Sequence[NextTest] | None) -> str:
    return " | ".join(f"{test.feature}={test.chance_of_answer:g}" for test in tests or ())


def csv_header(table: Sequence[Column]) -> str:
    return ",".join(_quoted(column.name) for column in table) + "\n"


def csv_rows(table: Sequence[Column]) -> str:
    cells = [column.write(column.cells) for column in table]
    return "\n".join([*map(",".join, zip(*cells, strict=True)), ""])


def as_frame(table: Sequence[Column], index: Any) -> Any:
    """Return a pandas DataFrame, in which text is as the user gave it."""
    import pandas as pd

    columns = {column.name: pd.Series(column.cells, dtype=column.dtype) for column in table}
    frame = pd.DataFrame(columns)
    return frame if index is None else frame.set_axis(index)
