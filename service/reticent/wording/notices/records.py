"""Warnings about outcomes that are put in the records."""

from collections.abc import Sequence

from reticent.wording.notices import coded

_MOST_ROWS = 20


@coded
def no_earlier_prediction(rows: Sequence[int]) -> str:
    return (
        f"Rows whose patient has no prediction by the model up to that date: {_listed(rows)}. The "
        "outcomes are kept for predictions that are back-dated later. Check the dates and the "
        "patients' ids, which a spreadsheet may have changed, as from 007 to 7."
    )


@coded
def blank_keeps_outcome(rows: Sequence[int], word: str) -> str:
    return (
        f"Rows that are empty, but have an outcome on record: {_listed(rows)}. It stays. To take "
        f'it away, write "{word}" as the outcome.'
    )


@coded
def prediction_withdrawn(rows: Sequence[int]) -> str:
    return (
        f"Rows whose prediction has been withdrawn: {_listed(rows)}. Their outcomes are kept, but "
        "count nowhere. If a prediction was made again, report on the new one or by patient."
    )


def _listed(rows: Sequence[int]) -> str:
    shown, more = ", ".join(map(str, rows[:_MOST_ROWS])), len(rows) - _MOST_ROWS
    return f"{shown} and {more:,} more" if more > 0 else shown
