"""A new version of a model for another site, with its figures there before and after.

Its risks and thresholds are fitted to that site. No classifier is refitted.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reticent.arrays import Floats, Ints, effective, logit, take
from reticent.classifiers import fitting
from reticent.cohort.cohort import Cohort
from reticent.cohort.keys import keys_of_ids, keys_of_rows, pack_keys, with_keys
from reticent.cohort.population import population_of
from reticent.errors import DataError, ModelError, StudyError, TooFewPatientsError, quoted
from reticent.evaluation.findings import ENOUGH_OF_A_CLASS
from reticent.evaluation.measures.differences import exchanged_classes, ranking_of, reversed_classes
from reticent.evaluation.measures.resampling import widening
from reticent.evaluation.runs import Source, read_other
from reticent.metrics.logistic import fit_logistic
from reticent.metrics.multinomial import fit_line
from reticent.metrics.ranking import auc
from reticent.model.blend.several import ClassBlend
from reticent.model.decision import Decisions, decide
from reticent.model.metadata import Metadata
from reticent.model.predictor import HorizonPredictor, Predictor, RawPredictions
from reticent.model.references import observe
from reticent.model.trained import TrainedModel
from reticent.outcomes import keeping_censored
from reticent.schemas.models import Lineage, LocalFigures, Recalibrated
from reticent.schemas.notices import Notice
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.training.fit import certified, with_cutoffs
from reticent.training.notices import validation_notices
from reticent.training.results import FitResult, FoldResult, decide_all
from reticent.training.splits import assign_folds
from reticent.training.thresholds.certification import set_aside
from reticent.training.thresholds.cutoffs import patients_needed
from reticent.training.thresholds.groups import with_group_sets
from reticent.training.thresholds.validation import summarise
from reticent.training.train import validated
from reticent.uncertainty.conformal import WithinClasses
from reticent.wording.notices import model_notices

MOST_DECLINED = 0.1
_LEAST_OF_A_CLASS = 20  # with fewer, the error of the new level rivals what it would mend
_LEAST_HARM = 0.005  # in Brier score; less is the noise of cross-validation
_UNCALIBRATED = ("dpe", "dcp")


def recalibrate(
    model: TrainedModel,
    source: Source,
    settings: Mapping[str, Any],
    *,
    ignore_include: Collection[str] = (),
    version: str | None = None,
) -> TrainedModel:
    """``settings`` are the study's keys in which the table differs from the training table."""
    other = read_other(model, source, settings, ignore_include)
    cohort = other.cohort
    if len(cohort.by_horizon) != len(model.by_horizon):
        raise StudyError("The model has several horizons, so the table needs --follow-up.")
    results, kept = recalibrate_horizons(model, cohort)
    _require_ranking(model, results[0].predictor, cohort, stated="positive" in settings)
    notices = [model_notices.RECALIBRATION_NO_BETTER] if kept else []
    if predictor := results[0].predictor.recalibrate_competing(cohort):
        results = [replace(each, predictor=predictor.at(n)) for n, each in enumerate(results)]
    else:
        notices.append(model_notices.COMPETING_NOT_RECALIBRATED)
    described = [
        _describe(before, result, view, other.study, version, notices)
        for before, result, view in zip(model.by_horizon, results, cohort.by_horizon, strict=True)
    ]
    keys = keys_of_rows(cohort.values) if other.ids is None else keys_of_ids(other.ids)
    if model.metadata.unopened and not model.metadata.fitted_on:  # it is another site's model
        fitted_on = pack_keys(keys, cohort.values)
    else:
        fitted_on = with_keys(model.metadata.fitted_on, keys, cohort.values)
    known = {"fitted_on": fitted_on, "followed_until": None}
    first, *others = (metadata.model_copy(update=known) for metadata in described)
    return TrainedModel(first.model_copy(update={"others": tuple(others)}), results[0].predictor)


def _require_ranking(
    before: TrainedModel, after: Predictor, cohort: Cohort, *, stated: bool
) -> None:
    """Where the model does not rank, the new risks would be all alike, or in reverse order.

    If the event's code was ``stated``, a mere doubt about the codes is settled.
    """
    if (ranking := ranking_of(before, cohort)) is None:
        return
    old, new = (
        each.scores(cohort.values, cohort.histories, quickly=True)[1]
        for each in (before.predictor, after)
    )
    together = np.vdot(old - old.mean(axis=0), new - new.mean(axis=0))
    reverses = ranking.found.value < 0.5 and together < 0
    if not (ranking.fails or reverses or (ranking.looks_swapped and not stated)):
        return
    if ranking.between:
        cause = exchanged_classes(ranking)
    elif ranking.swapped and ranking.looks_swapped:
        cause = (
            f"With the outcome's two codes exchanged it does (AUC {ranking.swapped.value:.2f}), so "
            "the table probably codes them the other way. If so, name the table's own code for "
            "the event with --positive."
        )
    else:
        cause = (
            f"{reversed_classes(cohort)} If the table is right, collect more patients, or train "
            "a model on this site's."
        )
    raise DataError(
        f"The model does not rank these patients (AUC {ranking.found.value:.2f}), which "
        f"recalibrating cannot mend. {cause}"
    )


def _describe(
    before: TrainedModel,
    result: FitResult,
    cohort: Cohort,
    site: Study,
    version: str | None,
    shared: list[Notice],
) -> Metadata:
    old, tested = before.metadata, result.tested
    then = decide(
        before.predict_raw(tested.values, tested.histories), old.rule, old.thresholds, tested.values
    )
    now = decide_all(result.fold_results, result.thresholds)
    figures = Recalibrated(
        cohort.patient_count,
        _figures(tested, then, old.thresholds),
        _figures(tested, now, result.thresholds),
    )
    # With times, its risks now count every patient, whatever training did.
    study = keeping_censored(old.study) if cohort.outcome.dates_events else old.study
    lineage = Lineage(parent=version, basis="", check=_in_words(figures)) if version else None
    # A refresh reads the site's table by these. A study with follow-up can hold no prevalence.
    prevalence = None if study.follow_up or study.visits else site.prevalence
    sampling = {"prevalence": prevalence, "sample_weight": site.sample_weight}
    changes = {
        "study": study.model_copy(update=sampling),
        "population": population_of(cohort, site),
        "groupings": cohort.groupings,
        "recalibration": figures,
        "lineage": lineage,
        "equations": (),
    }
    model = TrainedModel(
        old.model_copy(update=changes | validated(result) | {"others": ()}), result.predictor
    )
    notices = (
        *(each for each in old.notices if each.column),  # the doubts about its features stand
        *(
            each
            for each in cohort.notices
            if each.code not in ("censored", "rarely_followed", "late_visits")
        ),
        *cohort.censoring_notices,
        *_cautions(cohort, figures, now),
        *shared,
        *validation_notices(cohort, model.metadata, result),
    )
    references = observe(model, [each.features for each in old.references])
    return model.metadata.model_copy(
        update={"notices": tuple(dict.fromkeys(notices)), "references": references}
    )


def _figures(cohort: Cohort, decisions: Decisions, thresholds: Thresholds) -> LocalFigures:
    answers = summarise(cohort, decisions, thresholds)
    if decisions.chances is not None:
        return LocalFigures(None, None, *_of_chances(decisions.chances, cohort), answers)
    weights = cohort.row_weights
    rows = ~np.isnan(decisions.risk[:, 0]) & (weights > 0)
    risks, labels, weights = decisions.risk[rows, 0], cohort.labels[rows], weights[rows]
    if (area := auc(risks, labels, weights)) is None:
        return LocalFigures(None, None, None, None, None, answers)
    design = np.column_stack([logit(risks), np.ones(len(risks))])
    slope = float(fit_logistic(design, labels.astype(np.float64), counts=weights)[0])
    predicted, observed, brier = (
        float(np.average(each, weights=weights))
        for each in (risks, labels, np.square(risks - labels))
    )
    return LocalFigures(predicted, observed, slope, brier, area, answers)


def _of_chances(chances: Floats, cohort: Cohort) -> tuple[float, float, float]:
    """The slope that all classes share, the Brier score summed over them, and their mean AUC."""
    rows = ~np.isnan(chances[:, 0])
    chances, truth = chances[rows], np.eye(len(cohort.classes))[cohort.labels[rows]]
    weights = cohort.row_weights[rows]
    slope, _ = fit_line(np.log(chances), truth, weights)
    areas = (auc(each, own > 0, weights) for each, own in zip(chances.T, truth.T, strict=True))
    brier = np.average(np.square(chances - truth).sum(axis=1), weights=weights)
    return slope, float(brier), float(np.mean([area for area in areas if area is not None]))


def _in_words(figures: Recalibrated) -> str:
    before, after = figures.before, figures.after
    on = f"Recalibrated on {figures.patients:,} patients."
    if before.brier is None or after.brier is None:
        return on
    if before.predicted is None:
        return f"{on} Their Brier score went from {before.brier:.3f} to {after.brier:.3f}."
    return (
        f"{on} Their mean risk went from {before.predicted:.1%} to {after.predicted:.1%}, and "
        f"{after.observed:.1%} had the outcome."
    )


def _cautions(cohort: Cohort, figures: Recalibrated, decisions: Decisions) -> Iterator[Notice]:
    name, fewest = min(cohort.class_patients.items(), key=lambda each: each[1])
    if fewest < ENOUGH_OF_A_CLASS:
        share = np.average(cohort.labels == cohort.classes.index(name), weights=cohort.weights)
        firsts = np.unique(cohort.patients[cohort.known], return_index=True)[1]
        sampling = take(take(cohort.sampling, cohort.known), firsts)
        known = len(firsts) if sampling is None else effective(sampling).sum()
        reach = 1.645 * float(np.sqrt(share * (1 - share) / known))
        yield model_notices.few_to_recalibrate(name, fewest, ENOUGH_OF_A_CLASS, reach)
    unanswered = figures.after.answers.unanswered
    declined = (unanswered["missing_data"] + unanswered["atypical_patient"]) / len(decisions.reason)
    if declined > MOST_DECLINED:
        yield model_notices.site_unlike_cohort(declined)


def recalibrate_horizons(model: TrainedModel, cohort: Cohort) -> tuple[list[FitResult], bool]:
    """Return a result for each horizon, and whether the model's risks were kept for being better.

    A result's folds were calibrated without their own patients.
    """
    study, views = model.metadata.study, model.by_horizon
    _check_calibrates(model)
    training, aside = (
        set_aside(cohort, study) if model.metadata.rule.policy.proof else (cohort, None)
    )
    folds = assign_folds(training, study.folds, study.seed)
    tests = [np.flatnonzero(folds == fold) for fold in range(study.folds)]
    least = _LEAST_OF_A_CLASS
    if model.metadata.rule.policy.sets and study.sensitivity:
        least = max(least, patients_needed(study.sensitivity))
    final = _recalibrated(model.predictor, training, study, least)
    rests = [training.take(folds != n) for n in range(len(tests))]
    others = [_recalibrated(model.predictor, rest, study) for rest in rests]
    if kept := _fits_better(model.predictor, others, tests, training):
        final, *others = (_unchanged(model.predictor, each) for each in (training, *rests))
    results = []
    for position, (before, view) in enumerate(zip(views, training.by_horizon, strict=False)):
        answering = (None,) * len(view.classes)
        rule = replace(before.metadata.rule.unproved(), withheld_from=answering, groups=None)
        stated = before.metadata.thresholds
        held_out = [
            FoldResult(rows, _predict(other.at(position), view, rows), rule)
            for other, rows in zip(others, tests, strict=True)
        ]
        result = FitResult(final.at(position), rule, stated, {}, view, held_out, 0)
        if model.metadata.history:
            blind = [
                FoldResult(rows, other.at(position).predict_raw(view.values[rows]), rule)
                for other, rows in zip(others, tests, strict=True)
            ]
            result = replace(result, without_history=blind)
        if aside:
            result = certified(result, aside.by_horizon[position], study)
        elif rule.policy.cutoffs and any(study.targets):
            result = with_cutoffs(result, study.targets, stated)
        elif rule.policy.sets and study.sensitivity:
            result = with_group_sets(result, study.sensitivity)
        results.append(result)
    return results, kept


def _unchanged(predictor: Predictor, cohort: Cohort) -> Predictor:
    """The same risks. A sensitivity of several classes must still be met among the site's own."""
    if not isinstance(predictor, ClassBlend):
        return predictor
    chances = _risks(predictor, cohort, slice(None))
    rows = ~np.isnan(chances[:, 0])
    truth = cohort.labels[rows], cohort.patients[rows]
    ranked = WithinClasses.fit(chances[rows], *truth, take(cohort.sampling, rows))
    return replace(predictor, conformal=ranked)


def _fits_better(
    original: Predictor, others: Sequence[Predictor], tests: Sequence[Ints], cohort: Cohort
) -> bool:
    """Whether the model's own risks beat the folds' new ones, and are right on average too."""
    harms = []
    for position, view in enumerate(cohort.by_horizon):
        old = _risks(original.at(position), view, slice(None))
        new = np.empty_like(old)
        for other, rows in zip(others, tests, strict=True):
            new[rows] = _risks(other.at(position), view, rows)
        given = ~np.isnan(old + new).any(axis=1)
        old, new, weights = old[given].T, new[given].T, view.row_weights[given]
        truth = np.array([contrast.labels[given] for contrast in view.contrasts])
        for risks, labels in zip(old, truth, strict=True):
            errors = weights * (labels - risks)
            of_patients = np.bincount(view.patients[given], errors)
            shared = np.maximum(of_patients @ of_patients - errors @ errors, 0)  # within patients
            expected = np.square(weights) @ (risks * (1 - risks))
            # Where rows were sampled by their outcome, their risks do not give their variance.
            by_chance = np.sqrt((expected if view.sampling is None else errors @ errors) + shared)
            if not weights.any() or abs(errors.sum()) > 2 * widening(len(truth)) * by_chance:
                return False
        # Over several classes every error counts twice, and in one risk only once.
        harm = (np.square(new - truth) - np.square(old - truth)).sum(axis=0) / min(len(truth), 2)
        harms.append(np.average(harm, weights=weights))
    return bool(np.mean(harms) > _LEAST_HARM)


def _predict(predictor: Predictor, cohort: Cohort, rows: Ints | slice) -> RawPredictions:
    return predictor.predict_raw(cohort.values[rows], take(cohort.histories, rows))


def _risks(predictor: Predictor, cohort: Cohort, rows: Ints | slice) -> Floats:
    """Return (n, contrasts), with NaN where a guard objects or no pair gives a risk."""
    raw = _predict(predictor, cohort, rows)
    risks = raw.risk(predictor.current.risk_pairs)[:, :1]
    if raw.blended and len(cohort.classes) > 2:
        risks = raw.blended.chances
    return np.where((raw.lacks_data | raw.atypical)[:, None], np.nan, risks)


def _check_calibrates(model: TrainedModel) -> None:
    if model.predictor.refits:
        raise ModelError(
            "A transductive model refits on its training patients for every answer, so it cannot "
            "be recalibrated. Train with the cross framework."
        )
    if all(pair.method in _UNCALIBRATED for pair in model.metadata.rule.pairs):
        raise ModelError(
            "This model's methods use the classifiers' own word, so there is nothing to "
            "recalibrate. Train with the rule blend, or with a method such as venn_abers."
        )


def _recalibrated(predictor: Predictor, cohort: Cohort, study: Study, least: int = 1) -> Predictor:
    def recalibrated(one: HorizonPredictor, position: int) -> HorizonPredictor:
        # Only those whom it would give a risk: the others' scores say nothing of anyone's answer.
        view = cohort.by_horizon[position]
        raw = one.predict_raw(view.values, view.histories)
        usual = view.take(~(raw.lacks_data | raw.atypical))
        _require(usual, view, least)
        with fitting():
            return one.recalibrated(usual, study)

    return predictor.map(recalibrated)


def _require(usual: Cohort, cohort: Cohort, least: int) -> None:
    name, fewest = min(usual.class_patients.items(), key=lambda each: each[1])
    if fewest < least:
        declined = len(cohort.labels) - len(usual.labels)
        why = f" The model declines {declined:,} rows as atypical or too little known."
        needed = f"{_LEAST_OF_A_CLASS} of each class, and 100 to do it well"
        if least > _LEAST_OF_A_CLASS:
            needed = f"{least:,} of each class to meet the model's sensitivity"
        raise TooFewPatientsError(
            f"There are too few patients to recalibrate on: {fewest} of class {quoted(name)}. It "
            f"takes {needed}." + (why if declined else "")
        )
