"""Cut-offs that are stricter within groups, so that each gets its sensitivity and specificity."""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Floats, Ints, rounded
from reticent.schemas.groups import Grouping
from reticent.schemas.predictions import Cutoffs
from reticent.schemas.thresholds import Thresholds


@dataclass(frozen=True)
class GroupLevels:
    """Those of one feature's groups."""

    feature: int
    grouping: Grouping
    levels: tuple[tuple[float, ...], ...]
    """By group, then by class. It is 0 where a group has too few patients to set one.

    Of two classes, it is the class's threshold. Of several, it is how sure the model must be of
    the other classes to leave this one out.
    """


@dataclass(frozen=True)
class GroupCutoffs:
    pooled: tuple[float, ...]
    """The model's own thresholds. A caller who asks for less gives up the groups' too."""
    features: tuple[GroupLevels, ...]

    def levels(self, values: Floats | None, thresholds: Thresholds) -> Floats:
        """Return (n, K): the strictest level of each patient's groups, or 0."""
        applies = np.greater_equal(thresholds, self.pooled)
        if not applies.any():
            return np.zeros((1, len(applies)))
        if values is None:
            raise ValueError("Cut-offs by group need the patients' values.")
        return np.asarray(self._by_feature(values)[0].max(axis=0) * applies)

    def applied(self, values: Floats, thresholds: Thresholds) -> list[Cutoffs]:
        """Return each patient's cut-offs of two classes, with the groups that set them."""
        levels, groups = self._by_feature(values)
        rows, strictest = np.arange(len(values))[:, None], levels.argmax(axis=0)
        levels, groups = levels.max(axis=0), groups[strictest, rows]
        rule_out, rule_in = thresholds.cutoffs  # a threshold under a half may be no cut-off
        usual = rounded(np.array([1 - rule_out, rule_in]))
        binds = np.greater_equal(thresholds, self.pooled) & (levels > usual)
        keys = np.column_stack([np.where(binds, strictest, -1), groups * binds])
        _, firsts, positions = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        distinct = [
            cutoffs_of(
                Thresholds(*np.where(binds[row], levels[row], usual).tolist()),
                *(self._name(*keys[row, label::2]) for label in (0, 1)),
            )
            for row in firsts
        ]
        return [distinct[position] for position in positions.ravel().tolist()]

    def _by_feature(self, values: Floats) -> tuple[Floats, Ints]:
        """Return the levels (features, n, K), and the groups (features, n).

        A patient whose group is unknown could be of any, and so gets the strictest.
        """
        levels, groups = [], []
        for each in self.features:
            members, table = each.grouping.members(values[:, each.feature]), np.array(each.levels)
            table[-1] = table.max(axis=0)
            groups.append(np.where(members.any(axis=1), members.argmax(axis=1), len(table) - 1))
            levels.append(table[groups[-1]])
        return np.array(levels), np.array(groups)

    def _name(self, feature: int, group: int) -> str | None:
        if feature < 0:
            return None
        grouping = self.features[feature].grouping
        name = grouping.names[group] if group < len(grouping.names) - 1 else "unknown"
        return f"{grouping.column} is {name}"


def cutoffs_of(thresholds: Thresholds, *groups: str | None) -> Cutoffs:
    rule_out, rule_in = rounded(np.array(thresholds.cutoffs)).tolist()
    return Cutoffs(rule_out, rule_in, *groups)
