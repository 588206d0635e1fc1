"""Warnings about outcomes that are put in the records."""

from reticent.wording.notices import coded


@coded
def no_earlier_prediction(count: int) -> str:
    return (
        f"Outcomes whose patient has no prediction by the model up to that date: {count}. They are "
        "kept for predictions that are back-dated later. Check the patients' ids and the dates."
    )
