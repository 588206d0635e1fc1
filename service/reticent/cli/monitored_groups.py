"""The tables by group of ``reticent monitor``."""

from collections.abc import Sequence

from reticent.cli.console import print_table
from reticent.schemas.monitoring import MonitoredGroup, Ratio
from reticent.schemas.validation import Rate
from reticent.text import visible

_STATES = {"failed": "ALARM", "no_alarm": "none", "too_few": "too few to tell"}
_FIGURES_ACROSS = 3


def print_groups(groups: Sequence[MonitoredGroup]) -> None:
    if not any(group.share_answered for group in groups):
        return  # every figure would be too few to tell
    print("By group, with 90% intervals:\n")
    names = [visible(f"{group.column}: {group.name}") for group in groups]
    rows = [
        [name, str(g.patients), _cell(g.share_answered), str(g.outcomes), _STATES[g.state]]
        for name, g in zip(names, groups, strict=True)
    ]
    print_table([["Group", "Patients", "Answered", "Outcomes", "Alarm"], *rows], left=1)
    print()
    if not any(group.outcomes for group in groups):
        return
    figures = [_figures(group) for group in groups]
    for start in range(0, len(figures[0]), _FIGURES_ACROSS):
        titles = list(figures[0])[start : start + _FIGURES_ACROSS]
        rows = [
            [name, *(_cell(found[title]) for title in titles)]
            for name, found in zip(names, figures, strict=True)
        ]
        print_table([["Group", *map(visible, titles)], *rows], left=1)
        print()


def _figures(group: MonitoredGroup) -> dict[str, Rate | Ratio | None]:
    figures: dict[str, Rate | Ratio | None] = {}
    if not group.stayed_possible:
        figures |= {"Sensitivity": group.sensitivity, "Specificity": group.specificity}
    figures |= {f"{name} stayed possible": rate for name, rate in group.stayed_possible.items()}
    figures |= {f"Observed/expected {n}": r for n, r in group.observed_over_expected.items()}
    return figures | {f"Accuracy of {name}": rate for name, rate in group.accuracy.items()}


def _cell(figure: Rate | Ratio | None) -> str:
    if figure is None:
        return "too few to tell"
    style = ".2f" if isinstance(figure, Ratio) else ".1%"
    return f"{figure.value:{style}} ({figure.low:{style}} to {figure.high:{style}})"
