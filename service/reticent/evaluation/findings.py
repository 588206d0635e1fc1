"""What every report says, whether of a nested validation or of a saved model."""

from dataclasses import dataclass
from functools import cached_property

from reticent.errors import quoted
from reticent.evaluation.measures.baseline import Characteristic, describe_cohort
from reticent.evaluation.verdicts.assessment import Assessment
from reticent.evaluation.verdicts.verdict import Verdict
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.wording.numbers import span_of


@dataclass(frozen=True)
class Findings(Assessment):
    """What both kinds of report hold."""

    verdict: Verdict
    study: Study
    notices: tuple[Notice, ...]

    @cached_property
    def baseline(self) -> list[Characteristic]:
        return describe_cohort(self.cohort, self.study.seed)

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
        overall = self.risks.verdict is None or self.risks.verdict.calibrated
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
    def lines(self) -> list[str]:
        """The whole verdict, as the commands print it: first the risks, then the thresholds."""
        verdicts = (self.risks.verdict, self.verdict)
        lines = [line for each in verdicts if each for line in (each.headline, *each.findings)]
        lines += [*self.elsewhere, *self.cautions, *self.limits]
        if years := self.study.years_ahead:
            lines.insert(1, f"Horizon: {span_of(years)}.")
        return lines + [
            f"Threshold refuted for {rule}: {'; '.join(answers)}."
            for rule, answers in self.refuted.items()
        ]

    @property
    def limits(self) -> list[str]:
        """What these patients cannot show, whatever the results."""
        return []

    @property
    def refuted(self) -> dict[str, list[str]]:
        """For each rule, the answers that were less often right than chance can explain."""
        found: dict[str, list[str]] = {}
        for rule in filter(self.promises, self.held_out.fold_results):
            results = [result for result in self.results if result.rule == rule]
            for label, name in enumerate(self.cohort.classes):
                refuted = [
                    (f"{level:g}", f"{answers.accuracy.value:.0%}")
                    for answers, level in (result.by_class[label] for result in results)
                    if answers.accuracy and answers.standing(level) == "refuted"
                ]
                if refuted:
                    levels, rates = map(", ".join, zip(*refuted, strict=True))
                    found.setdefault(rule, []).append(f"{quoted(name)} at {levels} (right {rates})")
        return found
