"""A prediction in a clinician's words, as the page shows it."""

import re

from reticent.model.metadata import Metadata
from reticent.model.rules import Rule
from reticent.schemas.predictions import Prediction, Sentence, Wording
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.text import counted
from reticent.wording import answers
from reticent.wording.answers import PatientWarning
from reticent.wording.numbers import percent, percent_between, rounded_down, span_of

_SAYS_NOTHING_ALONE = re.compile(r"[-+]?[\d.]+|yes|no|y|n|true|false|positive|negative", re.I)
_REASONS = {
    "below_threshold": ("not sure enough", "{estimate} reaches {level}."),
    "conflict": (
        "conflicting evidence",
        "An estimate reaches {level}, but other evidence points the opposite way.",
    ),
    "class_withheld": (
        "such answers failed validation",
        "One outcome's chance reaches {level}, but such answers were wrong too often.",
    ),
    "missing_data": ("too little data", "Too much is missing."),
    "atypical_patient": (
        "unlike the training patients",
        "The model has not seen patients like this.",
    ),
}
_USUAL_CARE = (
    "rely on your own assessment, and follow the patient up as you would without the model."
)
_ADVICE = {
    "missing_data": f"Add the missing values and predict again. If you cannot, {_USUAL_CARE}",
    "atypical_patient": f"Check the values and their units. If they are right, {_USUAL_CARE}",
}


class AnswerWriter:
    def __init__(self, metadata: Metadata, thresholds: Thresholds) -> None:
        self._metadata, self._rule, self._thresholds = metadata, metadata.rule, thresholds
        study = metadata.study
        self._mapping, self._within = study.fhir, _within(study.years_ahead)
        self._names = [
            f"{study.target} = {n}" if study.target and _SAYS_NOTHING_ALONE.fullmatch(n) else n
            for n in metadata.classes
        ]
        self._outcome = (study.fhir.outcome if study.fhir else self._names[1]) + self._within
        self._labels = {c.name: c.description or c.name.replace("_", " ") for c in metadata.columns}

    def write(self, prediction: Prediction, warnings: list[PatientWarning]) -> Wording:
        label = int(prediction.predicted_class == self._metadata.classes[1])
        if prediction.reason:
            headline, *reasons = self._unpredictable(prediction.reason)
        else:
            headline, reasons = self._headline(label), [Sentence(self._sure(prediction, label), "")]
        said = [*self._dissent(prediction, label), *self._warnings(warnings)]
        risk, tests = (
            risk_words(prediction, self._rule, self._thresholds),
            self._next_tests(prediction),
        )
        advice = _advice(prediction.reason, has_tests=bool(tests[0]))
        finding = Sentence("", risk, f" risk of {self._outcome}") if risk and not advice else None
        competing = self._competing(prediction)
        parts = (finding, competing) if finding else (reasons[0] if advice else None,)
        return Wording(
            headline,
            reasons,
            *self._record(label, answered=not prediction.reason),
            said,
            f"Risk of {self._outcome}",
            risk,
            self._risk_note(prediction),
            *tests,
            competing,
            finding,
            self._frequency(prediction) if finding else None,
            advice,
            " ".join([*(_plain(part) for part in (headline, *parts) if part), *said]),
        )

    def _frequency(self, prediction: Prediction) -> str:
        assert prediction.risk is not None
        chance = prediction.risk.probability
        many = f"about {round(100 * chance)}"
        many = "fewer than 1" if chance < 0.01 else "more than 99" if chance > 0.99 else many
        return f"Of 100 patients like this one, {many} would have this outcome{self._within}."

    def _competing(self, prediction: Prediction) -> Sentence | None:
        if (chance := prediction.competing_risk) is None or prediction.risk is None:
            return None
        lead = f"Risk of {competing_name(self._metadata.study)} first{self._within}: "
        neither = percent(1 - chance - prediction.risk.probability)
        return Sentence(lead, percent(chance), f". Chance of neither: {neither}.")

    def _unpredictable(self, reason: str) -> list[Sentence]:
        common, (name, why) = self._thresholds.common, _REASONS[reason]
        levels = map("{} for {}".format, map(_level, self._thresholds), self._names)
        level = f"the threshold of {' and '.join(levels) if common is None else _level(common)}"
        why = why.format(
            estimate="Neither outcome's chance"
            if self._rule.policy.decides_by == "risk"
            else "No estimate",
            level=f"the cut-off proved for {level}" if self._rule.policy.proof else level,
        )
        lead = f"The model cannot tell whether this patient's outcome is {self._outcome}. "
        return [
            Sentence("", "Unpredictable", f": {name}"),
            Sentence(lead, answers.NOT_LOW_RISK),
            Sentence(why, ""),
        ]

    def _headline(self, label: int) -> Sentence:
        name, mapping = self._names[label], self._mapping
        if self._thresholds.against_the_odds:
            of = f" of {self._outcome}" if mapping else self._within
            return Sentence("", answers.zone_name(positive=bool(label)) + of, f" ({name})")
        if mapping and mapping.classes:
            words = mapping.wording(self._metadata.classes[label])
            return Sentence("", words, f" ({name}{self._within.replace('within', 'at')})")
        return Sentence("Predicted: ", name, self._within if label else f", not {self._outcome}")

    def _sure(self, prediction: Prediction, label: int) -> str:
        estimate, level = prediction.uncertainty_estimate or 0, _level(self._thresholds[label])
        if self._rule.policy.proof:
            met = _level(estimate)
            return f"This patient meets the certified threshold of {met}; higher is surer."
        shown = rounded_down(estimate)
        if self._rule.policy.decides_by == "risk":
            name = self._names[label]
            return f"The chance of {name} is {shown}, which reaches its threshold of {level}."
        distance = prediction.source and prediction.source.method == "dcp"
        kind = "It is a distance, not a chance; higher" if distance else "Higher"
        return f"The surest estimate, {shown}, reaches the threshold of {level}. {kind} is surer."

    def _record(self, label: int, *, answered: bool) -> tuple[Sentence, str | None]:
        metadata, name = self._metadata, self._names[label]
        by_class = [metadata.answers_at(self._thresholds, each) for each in (0, 1)]
        level = metadata.figures_for(self._thresholds, label).thresholds[metadata.classes[label]]
        where, own = "In validation at this threshold", by_class[label]
        if level != self._thresholds[label]:
            where = f"In validation at {_level(level)}, the nearest threshold below"
        if not answered:
            first = metadata.validation[0]
            cases = sum(first.unanswered.values()) + first.overall.answered
            given = (n for n in (0, 1) if not self._rule.withholds(n, self._thresholds[n]))
            left = max(cases - sum(by_class[n].answered for n in given), 0)
            of = f" ({left:,} of {counted(cases, 'case')})."
            return Sentence(f"{where}, ", f"{_share(left / cases)} were unpredictable", of), None
        if own.accuracy is None or own.low is None or own.high is None:
            why = "has a known outcome" if own.answered else "was given"
            unchecked = f"{where}, no {name} answer {why}, so none could be checked."
            return Sentence(unchecked, ""), None
        # With a decimal, so that 89.9% does not pass for a threshold of 0.90.
        share = f"{min(own.accuracy, 0.999):.1%}" if own.accuracy % 1 else _share(own.accuracy)
        interval = f"90% interval {_share(own.low)} to {_share(own.high)}"
        right, after = f"right {counted(own.correct, 'time')} in {own.answered:,}", share
        if metadata.is_weighted:  # its counts are rounded, and need not give its share
            right, after = f"right an estimated {share} of the time", counted(own.answered, "case")
        return Sentence(f"{where}, {name} answers were ", right, f" ({after}). "), interval

    def _dissent(self, prediction: Prediction, label: int) -> list[str]:
        """The papers' rules answer though the evidence is divided, which the reader should know."""
        if prediction.reason or self._rule.policy.decides_by == "risk":
            return []
        found, answer = [], prediction.predicted_class
        if any(
            v.reaches_threshold and v.predicted_class != answer for v in prediction.details or ()
        ):
            found.append("Some pairs reach the threshold for the other class.")
        if prediction.risk and prediction.risk.opposes(positive=bool(label)):
            found.append("The risk favours the other class.")
        return found

    def _warnings(self, warnings: list[PatientWarning]) -> list[str]:
        """Missing values share a sentence, which comes last so that it buries no other."""
        said = [self._warning(w) for w in warnings if w.code not in ("imputed", "not_done")]
        gaps, blanks = (
            [self._labels[w.feature] for w in warnings if w.feature and w.code == code]
            for code in ("imputed", "not_done")
        )
        if len(blanks) == 1:
            said.append(f'{blanks[0]} is blank, which counted as "{answers.NOT_DONE}".')
        elif blanks:
            names = "; ".join(blanks)
            said.append(f'{len(blanks)} blank values counted as "{answers.NOT_DONE}": {names}.')
        verb = "was" if len(gaps) == 1 else "were"
        handling = (
            "the risk allows for that"
            if self._rule.policy.decides_by == "risk"
            else f"{verb} taken as typical"
        )
        if len(gaps) == 1:
            said.append(f"{gaps[0]} is missing and {handling}.")
        elif gaps:
            said.append(f"{len(gaps)} values are missing and {handling}: {'; '.join(gaps)}.")
        return said

    def _warning(self, warning: PatientWarning) -> str:
        words = warning.words.removesuffix(".")
        if warning.features:
            words += ": " + "; ".join(self._labels[name] for name in warning.features)
        if warning.feature is None:
            return f"{words[0].upper()}{words[1:]}."
        return f"{self._labels[warning.feature]} {words}."  # a capital would spoil pH and eGFR

    def _risk_note(self, prediction: Prediction) -> str:
        if (risk := prediction.risk) is None:
            return "This model gives no risk as a percentage."
        span = " to ".join(dict.fromkeys(map(percent, (risk.low, risk.high))))
        note = f"Range across pairs: {span}."
        if self._rule.policy.decides_by == "risk":
            note = "With another cohort, or with missing values known, the risk could be "
            note += f"{span} (90% range)."
            if "not_done" in prediction.warning_codes:
                note += " The result of a test that was not done could move it further."
        if self._rule.policy.cutoffs:
            at = self._thresholds
            out, into = (100 * risk for risk in at.cutoffs)
            low, high = ("lower risk", "higher risk") if at.against_the_odds else self._names
            zones = f"The answer is {low} up to {out:.3g}%, and {high} from {into:.3g}%"
            if withheld := [
                name for n, name in enumerate((low, high)) if self._rule.withholds(n, at[n])
            ]:
                zones += (
                    f", but validation failed for {' and '.join(withheld)}, so that is withheld"
                )
            note = f"{zones}. {note}"
        return note + " The model makes no prediction from this risk." * bool(prediction.reason)

    def _next_tests(self, prediction: Prediction) -> tuple[list[Sentence], str | None]:
        tests = (prediction.next_tests or [])[: answers.TESTS_SHOWN]
        labels = [self._labels[test.feature] for test in tests]
        useful = [
            Sentence("", label, f": {percent(test.chance_of_answer)} chance of an answer")
            for label, test in zip(labels, tests, strict=True)
            if test.chance_of_answer
        ]
        if not useful:
            return [], answers.no_test_settles(labels) if tests else None
        return (
            useful,
            "Each chance is for that test alone, and takes no account of its cost or harm.",
        )


def _advice(reason: str | None, *, has_tests: bool) -> str | None:
    if reason is None or reason in _ADVICE:
        return reason and _ADVICE[reason]
    first = "One of the tests below may settle it. Otherwise " * has_tests
    return first + _USUAL_CARE if first else _USUAL_CARE.capitalize()


def _plain(sentence: Sentence) -> str:
    text = f"{sentence.before}{sentence.text}{sentence.after}".rstrip(". ")
    return f"{text[0].upper()}{text[1:]}."


def _level(threshold: float) -> str:
    return f"{threshold:.2f}" if round(threshold, 2) == threshold else str(threshold)


def _share(share: float) -> str:
    """A share of a count is 0% or 100% only if it is exactly that."""
    return percent(share) if share % 1 else f"{share:.0%}"


def risk_words(prediction: Prediction, rule: Rule, thresholds: Thresholds) -> str | None:
    if prediction.risk is None:
        return None
    cutoffs = thresholds.cutoffs if rule.policy.cutoffs else (0.0, 0.0)
    return percent_between(prediction.risk.probability, cutoffs)


def competing_name(study: Study) -> str:
    """The competing event, by the table's words for it if it has any."""
    values = study.visits.competing if study.visits else study.competing
    words = [value for value in values if not _SAYS_NOTHING_ALONE.fullmatch(value)]
    return f"a competing event ({' or '.join(words)})" if words else "a competing event"


def _within(years: float | None) -> str:
    return f" within {span_of(years)}" if years else ""
