"""Pairs of a classifier and a method, and the rules that select them (Pereira 2020, 3.4)."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.classifiers import CLASSIFIERS, REGISTRY
from reticent.classifiers.own import EQUATION, OWN_CLASSIFIERS
from reticent.errors import StudyError, listed, quoted
from reticent.uncertainty import METHODS

THRESHOLDS = (0.80, 0.90, 0.95)
PAPER_CLASSIFIERS = ("nb", "dt", "lr", "svm_poly", "svm_rbf", "nn")
PAPER_METHODS = ("dpe", "platt", "isotonic", "cp_fp", "cp_pr", "venn_abers")

_MARGIN = 0.5


class Pair(NamedTuple):
    classifier: str
    method: str

    def __str__(self) -> str:
        return f"{self.classifier}:{self.method}"


@dataclass(frozen=True)
class Certificate:
    """The least estimate at which answers are proved to keep each threshold."""

    patients: int = 0
    """How many were set aside for the proof."""
    thresholds: tuple[float, ...] = ()
    cutoffs: tuple[tuple[float, ...], tuple[float, ...]] = ((), ())
    """For the negative and the positive class. Each rises, and ends where the proof does."""

    def highest(self, label: int) -> float | None:
        """Return the highest threshold certified for a class."""
        return self.thresholds[len(self.cutoffs[label]) - 1] if self.cutoffs[label] else None

    def covers(self, label: int, threshold: float) -> bool:
        highest = self.highest(label)
        return highest is not None and threshold <= highest

    def met(self, positive: Bools, estimates: Floats) -> Floats:
        """Return the highest certified threshold that each patient meets, or -1."""
        negatives, positives = (np.searchsorted(c, estimates, side="right") for c in self.cutoffs)
        return np.array([-1.0, *self.thresholds])[np.where(positive, positives, negatives)]


@dataclass(frozen=True)
class Policy:
    """What a way of deciding offers. Callers ask this, and never which kind of model they have."""

    estimate: Literal["chance", "vote", "distance", "certified"]
    """An answer's chance of being right, the surest vote, Luo's distance, or a proved level."""
    decides_by: Literal["risk", "votes"]
    """One risk with a 90% range, or pairs that may disagree, whose risks span the range."""
    gaps: Literal["averaged", "typical"]
    """Whether the risk allows for a missing value, or takes it as typical."""
    cutoffs: bool = False
    """Whether thresholds are cut-offs on the risk."""
    next_tests: bool = False
    proof: bool = False
    withholds: bool = False
    """Whether a class is withheld at the thresholds that validation refuted."""


@dataclass(frozen=True)
class Rule:
    name: str
    pairs: tuple[Pair, ...]
    """In the order that breaks ties."""
    abstains_on_conflict: bool = False
    keeps_best: bool = False
    """Whether validation is still to choose one of these pairs for each classifier."""
    certificate: Certificate | None = None
    blends: bool = False
    """Whether the pairs are weighted into one risk, where otherwise the surest answers."""
    risk_methods: tuple[tuple[str, ...], ...] = (("venn_abers",), ("platt", "isotonic"))
    """Unless it blends, the first of these groups that has pairs gives the risk."""
    withheld_from: tuple[float | None, float | None] = (None, None)
    """For each class, the lowest threshold that validation refuted. None is answered from there."""

    @cached_property
    def policy(self) -> Policy:
        if self.blends:
            policy = Policy("chance", "risk", "averaged", True, True, withholds=True)
        else:
            policy = Policy("distance" if self.measures_margins else "vote", "votes", "typical")
        if self.certificate:
            return replace(policy, estimate="certified", proof=True, cutoffs=False, withholds=False)
        return policy

    def withholds(self, label: int, threshold: float) -> bool:
        lowest = self.withheld_from[label]
        return lowest is not None and threshold >= lowest

    @cached_property
    def risk_pairs(self) -> tuple[Pair, ...]:
        groups = (tuple(p for p in self.pairs if p.method in own) for own in self.risk_methods)
        return next(filter(None, groups), ())

    @property
    def classifiers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(pair.classifier for pair in self.pairs))

    @property
    def measures_margins(self) -> bool:
        """Whether every estimate is Luo's, which is a distance and no chance of being right."""
        return all(pair.method == "dcp" for pair in self.pairs)

    @property
    def default_threshold(self) -> float:
        return _MARGIN if self.measures_margins else 0.9

    @property
    def usual_thresholds(self) -> tuple[float, ...]:
        return (0.25, _MARGIN, 0.6) if self.measures_margins else THRESHOLDS


def in_tie_order(pairs: Iterable[tuple[str, str]]) -> tuple[Pair, ...]:
    wanted = set(pairs)
    return tuple(Pair(c, m) for m in METHODS for c in REGISTRY if (c, m) in wanted)


_PAPER_PAIRS = in_tie_order(product(PAPER_CLASSIFIERS, PAPER_METHODS))
_STEADY_PAIRS = in_tie_order(product(["ridge", "svm_rbf", "forest"], ["venn_abers"]))
_MEMBERS = in_tie_order((name, "platt") for name, kind in CLASSIFIERS.items() if kind.variants(1))
_HARMFUL = {*product(["dt"], PAPER_METHODS), *product(["nb", "nn"], ["dpe", "platt"])}

RULES = {
    rule.name: rule
    for rule in (
        Rule("blend", _MEMBERS, blends=True),
        Rule("calibrated", _STEADY_PAIRS, abstains_on_conflict=True),
        Rule("certified", _MEMBERS, certificate=Certificate(), blends=True),
        Rule("r1", _PAPER_PAIRS),
        Rule("r2", _PAPER_PAIRS, keeps_best=True),
        Rule("r3", in_tie_order(set(_PAPER_PAIRS) - _HARMFUL)),
        Rule("r4", in_tie_order(product(["nb", "lr", "svm_poly", "svm_rbf"], ["cp_fp", "cp_pr"]))),
        Rule("dcp", (Pair("svm_rbf", "dcp"),)),
    )
}


VOTING_CERTIFIED = replace(RULES["calibrated"], name="certified", certificate=Certificate())


def parse_rule(rule: str | Sequence[str]) -> Rule:
    """Return a named rule, or the rule ``custom`` for pairs written as classifier:method."""
    text = (rule if isinstance(rule, str) else ",".join(rule)).strip().lower()
    if text in RULES:
        return RULES[text]
    pairs = [_parse_pair(item) for item in text.strip(", ").split(",")]
    custom = Rule("custom", in_tie_order(pairs), abstains_on_conflict=True)
    as_published = custom.pairs == (Pair(EQUATION, "dpe"),)  # whose own word is meant as a risk
    return replace(custom, risk_methods=(("dpe",),)) if as_published else custom


def in_framework(rule: Rule, framework: str) -> Rule:
    """The blend has no pair that refits, so a transductive proof rests on those of calibrated."""
    return VOTING_CERTIFIED if rule.certificate and framework == "transductive" else rule


def _parse_pair(text: str) -> Pair:
    parts = re.split(r"\s*[:+/]\s*", text.strip())
    if len(parts) != 2:
        raise StudyError(
            f"There is no rule {quoted(text)}. Use one of {listed(RULES)}, or list pairs as in "
            "ridge:venn_abers,nb:cp_pr."
        )
    pair = Pair(*parts)
    for kind, name, known in (
        ("classifier", pair.classifier, (*CLASSIFIERS, *OWN_CLASSIFIERS)),
        ("method", pair.method, METHODS),
    ):
        if name not in known:
            raise StudyError(f"There is no {kind} {quoted(name)}. Use one of {listed(known)}.")
    if METHODS[pair.method].svm_only and not REGISTRY[pair.classifier].is_svm:
        raise StudyError(f"The method {pair.method} needs an SVM, which {pair.classifier} is not.")
    return pair
