"""The words for a model's figures by group, and the table of them."""

from collections.abc import Iterable, Sequence

from reticent.schemas.group_figures import Figure, GroupFigures

MEASURES = {
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "ratio": "ratio of observed to expected",
    "slope": "calibration slope",
    "coverage": "coverage of the possible classes",
}
CAPTION = "By group, with 90% intervals. A dash stands for too few patients:"

_MOST_NAMED = 6


def joined(words: Iterable[str], last: str = "and") -> str:
    found = list(words)
    return f" {last} ".join(filter(None, [", ".join(found[:-1]), *found[-1:]]))


def first_few(groups: Sequence[str]) -> str:
    """A band's name may hold a comma."""
    if len(groups) > _MOST_NAMED:
        groups = [*groups[: _MOST_NAMED - 1], f"{len(groups) - _MOST_NAMED + 1} other groups"]
    return "; ".join(groups)


def tables(groups: Sequence[GroupFigures], classes: Sequence[str]) -> list[list[list[str]]]:
    """Return two narrow tables, each with a header. Their first two columns are text."""
    if len(classes) > 2:
        return _by_class(groups, classes)
    positive = classes[1]
    answers = [["Group", "", "Rows", "Answered", *(f"Right: {name}" for name in classes)]]
    answers += [
        [*_start(group), *(_percent(group.accuracy.get(name)) for name in classes)]
        for group in groups
    ]
    rest = [["Group", "", *_HEADINGS]]
    rest += [[group.column, group.name, *_cells(group, positive)] for group in groups]
    return [answers, rest]


_HEADINGS = ("Sensitivity", "Specificity", "Observed/expected", "Slope")


def _by_class(groups: Sequence[GroupFigures], classes: Sequence[str]) -> list[list[list[str]]]:
    answered = [["Group", "", "Rows", "Answered"], *map(_start, groups)]
    rest = [["Group", "Class", "Right", *_HEADINGS]]
    for group in groups:
        for name in classes:
            place = f"{group.column} {group.name}" if name == classes[0] else ""
            rest.append([place, name, _percent(group.accuracy.get(name)), *_cells(group, name)])
    return [answered, rest]


def _start(group: GroupFigures) -> list[str]:
    return [group.column, group.name, str(group.rows), _percent(group.share)]


def _cells(group: GroupFigures, name: str) -> list[str]:
    rates = (_percent(each.get(name)) for each in (group.sensitivity, group.specificity))
    ratios = (_ratio(each.get(name)) for each in (group.observed_over_expected, group.slope))
    return [*rates, *ratios]


def _percent(found: Figure | None) -> str:
    return f"{found.value:.0%} ({100 * found.low:.0f} to {100 * found.high:.0f})" if found else "-"


def _ratio(found: Figure | None) -> str:
    return f"{found.value:z.2f} ({found.low:z.2f} to {found.high:z.2f})" if found else "-"
