"""Warnings about whom a cohort stands for, and about cut-offs within groups."""

from collections.abc import Iterable

from reticent.errors import listed, quoted
from reticent.wording.notices import coded, noted


@noted
def equal_classes(*, several: bool) -> str:
    remedy = "--sample-weight" if several else "--prevalence"
    return (
        "The classes are exactly equal, so the patients were probably chosen by their class. Every "
        f"chance and accuracy depends on how common each really is. Say so with {remedy}."
    )


@noted
def no_weight_column(column: str) -> str:
    return (
        f"The table has no column {quoted(column)}, which held the sampling weights in training, "
        "so every patient counts equally."
    )


@coded
def group_too_small(groups: Iterable[str], measure: str, needed: int, name_of_class: str) -> str:
    return (
        f"It takes {needed:,} {quoted(name_of_class)} patients to promise a group that {measure}, "
        f"and there are too few where {'; where '.join(groups)}."
    )


@coded
def group_not_a_feature(columns: Iterable[str]) -> str:
    return (
        f"Cut-offs are not set within {listed(columns)}, since a patient arrives with the "
        "model's features alone. Those groups are only reported."
    )
