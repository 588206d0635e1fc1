"""A decision tree, and a forest of extremely randomised trees."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from reticent.arrays import Floats, Ints
from reticent.classifiers.base import Classifier
from reticent.uncertainty import Scores


@dataclass(frozen=True)
class Trees:
    """The nodes of every tree, end to end. A leaf is both of its own children."""

    roots: Ints
    columns: Ints
    cuts: Floats
    children: Ints
    """Node i goes to ``children[2 * i]`` at or below its cut, else to ``children[2 * i + 1]``."""
    shares: Floats
    """The share of positives among a node's training patients."""
    depth: int

    def __post_init__(self) -> None:
        if self.depth > len(self.cuts):
            raise ValueError("a tree is deeper than it has nodes")

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        trees = [member.tree_ for member in getattr(estimator, "estimators_", [estimator])]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = []
        for root, tree in zip(roots, trees, strict=True):
            branches = np.column_stack([tree.children_left, tree.children_right])
            itself = np.arange(tree.node_count)[:, None]
            children.append(root + np.where(branches < 0, itself, branches).ravel())
        return cls(
            roots=roots,
            columns=np.concatenate([tree.feature for tree in trees]).clip(0),
            cuts=np.concatenate([tree.threshold for tree in trees]),
            children=np.concatenate(children),
            shares=np.concatenate([tree.value[:, 0, 1] for tree in trees]),
            depth=max(int(tree.max_depth) for tree in trees),
        )

    def score(self, rows: Floats) -> Scores:
        # scikit-learn compares single-precision values with double-precision cuts.
        cells = rows.astype(np.float32).astype(np.float64).ravel()
        # Flat arrays of one length: for a few patients, they are quicker than broadcasting.
        starts = np.arange(0, len(cells), rows.shape[1]).repeat(len(self.roots))
        nodes = np.tile(self.roots, len(rows))
        for _ in range(self.depth):
            above = cells[starts + self.columns[nodes]] > self.cuts[nodes]
            nodes = self.children[nodes + nodes + above.astype(np.intp)]
        shares = self.shares[nodes].reshape(len(rows), len(self.roots))
        return Scores(shares.sum(axis=1) / len(self.roots))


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

    def estimator(self, rows: Floats, seed: int) -> Any:
        from sklearn.ensemble import ExtraTreesClassifier

        settings = self.model_dump()
        # Any limit makes scikit-learn split in another order, so one out of reach is not passed.
        if len(rows) // self.min_samples_leaf <= self.max_leaf_nodes:
            del settings["max_leaf_nodes"]
        return ExtraTreesClassifier(**settings, random_state=seed)
