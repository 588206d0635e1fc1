"""Dynamic conformal prediction in service: refit on the moving window, check, and publish.

docs/guides/refreshing.md describes the check that a new version must pass to be served.
"""

import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from reticent.arrays import Floats, Ints, Labels, take
from reticent.cohort.cohort import Cohort
from reticent.cohort.labelling.classes import LEAST_PATIENTS_PER_CLASS
from reticent.cohort.population import population_of
from reticent.cohort.subgroups import age_and_sex, grouping_of, split_by
from reticent.errors import HorizonError, StudyError, TooFewPatientsError, quoted
from reticent.evaluation.designs.overlap import TrainingRecord, find_overlap
from reticent.metrics.answers import count_sets
from reticent.metrics.ranking import auc
from reticent.metrics.survival import COMPETING
from reticent.model.decision import decide
from reticent.model.metadata import Metadata
from reticent.model.rules import VOTING_CERTIFIED
from reticent.model.trained import TrainedModel
from reticent.monitoring.sampling import ready_to_join, weighted
from reticent.monitoring.window import Rows, merge
from reticent.outcomes import Outcome, reported_outcome
from reticent.persistence.shadow import load_shadow, save_shadow
from reticent.persistence.site_secrets import opened
from reticent.persistence.storage import SavedModel, save_model
from reticent.persistence.versions import current_version
from reticent.schemas.models import Lineage
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.validation import AnswerCounts, Figures, Rate
from reticent.study.durations import in_window
from reticent.study.schema import Study
from reticent.text import fold
from reticent.training.parallel import Workers
from reticent.training.thresholds.validation import summarise
from reticent.training.train import train_model

LEAST_CHECKED = 30
LEAST_CHECKED_PER_CLASS = 3

_ACCURACY_MARGIN = 0.05
_BY_CHANCE = 0.1
_MOST_FROM_ELSEWHERE = 0.1


@dataclass(frozen=True)
class CheckResult:
    """How one version did on the patients of the check."""

    forced_accuracy: float
    auc: float
    """With several classes, the mean of each one's against the rest."""
    by_chance: float
    """The chance of so high an AUC from a model that knows nothing."""
    figures: Figures
    coverage: Rate | None
    """How often the possible classes held the truth, if there are several."""

    @classmethod
    def of(cls, model: TrainedModel, patients: Cohort, thresholds: Thresholds) -> Self:
        raw = model.predict_raw(patients.values, patients.histories)
        rule, labels = model.metadata.rule, patients.labels
        forced, decided = (
            decide(raw, rule.unproved(), 0.0),
            decide(raw, rule, thresholds, patients.values),
        )
        right = float(np.average(forced.called == labels, weights=patients.weights))
        figures = summarise(patients, decided, thresholds)
        if decided.possible is None or raw.blended is None:
            scores = np.where(forced.positive, 1, -1) * (2 + forced.estimate)
            return cls(right, *_ranking_of_two(scores, patients), figures, None)
        truth = labels, patients.patients, patients.classes
        sets = count_sets(decided.possible, *truth, patients.sampling)
        return cls(right, *ranking_of_several(raw.blended.chances, labels), figures, sets.coverage)

    def refuted(self, label: str) -> bool:
        return self.figures.classes[label].refutes(self.figures.thresholds[label])


def _ranking_of_two(scores: Floats, patients: Cohort) -> tuple[float, float]:
    from scipy.stats import mannwhitneyu

    labels = patients.labels
    ranks = mannwhitneyu(scores[labels], scores[~labels & patients.known], alternative="greater")
    return auc(scores, labels, patients.weights) or 0.0, float(ranks.pvalue)


def ranking_of_several(chances: Floats, labels: Labels) -> tuple[float, float]:
    """Return the classes' mean AUC against the rest, and its p-value if the labels were shuffled.

    It is a sum of one term for each patient and their label, so its variance over all shuffles is
    known, and it is nearly normal (Hoeffding's combinatorial limit theorem). No class is empty.
    """
    from scipy.stats import norm, rankdata

    count, classes = chances.shape
    sizes = np.bincount(labels, minlength=classes)
    terms = (rankdata(chances, axis=0) - (count + 1) / 2) / (classes * sizes * (count - sizes))
    gain = float(terms[np.arange(count), labels].sum())
    centred = terms - np.average(terms, axis=1, weights=sizes, keepdims=True)
    error = math.sqrt((centred**2 @ sizes).sum() / (count - 1))
    return 0.5 + gain, float(norm.sf(gain / error)) if error else 1.0


@dataclass(frozen=True)
class Check:
    patients: int
    current: CheckResult
    candidate: CheckResult
    failures: list[str]
    weighted: bool
    """Whether any were censored, or have sampling weights."""

    @property
    def summary(self) -> str:
        new, old = self.candidate, self.current
        common = new.figures.threshold
        level = "their own thresholds" if common is None else f"{common:g}"
        sets = ""
        if new.coverage and old.coverage:
            sets = (
                f"; the true class possible {new.coverage.count} times in {new.coverage.total} "
                f"against {old.coverage.count} in {old.coverage.total}"
            )
        return (
            f"On {self.patients} recent patients, new against old: forced answers right "
            f"{new.forced_accuracy:.1%} against {old.forced_accuracy:.1%}; AUC {new.auc:.3f} "
            f"against {old.auc:.3f}; answers at {level} right {self._records}{sets}."
        )

    @property
    def _records(self) -> str:
        new, old = self.candidate.figures.overall, self.current.figures.overall
        if self.weighted:
            return f"in {_estimated(new)} against {_estimated(old)}"
        return f"{new.correct} times in {new.answered} against {old.correct} in {old.answered}"


def _estimated(answers: AnswerCounts) -> str:
    if answers.accuracy is None:
        return f"an unknown share of {answers.answered}"
    return f"an estimated {answers.accuracy:.1%} of {answers.answered}"


def check_successor(current: TrainedModel, candidate: TrainedModel, patients: Cohort) -> Check:
    """Compare the two on patients whom neither was fitted on, one row each."""
    # Cut-offs for a sensitivity or a specificity belong to the risks that they were chosen from.
    chosen = any(candidate.metadata.study.targets) and not candidate.metadata.rule.policy.sets
    old, new = (
        CheckResult.of(model, patients, (model if chosen else candidate).metadata.thresholds)
        for model in (current, candidate)
    )
    failures = []
    if not new.by_chance <= _BY_CHANCE:
        failures.append("it ranks patients no better than chance might")
    if round(old.forced_accuracy - new.forced_accuracy, 9) > _ACCURACY_MARGIN:
        failures.append(f"its forced answers are over {_ACCURACY_MARGIN:.0%} less often right")
    for label in patients.classes:
        ours, theirs = new.figures.classes[label], old.figures.classes[label]
        # The paper's rules never reach a threshold, so falling short alone cannot fail a version.
        if new.refuted(label) and (ours.accuracy or 0) < (theirs.accuracy or 1) - _ACCURACY_MARGIN:
            failures.append(f"its {quoted(label)} answers are refuted, and worse than before")
    if new.coverage and old.coverage:
        refuted = (new.coverage.high or 1) < min(new.figures.thresholds.values())
        if refuted and (new.coverage.value or 0) < (old.coverage.value or 1) - _ACCURACY_MARGIN:
            failures.append("its possible classes miss the truth too often, and more than before")
    # Going quiet is the right response to a change that has made the old answers wrong.
    sound = not any(map(old.refuted, patients.classes))
    lost = old.figures.overall.correct - new.figures.overall.correct
    if sound and lost > max(old.figures.overall.correct / 2, len(patients.labels) / 10):
        failures.append("it gives fewer than half as many right answers")
    return Check(len(patients.labels), old, new, failures, patients.weights is not None)


@dataclass(frozen=True)
class Refreshed:
    status: Literal["published", "shadowed", "rejected", "waiting", "up_to_date", "held"]
    message: str
    version: str
    """The one that is served now."""


def refresh(
    folder: Path,
    current: SavedModel,
    study: Study,
    parts: list[Rows],
    workers: Workers,
    *,
    shadow: bool = False,
) -> Refreshed:
    """Fit a successor on the window of these rows, less the newest patients, who then judge it."""
    metadata = current.model.metadata
    if current.model.has_estimator:
        raise StudyError(
            "A saved estimator cannot be fitted again, so this model cannot be refreshed. Train it "
            "anew in Python, or use reticent recalibrate."
        )
    rows, fitted = merge(ready_to_join(parts), metadata.fitted_on)
    rows = take(rows, in_window(rows.times, None))
    outcome = reported_outcome(study, metadata.classes)
    waiting = load_shadow(folder) if shadow else None
    made = [saved.model.metadata for saved in (current, waiting) if saved]
    if any(m.lineage and opened(m.lineage.basis) == _digest(rows, study, outcome, m) for m in made):
        return Refreshed("up_to_date", "No outcome has come in or changed.", current.version)
    fitted = np.union1d(fitted, _known_by_values(weighted(rows, outcome), current, study))
    unseen = _new_patients(rows, fitted, metadata)
    unseen = unseen[outcome.checkable_rows(rows.times, rows.follow_up)[unseen]]
    # At least half of the new patients must enter the window, or there is little to refresh.
    checked = min(study.refresh.check, len(unseen) // 2)
    if checked < LEAST_CHECKED:
        message = (
            f"A refresh needs {2 * LEAST_CHECKED} recent patients whose outcome is due and known, "
            f"and whom the current version was not fitted on. There are {len(unseen)}."
        )
        return Refreshed("waiting", message, current.version)
    recent = take(rows, unseen[-checked:])
    rest = take(rows, ~np.isin(rows.keys, recent.keys))
    window = take(rest, in_window(rest.times, study.refresh.window))
    # A model that left censored patients out still does, and must go on saying so.
    notices = tuple(filter(None, [metadata.overstates]))
    training, checking = (
        weighted(part, outcome).as_cohort(current, study) for part in (window, recent)
    )
    training = _with_groups(replace(training, notices=notices), metadata, study)
    for part, name, least in (
        *((view, "window", LEAST_PATIENTS_PER_CLASS) for view in training.by_horizon),
        (checking, "check", LEAST_CHECKED_PER_CLASS),
    ):
        try:
            if not part.known.all():
                part.require_follow_up()
        except HorizonError as error:
            return Refreshed(
                "waiting", f"The {name} needs later contacts. {error}", current.version
            )
        rarest, fewest = min(part.class_patients.items(), key=lambda each: each[1])
        if fewest < least:
            which = "one" if outcome.positive_class else quoted(rarest)
            message = (
                f"The {name} needs {least} patients of each class, and has {fewest} of {which}. If "
                f"that class is rare, raise {name} in the study's [refresh]."
            )
            return Refreshed("waiting", message, current.version)

    competes = metadata.incidence and metadata.incidence.competing is not None
    if competes and COMPETING not in training.observed.endings:
        message = "The window has no competing event, so their risk would be lost. Report them."
        return Refreshed("waiting", message, current.version)
    # A proof that rests on voting pairs keeps them: an unattended refresh must not change methods.
    policy = metadata.rule.policy
    rule = VOTING_CERTIFIED if policy.proof and policy.decides_by == "votes" else None
    try:
        candidate = train_model(training, study, workers, rule)
    except TooFewPatientsError as error:
        message = f"The window is too small. {error} Raise window in the study's [refresh]."
        return Refreshed("waiting", message, current.version)
    check = check_successor(current.model, candidate, checking)
    summary = f"Fitted on {len(window.keys)} rows. {check.summary}"
    if metadata.unopened:
        summary += " The version before may have been fitted on the patients of that check."
    if check.failures:
        message = f"{summary} The new version fails the check: {'; '.join(check.failures)}."
        return Refreshed("rejected", message, current.version)
    if metadata.is_recalibrated:
        summary += " It replaces the recalibration."
    if metadata.history and not candidate.metadata.history:
        summary += " It no longer uses earlier visits."
    if (served := current_version(folder)) != current.version:
        return Refreshed("held", "The current version changed during the refresh.", served)
    basis = _digest(rows, study, outcome, candidate.metadata)
    lineage = Lineage(parent=current.version, basis=basis, check=check.summary)
    changes: dict[str, object] = {"lineage": lineage, "followed_until": None}
    if study.prevalence:  # which is the table's alone, and the records have had their say
        changes["population"] = population_of(
            training, study.model_copy(update={"prevalence": None})
        )
    candidate = replace(candidate, metadata=candidate.metadata.model_copy(update=changes))
    if shadow:
        version = save_shadow(candidate, folder).version
        return Refreshed("shadowed", f"{summary} It is the shadow, {version}.", current.version)
    return Refreshed("published", summary, save_model(candidate, folder).version)


def undoes_shift(table: Rows, current: SavedModel, study: Study) -> bool:
    """Whether a table that was named as the site's holds the patients from before the shift."""
    if not current.model.metadata.is_shifted:
        return False
    return len(_known_by_values(table, current, study)) > _MOST_FROM_ELSEWHERE * len(table.keys)


def held_for_site(current: SavedModel) -> Refreshed:
    message = (
        "The model was recalibrated for a site, and refitting it on its first table would "
        "undo that. Name the site's own table, or pass --records-only."
    )
    return Refreshed("held", message, current.version)


def held_for_secret(current: SavedModel) -> Refreshed:
    message = (
        "Without the model's secret, nobody in its table can be told from a new patient. Bring "
        "the secret here, name a table of this site's own patients, or pass --records-only."
    )
    return Refreshed("held", message, current.version)


def _with_groups(cohort: Cohort, metadata: Metadata, study: Study) -> Cohort:
    """The model's own groups. One that was saved without any gets them as in training."""
    groupings, names = metadata.groupings, [column.name for column in cohort.columns]
    if not groupings:
        wanted = set(map(fold, study.subgroups or age_and_sex(names)))
        features = zip(cohort.columns, cohort.values.T, strict=True)
        groupings = tuple(grouping_of(c, cells) for c, cells in features if fold(c.name) in wanted)
    subgroups = split_by(groupings, cohort.columns, cohort.values)
    declared = bool(study.subgroups)
    return replace(cohort, subgroups=subgroups, groupings=groupings, declares_groups=declared)


def _known_by_values(rows: Rows, current: SavedModel, study: Study) -> Ints:
    """The keys of patients who were fitted on, and may have been given other ids since."""
    if not len(rows.keys):
        return rows.keys
    record = TrainingRecord.of_model(current.model)
    return rows.keys[find_overlap(record, rows.as_cohort(current, study), None).rows]


def _new_patients(rows: Rows, fitted: Ints, metadata: Metadata) -> Ints:
    """Return each new patient's first row, in order. Their last would favour those who convert."""
    keys, starts = rows.keys, rows.follow_up.starts
    # A table without dates may list a patient's visits in any order.
    order = np.arange(len(keys)) if starts is None else starts.argsort(kind="stable")
    patients, places = np.unique(keys[order], return_index=True)
    new = ~np.isin(patients, fitted)
    if metadata.lineage and metadata.study.refresh.window and not new.all():
        # Those who have left the window were not fitted on either, and are anything but new.
        lasts = len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]
        new &= lasts > lasts[~new].min()
    return np.sort(order[places[new]])


def _digest(rows: Rows, study: Study, outcome: Outcome, made: Metadata) -> str:
    """Of what a version was ``made`` from. Histories count only if it uses them."""
    settings = (study.refresh.window, study.refresh.check, study.tune)
    digest = hashlib.sha256(repr(settings).encode())
    follow_up = rows.follow_up
    # Plain classes keep the digest that they had in format 1.
    times = (follow_up.years, follow_up.endings) if outcome.times_matter(follow_up) else ()
    values, labels = np.nan_to_num(rows.values, nan=np.inf), outcome.labels(follow_up)
    for array in (values, labels, rows.keys, *times):
        digest.update(array.tobytes())
    if follow_up.weights is not None:
        digest.update(np.nan_to_num(follow_up.weights).round(9).tobytes())
    if made.history and rows.histories is not None:
        used = np.flatnonzero([column.name in made.history.features for column in made.columns])
        visits = rows.histories.measurements(used, made.history.look_back)
        for measured in (rows.histories.known, *visits):
            digest.update(np.nan_to_num(measured, nan=np.inf).tobytes())
    return digest.hexdigest()
