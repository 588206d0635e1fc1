"""Many patients' predictions, as a column for each field of ``Prediction``.

Making a ``Prediction`` for each patient takes about as long as scoring them. So tables and JSON are
written from the columns, and one is made only for whoever asks for it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields, make_dataclass
from itertools import starmap
from typing import Any, Self, overload

import orjson

from reticent.schemas.predictions import (
    Cutoffs,
    Explanation,
    HorizonRisk,
    NextTest,
    PairDetail,
    Prediction,
    Reason,
    Risk,
    Source,
    Wording,
)

Numbers = Sequence[Any]
"""The fields of one ``Risk`` or ``HorizonRisk``, in their order."""

_Kinds = tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]


def _names(kind: type) -> list[str]:
    return [field.name for field in fields(kind)]


def _unfrozen(kind: type) -> type:
    """The same fields and so the same JSON, in a class that is several times as quick to fill."""
    return make_dataclass(kind.__name__, _names(kind), eq=False)


_FIELDS, _COMPETING = _names(Prediction), _names(HorizonRisk).index("competing")
_PUBLIC: _Kinds = Prediction, Risk, HorizonRisk
_FOR_JSON: _Kinds = _unfrozen(Prediction), _unfrozen(Risk), _unfrozen(HorizonRisk)


@dataclass(eq=False)
class Predictions(Sequence[Prediction]):
    """``Prediction`` says what each column means, and in which order they are written."""

    id: Sequence[str]
    predicted_class: Sequence[str]
    uncertainty_estimate: Sequence[float | None]
    source: Sequence[Source | None]
    reason: Sequence[Reason | None]
    risk: Sequence[Numbers | None]
    warnings: Sequence[list[str]]
    details: Sequence[list[PairDetail] | None]
    explanation: Sequence[Explanation | None]
    next_tests: Sequence[list[NextTest] | None]
    warning_codes: Sequence[list[str]]
    wording: Sequence[Wording | None]
    horizon: Sequence[float | None]
    risks: Sequence[Sequence[Numbers] | None]
    visits_used: Sequence[int | None]
    probabilities: Sequence[dict[str, float] | None]
    possible_classes: Sequence[list[str] | None]
    cutoffs: Sequence[Cutoffs | None]

    @classmethod
    def of(cls, made: Sequence[Prediction]) -> Self:
        """Turn predictions that were read from the records back into columns."""
        columns = {name: [getattr(each, name) for each in made] for name in _FIELDS}
        columns["risk"] = [risk and astuple(risk) for risk in columns["risk"]]
        columns["risks"] = [curve and list(map(astuple, curve)) for curve in columns["risks"]]
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.id)

    def __iter__(self) -> Iterator[Prediction]:
        return self._rows(_PUBLIC)

    @overload
    def __getitem__(self, rows: int) -> Prediction: ...

    @overload
    def __getitem__(self, rows: slice) -> Self: ...

    def __getitem__(self, rows: int | slice) -> Prediction | Self:
        if isinstance(rows, slice):
            return type(self)(*[column[rows] for column in vars(self).values()])
        row = range(len(self))[rows]
        return next(iter(self[row : row + 1]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]

    @property
    def competing_risk(self) -> list[float | None]:
        return [
            next((risk[_COMPETING] for risk in curve if risk[0] == horizon), None)
            if curve
            else None
            for curve, horizon in zip(self.risks, self.horizon, strict=True)
        ]

    def as_json(self) -> list[str]:
        """Return each prediction as it is recorded, and as a reply holds it."""
        return [orjson.dumps(row).decode() for row in self._rows(_FOR_JSON)]

    def _rows(self, kinds: _Kinds) -> Iterator[Any]:
        prediction, risk, horizon_risk = kinds
        columns = vars(self) | {
            "risk": [numbers and risk(*numbers) for numbers in self.risk],
            "risks": [curve and list(starmap(horizon_risk, curve)) for curve in self.risks],
        }
        return map(prediction, *map(columns.__getitem__, _FIELDS))
