"""The certified rule: thresholds proved on patients who took no part in any fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, take
from reticent.cohort.cohort import Cohort
from reticent.cohort.labelling.classes import LEAST_PATIENTS_PER_CLASS
from reticent.errors import DataError, StudyError, quoted
from reticent.model.decision import Decisions, decide
from reticent.model.policies import Certificate
from reticent.model.predictor import RawPredictions
from reticent.model.rules import Rule
from reticent.schemas.notices import Notice
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.training.results import FoldResult, decide_all
from reticent.training.splits import assign_folds
from reticent.uncertainty.certification import (
    CUTOFFS,
    Start,
    certify,
    choose_start,
    least_answers,
    patients_needed,
)
from reticent.wording.notices import model_notices

_HUNDREDTHS = [hundredths / 100 for hundredths in range(50, 100)]
# Needing more than this many times the patients rests on a lead in accuracy that is mostly noise.
_FURTHEST_FORECAST = 30


def set_aside(cohort: Cohort, study: Study) -> tuple[Cohort, Cohort]:
    """Return the rows to train on, and one row of each patient who is kept for the proof.

    The draw is simple, not stratified: the binomial test assumes independent patients. Of
    visits it is the first, since a patient who has the event sooner has fewer to draw from.
    """
    if cohort.sampling is not None:
        raise StudyError(
            "The certified rule proves nothing under sampling weights or a stated prevalence: its "
            "exact test needs patients who were drawn from the population as they came. Use "
            "--rule blend."
        )
    if cohort.outcome.bias and any(view.censoring_notices for view in cohort.by_horizon):
        raise StudyError(
            'The certified rule proves nothing with censoring = "drop": leaving out patients whose '
            'follow-up ended early makes answers look more often right. Use "weight".'
        )
    random = np.random.default_rng(study.seed)
    shuffled, one_each = random.permutation(len(cohort.labels)), _first_visits(cohort)
    if one_each is None:
        one_each = shuffled[np.unique(cohort.patients[shuffled], return_index=True)[1]]
    aside = np.sort(
        random.permutation(one_each)[: round(study.certification_share * len(one_each))]
    )
    training = cohort.take(~np.isin(cohort.patients, cohort.patients[aside]))
    for name, left in (
        each for view in training.by_horizon for each in view.class_patients.items()
    ):
        if left < LEAST_PATIENTS_PER_CLASS:
            raise DataError(
                f"The certified rule sets {len(aside):,} of {len(one_each):,} patients aside, "
                f"which leaves {left} of class {quoted(name)} to train on, and it takes "
                f"{LEAST_PATIENTS_PER_CLASS}. Lower certification_share, or use another rule."
            )
    return training, cohort.take(aside)


def _first_visits(cohort: Cohort) -> Ints | None:
    """Each patient's, if the rows are visits. Those from the records are in order of time."""
    if cohort.follow_up is None or cohort.follow_up.starts is None:
        return None
    order = np.argsort(cohort.follow_up.starts, kind="stable")
    return order[np.unique(cohort.patients[order], return_index=True)[1]]


@dataclass(frozen=True)
class Certifier:
    """The plan for the proof, fixed before any patient set aside is looked at."""

    rule: Rule
    thresholds: tuple[float, ...]
    starts: tuple[list[Start], ...]
    """For the negative and the positive class, at each threshold."""

    @classmethod
    def plan(
        cls,
        rule: Rule,
        fold_results: Sequence[FoldResult],
        training: Cohort,
        aside: int,
        stated: Thresholds,
    ) -> Self:
        """Choose where each sequence of tests starts, from the training rows' cross-validation.

        On a blend, no cut-off is looser than its threshold. Otherwise many safe patients would
        carry a risky one: nine in ten answers can be right though that one's own risk is 27%.
        """
        thresholds = tuple(sorted({*_HUNDREDTHS, *(level for level in stated if 0.5 < level < 1)}))
        is_chance = rule.policy.unproved.estimate == "chance"
        if (rows := _first_visits(training)) is None:
            rows = np.arange(len(training.labels))
        decisions = decide_all([replace(t, rule=_permissive(rule)) for t in fold_results], 0.0)
        calls = _calls(decisions, training, rows)
        starts = tuple(
            [
                choose_start(*of_class, len(rows), aside, level, level if is_chance else 0.0)
                for level in thresholds
            ]
            for of_class in calls
        )
        return cls(rule, thresholds, starts)

    def certify(self, raw: RawPredictions, aside: Cohort) -> Certificate:
        calls = _calls(decide(raw, _permissive(self.rule), 0.0), aside)
        negative, positive = (
            tuple(certify(*of_class, self.thresholds, starts))
            for of_class, starts in zip(calls, self.starts, strict=True)
        )
        return Certificate(len(aside.labels), self.thresholds, (negative, positive))

    def fold_results(self, aside: Cohort, raw: RawPredictions, study: Study) -> list[FoldResult]:
        """Test each fold of the patients set aside under a certificate made from the others."""
        folds = assign_folds(aside, study.folds, study.seed)
        return [
            FoldResult(
                np.flatnonzero(folds == fold),
                take(raw, folds == fold),
                self.rule.certified(
                    self.certify(take(raw, folds != fold), aside.take(folds != fold))
                ),
            )
            for fold in range(study.folds)
        ]

    def shortfalls(
        self, certificate: Certificate, aside: Cohort, stated: Thresholds, study: Study
    ) -> list[Notice]:
        """Say what could not be certified at the model's own thresholds, and what it would take."""
        lost = int((~_certain(aside)).sum())
        found = [
            model_notices.not_certified(
                name,
                stated[label],
                certificate.patients,
                self._outlook(label, stated[label], certificate.patients, study),
            )
            for label, name in enumerate(aside.classes)
            if not certificate.covers(label, stated[label])
        ]
        if len(found) > 1:
            found = [replace(found[0], message=" ".join(each.message for each in found))]
        return (
            [model_notices.censored_in_proof(lost, certificate.patients), *found] if lost else found
        )

    def _outlook(self, label: int, threshold: float, aside: int, study: Study) -> str:
        position = int(np.searchsorted(self.thresholds, threshold))
        if position == len(self.thresholds):
            return "No number of patients can certify that."
        tested = self.thresholds[position]
        needed = patients_needed(self.starts[label][position], tested)
        if needed is None or needed > _FURTHEST_FORECAST * max(aside, least_answers(tested)):
            return (
                "In training no cut-off looked clearly that accurate: it would take better "
                f"features, or many times the patients (at least {least_answers(tested)} such "
                "answers, all right)."
            )
        # The training rows can promise more than the test found, yet more patients are needed.
        cohort = max(needed, 1.5 * aside) / study.certification_share
        return f"It would take a cohort of roughly {int(float(f'{cohort:.2g}')):,} patients."


def _permissive(rule: Rule) -> Rule:
    """Answers all whom a certificate could, with the strictest cut-off met as their estimate."""
    return rule.certified(Certificate(0, CUTOFFS, (CUTOFFS, CUTOFFS)))


def _certain(cohort: Cohort) -> Bools:
    """Whose class is known, and owes nothing to where in its interval an onset was dated."""
    return cohort.known & ~cohort.observed.straddles(cohort.outcome.horizon or 0.0)


def _calls(
    decisions: Decisions, cohort: Cohort, among: Ints | slice = slice(None)
) -> list[tuple[Floats, Bools]]:
    """For each class, the scores of the patients called so, and whether each call is right.

    It counts as wrong unless the class is certain. The exact test then holds whyever a patient was
    censored, and whenever between two visits an onset came.
    """
    right = (_certain(cohort) & (cohort.labels == decisions.positive))[among]
    decisions = take(decisions, among)
    called = [decisions.answered & (decisions.positive == label) for label in (False, True)]
    return [(decisions.estimate[rows], right[rows]) for rows in called]
