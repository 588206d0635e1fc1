"""Findings about a cohort that is made from charts."""

from collections.abc import Iterable

from reticent.errors import listed, quoted
from reticent.text import counted
from reticent.wording.notices import coded, noted


@coded
def no_history_file() -> str:
    return (
        "The model was trained on a cohort from charts, and no history file stands beside this "
        "table. Each of its values therefore counts as measured on the day of its row. If the "
        "table is from `reticent charts cohort`, name it by its path, with NAME.history.csv "
        "beside it."
    )


@coded
def no_events_mapped() -> str:
    return (
        "The study has no [fhir.events], so the table has no outcomes and no study was written. "
        'To train on it, say what the event is, as in event = ["death"], and run this again.'
    )


@coded
def empty_cohort() -> str:
    return (
        "No patient has a row. If that is surprising, check that the export holds Observations "
        "with the mapping's codes, and with dates as FHIR writes them, such as 2024-01-31."
    )


@coded
def kind_not_exported(kinds: Iterable[str]) -> str:
    return (
        f"The mapping reads {listed(kinds)}, and the export has no such resource. Check the types "
        "that were asked for in the export."
    )


@coded
def resources_without_patient(resources: int) -> str:
    return (
        f"Resources left out because their subject is no Patient of the export: {resources:,}. "
        "Check that all of the Patient files were downloaded."
    )


@coded
def export_filtered(reasons: Iterable[str]) -> str:
    return f"What is not in a chart counts as unknown, since {'; '.join(reasons)}."


@noted
def horizon_chosen(years: float) -> str:
    return (
        f"The study states no horizon, so it was set to {counted(years, 'year')}, to suit the "
        "follow-up. Choose the one that your decision needs, with --horizon."
    )


@coded
def settings_left_out(keys: Iterable[str]) -> str:
    return (
        f"The written study lacks {listed(keys, 20)}, since the cohort has no such column or "
        "sample. To choose its patients, use [fhir.eligibility]."
    )


@coded
def never_found(name: str) -> str:
    return (
        f"No row has a value for {quoted(name)}, so the written study leaves it out. Check its "
        "codes and units in the mapping."
    )


@coded
def undatable_entries(name: str, listing: str, share: float) -> str:
    return (
        f"In {share:.0%} of the rows {quoted(name)} is unknown, because the chart's {listing} do "
        "not say whether it held on that day. Give the feature a max_age, for how long an entry "
        "counts, or ever = true. Neither helps an entry that has no date at all."
    )


@coded
def shared_numbers(patients: int) -> str:
    return (
        f"Patients left out for sharing a record number: {patients:,}. One's outcome could be "
        "taken for another's. Merge those records in the EHR, or check that fhir.identifier names "
        "the system of one hospital's numbers."
    )


@coded
def study_kept(kept: str, written: str) -> str:
    return (
        f"{kept} is your own or was edited, so it is unchanged and the new study is {written}. "
        f"To have {kept} replaced, delete it and run this again."
    )


@noted
def deaths_censored(patients: int) -> str:
    return (
        f"Deaths that are written as the last contact: {patients:,}. These patients had stopped "
        "coming or were not yet due back, so the chart would not have shown them alive either."
    )


@coded
def endings_unknown(patients: int, events: int) -> str:
    return (
        f"Patients left out because their charts do not date the end of follow-up: {patients:,}, "
        f"beside {events:,} with the event. If they had the event without a date, a model's risks "
        "will be too low."
    )
