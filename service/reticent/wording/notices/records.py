"""Warnings about outcomes that are put in the records."""

from collections.abc import Sequence

from reticent.wording.notices import coded


@coded
def no_earlier_prediction(count: int) -> str:
    return (
        f"Outcomes whose patient has no prediction by the model up to that date: {count}. They are "
        "kept for predictions that are back-dated later. Check the patients' ids and the dates."
    )


@coded
def blank_keeps_outcome(rows: Sequence[int], word: str) -> str:
    more = f" and {len(rows) - 20:,} more" if len(rows) > 20 else ""
    return (
        f"Rows that are empty, but have an outcome on record: {', '.join(map(str, rows[:20]))}"
        f'{more}. It stays. To take it away, write "{word}" as the outcome.'
    )
