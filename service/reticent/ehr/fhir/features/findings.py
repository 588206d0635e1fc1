"""What a chart says of one feature, and why a patient may be declined."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from reticent.ehr.fhir.resources.elements import Span
from reticent.schemas.features import Column
from reticent.schemas.fhir import PassedOver

Ground = Literal[
    "deceased",
    "inactive_record",
    "excluded_condition",
    "age",
    "required_condition",
    "eligibility_unknown",
    "incomplete_data",
    "unusable_value",
]


class Objection(NamedTuple):
    ground: Ground
    reason: str
    """A clause with no text from the chart."""
    evidence: str = ""
    reference: str | None = None

    @property
    def with_evidence(self) -> str:
        return f"{self.reason} ({self.evidence})" if self.evidence else self.reason

    @property
    def is_ineligibility(self) -> bool:
        return self.ground not in ("eligibility_unknown", "incomplete_data", "unusable_value")


@dataclass(frozen=True)
class Finding:
    column: Column
    value: float | str | None = None
    day: str | None = None
    reference: str | None = None
    remark: str | None = None
    """How the value was arrived at, where that is not plain."""
    flaw: str | None = None
    """Why the current result, which does exist, cannot be used."""
    passed: tuple[PassedOver, ...] = ()
    not_done: bool = False
    """Whether a result was looked for, and the record has no sign of one, usable or not."""
    when: Span | None = None
    """Of a result from an Observation."""

    @property
    def passed_over(self) -> tuple[str, ...]:
        """Why other results did not count, as in "2 not final"."""
        counts = Counter(each.why for each in self.passed)
        return tuple(
            why if why.startswith(("a ", "an ")) else f"{n} {why}" for why, n in counts.items()
        )
