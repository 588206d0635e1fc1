"""Warnings about an outcome, a model or its records."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from reticent.errors import listed, quoted
from reticent.schemas.notices import Notice
from reticent.schemas.validation import Rate
from reticent.text import counted
from reticent.wording.notices import coded, noted

SIMULATED = Notice(
    "simulated", "This model was trained on simulated patients. Do not use it for patient care."
)
NO_NEXT_TESTS = Notice(
    "no_next_tests", "This model suggests no next tests; one trained with the rule blend does."
)
OUTCOMES_NOT_DELAYED = Notice(
    "outcomes_not_delayed",
    "The study's outcomes take time to arrive, but the times are not dates, so each was used at "
    "once. That flatters both models.",
)

# Outcomes and follow-up.


@coded
def no_outcome(target: str, lacking: int, rows: int, first: int) -> str:
    return (
        f"Left out for having no outcome in column {quoted(target)}: {lacking} of {rows} rows, "
        f"the first being row {first}."
    )


@coded
def lost_in_window(lost: int, visits: int) -> str:
    return (
        f"Left out because their outcome at the end of the window is unknown: {lost} of {visits} "
        "visits. Early events are all kept, so the model overstates risk: the more left out, the "
        'more so. Train with censoring = "weight" to count every patient.'
    )


@noted
def censored(lost: int, rows: int, horizon: float) -> str:
    return (
        f"Follow-up ended before {counted(horizon, 'year')}, without an event, in {lost:,} of "
        f"{rows:,} rows. Like patients who were followed longer are weighted to stand for them, so "
        "counts of outcomes are estimates. That fails if patients left for reasons that foretell "
        "the event and that no feature shows."
    )


@noted
def history_used(features: Sequence[str], look_back: float, gain: float, reach: float) -> str:
    return (
        f"The model reads the earlier visits that measured {listed(features, 20)}, up to "
        f"{counted(look_back, 'year')} back. On held-out patients, that changed the scaled Brier "
        f"score by {gain:+.3f} (90% interval {gain - reach:+.3f} to {gain + reach:+.3f})."
    )


@noted
def history_not_kept(*, tried: bool) -> str:
    if not tried:
        return "No feature changed between visits in enough patients, so the model uses no history."
    return (
        "Earlier visits added nothing to the current one on held-out patients, so the model uses "
        "no history."
    )


@noted
def rule_ignores_history(rule: str) -> str:
    return f"The rule {rule} reads each visit alone. The default, --rule blend, can use history."


@noted
def late_visits(share: float, horizon: float) -> str:
    return (
        f"About {share:.0%} of the visits came so late that hardly any like them was followed for "
        f"{counted(horizon, 'year')}. Their risks are extrapolated, and validation leaves them out."
    )


@coded
def rarely_followed(share: float, name: str, horizon: float) -> str:
    return (
        f"About {share:.0%} of the rows are of a kind that was hardly ever followed for "
        f"{counted(horizon, 'year')}, as {quoted(name)} shows best. Their risks are extrapolated, "
        "and validation cannot check them. If that column only says where or when patients "
        "joined, leave it out with --drop."
    )


# Training and evaluating.


@noted
def rows_sampled(classifier: str, sampled: int, rows: int) -> str:
    return (
        f"{classifier} was fitted on a random sample of {sampled:,} of the {rows:,} rows, in "
        "validation too. To use more, and wait longer, raise max_rows in the study's "
        f"[classifiers.{classifier}]."
    )


@coded
def not_certified(label: str, threshold: float, patients: int, outlook: str) -> str:
    return (
        f"No {quoted(label)} answer could be certified at threshold {threshold:g} with "
        f"{patients} patients set aside, so none is given. {outlook}"
    )


@noted
def censored_in_proof(lost: int, patients: int) -> str:
    return (
        f"Of the {patients:,} patients set aside, {lost:,} were censored before the horizon, or "
        "had an onset between visits on either side of it. The proof counts every answer for them "
        "as wrong, since weights would make it inexact. A shorter horizon loses fewer, and the "
        "rule blend needs no proof."
    )


@coded
def equation_reversed(positive: str, area: float) -> str:
    return (
        f"The study's equation ranks these patients no better than chance (AUC {area:.2f}). Check "
        f"its signs, and that it gives the log-odds of {quoted(positive)}."
    )


@coded
def informative_gaps(name: str, excess: float, remedy: str) -> str:
    return (
        f"Patients with no {quoted(name)} had the event {'more' if excess > 0 else 'less'} often "
        f"than their risks say, by {100 * abs(excess):.0f} percentage points against those who "
        f"have one. {remedy}"
    )


@noted
def blank_means_not_done(names: Iterable[str]) -> str:
    return (
        f"Whether these were measured says something about the outcome: {listed(names)}. A blank "
        'there counts as "not done", so send every result that a patient has.'
    )


@noted
def tied_risks(saved: Sequence[float], validated: Sequence[float]) -> str:
    return (
        f"The saved model rules out {saved[0]:.0%} of the cohort and rules in {saved[1]:.0%}, "
        f"where validation gave {validated[0]:.0%} and {validated[1]:.0%}. Many patients have "
        "nearly the same risk, and all fall on one side of a cut-off."
    )


@coded
def stale_files(folder: Path, names: Iterable[str]) -> str:
    return f"These files in {folder} are no part of this report: {', '.join(names)}."


@coded
def refresh_skipped(skipped: int, windows: int) -> str:
    return (
        f"{skipped} of {windows} windows had too few patients of one class to fit on, so the "
        "model before them stayed in use."
    )


# Monitoring and refreshing.


def predictions_without_id(count: int) -> Notice:
    message = f"Predictions without a patient's id: {count}. Each counts as a patient of its own."
    return Notice("no_id", message)


@coded
def fitted_patients(count: int) -> str:
    return (
        f"Counted patients whom this version was fitted on: {count}. They would flatter it, so "
        "its accuracy and calibration are those of the rest."
    )


@coded
def outcomes_elsewhere(version: str) -> str:
    return f"No outcome counts for this version yet. The newest that has some is {version}."


@coded
def outcomes_missing(missing: int, due: int) -> str:
    return (
        f"{missing} of the {due} patients whose outcome is due have none. If one class is "
        "reported more readily than the other, whatever is learnt from the rest is biased."
    )


@coded
def outcomes_early(count: int) -> str:
    return (
        f"Patients whose outcome is in but not yet due: {count}. They wait, because one class's "
        "outcomes arrive before the other's."
    )


@coded
def follow_up_too_short(horizon: float) -> str:
    return (
        f"Hardly any patient without an event has a last contact after {counted(horizon, 'year')}, "
        "so accuracy at that horizon cannot be judged. Report later contacts."
    )


@coded
def outcomes_undated(count: int) -> str:
    return (
        f"Outcomes without a date: {count}. Their times are guessed, and a competing event among "
        "them goes unseen. Give every outcome its date."
    )


@coded
def too_recent(table: str, count: int) -> str:
    return f"Rows of {table} too recent for both classes to show: {count}."


@coded
def all_new(table: str) -> str:
    return (
        f"No patient of {table} is named as one that the model was fitted on. Those who have the "
        "same values do not count as new. If ids and values have both changed, train instead."
    )


@coded
def records_left_out(count: int) -> str:
    return f"Records of other features or classes than the model now has: {count}."


@coded
def no_records(place: str) -> str:
    return f"There are no records at {place}."


def below_promise(subject: str, rate: Rate, promised: float, *, weighted: bool) -> Notice:
    found = f"{rate.value:.1%} ({rate.count:,} of {rate.total:,})"
    if weighted:
        found = f"an estimated {rate.value:.1%} ({counted(rate.total, 'patient')})"
    said = f"{subject} is {found}, below the {100 * promised:.3g}% that was promised."
    if (rate.high or 1) < promised:
        return Notice("clearly_below_promise", f"{said} So is all of its 90% interval.")
    return Notice("below_promise", f"{said} With so few outcomes, that could be chance.")


# Recalibration.

COMPETING_NOT_RECALIBRATED = Notice(
    "competing_not_recalibrated",
    "The site has too few competing events to go by, so their risk is the training cohort's.",
)


@coded
def few_to_recalibrate(label: str, patients: int, enough: int, reach: float) -> str:
    return (
        f"There are too few local patients to recalibrate precisely: {patients} of class "
        f"{quoted(label)}, where {enough} are advised. The mean risk is known to within about "
        f"{100 * reach:.0f} percentage points. Recalibrate again when there are more."
    )


@coded
def site_unlike_cohort(share: float) -> str:
    return (
        f"The model declines {share:.0%} of the local patients as atypical or too little known, "
        "and recalibrating cannot mend that. Check their units, or train on this site's patients."
    )


RECALIBRATION_NO_BETTER = Notice(
    "recalibration_no_better",
    "The model's own risks fitted held-out local patients better than recalibrated ones did, so "
    "this version keeps them. Its figures, and any cut-offs or proof, are the site's.",
)


@coded
def not_validated_at_site(label: str, patients: int, mean_risk: float, prevalence: float) -> str:
    return (
        f"The mean risk of {quoted(label)} in {patients:,} local patients was shifted from "
        f"{100 * mean_risk:.3g}% to the stated {100 * prevalence:.3g}%. No outcome was seen, so "
        "the model is not validated at this site: its figures are from before the shift."
    )


@coded
def few_to_shift(factor: float, enough: int) -> str:
    return (
        "There are too few local patients to shift the risks precisely: their odds could be wrong "
        f"by a factor of {factor:.1f}. Recalibrate again with about {enough:,}."
    )


def never_called_at_site(label: str, threshold: float) -> Notice:
    return Notice(
        "class_never_called",
        f"No local patient reaches the threshold {threshold:g} for {quoted(label)}, so an "
        "'unpredictable' patient may well be of that class.",
    )
