"""Doubts: what may make a model wrong, where only the user knows. Each one stops training."""

from collections.abc import Iterable, Sequence
from shlex import quote

from reticent.errors import listed, quoted
from reticent.text import as_text, counted, visible
from reticent.wording.notices import stopping


def flag(name: str, value: str) -> str:
    """Write a flag so that it can be pasted into a shell."""
    return f"--{name} {quote(visible(value))}"


# Features.


@stopping
def looks_like_leak(name: str, how: str) -> str:
    return (
        f"Column {quoted(name)} looks like a leak of the outcome: {how}. Leave it out with "
        f"{flag('drop', name)}. If it is known at the time of prediction, pass "
        f"{flag('keep', name)}."
    )


@stopping
def looks_like_follow_up(name: str) -> str:
    return (
        f"Column {quoted(name)} looks like the follow-up time, which is known only afterwards. "
        f"Pass {flag('follow-up', name)} with a --horizon, or leave it out with "
        f"{flag('drop', name)}. If it is known at the time of prediction, pass "
        f"{flag('keep', name)}."
    )


@stopping
def looks_like_id(name: str) -> str:
    return (
        f"Column {quoted(name)} looks like an id. If it names the patient, pass "
        f"{flag('id', name)}, so that a patient's rows stay together. Otherwise leave it out with "
        f"{flag('drop', name)}, or use it as a feature with {flag('keep', name)}."
    )


@stopping
def looks_like_weights(name: str, why: str) -> str:
    return (
        f"Column {quoted(name)} looks like sampling weights: {why}. If it says how many patients "
        f"each row stands for, pass {flag('sample-weight', name)}. Otherwise leave it out with "
        f"{flag('drop', name)}, or use it as a feature with {flag('keep', name)}."
    )


@stopping
def looks_like_missing_code(name: str, codes: Sequence[float], count: int, *, shared: bool) -> str:
    """If the codes are ``shared``, other columns have them too, and must not lose them."""
    texts = list(map(as_text, codes))
    flags = " ".join(flag("missing", f"{name}={text}" if shared else text) for text in texts)
    return (
        f"Column {quoted(name)} has {' or '.join(texts)} in {counted(count, 'row')}, apart from "
        f"its other values. If that is a code for missing, pass {flags}. If it is real, pass "
        f"{flag('keep', name)}."
    )


@stopping
def zeros_for_missing(name: str, count: int, least: float) -> str:
    return (
        f"Column {quoted(name)} has 0 in {counted(count, 'row')}, and otherwise nothing under "
        f"{least:g}. If 0 means missing, pass {flag('missing', f'{name}=0')}. If it is real, pass "
        f"{flag('keep', name)}."
    )


@stopping
def second_unit(name: str, count: int, factor: float) -> str:
    return (
        f"In column {quoted(name)}, a factor of about {float(f'{factor:.3g}'):,g} sets "
        f"{counted(count, 'value')} apart from the rest. If that is another unit, convert it. If "
        f"the values are right, pass {flag('keep', name)}."
    )


# Several classes.


@stopping
def looks_like_measurement(name: str, why: str) -> str:
    return (
        f"Column {quoted(name)} looks like a measurement or a count, and not like classes: {why}. "
        "If its values are stages, list them from first to last with --order. If they are classes "
        f"without an order, pass {flag('keep', name)}."
    )


@stopping
def looks_like_status(name: str, labels: Iterable[str]) -> str:
    return (
        f"Column {quoted(name)} has {listed(labels)}, which look like the ways in which follow-up "
        "ended. If so, name the column of times with --follow-up, and give a --horizon. If they "
        f"are classes, pass {flag('keep', name)}, or list them as stages with --order."
    )


@stopping
def similar_classes(name: str, rarer: str, other: str) -> str:
    return (
        f"In column {quoted(name)}, {quoted(rarer)} and {quoted(other)} look like spellings of one "
        f"class. If so, pass {flag('merge', f'{rarer}={other}')}. If they differ, pass "
        f"{flag('keep', name)}."
    )


@stopping
def missing_as_class(name: str, label: str, cell: str) -> str:
    return (
        f"Column {quoted(name)} has {quoted(label)}, which may mean that the outcome is not known. "
        f"If so, leave those rows out with {flag('missing', f'{name}={cell}')}. If it is a class, "
        f"pass {flag('keep', name)}."
    )


# Follow-up.


@stopping
def doubtful_event(name: str, event: str, other: str, why: str) -> str:
    return (
        f"In column {quoted(name)}, {quoted(event)} may mean censored and not the event, since "
        f"{why}. Say which value is the event, with {flag('positive', other)} or "
        f"{flag('positive', event)}."
    )


@stopping
def doubtful_censoring(name: str, values: Iterable[str], suspect: str) -> str:
    return (
        f"Column {quoted(name)} has {listed(values)}, which would be read as censoring. If one "
        "rules the event out, as death does, risks would be too high. Name it as in "
        f"{flag('competing', suspect)}. If they only end the follow-up, pass {flag('keep', name)}."
    )


@stopping
def undated_events(name: str, events: float, others: float) -> str:
    return (
        f"Column {quoted(name)} gives no time for {events:.0%} of those with the event and "
        f"{others:.0%} of the others, so leaving them out would make risks too "
        f"{'low' if events > others else 'high'}. Give each the time of the event or of the last "
        f"contact. To leave them out all the same, pass {flag('keep', name)}."
    )


@stopping
def intervals_without_id(name: str) -> str:
    return (
        f"Column {quoted(name)} often begins where the row above ended, so several rows seem to be "
        "intervals of one follow-up. Name the column of the patient with --id. If they are "
        f"different patients, pass {flag('keep', name)}."
    )


@stopping
def repeated_follow_up(name: str, how: str) -> str:
    return (
        f"Patients have several rows, and {how}. Each row would count as a follow-up of its own "
        f"from time zero. Name the column that says when a row's follow-up began with --start, or "
        f"describe the table in a study's [visits]. If column {quoted(name)} does count from each "
        f"row, pass {flag('keep', name)}."
    )
