"""One patient's cut-offs, and the groups that made them stricter."""

from dataclasses import replace

from reticent.arrays import DECIMALS
from reticent.schemas.predictions import Cutoffs, Names
from reticent.wording.facts import Facts
from reticent.wording.numbers import cutoff_text, threshold_text


def for_patient(facts: Facts, cutoffs: Cutoffs | None) -> Facts:
    """The same facts with a patient's own cut-offs. ``thresholds`` stay as they were asked for."""
    if cutoffs is None or not any(cutoffs.groups):
        return facts
    low, high = (group and _labelled(facts.names, group) for group in cutoffs.groups)
    own = replace(facts, cutoffs=(cutoffs.rule_out, cutoffs.rule_in), groups=(low, high))
    each = (
        f"{threshold_text(level_of(own, n))} for {name}{_where(own.groups[n])}"
        for n, name in enumerate(facts.names.classes.values())
    )
    return replace(own, names=replace(facts.names, thresholds=" and ".join(each)))


def level_of(facts: Facts, position: int) -> float:
    """The chance that one of two classes must reach."""
    if facts.cutoffs is None or facts.groups[position] is None:
        return facts.thresholds[position]
    return facts.cutoffs[1] if position else round(1 - facts.cutoffs[0], DECIMALS)


def set_by_groups(facts: Facts) -> str | None:
    """Say which cut-offs are a group's. The usual ones are not quoted, since they do not apply."""
    low, high = facts.groups
    if facts.cutoffs is None or not (low or high):
        return None
    if low == high:
        return f"Both cut-offs are stricter than usual, because {low}."
    return " ".join(
        f"The cut-off of {cutoff_text(risk)} is stricter than usual, because {group}."
        for risk, group in zip(facts.cutoffs, facts.groups, strict=True)
        if group
    )


def in_a_line(cutoffs: Cutoffs) -> str:
    """For a record whose model may be gone."""
    low, high = map(_where, cutoffs.groups)
    return (
        f"Ruled out up to {cutoff_text(cutoffs.rule_out)}{low}, "
        f"and ruled in from {cutoff_text(cutoffs.rule_in)}{high}"
    )


def _where(group: str | None) -> str:
    return f" (where {group})" if group else ""


def _labelled(names: Names, group: str) -> str:
    """A group starts with its column, which a reader knows by its label."""
    columns = (name for name in names.features if group.startswith(f"{name} is "))
    column = max(columns, key=len, default=None)
    return group if column is None else names.features[column] + group.removeprefix(column)
