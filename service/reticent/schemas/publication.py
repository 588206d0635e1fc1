"""What a paper prints of a model: a regression's equation, and each feature's effect."""

from dataclasses import dataclass
from html import escape
from typing import Annotated, Literal

from pydantic import Field

from reticent.text import as_text, visible

EQUATION_LEVEL = 0.95
BLANK = "(blank)"
"""The category of a term that counts when its feature is missing."""


@dataclass(frozen=True)
class Term:
    feature: str
    category: Annotated[
        str | None,
        Field(
            description="Null for a number. A term for `(blank)` counts when the value is missing."
        ),
    ]
    coefficient: Annotated[float, Field(description="For one unit, or for the category.")]
    step: Annotated[float, Field(description="How many units the odds ratio is for.")]
    odds_ratio: float
    low: Annotated[float, Field(description="With `high`, the odds ratio's 95% interval.")]
    high: float
    typical: Annotated[
        float | str,
        Field(description="Stands in for a missing value. Of categories, it is the reference."),
    ]
    unit: str | None = None


@dataclass(frozen=True)
class Comparison:
    """The equation and the model, on the same held-out patients."""

    measure: Literal["auc", "brier"]
    equation: float
    model: float
    loss: Annotated[float, Field(description="How much worse the equation is. It may be negative.")]
    low: Annotated[float, Field(description="With `high`, the loss's 95% interval.")]
    high: float


@dataclass(frozen=True)
class Equation:
    """A logistic regression in the features' original units. Printing it gives the formula."""

    classifier: str
    positive_class: str
    horizon: float | None
    intercept: float
    terms: tuple[Term, ...]
    comparisons: Annotated[
        tuple[Comparison, ...], Field(description="Empty if the model gives no risk.")
    ]

    def __str__(self) -> str:
        lines = [f"log-odds = {self.intercept!r}"]
        for term in self.terms:
            factor = (
                term.feature if term.category is None else f"[{term.feature} = {term.category}]"
            )
            sign, size = "-" if term.coefficient < 0 else "+", as_text(abs(term.coefficient))
            lines.append(f"         {sign} {size} * {visible(factor)}")
        return "\n".join([*lines, "risk = 1 / (1 + exp(-log-odds))"])

    def _repr_html_(self) -> str:
        """The formula and the odds ratios. The classes keep MathJax off a name's dollar signs."""
        header = ("Feature", "Change", "Odds ratio", "95% interval")
        table = "".join(
            "<tr>" + "".join(f"<{tag}>{escape(visible(cell))}</{tag}>" for cell in row) + "</tr>"
            for tag, row in [("th", header), *(("td", _cells(term)) for term in self.terms)]
        )
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><pre>{escape(str(self))}</pre>'
            f"<table>{table}</table></div>"
        )


def _cells(term: Term) -> tuple[str, ...]:
    change = f"{term.category} against {term.typical}"
    if term.category is None:
        change = f"+{as_text(term.step)} {term.unit or ''}".strip()
    return term.feature, change, f"{term.odds_ratio:#.3g}", f"{term.low:#.3g} to {term.high:#.3g}"


@dataclass(frozen=True)
class Point:
    value: float | str
    risk: Annotated[float, Field(description="Or the vote, from -1 to 1, if that is the scale.")]
    low: Annotated[float | None, Field(description="With `high`, a blend's 90% range.")]
    high: float | None


@dataclass(frozen=True)
class Effect:
    """The risk of a typical patient, as one feature changes and the others stay."""

    feature: str
    unit: str | None
    typical: float | str
    scale: Annotated[
        Literal["risk", "vote"], Field(description="`vote` if the model's pairs give no risk.")
    ]
    points: tuple[Point, ...]
    of_class: Annotated[
        str | None,
        Field(description="Several classes each have an effect, whose `risk` is their chance."),
    ] = None

    @property
    def size(self) -> float:
        risks = [point.risk for point in self.points]
        return max(risks) - min(risks)


@dataclass(frozen=True)
class EffectList:
    effects: Annotated[list[Effect], Field(description="The feature with the largest comes first.")]
