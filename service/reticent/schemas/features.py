"""A feature: one input of a model, and the values that it accepts."""

import math
import re
import sys
from collections import Counter
from contextlib import suppress
from functools import cached_property
from string import ascii_lowercase
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from reticent.arrays import Bools, Floats
from reticent.errors import listed
from reticent.text import as_text, fold_value, tidy

MAX_CATEGORIES = 200
UNSEEN, UNSEEN_NAME = -1.0, "(unseen category)"
"""The value of a category that is none of a column's, and how the records spell it."""

# "None" and "-" are not here: both are real categories in clinical tables.
_GAPS = {"", "?", ".", "na", "n/a", "#n/a", "#nv", "<na>", "nan", "null", "#null!", "\\n"}
_GAPS |= {f"[{words}]" for words in ("not available", "not evaluated", "unknown", "discrepancy")}
# Among categories these may be answers. ND and a dash may also mean "not detected".
_GAPS_AMONG_NUMBERS = frozenset(
    {"missing", "unknown", "unk", "refused", "declined", "[not applicable]"}
    | {f"not {done}" for done in ("available", "done", "recorded", "measured", "known", "reported")}
)
SHEET_ERRORS = frozenset(
    {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#spill!", "#calc!", "#error!", "#error"}
    | {"#wert!", "#zahl!", "#bezug!", "#valeur!", "#nombre!", "#nom?", "#\u00a1valor!", "#valore!"}
    | {"#n/d", "#n/b", "#nombre?", "#\u00a1div/0!", "#\u00bfnombre?", "#\u00a1num!", "#\u00a1ref!"}
    | {f"err:{code}" for code in range(501, 540)}  # LibreOffice's
)
# Stata and SAS write their further kinds of missing value as a point and a letter.
ALWAYS_MISSING = SHEET_ERRORS | _GAPS | {f".{letter}" for letter in f"_{ascii_lowercase}"}
_BOUND = re.compile(r"(?:[<>]=?|[\u2264\u2265]) ?(.+)|(.*\d) ?\+")


class BoundError(ValueError):
    def __init__(self) -> None:
        start = "this is a bound, not a number. Write a number. To read a bound as its limit, train"
        super().__init__(f'{start} with --bounds limit, or bounds = "limit" in the study')


def _to_text(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return tidy(as_text(value)) if isinstance(value, str | int | float) else value


def _to_many(value: Any) -> Any:
    return (value,) if isinstance(value, str | int | float | np.generic) else value


Text = Annotated[str, BeforeValidator(_to_text)]
"""A name or label, which a study may also write as a number or a boolean."""
Texts = Annotated[tuple[Text, ...], BeforeValidator(_to_many)]


def known_encoding(name: str) -> str:
    try:
        " ".encode(name)
    except (LookupError, ValueError):
        raise ValueError("expected an encoding such as utf-8, cp1251 or shift_jis") from None
    return name


Encoding = Annotated[str, Field(max_length=40), AfterValidator(known_encoding)]


class Feature(BaseModel):
    """What a study says of one feature. Whatever it leaves out is read from the cohort."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    type: Literal["numeric", "categorical"] | None = None
    min: float | None = Field(default=None, description="Lower values are refused.")
    max: float | None = Field(default=None, description="Higher values are refused.")
    categories: Texts = Field(default=(), max_length=MAX_CATEGORIES)
    unit: str | None = None
    description: str | None = None
    whole: bool | None = Field(default=None, description="The page takes whole numbers alone.")
    required: bool = Field(default=False, description="Without it, a patient is missing_data.")
    missing: Texts = Field(default=(), description="Codes that stand for a missing value.")
    bounds: Literal["limit"] | None = Field(
        default=None, description='With `limit`, a bound such as "<0.6" is read as 0.6.'
    )
    recode: dict[Text, Text] = Field(default={}, description="Other spellings of the categories.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        if self.recode and (self._has_range or self.type == "numeric"):
            raise ValueError("only a categorical feature has recode")
        if self.categories and not set(self.recode.values()) <= set(self.categories):
            raise ValueError("recode leads to a value that is not among the categories")
        if self._has_range and (self.categories or self.type == "categorical"):
            raise ValueError("a categorical feature has no min or max")
        if self.categories and self.type == "numeric":
            raise ValueError("a numeric feature has no categories")
        if len(set(self.categories)) < len(self.categories):
            raise ValueError("a category is listed twice")
        return self

    @property
    def _has_range(self) -> bool:
        return self.min is not None or self.max is not None


def declared_type(feature: Feature) -> Literal["numeric", "categorical"] | None:
    """Return the type that a feature states, or that its range or categories imply."""
    if feature.categories or feature.recode:
        return "categorical"
    return "numeric" if feature._has_range else feature.type


class Column(Feature):
    """A feature as a model has it: named and typed. Tables and requests both read through it.

    A value becomes a float: the number, the category's position, ``UNSEEN``, or NaN when it is
    missing. An unacceptable value raises ``ValueError`` with a message that does not repeat it.
    """

    name: str
    type: Literal["numeric", "categorical"]
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark in the training table, if it showed one."
    )

    declared: bool = Field(
        default=True,
        description="Whether the study lists the categories, so that any other is refused. "
        "Otherwise a patient with another is atypical_patient.",
    )
    withheld: SkipJsonSchema[dict[str, str]] = Field(default={}, exclude=True, repr=False)
    """The texts that an older model's placeholders stand for. They are read, and never shown."""

    def changed(self, **changes: Any) -> Self:
        """``model_copy`` would keep the cached sets of codes and positions."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return self.model_validate(fields | changes)

    def spelt(self, value: float) -> float | str:
        """Turn a value that is no gap back into its number or category."""
        if self.type == "numeric":
            return float(value)
        return UNSEEN_NAME if value == UNSEEN else self.categories[int(value)]

    def means_missing(self, text: str) -> bool:
        return fold_value(text) in self._missing_texts

    def number(self, value: float) -> float:
        if value in self._missing_numbers:
            return math.nan
        low, high = self._limits
        if low <= value <= high and math.isfinite(value):
            return value
        if not math.isfinite(value):
            raise ValueError("expected a finite number")
        if self.min is None or self.max is None:
            side, limit = ("least", low) if self.max is None else ("most", high)
            raise ValueError(f"expected a number of at {side} {as_text(limit)}")
        raise ValueError(f"expected a number from {as_text(low)} to {as_text(high)}")

    def without_bound(self, text: str) -> str:
        """Return the limit of a bound such as "<0.6", or any other text as it is."""
        if (bound := _BOUND.fullmatch(text)) is None or not any(map(str.isdigit, text)):
            return text
        if self.bounds is None:
            raise BoundError
        return bound[1] or bound[2]

    def without_unit(self, text: str) -> str:
        """Return "56" for "56%" if that is the column's unit, or any other text as it is."""
        found = self._with_unit.fullmatch(text) if self.unit else None
        return text if found is None else found[1] or found[2]

    def stand_for_themselves(self, values: Floats) -> Bools:
        """Which values ``number`` would return as they are."""
        low, high = self._limits
        ordinary = np.isfinite(values) & (low <= values) & (values <= high)
        for code in self._missing_numbers:
            ordinary &= values != code
        return ordinary

    def category(self, text: str) -> float:
        position = self._positions.get(text)
        if position is None:
            position = self._folded_positions.get(fold_value(text))
        if position is not None:
            return position
        if self.means_missing(text):
            return math.nan
        if not self.declared:
            return UNSEEN
        raise ValueError(f"expected one of {listed(self.categories)}")

    @property
    def plain_range(self) -> tuple[float, float] | None:
        """A finite range in which every number stands for itself, if there is one."""
        low = max(self._limits[0], -sys.float_info.max)
        high = min(self._limits[1], sys.float_info.max)
        has_codes = any(low <= code <= high for code in self._missing_numbers)
        return None if has_codes or self.type != "numeric" else (low, high)

    @cached_property
    def _with_unit(self) -> re.Pattern[str]:
        unit = re.escape(self.unit or "")
        return re.compile(rf"(.*\d)\s?{unit}|{unit}\s?(-?\d.*)", re.IGNORECASE)

    @cached_property
    def _limits(self) -> tuple[float, float]:
        low = -math.inf if self.min is None else self.min
        high = math.inf if self.max is None else self.max
        return low, high

    @cached_property
    def _missing_texts(self) -> frozenset[str]:
        codes = ALWAYS_MISSING | {fold_value(code) for code in self.missing}
        return codes | _GAPS_AMONG_NUMBERS if self.type == "numeric" else codes

    @cached_property
    def _missing_numbers(self) -> frozenset[float]:
        numbers = set()
        for code in map(fold_value, self.missing):
            with suppress(ValueError):
                numbers.add(float(code.replace(",", ".")))
        return frozenset(numbers)

    @cached_property
    def _positions(self) -> dict[str, float]:
        return {name: float(position) for position, name in enumerate(self.categories)}

    @cached_property
    def _folded_positions(self) -> dict[str, float]:
        """Leaves out categories told apart by case alone, such as the genotypes Aa and AA."""
        uses = Counter(map(fold_value, self.categories))
        own = {
            fold_value(n): place for n, place in self._positions.items() if uses[fold_value(n)] == 1
        }
        others = self.recode | self.withheld
        return {fold_value(text): self._positions[to] for text, to in others.items()} | own
