"""What the rows of every table have in common."""

from collections.abc import Mapping

from reticent.evaluation.measures.resampling import Estimate

Cell = str | float | None
Row = Mapping[str, Cell]

SIDES = ("negative", "positive")


def estimates(**named: Estimate | None) -> dict[str, Cell]:
    """The values first, and then their intervals."""
    cells: dict[str, Cell] = {name: found.value if found else None for name, found in named.items()}
    for name, found in named.items():
        low, high = (found.low, found.high) if found else (None, None)
        cells |= {f"{name}_low": low, f"{name}_high": high}
    return cells


def prefixed(prefix: str, cells: Row) -> dict[str, Cell]:
    return {f"{prefix}_{name}": value for name, value in cells.items()}
