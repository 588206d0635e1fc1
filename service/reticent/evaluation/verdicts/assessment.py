"""How rules did on one cohort: their answers, their risks, and each subgroup."""

from dataclasses import dataclass
from functools import cached_property

from reticent.cohort.cohort import Cohort
from reticent.evaluation.measures.performance import HeldOut, Performance, ZoneResults
from reticent.evaluation.verdicts.answers import Verdict
from reticent.evaluation.verdicts.groups import Group, measure_group
from reticent.evaluation.verdicts.risks import RiskFindings


@dataclass(frozen=True)
class Assessment:
    held_out: HeldOut
    results: list[Performance]
    verdict: Verdict | None
    zones: ZoneResults | None
    """Of a threshold for each class."""
    risks: RiskFindings

    @property
    def cohort(self) -> Cohort:
        return self.held_out.cohort

    @cached_property
    def subgroups(self) -> list[Group]:
        """The answers are those of the verdict's rule and threshold."""
        if self.verdict is None:
            return []
        featured = self.verdict.featured
        decisions = self.held_out.decide(featured.rule, featured.threshold)
        return [
            measure_group(column, name, self.held_out, decisions, self.risks.values, rows)
            for column, groups in self.cohort.subgroups.items()
            for name, rows in groups.items()
            if rows.any()
        ]

    @property
    def supported(self) -> bool:
        """Whether neither verdict speaks against the model."""
        risks = self.risks.verdict
        return bool(self.verdict and self.verdict.supported) and (not risks or risks.calibrated)
