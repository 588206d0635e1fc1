"""A prediction as callers see it, in Python and in JSON."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from reticent.schemas.history import Trend

UNPREDICTABLE = "unpredictable"

Reason = Literal[
    "below_threshold", "conflict", "missing_data", "atypical_patient", "class_withheld"
]

METHOD = "Shapley values, sampled, against one typical patient (the cohort's medians)"
LIMITS = (
    "This describes the model, not causes. Related features share their effect, and a feature "
    "that is missing or typical has none."
)
LIMITS_WITH_HISTORY = (
    "This describes the model, not causes. Related features share their effect. A current value "
    "that is missing or typical has none, but the same feature's earlier values may."
)


@dataclass(frozen=True)
class Factor:
    feature: str
    value: float | str
    typical: float | str
    effect: Annotated[float, Field(description="Above zero is towards the positive class.")]
    direction: Literal["raises", "lowers"]
    trend: Annotated[
        Trend | None, Field(description="If the effect is that of the feature's earlier values.")
    ] = None
    sentence: Annotated[
        str | None, Field(description="The `trend` in words, which may change in any release.")
    ] = None


@dataclass(frozen=True)
class Explanation:
    """`typical` plus the effects of the `factors` and the `others` is `patient`."""

    scale: Annotated[
        Literal["risk", "vote"],
        Field(description="Without a risk: the pairs' mean estimate, signed by class, -1 to 1."),
    ]
    typical: float
    patient: float
    factors: Annotated[list[Factor], Field(description="The largest effects first.")]
    others: Annotated[
        float,
        Field(description="The remaining features' effects, the gaps' and the time in follow-up."),
    ]
    method: str = METHOD
    limits: str = LIMITS
    of_class: Annotated[
        str | None,
        Field(description="Of several classes the likeliest, whose chance is then the `risk`."),
    ] = None


@dataclass(frozen=True)
class Source:
    """The pair that gave the answer or, in a blend, pushed hardest toward it."""

    classifier: str
    method: str


@dataclass(frozen=True)
class Cutoffs:
    """The risks at which this patient would be answered."""

    rule_out: Annotated[float, Field(description="The negative class, up to this risk.")]
    rule_in: Annotated[float, Field(description="The positive class, from this risk.")]
    rule_out_group: Annotated[
        str | None, Field(description="The group that made it stricter, as `age is up to 76`.")
    ] = None
    rule_in_group: Annotated[str | None, Field(description="Null if none did.")] = None

    @property
    def groups(self) -> tuple[str | None, str | None]:
        return self.rule_out_group, self.rule_in_group


CUTOFF_COLUMNS = ("rule_out_cutoff", "rule_in_cutoff", "rule_out_group", "rule_in_group")
"""What a table calls the fields of ``Cutoffs``."""


@dataclass(frozen=True)
class Risk:
    """The chance of the positive class, given the values that are known.

    Under `blend`, `low` to `high` is a 90% range for where it might move with another cohort, or
    once the missing values are known. It does not cover a wrong model. Under the other rules it is
    the range across the calibrated pairs, and no confidence interval.
    """

    probability: float
    low: float
    high: float

    def opposes(self, *, positive: bool) -> bool:
        return self.probability < 0.5 if positive else self.probability > 0.5


@dataclass(frozen=True)
class HorizonRisk:
    """The chance of the event by one horizon, with its range as in `risk`."""

    horizon: Annotated[float, Field(description="In years.")]
    probability: float
    low: float
    high: float
    competing: Annotated[
        float | None,
        Field(description="The chance of a competing event first. Null if the model knows none."),
    ]
    competing_low: Annotated[
        float | None, Field(description="With `competing_high`, the 90% range of `competing`.")
    ] = None
    competing_high: float | None = None


@dataclass(frozen=True)
class NextTest:
    """A missing feature that might settle the case."""

    feature: str
    chance_of_answer: Annotated[
        float, Field(description="That the patient gets an answer once this alone is known.")
    ]


@dataclass(frozen=True)
class PairDetail:
    """One pair's own vote, before the guards. What its method does not give is null."""

    classifier: str
    method: str
    predicted_class: str
    uncertainty_estimate: Annotated[float, Field(description="Higher is surer.")]
    reaches_threshold: Annotated[
        bool, Field(description="Under `certified`, whether it meets its class's proved cut-off.")
    ]
    probability: Annotated[float | None, Field(description="Of the positive class.")]
    p0: float | None
    p1: float | None
    p_values: Annotated[
        dict[str, float] | None,
        Field(description="By class. With several classes, the whole blend's."),
    ]
    credibility: float | None
    confidence: float | None
    region: Annotated[
        list[str] | None, Field(description="The classes with a p-value above 1 - threshold.")
    ]
    weight: Annotated[float | None, Field(description="Its share of a blend.")] = None


@dataclass(frozen=True)
class Sentence:
    """Read as `before`, `text` and `after`, with `text` stressed."""

    before: str
    text: str
    after: str = ""

    def __str__(self) -> str:
        return f"{self.before}{self.text}{self.after}"


@dataclass(frozen=True)
class Row:
    cells: list[str]
    sentence: Annotated[str | None, Field(description="The same, where no table is drawn.")] = None


@dataclass(frozen=True)
class Listing:
    """A table behind an answer. Its rows are in the order of the field that it words."""

    title: str
    lead: str | None
    headings: list[str]
    rows: list[Row]
    note: str | None = None


@dataclass(frozen=True)
class Names:
    """What a reader calls a model's parts, at some thresholds. They may change in any release."""

    event: Annotated[
        str, Field(description="As it reads after `risk of`, or what several classes are of.")
    ]
    within: Annotated[str, Field(description="What follows it, such as ` within 4 years`.")]
    classes: Annotated[dict[str, str], Field(description="By label, what is true of a patient.")]
    answers: Annotated[dict[str, str], Field(description="By `predicted_class`.")]
    calls: Annotated[dict[str, str], Field(description="By label, an answer within a sentence.")]
    reasons: dict[str, str]
    thresholds: str
    features: dict[str, str]
    pairs: Annotated[dict[str, str], Field(description="By `classifier:method`.")]


@dataclass(frozen=True)
class Wording:
    """A prediction in a clinician's words, as plain text. The words may change in any release."""

    headline: Sentence
    reasons: list[Sentence]
    record: Annotated[Sentence, Field(description="How such answers fared in validation.")]
    record_interval: str | None
    warnings: list[str]
    risk_title: str
    risk: str | None
    risk_note: str
    next_tests: list[Sentence]
    next_tests_note: str | None
    competing: Annotated[Sentence | None, Field(description="The competing event's risk.")] = None
    finding: Annotated[
        Sentence | None, Field(description="For an answer with a risk: risk, outcome and horizon.")
    ] = None
    frequency: Annotated[str | None, Field(description="The same, among 100 people.")] = None
    advice: Annotated[str | None, Field(description="What to do without an answer.")] = None
    note: Annotated[str, Field(description="A paragraph for the patient's notes.")] = ""
    unanswered_risk: Annotated[
        str | None, Field(description="The risk without an answer, unless validation refuted it.")
    ] = None
    people: Annotated[
        list[int] | None, Field(description="Of 100: with the event, then with a competing one.")
    ] = None
    cutoffs: Annotated[
        list[float] | None, Field(description="The risks between which this patient has no answer.")
    ] = None
    zones: Annotated[list[str] | None, Field(description="Below and above the `cutoffs`.")] = None
    thresholds: Annotated[
        str, Field(description="This patient's, with any group that set one.")
    ] = ""
    source: str | None = None
    over_time: Annotated[Listing | None, Field(description="Of `risks`.")] = None
    factors: Annotated[Listing | None, Field(description="With `explain`.")] = None
    pairs: Annotated[Listing | None, Field(description="With `details`.")] = None
    values: Annotated[Listing | None, Field(description="With `details`.")] = None
    history: Annotated[
        str | None, Field(description="Which visits counted. Null if the model uses no history.")
    ] = None
    chances: Annotated[
        Listing | None,
        Field(
            description="Of `probabilities`, likeliest first: each class's name, its chance, and "
            "whether it is possible. Null if validation refuted them."
        ),
    ] = None
    prevalence: Annotated[
        str | None, Field(description="The one that the risk assumes. Null where none is shown.")
    ] = None


@dataclass(frozen=True)
class Prediction:
    """One patient's answer, or the reason why there is none."""

    id: str
    predicted_class: Annotated[str, Field(description="A cohort's label, or `unpredictable`.")]
    uncertainty_estimate: Annotated[
        float | None,
        Field(
            description="Under `blend`, the chance that the answer is right. Under `certified`, "
            "the highest certified threshold that the patient meets. Otherwise the source pair's "
            "estimate. **Higher is surer.**"
        ),
    ]
    source: Source | None
    reason: Annotated[Reason | None, Field(description="Why the patient is unpredictable.")]
    risk: Risk | None
    warnings: list[str]
    details: Annotated[
        list[PairDetail] | None, Field(description="Every pair's vote, when asked for.")
    ] = None
    explanation: Annotated[
        Explanation | None, Field(description="When asked for, unless a guard refused the patient.")
    ] = None
    next_tests: Annotated[
        list[NextTest] | None,
        Field(description="With `suggest`, from a blend: best first, and empty for an answer."),
    ] = None
    warning_codes: Annotated[
        list[str], Field(description="A permanent code for each of the `warnings`, in order.")
    ] = field(default_factory=list)
    wording: Annotated[Wording | None, Field(description="With `words`.")] = None
    horizon: Annotated[
        float | None, Field(description="The years that the class and `risk` are about, if any.")
    ] = None
    risks: Annotated[
        list[HorizonRisk] | None,
        Field(description="At each of the model's horizons, rising. Null without `risk` or one."),
    ] = None
    visits_used: Annotated[
        int | None,
        Field(description="This visit and the earlier ones. Null if the model uses no history."),
    ] = None
    probabilities: Annotated[
        dict[str, float] | None,
        Field(description="By class, summing to 1. Null with two classes, or if a guard refused."),
    ] = None
    possible_classes: Annotated[
        list[str] | None,
        Field(
            description="The fewest classes whose chances together reach the threshold, likeliest "
            "first, and any that a sensitivity keeps, overall or in the patient's groups. One that "
            "is left out is less likely, not impossible. Null with `probabilities`."
        ),
    ] = None
    cutoffs: Annotated[
        Cutoffs | None,
        Field(description="From a model of two classes with a sensitivity or a specificity."),
    ] = None

    @property
    def competing_risk(self) -> float | None:
        """The chance of a competing event first, by this prediction's horizon."""
        return next((r.competing for r in self.risks or () if r.horizon == self.horizon), None)


@dataclass(frozen=True)
class Guarantee:
    """What the `certified` rule proves about its answers at one threshold."""

    confidence: float
    classes: Annotated[list[str], Field(description="Those certified. No other is ever answered.")]
    patients: Annotated[int, Field(description="How many were set aside for the proof.")]
    statement: str
