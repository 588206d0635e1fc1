"""Whether the chances, the answers and the sets of several classes keep their promises.

Among ten sound classes, one 95% interval would often miss. So a fault counts only if it stands
when the intervals are widened for all the checks of its kind, in all the groups that are compared.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reticent.errors import quoted
from reticent.evaluation.measures.classes import ClassQuality, ClassResults
from reticent.evaluation.measures.people import unit_of
from reticent.evaluation.measures.performance import Answers
from reticent.evaluation.measures.resampling import Estimate
from reticent.evaluation.verdicts.answers import LEAST_ANSWERS, turned_away
from reticent.evaluation.verdicts.risks import AGREEING_SLOPES, calibration_faults, in_words
from reticent.wording.group_figures import joined

LEAST_TO_TELL = 10
"""Patients of a class, or answers of it."""
TOO_FEW = "too few to tell"

_STANDINGS = ("refuted", "confirmed", "inconclusive", TOO_FEW)


@dataclass(frozen=True)
class Promise:
    supported: bool
    """False if these patients speak against it, or can say nothing."""
    headline: str
    findings: list[str]


@dataclass(frozen=True)
class Judged:
    """The results of a cohort, or of one of so many ``groups`` of its patients."""

    results: ClassResults
    sensitivity: float | None
    groups: int = 1

    def standing(self, share: Estimate | None, level: float, count: int) -> str:
        """Of the claim that a share, of so many patients or answers, is at least ``level``."""
        if share is None:
            return TOO_FEW
        if share.among((len(self._names) + 1) * self.groups).high < level:
            return "refuted"
        if count < LEAST_TO_TELL:
            return TOO_FEW
        return "confirmed" if share.low >= level else "inconclusive"

    @cached_property
    def calibration(self) -> list[list[str]]:
        """What is wrong with each class's chance."""
        tests, found = 2 * len(self._names) * self.groups, []
        for label, own in enumerate(self.results.quality.classes):
            slope = own.slope if self.results.has_both_sides(label, LEAST_TO_TELL) else None
            if slope:  # which few patients inflate, and resampling inflates again
                slope = replace(slope, low=min(slope.low, 2 * slope.value - slope.high))
            ratio = own.ratio and own.ratio.among(tests)
            found.append(calibration_faults(slope and slope.among(tests), ratio))
        return found

    @cached_property
    def accuracies(self) -> list[str]:
        """The standing of each class's answers."""
        return [self.standing(a.accuracy, at, a.count) for a, at in self.results.answers.by_class]

    @cached_property
    def accuracy(self) -> str:
        overall = self.results.answers.overall
        return self.standing(overall.accuracy, self._promised_accuracy, overall.count)

    @cached_property
    def coverages(self) -> list[str]:
        """The standing of each class against the sensitivity, or without one the threshold."""
        sets = self.results.sets
        shares = zip(sets.classes, self.results.patients, strict=True)
        return [self.standing(share, self.sensitivity or sets.promised, n) for share, n in shares]

    @cached_property
    def coverage(self) -> str:
        sets = self.results.sets
        return self.standing(sets.coverage, sets.promised, sum(self.results.patients))

    @property
    def wrong_chances(self) -> str | None:
        faults: dict[str, list[str]] = {}
        for name, found in zip(self._names, self.calibration, strict=True):
            for fault in found:
                faults.setdefault(fault, []).append(name)
        return ", and ".join(f"{how} for {joined(names)}" for how, names in faults.items()) or None

    @property
    def wrong_answers(self) -> str | None:
        answers = self.results.answers
        found = [
            f"{name} ({_right(own)})"
            for name, own, how in zip(self._names, answers.classes, self.accuracies, strict=True)
            if how == "refuted"
        ]
        if not found and self.accuracy == "refuted":
            return f"all classes together ({_right(answers.overall)})"
        return joined(found) or None

    @property
    def lost_classes(self) -> str | None:
        shares = zip(self._names, self.results.sets.classes, self.coverages, strict=True)
        found = [
            f"{n} ({share.value:.0%})" for n, share, how in shares if share and how == "refuted"
        ]
        return joined(found) or None

    @property
    def faults(self) -> dict[str, str]:
        """Each broken promise as a clause, by what it is about."""
        coverage, found = self.results.sets.coverage, {}
        if self.wrong_chances:
            found["chances"] = f"the chances were {self.wrong_chances}"
        if self.wrong_answers:
            found["answers"] = f"the threshold was refuted for {self.wrong_answers}"
        if coverage and self.coverage == "refuted":
            found["sets"] = f"the possible classes held the truth for only {coverage.value:.0%}"
        if self.sensitivity and self.lost_classes:
            found["sensitivity"] = f"the sensitivity was refuted for {self.lost_classes}"
        return found

    @property
    def rare(self) -> list[str]:
        """The classes that have too few patients to be judged, as a sentence names them."""
        counts = zip(self._names, self.results.patients, strict=True)
        return [name for name, count in counts if count < LEAST_TO_TELL]

    @property
    def discriminates(self) -> bool:
        areas = (own.auc for own in self.results.quality.classes if own.auc)
        return any(area.among(len(self._names) * self.groups).low > 0.5 for area in areas)

    @cached_property
    def promises(self) -> tuple[Promise, Promise, Promise]:
        return self._of_chances(), self._of_answers(), self._of_sets()

    @property
    def supported(self) -> bool:
        return all(promise.supported for promise in self.promises)

    @property
    def cautions(self) -> list[str]:
        results = self.results
        found = turned_away(results.answers, results.cohort)
        pairs = zip(self._names, results.answers.classes, strict=True)
        if never := [name for name, answers in pairs if not answers.count]:
            found.append(
                f"It never answered {joined(never, 'or')}, so look at the possible classes."
            )
        return [*found, "A class that is not among the possible ones is less likely, not absent."]

    @cached_property
    def _names(self) -> list[str]:
        return list(map(quoted, self.results.cohort.classes))

    @property
    def _promised_accuracy(self) -> float:
        answers = self.results.answers
        counts = [own.count for own in answers.classes]
        return round(float(np.average(answers.levels, weights=counts if any(counts) else None)), 3)

    def _of_chances(self) -> Promise:
        results, quality = self.results, self.results.quality
        subject = f"The chances of {results.rule}"
        if quality.skill is None or not any(own.auc for own in quality.classes):
            return Promise(False, f"{subject} cannot be judged: there are {TOO_FEW}.", [])
        standings = [
            "refuted" if faults else "confirmed" if _agrees(own) else TOO_FEW
            for own, faults in zip(quality.classes, self.calibration, strict=True)
        ]
        skill = f"(skill {quality.skill.value:z.2f})"
        if not self.discriminates:
            headline = f"{subject} tell the classes apart no better than guessing {skill}."
        elif self.wrong_chances:
            headline = f"{subject} rank the patients, but are {self.wrong_chances} {skill}."
        elif TOO_FEW in standings:
            headline = f"{subject} tell the classes apart {skill}, and none is shown to be wrong."
        else:
            headline = f"{subject} tell the classes apart {skill}, and agree with the outcomes."
        findings = [
            f"Skill: they remove {in_words(quality.skill)} of the log loss of giving everyone "
            f"the classes' shares.{self._beside_ridge()}",
            f"Agreement with the outcomes: {self._by_standing(standings)}.",
        ]
        return Promise(self.discriminates and not self.wrong_chances, headline, findings)

    def _beside_ridge(self) -> str:
        ridge, gain = self.results.ridge_quality, self.results.gains[0]
        if ridge is None or gain is None:
            return ""
        place = "ahead of" if gain.low > 0 else "behind" if gain.high < 0 else "level with"
        return (
            " A tuned multinomial ridge regression removes "
            f"{in_words(ridge.skill)}, so {self.results.rule} is {place} it: the difference is "
            f"{gain.value:+z.3f} ({gain.low:z.3f} to {gain.high:z.3f})."
        )

    def _of_answers(self) -> Promise:
        answers, cohort = self.results.answers, self.results.cohort
        overall, level = answers.overall, answers.threshold
        subject = f"At {'its thresholds' if level is None else f'threshold {level:g}'}, the answers"
        pairs = zip(self._names, answers.by_class, self.accuracies, strict=True)
        short = [n for n, (own, at), how in pairs if own.falls_short(at) and how == "inconclusive"]
        if self.wrong_answers:
            headline = f"{subject} break their promise for {self.wrong_answers}."
        elif overall.count < LEAST_ANSWERS:
            headline = f"{subject} cannot be judged: there are {TOO_FEW} ({overall.count})."
        elif overall.falls_short(self._promised_accuracy):
            headline = f"{subject} fall short of their promise, but chance could explain that."
        else:
            headline = f"{subject} keep their promise."
        right = (
            f", and {_percent(overall.accuracy)} of those were right" if overall.accuracy else ""
        )
        weighted = "" if cohort.sampling is None else " once weighted to the population"
        findings = [
            f"It answered {overall.count:,} of {len(cohort.labels):,} {unit_of(cohort)} "
            f"({overall.share.value:.0%}{weighted}){right}.",
            f"The threshold, by answer: {self._by_standing(self.accuracies)}.",
        ]
        if short:
            findings.append(f"It was missed for {joined(short)}, but chance could explain that.")
        return Promise(
            not self.wrong_answers and overall.count >= LEAST_ANSWERS, headline, findings
        )

    def _of_sets(self) -> Promise:
        sets, subject = self.results.sets, "The possible classes"
        if not (sets.coverage and sets.size) or self.coverage == TOO_FEW:
            return Promise(False, f"{subject} cannot be judged: there are {TOO_FEW}.", [])
        broken = [
            clause for about, clause in self.faults.items() if about in ("sets", "sensitivity")
        ]
        if self.coverage == "refuted":
            headline = f"{subject} break their promise: they hold the truth too seldom."
        elif broken:
            headline = f"{subject} break their promise: {broken[0]}."
        elif round(sets.coverage.value, 6) < sets.promised:
            headline = f"{subject} fall short of their promise, but chance could explain that."
        else:
            headline = f"{subject} keep their promise."
        findings = [
            f"They held the true class {_percent(sets.coverage)} of the time, against "
            f"{100 * sets.promised:g}%. There were {sets.size.value:.1f} of the "
            f"{len(self._names)} classes on average."
        ]
        if self.sensitivity:
            standings = self._by_standing(self.coverages)
            findings.append(f"The sensitivity of {self.sensitivity:g}, by class: {standings}.")
        elif self.lost_classes:
            findings.append(
                f"That is no promise for each class, and they held it less often for "
                f"{self.lost_classes}. To keep every class possible, state a sensitivity."
            )
        return Promise(not broken, headline, findings)

    def _by_standing(self, standings: Sequence[str]) -> str:
        if len(set(standings)) == 1:
            return f"{standings[0]} for every class"
        pairs = list(zip(self._names, standings, strict=True))
        return "; ".join(
            f"{standing} for {joined(name for name, its in pairs if its == standing)}"
            for standing in _STANDINGS
            if standing in standings
        )


def _agrees(quality: ClassQuality) -> bool:
    """With few patients, finding no fault is not yet agreement."""
    low, high = AGREEING_SLOPES
    return all(e and low <= e.low and e.high <= high for e in (quality.slope, quality.ratio))


def _percent(share: Estimate) -> str:
    return f"{share.value:.1%} ({share.low:.1%} to {share.high:.1%})"


def _right(answers: Answers) -> str:
    if answers.correct is None and answers.accuracy:
        return f"an estimated {answers.accuracy.value:.0%} of {answers.count:,} right"
    return f"{answers.correct:,} of {answers.count:,} right"
