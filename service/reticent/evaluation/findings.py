"""What every report says, whether of a nested validation or of a saved model."""

from dataclasses import dataclass

from reticent.cohort.cohort import Cohort
from reticent.errors import quoted
from reticent.evaluation.measures.baseline import Characteristic
from reticent.evaluation.measures.horizons import Further
from reticent.evaluation.measures.performance import HeldOut, Performance, ZoneResults
from reticent.evaluation.measures.risks import RiskAssessment
from reticent.evaluation.verdicts.groups import Group
from reticent.evaluation.verdicts.risk_verdict import RiskVerdict
from reticent.evaluation.verdicts.verdict import Verdict
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.wording.numbers import span_of


@dataclass(frozen=True)
class Findings:
    """What both kinds of report hold."""

    study: Study
    held_out: HeldOut
    results: list[Performance]
    verdict: Verdict
    notices: tuple[Notice, ...]
    baseline: list[Characteristic]
    risks: RiskAssessment | None
    risk_verdict: RiskVerdict | None
    zones: ZoneResults | None
    """Of a threshold for each class."""
    subgroups: list[Group]
    further: Further

    @property
    def summary(self) -> list[str]:
        """What the risks are worth comes first, and then which thresholds to use."""
        risk = (
            [self.risk_verdict.headline, *self.risk_verdict.findings] if self.risk_verdict else []
        )
        return [*risk, self.verdict.headline, *self.verdict.findings]

    @property
    def cohort(self) -> Cohort:
        return self.held_out.cohort

    def promises(self, rule: str) -> bool:
        """Whether a rule's threshold claims to be an accuracy."""
        return (
            rule not in self.held_out.fold_results or not self.held_out.rule(rule).measures_margins
        )

    @property
    def cautions(self) -> list[str]:
        """The verdict's, and the subgroups that fail by more than chance."""
        featured = self.verdict.featured
        wrong = [
            f"Where {group.column} is {group.name}, {group.error.value:.0%} of its answers were "
            "wrong, which is more than the threshold and chance allow."
            for group in self.subgroups
            if self.promises(featured.rule)
            and featured.threshold is not None
            and group.error
            and group.error.low > 1 - featured.threshold
        ]
        overall = self.risk_verdict is None or self.risk_verdict.calibrated
        off = [
            f"Where {group.column} is {group.name}, the risks were {' and '.join(group.faults)}."
            for group in self.subgroups
            if group.faults and overall  # a fault of the whole is not repeated for each part
        ]
        return [*self.verdict.cautions, *wrong, *off]

    @property
    def elsewhere(self) -> list[str]:
        """How the models did at other sites and times."""
        return []

    @property
    def holds(self) -> bool:
        """Whether nothing in the verdict speaks against the model."""
        return self.verdict.supported and (not self.risk_verdict or self.risk_verdict.calibrated)

    @property
    def lines(self) -> list[str]:
        """The whole verdict, as the commands print it."""
        lines = [*self.summary, *self.elsewhere, *self.cautions, *self.limits]
        if years := self.study.years_ahead:
            lines.insert(1, f"Horizon: {span_of(years)}.")
        return lines + [
            f"Threshold broken by {rule}: {'; '.join(breaches)}."
            for rule, breaches in self.breaches.items()
        ]

    @property
    def limits(self) -> list[str]:
        """What these patients cannot show, whatever the results."""
        return []

    @property
    def breaches(self) -> dict[str, list[str]]:
        """For each rule, the answers that were less often right than chance can explain."""
        found: dict[str, list[str]] = {}
        for rule in filter(self.promises, self.held_out.fold_results):
            own = [result for result in self.results if result.rule == rule]
            for label, name in enumerate(self.cohort.classes):
                if broken := [result for result in own if result.standings[label] == "broken"]:
                    levels = ", ".join(f"{result.levels[label]:g}" for result in broken)
                    accuracies = (result.classes[label].accuracy for result in broken)
                    rates = ", ".join(f"{each.value:.0%}" for each in accuracies if each)
                    found.setdefault(rule, []).append(f"{quoted(name)} at {levels} (right {rates})")
        return found
