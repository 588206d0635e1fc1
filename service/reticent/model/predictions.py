"""Many patients' predictions, as a column for each field of ``Prediction``.

An object for each patient takes longer to make than most models take to score them. So tables and
JSON are written from the columns, and a ``Prediction`` is made only for whoever asks for one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields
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

_FIELDS, _RISK_FIELDS, _HORIZON_FIELDS = (
    tuple(field.name for field in fields(kind)) for kind in (Prediction, Risk, HorizonRisk)
)
_COMPETING = _HORIZON_FIELDS.index("competing")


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
        return cls(**_with_risks(columns, astuple, astuple))

    def __len__(self) -> int:
        return len(self.id)

    def __iter__(self) -> Iterator[Prediction]:
        return map(Prediction, *self._columns(lambda n: Risk(*n), lambda n: HorizonRisk(*n)))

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
        columns = self._columns(
            lambda numbers: dict(zip(_RISK_FIELDS, numbers, strict=True)),
            lambda numbers: dict(zip(_HORIZON_FIELDS, numbers, strict=True)),
        )
        return [
            orjson.dumps(dict(zip(_FIELDS, row, strict=True))).decode()
            for row in zip(*columns, strict=True)
        ]

    def _columns(
        self, risk: Callable[[Numbers], object], horizon_risk: Callable[[Numbers], object]
    ) -> list[Any]:
        columns = _with_risks(vars(self), risk, horizon_risk)
        return [columns[name] for name in _FIELDS]


def _with_risks(
    columns: dict[str, Any], risk: Callable[[Any], object], horizon_risk: Callable[[Any], object]
) -> dict[str, Any]:
    """Give the risks another form: numbers, objects or mappings."""
    return columns | {
        "risk": [each and risk(each) for each in columns["risk"]],
        "risks": [curve and list(map(horizon_risk, curve)) for curve in columns["risks"]],
    }
