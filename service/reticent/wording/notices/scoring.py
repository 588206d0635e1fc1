"""Warnings about scoring an export."""

from collections.abc import Sequence
from datetime import date

from reticent.text import counted
from reticent.wording.notices import coded


@coded
def export_stale(day: date, days: int) -> str:
    return (
        f"The export is {days:,} days old: it has nothing later than {day}. "
        "Check that the download still runs."
    )


@coded
def export_later_than_at(day: date) -> str:
    return (
        f"The export goes on to {day}, which is after --at. It is read with the diagnoses and "
        "statuses that it has now, so these predictions are not those of that earlier day."
    )


@coded
def export_lacks_resources(kinds: Sequence[str]) -> str:
    return (
        f"The mapping needs every {' and every '.join(kinds)}, and the export has none or only "
        "some. Export those types whole."
    )


@coded
def export_not_counted(reasons: Sequence[str]) -> str:
    return f"Monitoring does not count outcomes up to this export, since {'; '.join(reasons)}."


@coded
def patients_not_told_apart(count: int) -> str:
    return (
        f"Left out: {counted(count, 'patient')} with no usable id, or with another's record number."
    )


@coded
def filed_by_id(count: int) -> str:
    return (
        f"Recorded as Patient/ID, for lack of a single record number: {counted(count, 'patient')}. "
        "Check fhir.identifier."
    )
