"""A decision tree, a forest of extremely randomised trees, and gradient boosting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from reticent.arrays import Bools, Floats, Ints, logit, sigmoid
from reticent.classifiers.base import Classifier, Scorer
from reticent.uncertainty import Scores

_BINS = 255  # the most that scikit-learn's boosting has

_SUREST_SHARE = 0.005  # a unanimous forest has no log-odds, and is not that sure


class _Tree(NamedTuple):
    branches: Ints
    """(nodes, 2) The left and right child, or -1 for a leaf."""
    columns: Ints
    cuts: Floats
    values: Floats
    depth: int


@dataclass(frozen=True)
class _Nodes:
    """The nodes of every tree, end to end. A leaf is both of its own children."""

    roots: Ints
    columns: Ints
    cuts: Floats
    children: Ints
    """Node i goes to ``children[2 * i]`` at or below its cut, else to ``children[2 * i + 1]``."""
    values: Floats
    depth: int

    def __post_init__(self) -> None:
        if self.depth > len(self.cuts):
            raise ValueError("a tree is deeper than it has nodes")

    @classmethod
    def of(cls, trees: Sequence[_Tree]) -> Self:
        roots = np.cumsum([0, *(len(tree.cuts) for tree in trees[:-1])])
        children = [
            root + np.where(tree.branches < 0, np.arange(len(tree.cuts))[:, None], tree.branches)
            for root, tree in zip(roots, trees, strict=True)
        ]
        return cls(
            roots=roots,
            columns=np.concatenate([tree.columns for tree in trees]).clip(0),
            cuts=np.concatenate([tree.cuts for tree in trees]),
            children=np.concatenate(children).ravel(),
            values=np.concatenate([tree.values for tree in trees]),
            depth=max(tree.depth for tree in trees),
        )

    def total(self, rows: Floats) -> Floats:
        """Return, for each row, the sum of the values of the leaves that it ends in."""
        roots, columns, cuts, children, values = self._doubled
        cells = rows.ravel()
        # Flat arrays of one length: for a few patients, they are quicker than broadcasting.
        starts = np.arange(0, len(cells), rows.shape[1]).repeat(len(self.roots))
        nodes = roots.repeat(len(rows), axis=0).ravel()
        for _ in range(self.depth):
            nodes = children[nodes + (cells[starts + columns[nodes]] > cuts[nodes])]
        totals: Floats = values[nodes].reshape(len(rows), len(self.roots)).sum(1)
        return totals

    @cached_property
    def _doubled(self) -> tuple[Ints, Ints, Floats, Ints, Floats]:
        """The same nodes under twice their numbers, which saves a step at every level."""
        columns, cuts, values = self.columns.repeat(2), self.cuts.repeat(2), self.values.repeat(2)
        return 2 * self.roots[None], columns, cuts, 2 * self.children, values


@dataclass(frozen=True)
class Trees(_Nodes):
    """Each node's value is the share of positives among its training patients."""

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        trees = [member.tree_ for member in getattr(estimator, "estimators_", [estimator])]
        return cls.of(
            [
                _Tree(
                    np.column_stack([tree.children_left, tree.children_right]),
                    tree.feature,
                    tree.threshold,
                    tree.value[:, 0, 1],
                    int(tree.max_depth),
                )
                for tree in trees
            ]
        )

    def score(self, rows: Floats) -> Scores:
        # scikit-learn compares single-precision values with double-precision cuts.
        return Scores(self.total(rows.astype(np.float32).astype(np.float64)) / len(self.roots))

    def margins(self, rows: Floats) -> Floats:
        return logit(self.score(rows).values, _SUREST_SHARE)


@dataclass(frozen=True)
class BoostedTrees(_Nodes):
    """The leaves' values add up to the log-odds."""

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        """scikit-learn has no public view of these trees; a test holds the scores to its own."""
        trees = [
            _Tree(
                np.where(
                    nodes["is_leaf"], -1, np.array([nodes["left"], nodes["right"]], np.intp)
                ).T,
                nodes["feature_idx"].astype(np.intp),
                nodes["num_threshold"],
                nodes["value"] + (0.0 if number else estimator._baseline_prediction.item()),
                int(nodes["depth"].max()),
            )
            for number, nodes in enumerate(stage[0].nodes for stage in estimator._predictors)
        ]
        return cls.of(trees)

    def margins(self, rows: Floats) -> Floats:
        return self.total(rows)

    def score(self, rows: Floats) -> Scores:
        return Scores(sigmoid(self.total(rows)))


class DecisionTree(Classifier):
    scorer = Trees

    criterion: Literal["entropy", "gini"] = "entropy"
    min_samples_leaf: PositiveInt = 2
    max_depth: PositiveInt | None = None
    ccp_alpha: NonNegativeFloat = 0.01

    def estimator(self, rows: Floats, seed: int) -> Any:
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(**self.model_dump(), random_state=seed)


class Forest(Classifier):
    scorer = Trees

    n_estimators: int = Field(default=60, ge=1, le=5000)
    min_samples_leaf: PositiveInt = 2
    max_depth: PositiveInt | None = None
    max_leaf_nodes: int = Field(default=5_000, ge=2)
    """Without a limit, trees grow in step with a noisy cohort, to 135 MB at 100,000 rows."""
    max_features: Annotated[float, Field(gt=0, le=1)] | Literal["sqrt"] = "sqrt"
    """The share of the columns that each split tries."""
    max_samples: int | None = Field(default=None, ge=100)
    """In a larger cohort, each tree draws this many rows of its own."""

    def estimator(self, rows: Floats, seed: int) -> Any:
        from sklearn.ensemble import ExtraTreesClassifier

        settings = self.model_dump()
        size = min(len(rows), self.max_samples or len(rows))
        settings |= {"bootstrap": True} if size < len(rows) else {"max_samples": None}
        # Any limit makes scikit-learn split in another order, so one out of reach is not passed.
        if size // self.min_samples_leaf <= self.max_leaf_nodes:
            del settings["max_leaf_nodes"]
        return ExtraTreesClassifier(**settings, random_state=seed)


class Boosting(Classifier):
    scorer = BoostedTrees

    n_estimators: int = Field(default=100, ge=1, le=5000)
    max_depth: int = Field(default=3, ge=1, le=10)
    learning_rate: float = Field(default=0.06, gt=0, le=1)
    min_samples_leaf: PositiveInt = 10

    def estimator(self, rows: Floats, seed: int) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        return HistGradientBoostingClassifier(
            **self.model_dump(exclude={"n_estimators"}),
            max_iter=self.n_estimators,
            l2_regularization=1.0,  # without it, a leaf with no events takes a huge step
            early_stopping=False,
            random_state=seed,
        )

    def fit(self, rows: Floats, labels: Bools, seed: int, weights: Floats | None = None) -> Scorer:
        """With weights, scikit-learn takes ten times as long to bin a column as to fit."""
        if weights is not None:
            rows = np.column_stack([_binned(column) for column in rows.T])
        return super().fit(rows, labels, seed, weights)


def _binned(column: Floats) -> Floats:
    """Move each value to the nearest of its quantiles, so that the trees cut midway between two."""
    if len(np.unique(column)) <= _BINS:
        return column
    levels = np.quantile(column, np.linspace(0, 1, _BINS), method="nearest")
    return np.asarray(levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, column)])
