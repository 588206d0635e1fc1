"""What commands print: results on standard output, progress and warnings on standard error."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar

from reticent.cohort.flow import Step
from reticent.cohort.notices import Notice
from reticent.model.parallel import Progress
from reticent.model.validation import Tally


def say(message: str) -> None:
    print(message, file=sys.stderr)


def warn(notices: Iterable[Notice]) -> None:
    for notice in notices:
        say(f"Warning [{notice.code}]: {visible(notice.message)}")


def visible(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_table(rows: Sequence[Sequence[str]], left: int) -> None:
    """Print aligned columns, of which the first ``left`` are text and the rest numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if position < left else cell.rjust(width)
            for position, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(cells).rstrip())


def print_tallies(figures: Iterable[tuple[float, Tally, dict[str, Tally]]]) -> None:
    """Print, for each threshold, all answers and then those of each class."""
    rows = [["Threshold", "Answer", "Answered", "Share", "Accuracy", "90% interval"]]
    for threshold, overall, classes in figures:
        rows.append([str(threshold).ljust(4, "0"), "(either)", *_cells(overall)])
        rows += [["", visible(name), *_cells(tally)] for name, tally in classes.items()]
    print_table(rows, left=2)
    print(flush=True)


def _cells(tally: Tally) -> list[str]:
    counts = [str(tally.answered), f"{tally.share:.0%}"]
    if tally.accuracy is None:
        return [*counts, "-", "-"]
    return [*counts, f"{tally.accuracy:.3f}", f"{tally.low:.2f} to {tally.high:.2f}"]


def print_flow(flow: Sequence[Step]) -> None:
    """Say who was left out and why, if anyone was."""
    if len(flow) > 1:
        rows = [
            [visible(step.reason), str(step.excluded or ""), str(step.rows), str(step.patients)]
            for step in flow
        ]
        print_table([["", "Left out", "Rows left", "Patients left"], *rows], left=1)
        print()


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    columns = (TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with ProgressBar(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
