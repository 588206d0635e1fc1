"""A decision tree, a forest of extremely randomised trees, and gradient boosting."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from reticent.arrays import ByClass, Floats, Ints, logit, sigmoid
from reticent.classifiers.base import Classifier
from reticent.metrics.multinomial import centred
from reticent.uncertainty import Scores

_BOOSTED_ROWS = 1_500  # that each boosted tree draws
_BOOSTED_COLUMNS = 0.4  # the share that each of its splits tries
_MOST_HASTE = 4.0
_SUREST_SHARE = 0.005  # a unanimous forest has no log-odds, and is not that sure


@dataclass(frozen=True)
class _Nodes:
    """The nodes of every tree, end to end. A leaf is both of its own children."""

    roots: Ints
    columns: Ints
    cuts: Floats
    children: Ints
    """Node i goes to ``children[2 * i]`` at or below its cut, else to ``children[2 * i + 1]``."""
    values: ByClass
    depth: int

    def __post_init__(self) -> None:
        if self.depth > len(self.cuts):
            raise ValueError("a tree is deeper than it has nodes")
        count, linked = len(self.cuts), np.append(self.roots, self.children)
        if len(self.columns) != count or len(self.children) != 2 * count:
            raise ValueError("the trees' arrays differ in length")
        if linked.min() < 0 or linked.max() >= count or self.columns.min() < 0:
            raise ValueError("a tree leads to a node or a column that does not exist")

    @classmethod
    def of(cls, trees: Sequence[Any], values: Sequence[Floats]) -> Self:
        """Join scikit-learn's ``tree_`` structures, given the values of each one's nodes."""
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        branches = (np.column_stack([tree.children_left, tree.children_right]) for tree in trees)
        children = [
            root + np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs)
            for root, pairs in zip(roots, branches, strict=True)
        ]
        return cls(
            roots=roots,
            columns=np.concatenate([tree.feature for tree in trees]).clip(0),
            cuts=np.concatenate([tree.threshold for tree in trees]),
            children=np.concatenate(children).ravel(),
            values=np.concatenate(values),
            depth=max(int(tree.max_depth) for tree in trees),
        )

    def total(self, rows: Floats) -> Floats:
        """Return, for each row, the sum of the values of the leaves that it ends in."""
        totals: Floats = self.leaves(rows).sum(1)
        return totals

    def leaves(self, rows: Floats) -> Floats:
        """Return those values, tree by tree."""
        if rows.shape[1] <= self._last_column:
            raise ValueError("a tree reads a column that the rows lack")
        nodes = self._walk_one(rows[0]) if len(rows) == 1 else self._walk(rows)
        values = self._doubled[-1].take(nodes, axis=0)
        return values.reshape(len(rows), len(self.roots), *values.shape[1:])

    def _walk_one(self, row: Floats) -> Ints:
        """For one patient it is the number of calls that counts, and this takes a third less."""
        nodes, columns, cuts, children, _ = self._doubled
        for _level in range(self.depth):
            nodes = children[nodes + (row[columns[nodes]] > cuts[nodes])]
        return nodes

    def _walk(self, rows: Floats) -> Ints:
        roots, columns, cuts, children, _ = self._doubled
        cells = rows.astype(np.float64, copy=False).ravel()
        # Flat arrays of one length: for a few patients, they are quicker than broadcasting.
        starts = np.arange(0, len(cells), rows.shape[1]).repeat(len(roots))
        nodes = roots[None].repeat(len(rows), axis=0).ravel()
        places, found, limits = np.empty_like(nodes), np.empty(len(nodes)), np.empty(len(nodes))
        # No index is out of range. With "wrap", take neither checks that nor copies its output.
        for _level in range(self.depth):
            columns.take(nodes, None, places, "wrap")
            places += starts
            cells.take(places, None, found, "wrap")
            cuts.take(nodes, None, limits, "wrap")
            places[:] = found > limits
            places += nodes
            children.take(places, None, nodes, "wrap")
        return nodes

    @cached_property
    def _last_column(self) -> int:
        return int(self.columns.max())

    @cached_property
    def _doubled(self) -> tuple[Ints, Ints, Floats, Ints, Floats]:
        """The same nodes under twice their numbers, which saves a step at every level."""
        columns, cuts = self.columns.repeat(2), self.cuts.repeat(2)
        return 2 * self.roots, columns, cuts, 2 * self.children, self.values.repeat(2, axis=0)


@dataclass(frozen=True)
class Trees(_Nodes):
    """Each node's value is the share of positives among its training patients."""

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        trees = [member.tree_ for member in getattr(estimator, "estimators_", [estimator])]
        return cls.of(trees, [tree.value[:, 0, 1] for tree in trees])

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
        trees = [member.tree_ for member in estimator.estimators_[:, 0]]
        values = [estimator.learning_rate * tree.value[:, 0, 0] for tree in trees]
        values[0] += logit(estimator.init_.class_prior_[1:], 1e-15)
        return cls.of(trees, values)

    def margins(self, rows: Floats) -> Floats:
        return self.total(rows)

    def score(self, rows: Floats) -> Scores:
        return Scores(sigmoid(self.total(rows)))


@dataclass(frozen=True)
class ClassTrees(_Nodes):
    """Each node has every class's share of its training patients."""

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        trees = [member.tree_ for member in estimator.estimators_]
        return cls.of(trees, [tree.value[:, 0] for tree in trees])

    def margins(self, rows: Floats) -> Floats:
        shares = self.total(rows.astype(np.float32).astype(np.float64)) / len(self.roots)
        return centred(np.log(np.maximum(shares, _SUREST_SHARE)))


@dataclass(frozen=True)
class BoostedClassTrees(_Nodes):
    """Each round has a tree for every class, in turn."""

    classes: int = 0

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        trees = [member.tree_ for member in estimator.estimators_.ravel()]
        values = [estimator.learning_rate * tree.value[:, 0, 0] for tree in trees]
        for first, share in zip(values, estimator.init_.class_prior_, strict=False):
            first += np.log(share)
        return replace(cls.of(trees, values), classes=len(estimator.classes_))

    def margins(self, rows: Floats) -> Floats:
        rounds = len(self.roots) // self.classes
        return centred(self.leaves(rows).reshape(len(rows), rounds, self.classes).sum(1))


class DecisionTree(Classifier):
    name, label, phrase = "dt", "Decision tree", "decision tree"
    scorer = Trees

    criterion: Literal["entropy", "gini"] = "entropy"
    min_samples_leaf: PositiveInt = 2
    max_depth: PositiveInt | None = None
    ccp_alpha: NonNegativeFloat = 0.01

    def estimator(self, rows: Floats, seed: int) -> Any:
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(**self.model_dump(), random_state=seed)


class Forest(Classifier):
    name, label, phrase = "forest", "Extra trees", "extra trees"
    scorer = Trees
    class_scorer = ClassTrees

    n_estimators: int = Field(default=60, ge=1, le=5000)
    min_samples_leaf: PositiveInt = 2
    max_depth: PositiveInt | None = None
    max_leaf_nodes: int = Field(default=5_000, ge=2)
    """Without a limit, trees grow in step with a noisy cohort, to 135 MB at 100,000 rows."""
    max_features: Annotated[float, Field(gt=0, le=1)] | Literal["sqrt"] = "sqrt"
    """The share of the columns that each split tries."""
    max_samples: int | None = Field(default=None, ge=100)
    """In a larger cohort, each tree draws this many rows of its own."""

    @classmethod
    def variants(cls, rows: int) -> list[dict[str, Any]]:
        """Scoring takes a step for each level of the deepest tree, and few go far past balance."""
        return [{"max_features": 0.4, "max_samples": 10_000, "max_depth": rows.bit_length() + 3}]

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
    name, label, phrase = "boosting", "Gradient boosting", "gradient boosting"
    scorer = BoostedTrees
    class_scorer = BoostedClassTrees

    n_estimators: int = Field(default=100, ge=1, le=5000)
    max_depth: int = Field(default=3, ge=1, le=10)
    learning_rate: float = Field(default=0.06, gt=0, le=1)
    min_samples_leaf: PositiveInt = 10

    @classmethod
    def variants(cls, rows: int) -> list[dict[str, Any]]:
        return [{}]

    def estimator(self, rows: Floats, seed: int) -> Any:
        """The histogram variant keeps its trees private. Sampling makes this one nearly as fast."""
        from sklearn.ensemble import GradientBoostingClassifier

        return GradientBoostingClassifier(
            **self.model_dump(),
            subsample=min(1.0, _BOOSTED_ROWS / len(rows)),
            max_features=_BOOSTED_COLUMNS,
            random_state=seed,
        )

    def for_classes(self, estimator: Any, classes: int) -> Any:
        """Each round grows a tree for every class, so it takes fewer and longer steps."""
        fewer = min(classes / 2, _MOST_HASTE)
        rate = min(self.learning_rate * fewer, 1.0)
        return estimator.set_params(
            n_estimators=math.ceil(self.n_estimators / fewer), learning_rate=rate
        )
