"""Warnings about the patients that a model is tested on."""

from collections.abc import Iterable

from reticent.errors import listed, quoted
from reticent.text import counted
from reticent.wording.notices import coded, noted


@coded
def trained_on_left_out(found: int, patients: int) -> str:
    return (
        f"The model was trained on {found:,} of the table's {patients:,} patients. They were left "
        "out, and the figures are for the rest."
    )


@coded
def overlap_unknown(why: str) -> str:
    return (
        f"It cannot be told whether the model has seen some of these patients, because {why}. "
        "Make sure that it has not."
    )


@noted
def shared_ids(count: int) -> str:
    return (
        f"The training table had {counted(count, 'id')} in common with this one. Chance explains "
        "that, and the values differ, so they count as other people. If they are later visits of "
        "the same people, remove them."
    )


@noted
def later_years_included(name: str, first: str | None, where: str) -> str:
    kept = f"Rows from {first} on" if first else "Rows of any year"
    return (
        f"The study's [include] limits {quoted(name)} to the years of training. {kept} count "
        f"{where}, and its other criteria still apply."
    )


@noted
def criteria_not_applied(names: Iterable[str], why: str) -> str:
    return f"The study's [include] on {listed(names)} was not applied, {why}."


@noted
def not_a_feature(name: str) -> str:
    return f"Column {quoted(name)} splits the patients for testing, so no model here uses it."


@coded
def no_site(name: str, rows: int) -> str:
    return (
        f"Column {quoted(name)} names no site in {counted(rows, 'row')}. Those have no part in the "
        "validation by site."
    )


@noted
def several_sites(patients: int) -> str:
    return (
        f"Patients with rows at more than one site: {patients:,}. A site's model was trained on "
        "no row of any patient who was seen there. If each site numbers its own patients, put the "
        "site in their ids."
    )


@coded
def small_sites(names: Iterable[str], least: int) -> str:
    return f"Sites with fewer than {least} patients were tested together: {listed(names, 30)}."


@coded
def site_not_assessed(site: str, why: str) -> str:
    return f"Site {quoted(site)} was not assessed in full. {why}"


@noted
def later_rows_left_out(rows: int, start: str) -> str:
    return (
        f"Rows from {start} on of patients who were first seen earlier: {rows:,}. The validation "
        "by time neither trains nor tests on them."
    )


@coded
def left_out_by_weights(share: float, horizon: float) -> str:
    return (
        f"The figures at {counted(horizon, 'year')} leave out about {share:.0%} of the patients, "
        "whose kind was hardly ever followed so long."
    )
