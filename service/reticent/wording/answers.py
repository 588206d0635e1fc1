"""A prediction in a clinician's words, as parts that every display lays out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from reticent.schemas.predictions import PairDetail, Prediction, Sentence, Wording
from reticent.text import counted
from reticent.wording import cutoffs, differential, listings, trends
from reticent.wording.facts import Facts
from reticent.wording.names import NOT_DONE, REASONS, ZONES, capitalised, either
from reticent.wording.notices.patients import PatientWarning
from reticent.wording.numbers import (
    cutoff_text,
    percent,
    percent_range,
    rounded_down,
    share,
    threshold_text,
)
from reticent.wording.population import assumed

NOT_LOW_RISK = "This does not mean low risk."

_TESTS_SHOWN = 3
_WHY = {
    "below_threshold": "{estimate} reaches {level}.",
    "conflict": "An estimate reaches {level}, but other evidence points the opposite way.",
    "class_withheld": (
        "One outcome's chance reaches {level}, but such answers were wrong too often."
    ),
    "missing_data": "Too much is missing.",
    "atypical_patient": "The model has not seen patients like this.",
}
_USUAL_CARE = (
    "rely on your own assessment, and follow the patient up as you would without the model."
)
_AFTER_A_GUARD = {
    "missing_data": f"Add the missing values and predict again. If you cannot, {_USUAL_CARE}",
    "atypical_patient": f"Check the values and their units. If they are right, {_USUAL_CARE}",
}


def findings(wording: Wording) -> list[str]:
    """Every figure of an answer with its caveats, as whole sentences for plain text."""
    parts: list[Sentence | str | None]
    if wording.advice:
        parts = [*wording.reasons, wording.unanswered_risk]
        parts.append(wording.unanswered_risk and wording.risk_note)
    else:
        parts = [wording.finding, wording.risk_note, wording.competing, *wording.reasons]
    record = f"{wording.record}{wording.record_interval or ''}"
    return [f"{part}".rstrip(". ") + "." for part in (wording.headline, *parts, record) if part]


class AnswerWriter:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._names, self._thresholds = facts, facts.names, facts.thresholds
        self._labels, self._classes = list(facts.names.classes), list(facts.names.classes.values())
        self._calls = list(facts.names.calls.values())
        self._outcome = facts.names.event + facts.names.within

    def write(
        self,
        prediction: Prediction,
        warnings: Sequence[PatientWarning],
        votes: Sequence[PairDetail],
        values: Mapping[str, float | str],
    ) -> Wording:
        """``votes`` are the pairs', which count even if the prediction has no ``details``."""
        return self._for(prediction)._write(prediction, warnings, votes, values)

    def one_line(self, prediction: Prediction, fit: Callable[[str], str]) -> str:
        """Only the study's own words pass through ``fit``, so shortening loses no figure."""
        return self._for(prediction)._one_line(prediction, fit)

    def _for(self, prediction: Prediction) -> "AnswerWriter":
        return AnswerWriter(cutoffs.for_patient(self._facts, prediction.cutoffs))

    def _write(
        self,
        prediction: Prediction,
        warnings: Sequence[PatientWarning],
        votes: Sequence[PairDetail],
        values: Mapping[str, float | str],
    ) -> Wording:
        facts, reason, source = self._facts, prediction.reason, prediction.source
        risk = facts.risk(prediction.risk.probability) if prediction.risk else None
        if facts.several and reason == "below_threshold":
            headline, *reasons = differential.undecided(facts, prediction)
        elif reason:
            headline, *reasons = self._unpredictable(reason)
        else:
            headline, reasons = self._headline(prediction), [Sentence(self._sure(prediction), "")]
        tests, tests_note = self._next_tests(prediction)
        wording = Wording(
            headline,
            reasons,
            *self._record(prediction),
            warnings=[*self._caveats(prediction, votes), *self._warnings(warnings)],
            risk_title=f"Risk of {self._outcome}",
            risk=risk,
            risk_note=self._risk_note(prediction),
            next_tests=tests,
            next_tests_note=tests_note,
            competing=self._competing(prediction),
            advice=_advice(reason, has_tests=bool(tests)) if reason else None,
            cutoffs=list(facts.cutoffs) if facts.cutoffs else None,
            zones=self._zones(),
            thresholds=self._names.thresholds,
            source=f"Source pair: {listings.pair_name(facts, source)}." if source else None,
            over_time=listings.over_time(facts, prediction),
            factors=listings.factors(facts, prediction.explanation),
            history=trends.visits_used(prediction),
        )
        if risk and not reason:
            finding = Sentence("", risk, f" risk of {self._outcome}")
            frequency, people = self._among_100(prediction)
            wording = replace(wording, finding=finding, frequency=frequency, people=people)
        elif risk and reason != "class_withheld":
            wording = replace(wording, unanswered_risk=f"{wording.risk_title}: {risk}.")
        elif facts.several:
            wording = replace(
                wording,
                risk_title=differential.title(facts),
                risk_note=differential.chances_note(facts, prediction),
                unanswered_risk=reason and differential.chances_in_a_line(facts, prediction),
                chances=differential.listing(facts, prediction),
            )
        if prediction.details:
            wording = replace(wording, values=listings.values_used(facts, values))
        if prediction.details and reason not in _AFTER_A_GUARD:
            if facts.by_risk:
                wording = replace(wording, pairs=listings.weights(facts, votes, source))
            else:
                wording = replace(wording, pairs=listings.estimates(facts, votes))
        if facts.population and (wording.finding or wording.unanswered_risk):
            wording = replace(wording, prevalence=assumed(facts.population, self._outcome))
        note = [*findings(wording), wording.prevalence, wording.history, *wording.warnings]
        return replace(wording, note=" ".join(filter(None, dict.fromkeys(note))))

    def _one_line(self, prediction: Prediction, fit: Callable[[str], str]) -> str:
        event, reason = fit(self._names.event), prediction.reason
        if self._facts.several:
            return self._one_line_of_several(prediction, fit)
        outcome = event + self._names.within
        risk = self._facts.risk(prediction.risk.probability) if prediction.risk else None
        if reason is None:
            figure = f"Risk of {outcome}: {risk}." if risk else f"Assessed for {outcome}."
            return f"{fit(self._call(prediction))}. {figure}"
        if reason in _AFTER_A_GUARD:
            obstacle = REASONS[reason] if reason == "missing_data" else f"too {REASONS[reason]}"
            return f"Unpredictable: {obstacle} to assess {event}. {NOT_LOW_RISK}"
        line = f"Unpredictable: {outcome} is neither predicted nor ruled out."
        return f"{line} Risk: {risk}." if risk and reason != "class_withheld" else line

    def _one_line_of_several(self, prediction: Prediction, fit: Callable[[str], str]) -> str:
        """Each name is shortened alone, or a set's chance would seem to be its first class's."""
        names = replace(self._names, classes={k: fit(v) for k, v in self._names.classes.items()})
        if said := differential.headline(replace(self._facts, names=names), prediction):
            line = f"{said.text}{said.after}."
            return f"{line} The model cannot tell which." if prediction.reason else line
        why = REASONS[prediction.reason or "below_threshold"]
        return f"Unpredictable ({fit(self._names.event)}): {why}. {differential.ALL_POSSIBLE}"

    def _position(self, prediction: Prediction) -> int:
        return 0 if prediction.reason else self._labels.index(prediction.predicted_class)

    def _call(self, prediction: Prediction) -> str:
        position = self._position(prediction)
        if self._thresholds.against_the_odds:
            return ZONES[position]
        stated = (self._facts.statements or {}).get(prediction.predicted_class)
        return stated.rstrip(".") if stated else f"Predicted: {self._classes[position]}"

    def _headline(self, prediction: Prediction) -> Sentence:
        if among_several := differential.headline(self._facts, prediction):
            return among_several
        position, within = self._position(prediction), self._names.within
        name, call = self._classes[position], self._call(prediction)
        if self._thresholds.against_the_odds:
            of = within if self._facts.statements is None else f" of {self._outcome}"
            return Sentence("", call + of, "" if self._facts.statements else f" ({name})")
        if self._facts.statements:
            return Sentence("", call, f" ({within.replace('within', 'at').strip()})")
        return Sentence("Predicted: ", name, within if position else f", not {self._outcome}")

    def _unpredictable(self, reason: str) -> list[Sentence]:
        level = f"the threshold of {self._names.thresholds}"
        if self._facts.estimate == "certified":
            level = f"the cut-off proved for {level}"
        estimate = "Neither outcome's chance" if self._facts.by_risk else "No estimate"
        lead = f"The model cannot tell whether this patient's outcome is {self._outcome}. "
        return [
            Sentence("", "Unpredictable", f": {REASONS[reason]}"),
            differential.cannot_tell(self._facts)
            if self._facts.several
            else Sentence(lead, NOT_LOW_RISK),
            Sentence(_WHY[reason].format(estimate=estimate, level=level), ""),
        ]

    def _sure(self, prediction: Prediction) -> str:
        estimate, position = prediction.uncertainty_estimate or 0, self._position(prediction)
        if self._facts.estimate == "certified":
            met = threshold_text(estimate)
            return f"This patient meets the certified threshold of {met}; higher is surer."
        shown, level = rounded_down(estimate), threshold_text(self._thresholds[position])
        if self._facts.estimate == "chance":
            name = self._classes[position]
            level = threshold_text(cutoffs.level_of(self._facts, position))
            return f"The chance of {name} is {shown}, which reaches its threshold of {level}."
        meaning = "Higher is surer; it is not the risk"
        if prediction.source and prediction.source.method == "dcp":
            meaning = "It is a distance, not a chance; higher is surer"
        elif self._facts.ignores_dissent:
            meaning = "Higher is surer, but under this rule it is not the chance of being right"
        return f"The surest estimate, {shown}, reaches the threshold of {level}. {meaning}."

    def _among_100(self, prediction: Prediction) -> tuple[str, list[int]]:
        assert prediction.risk is not None
        chance, competing = prediction.risk.probability, prediction.competing_risk
        people = [min(round(100 * chance), 99)]  # never a certainty
        many = f"about {people[0]}"
        many = "fewer than 1" if chance < 0.01 else "more than 99" if chance > 0.99 else many
        if competing is not None:
            people.append(min(round(100 * competing), 100 - people[0]))
        when = self._names.within
        return f"Of 100 patients like this one, {many} would have this outcome{when}.", people

    def _competing(self, prediction: Prediction) -> Sentence | None:
        if (chance := prediction.competing_risk) is None or prediction.risk is None:
            return None
        lead = f"Risk of {self._facts.competing} first{self._names.within}: "
        neither = percent(1 - chance - prediction.risk.probability)
        (risk,) = (each for each in prediction.risks or () if each.horizon == prediction.horizon)
        span = f" (90% range: {ends})" if (ends := listings.competing_range(risk)) else ""
        return Sentence(lead, percent(chance), f"{span}. Chance of neither: {neither}.")

    def _zones(self) -> list[str] | None:
        if self._facts.cutoffs is None:
            return None
        low, high = (self._names.answers[label] for label in self._labels)
        out, into = map(cutoff_text, self._facts.cutoffs)
        return [f"{low}: up to {out}", f"{high}: from {into}"]

    def _risk_note(self, prediction: Prediction) -> str:
        if (risk := prediction.risk) is None:
            return "This model gives no risk as a percentage."
        span = percent_range(risk.low, risk.high)
        note = f"Range across pairs: {span}; not a confidence interval."
        if self._facts.by_risk:
            note = "With another cohort, or with missing values known, the risk could be "
            note += f"{span} (90% range), if the model's form is right."
            if "not_done" in prediction.warning_codes:
                note += " The result of a test that was not done could move it further."
        if self._facts.cutoffs:
            out, into = map(cutoff_text, self._facts.cutoffs)
            odds = self._thresholds.against_the_odds
            names = [zone.lower() for zone in ZONES] if odds else self._calls
            zones = f"The answer is {names[0]} up to {out}, and {names[1]} from {into}"
            if failed := [names[self._labels.index(label)] for label in self._facts.withheld]:
                zones += f", but validation failed for {' and '.join(failed)}, so that is withheld"
            note = " ".join(filter(None, (f"{zones}.", cutoffs.set_by_groups(self._facts), note)))
        if prediction.reason:
            note += " The model makes no prediction from this risk."
        return note

    def _answers_in_validation(self) -> dict[str, int]:
        by_class = self._facts.validation.items()
        return {label: figures.classes[label].answered for label, figures in by_class}

    def _where_validated(self, position: int) -> str:
        facts, label = self._facts, self._labels[position]
        level = facts.validation[label].thresholds[label]
        exact = level == self._thresholds[position]
        if any(facts.groups):  # the figures are not those of this patient's threshold alone
            below = "" if exact else ", at the nearest threshold below"
            return f"{facts.in_validation} over all groups{below}"
        if exact:
            return f"{facts.in_validation} at this threshold"
        return f"{facts.in_validation} at {threshold_text(level)}, the nearest threshold below"

    def _unanswered_in_validation(self) -> tuple[str, str]:
        facts = self._facts
        given = [f.classes[c] for c, f in facts.validation.items() if c not in facts.withheld]
        cases = counted(facts.cases, "case")
        if facts.sampled:
            part = max(round(1 - sum(counts.share for counts in given), 9), 0)
            return f"an estimated {share(part)} were unpredictable", f" (from {cases})."
        left = max(facts.cases - sum(counts.answered for counts in given), 0)
        return f"{share(left / facts.cases)} were unpredictable", f" ({left:,} of {cases})."

    def _record(self, prediction: Prediction) -> tuple[Sentence, str | None]:
        facts, position = self._facts, self._position(prediction)
        label, name = self._labels[position], self._calls[position]
        counts, where = facts.validation[label].classes[label], self._where_validated(position)
        if prediction.reason:
            unanswered, of = self._unanswered_in_validation()
            if facts.coverage is not None and prediction.reason == "below_threshold":
                held = f"{min(facts.coverage, 0.999):.1%}" if facts.coverage < 1 else "100%"
                held = f"an estimated {held}" if facts.sampled else held
                of += f" Over all cases, the possible classes held the true one in {held}."
            return Sentence(f"{where}, ", unanswered, of), None
        if counts.accuracy is None or counts.low is None or counts.high is None:
            why = "has a known outcome" if counts.answered else "was given"
            return Sentence(f"{where}, no {name} answer {why}, so none could be checked.", ""), None
        # With a decimal, so that 89.9% does not pass for a threshold of 0.90.
        accuracy = counts.accuracy
        rate = f"{min(accuracy, 0.999):.1%}" if accuracy % 1 else share(accuracy)
        ends = " to ".join(dict.fromkeys([share(counts.low), share(counts.high)]))
        interval = f"90% interval {ends}"
        right, after = f"right {counted(counts.correct, 'time')} in {counts.answered:,}", rate
        if facts.weighted:  # its counts are rounded, and need not give its share
            right = f"right an estimated {rate} of the time"
            after = counted(counts.answered, "case")
        return Sentence(f"{where}, {name} answers were ", right, f" ({after}). "), interval

    def _caveats(self, prediction: Prediction, votes: Sequence[PairDetail]) -> list[str]:
        """A class that is never answered, or an answer given though the evidence is divided."""
        if prediction.reason == "below_threshold":
            given = self._answers_in_validation()
            labels = prediction.possible_classes or given
            if silent := [self._names.calls[label] for label in labels if not given[label]]:
                where = self._facts.in_validation
                return [f"{where}, no answer at this threshold was {either(silent)}."]
        if prediction.reason or self._facts.by_risk:
            return []
        found, answer = [], prediction.predicted_class
        if any(vote.reaches_threshold and vote.predicted_class != answer for vote in votes):
            found.append("Some pairs reach the threshold for the other class.")
        if prediction.risk and prediction.risk.opposes(positive=bool(self._position(prediction))):
            found.append("The risk favours the other class.")
        return found

    def _warnings(self, warnings: Sequence[PatientWarning]) -> list[str]:
        """Missing values share a sentence, which comes last so that it buries no other."""
        said = [self._warning(w) for w in warnings if w.code not in ("imputed", "not_done")]
        gaps, blanks = (
            [self._names.features[w.feature] for w in warnings if w.feature and w.code == code]
            for code in ("imputed", "not_done")
        )
        if len(blanks) == 1:
            said.append(f'{blanks[0]} is blank, which counted as "{NOT_DONE}".')
        elif blanks:
            said.append(f'{len(blanks)} blank values counted as "{NOT_DONE}": {"; ".join(blanks)}.')
        handling = f"{'was' if len(gaps) == 1 else 'were'} taken as typical"
        if self._facts.averages_gaps:
            handling = f"the {'chances allow' if self._facts.several else 'risk allows'} for that"
        if len(gaps) == 1:
            said.append(f"{gaps[0]} is missing and {handling}.")
        elif gaps:
            said.append(f"{len(gaps)} values are missing and {handling}: {'; '.join(gaps)}.")
        return said

    def _warning(self, warning: PatientWarning) -> str:
        if warning.code == "history_unknown":
            return trends.UNKNOWN
        words, labels = warning.words.removesuffix("."), self._names.features
        if warning.features:
            words += ": " + "; ".join(labels[name] for name in warning.features)
        if warning.feature is None:
            return f"{capitalised(words)}."
        return f"{labels[warning.feature]} {words}."

    def _next_tests(self, prediction: Prediction) -> tuple[list[Sentence], str | None]:
        tests = (prediction.next_tests or [])[:_TESTS_SHOWN]
        labels = [self._names.features[test.feature] for test in tests]
        if not any(test.chance_of_answer for test in tests):
            note = "No one missing value is likely to settle this. Those that matter most: "
            return [], f"{note}{'; '.join(labels)}." if tests else None
        useful = [
            Sentence("", label, f": {percent(chance)} chance of an answer once it is known")
            for label, test in zip(labels, tests, strict=True)
            if (chance := test.chance_of_answer)
        ]
        note = "Each chance is for that test alone, and takes no account of its cost or harm."
        return useful, note


def _advice(reason: str, *, has_tests: bool) -> str:
    if reason in _AFTER_A_GUARD:
        return _AFTER_A_GUARD[reason]
    if has_tests:
        return f"One of the tests below may settle it. Otherwise {_USUAL_CARE}"
    return capitalised(_USUAL_CARE)
