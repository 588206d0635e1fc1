"""Classifiers: fitted with scikit-learn, scored from arrays."""

from reticent.classifiers.base import Classifier, MarginScorer, Refitter, Scorer, fitting
from reticent.classifiers.logistic import Lasso, Logistic, Ridge
from reticent.classifiers.naive_bayes import NaiveBayes
from reticent.classifiers.network import Network
from reticent.classifiers.splines import Splines
from reticent.classifiers.svm import GaussianSvm, PolynomialSvm
from reticent.classifiers.trees import Boosting, DecisionTree, Forest

__all__ = ["CLASSIFIERS", "SVMS", "Classifier", "MarginScorer", "Refitter", "Scorer", "fitting"]

# When pairs tie on estimate and method, the classifier listed first is named as the source.
CLASSIFIERS: dict[str, type[Classifier]] = {
    "nb": NaiveBayes,
    "dt": DecisionTree,
    "lr": Logistic,
    "ridge": Ridge,
    "svm_poly": PolynomialSvm,
    "svm_rbf": GaussianSvm,
    "nn": Network,
    "forest": Forest,
    "lasso": Lasso,
    "splines": Splines,
    "boosting": Boosting,
}
SVMS = frozenset(name for name, kind in CLASSIFIERS.items() if kind.is_svm)
