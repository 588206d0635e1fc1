"""Measuring this code and another checkout's in one run."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

HERE = Path(__file__).resolve().parents[1]
Figures = dict[str, float]


def checkouts(beside: Path | None) -> list[Path]:
    """The other one comes first."""
    if beside and not (beside / "service/reticent").is_dir():
        sys.exit(f"{beside} is not a checkout of Reticent.")
    return [beside.resolve(), HERE] if beside else [HERE]


@contextmanager
def using(code: Path) -> Iterator[None]:
    """Meanwhile, each new Python process imports Reticent from that checkout."""
    with patch.dict(os.environ, PYTHONPATH=str(code / "service")):
        yield


def print_figures(found: Sequence[Figures]) -> None:
    """For each of ``checkouts``. A ratio above 1 means that this code takes less."""
    heads = ["Beside", "This code", "Ratio"] if len(found) > 1 else ["This code"]
    print(f"| Measure | {' | '.join(heads)} |\n|---{'|---' * len(heads)}|")
    for title, ours in found[-1].items():
        cells = [each[title] for each in found] + [each[title] / ours for each in found[:-1]]
        print(f"| {title} | {' | '.join(f'{cell:,.2f}' for cell in cells)} |", flush=True)
