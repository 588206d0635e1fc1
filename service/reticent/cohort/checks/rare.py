"""Categories that so few patients have that naming them would identify those patients."""

from collections.abc import Collection, Iterable

import numpy as np

from reticent.arrays import Floats, Ints
from reticent.cohort.columns.spellings import is_stock_word
from reticent.errors import quoted
from reticent.schemas.features import Column
from reticent.schemas.notices import Notice

FEW_PATIENTS = 2


def rare_categories(column: Column, values: Floats, patients: Ints) -> list[str]:
    """Words such as yes and male are nobody's own, so they are never rare."""
    filled = values >= 0
    pairs = np.unique(patients[filled] * len(column.categories) + values[filled].astype(np.intp))
    counts = np.bincount(pairs % len(column.categories), minlength=len(column.categories))
    rare = {
        name: count
        for name, count in zip(column.categories, counts.tolist(), strict=True)
        if count <= FEW_PATIENTS and not is_stock_word(name)
    }
    # A codebook may list categories that nobody has. Beside rare ones, they may be somebody's too.
    return list(rare) if any(rare.values()) else []


def without_categories(
    column: Column, values: Floats, rare: Collection[str]
) -> tuple[Column, Floats]:
    """Their patients get a gap."""
    kept = [name for name in column.categories if name not in rare]
    recode = {text: name for text, name in column.recode.items() if name not in rare}
    moved = np.full(len(values), np.nan)
    for position, name in enumerate(kept):
        moved[values == column.categories.index(name)] = position
    return column.changed(categories=kept, recode=recode), moved


def not_quoting(notices: Iterable[Notice], column: str, texts: Collection[str]) -> list[Notice]:
    return [
        notice
        for notice in notices
        if notice.column not in (column, None)
        or not any(quoted(text) in notice.message for text in texts if text != column)
    ]
