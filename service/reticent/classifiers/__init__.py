"""Classifiers: fitted with scikit-learn, scored from arrays, and listed only here."""

from reticent.classifiers.base import Classifier, Entry, MarginScorer, Refitter, Scorer, fitting
from reticent.classifiers.cox import Cox
from reticent.classifiers.custom import CustomEquation, CustomScore
from reticent.classifiers.estimator import CustomEstimator
from reticent.classifiers.logistic import Lasso, Logistic, Ridge
from reticent.classifiers.naive_bayes import NaiveBayes
from reticent.classifiers.network import Network
from reticent.classifiers.ordinal import Ordinal
from reticent.classifiers.splines import Splines
from reticent.classifiers.svm import GaussianSvm, PolynomialSvm
from reticent.classifiers.trees import Boosting, DecisionTree, Forest

__all__ = [
    "CLASSIFIERS",
    "REGISTRY",
    "Classifier",
    "MarginScorer",
    "Refitter",
    "Scorer",
    "fitting",
    "register",
]

REGISTRY: dict[str, type[Entry]] = {}
"""When pairs tie on estimate and method, the classifier listed first is named as the source."""
CLASSIFIERS: dict[str, type[Classifier]] = {}
"""Those of the registry that have settings, and are fitted on labels alone."""


def register(*entries: type[Entry]) -> None:
    for entry in entries:
        REGISTRY[entry.name] = entry
        if issubclass(entry, Classifier):
            CLASSIFIERS[entry.name] = entry


register(CustomScore, CustomEquation, CustomEstimator)
register(NaiveBayes, DecisionTree, Logistic, Ridge, PolynomialSvm, GaussianSvm, Network, Forest)
register(Lasso, Splines, Boosting, Cox, Ordinal)
