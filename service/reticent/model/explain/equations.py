"""Which equations a model has, and why it may have none."""

from reticent.classifiers import CLASSIFIERS
from reticent.classifiers.logistic import Regression
from reticent.errors import ModelError, listed, quoted
from reticent.model.metadata import Metadata
from reticent.model.rules import Rule
from reticent.schemas.publication import Equation
from reticent.text import fold

MOST_TERMS = 100


def regressions_of(rule: Rule) -> list[str]:
    """Those that a blend favours come first."""
    kinds = sorted(CLASSIFIERS.values(), key=lambda kind: -kind.prior)
    names = [kind.name for kind in kinds if issubclass(kind, Regression)]
    return [name for name in names if rule.policy.decides_by == "risk" or name in rule.classifiers]


def equation_of(metadata: Metadata, classifier: str | None) -> Equation:
    """By default the first that the model has."""
    found = {equation.classifier: equation for equation in metadata.equations}
    if not found:
        raise ModelError(f"This model has no equation: {_why_none(metadata)}.")
    if (name := fold(classifier or next(iter(found)))) not in found:
        raise ModelError(f"This model has equations for {listed(found)}, not {quoted(name)}.")
    return found[name]


def _why_none(metadata: Metadata) -> str:
    if not regressions_of(metadata.rule):
        return "its rule has no regression classifier. Train with the rule blend"
    if metadata.recalibration:
        return "it was recalibrated. The version that it was made from has the cohort's"
    if metadata.ranges is None:
        return "it was trained before models kept one. Train it again"
    return f"it would have more than {MOST_TERMS} terms. Train on fewer features, or select them"
