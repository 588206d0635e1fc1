"""Pairs of a classifier and a method, and the rules that select them (Pereira 2020, 3.4)."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

from reticent.classifiers import CLASSIFIERS, REGISTRY
from reticent.classifiers.custom import CUSTOM_CLASSIFIERS, EQUATION
from reticent.errors import StudyError, listed, quoted
from reticent.model.groups import GroupCutoffs
from reticent.model.policies import ByRisk, ByVotes, Certificate, Certified, Estimate, Policy
from reticent.model.predictor import Pair
from reticent.outcomes import Outcome
from reticent.study.schema import Study
from reticent.uncertainty import METHODS

THRESHOLDS = (0.80, 0.90, 0.95)
PAPER_CLASSIFIERS = ("nb", "dt", "lr", "svm_poly", "svm_rbf", "nn")
PAPER_METHODS = ("dpe", "platt", "isotonic", "cp_fp", "cp_pr", "venn_abers")

_MARGIN = 0.5


@dataclass(frozen=True)
class Rule:
    """Some pairs, and the policy that decides on what they say."""

    name: str
    pairs: tuple[Pair, ...]
    """In the order that breaks ties."""
    policy: Policy
    keeps_best: bool = False
    """Whether validation is still to choose one of these pairs for each classifier."""
    withheld_from: tuple[float | None, ...] = (None, None)
    """For each class, the lowest threshold that validation refuted. None is answered from there."""
    groups: GroupCutoffs | None = None
    """If a sensitivity or a specificity must hold in declared groups."""

    @classmethod
    def voting(cls, name: str, pairs: Iterable[tuple[str, str]], *, abstains: bool = False) -> Self:
        """A rule whose surest pair answers, unless it ``abstains`` where they conflict."""
        ordered = in_tie_order(pairs)
        estimate: Estimate = "distance" if all(p.method == "dcp" for p in ordered) else "vote"
        return cls(name, ordered, ByVotes(estimate=estimate, abstains_on_conflict=abstains))

    def certified(self, certificate: Certificate) -> Self:
        return replace(self, policy=Certified.of(self.policy.unproved, certificate))

    def for_outcome(self, outcome: Outcome, study: Study) -> Self:
        """The same rule for as many classes as the outcome has, or a refusal."""
        if (count := len(outcome.classes)) == 2:
            return self
        policy = self.policy.for_several(study.sensitivity, ordered=outcome.ordered)
        if policy is None:
            raise StudyError(
                f"The rule {self.name} is defined for two classes, and the outcome has {count}. "
                "Use --rule blend, or train one class against the rest with --positive."
            )
        withheld = self.withheld_from if len(self.withheld_from) == count else (None,) * count
        return replace(self, policy=policy, withheld_from=withheld)

    def unproved(self) -> Self:
        return replace(self, policy=self.policy.unproved)

    def withholds(self, label: int, threshold: float) -> bool:
        lowest = self.withheld_from[label]
        return lowest is not None and threshold >= lowest

    @property
    def risk_pairs(self) -> tuple[Pair, ...]:
        return self.policy.risk_pairs(self.pairs)

    @property
    def classifiers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(pair.classifier for pair in self.pairs))

    @property
    def measures_margins(self) -> bool:
        """Whether every estimate is Luo's, which is a distance and no chance of being right."""
        return self.policy.estimate == "distance"

    @property
    def default_threshold(self) -> float:
        return _MARGIN if self.measures_margins else 0.9

    @property
    def usual_thresholds(self) -> tuple[float, ...]:
        return (0.25, _MARGIN, 0.6) if self.measures_margins else THRESHOLDS


def in_tie_order(pairs: Iterable[tuple[str, str]]) -> tuple[Pair, ...]:
    wanted = set(pairs)
    return tuple(Pair(c, m) for m in METHODS for c in REGISTRY if (c, m) in wanted)


_PAPER_PAIRS = set(product(PAPER_CLASSIFIERS, PAPER_METHODS))
_HARMFUL = {*product(["dt"], PAPER_METHODS), *product(["nb", "nn"], ["dpe", "platt"])}
_STEADY_PAIRS = set(product(["ridge", "svm_rbf", "forest"], ["venn_abers"]))
_MEMBERS = in_tie_order((name, "platt") for name, kind in CLASSIFIERS.items() if kind.variants(1))

RULES = {
    rule.name: rule
    for rule in (
        Rule("blend", _MEMBERS, ByRisk()),
        Rule.voting("calibrated", _STEADY_PAIRS, abstains=True),
        Rule("certified", _MEMBERS, ByRisk()).certified(Certificate()),
        Rule.voting("r1", _PAPER_PAIRS),
        replace(Rule.voting("r2", _PAPER_PAIRS), keeps_best=True),
        Rule.voting("r3", _PAPER_PAIRS - _HARMFUL),
        Rule.voting("r4", product(["nb", "lr", "svm_poly", "svm_rbf"], ["cp_fp", "cp_pr"])),
        Rule.voting("dcp", [("svm_rbf", "dcp")]),
    )
}
"""A saved model names its rule, and finds its policy here."""

VOTING_CERTIFIED = replace(RULES["calibrated"], name="certified").certified(Certificate())


def parse_rule(rule: str | Sequence[str]) -> Rule:
    """Return a named rule, or the rule ``custom`` for pairs written as classifier:method."""
    text = (rule if isinstance(rule, str) else ",".join(rule)).strip().lower()
    if text in RULES:
        return RULES[text]
    custom = Rule.voting("custom", map(_parse_pair, text.strip(", ").split(",")), abstains=True)
    if custom.pairs == (Pair(EQUATION, "dpe"),):  # whose own word is meant as a risk
        return replace(custom, policy=replace(custom.policy, risk_methods=(("dpe",),)))
    return custom


def in_framework(rule: Rule, framework: str) -> Rule:
    """The blend has no pair that refits, so a transductive proof rests on those of calibrated."""
    return VOTING_CERTIFIED if rule.policy.proof and framework == "transductive" else rule


def _parse_pair(text: str) -> Pair:
    parts = re.split(r"\s*[:+/]\s*", text.strip())
    if len(parts) != 2:
        raise StudyError(
            f"There is no rule {quoted(text)}. Use one of {listed(RULES)}, or list pairs as in "
            "ridge:venn_abers,nb:cp_pr."
        )
    pair = Pair(*parts)
    for kind, name, known in (
        ("classifier", pair.classifier, (*CLASSIFIERS, *CUSTOM_CLASSIFIERS)),
        ("method", pair.method, METHODS),
    ):
        if name not in known:
            raise StudyError(f"There is no {kind} {quoted(name)}. Use one of {listed(known)}.")
    if METHODS[pair.method].svm_only and not REGISTRY[pair.classifier].is_svm:
        raise StudyError(f"The method {pair.method} needs an SVM, which {pair.classifier} is not.")
    return pair
