"""Fitting a study's own score, equation and estimator, like any other classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from reticent.arrays import Floats, effective
from reticent.classifiers import MarginScorer
from reticent.classifiers.custom import CUSTOM_CLASSIFIERS, EQUATION, SCORE, ScoreCurve
from reticent.classifiers.estimator import Field, FittedEstimator, Inputs, picks_columns
from reticent.classifiers.logistic import Hyperplane
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.errors import DataError, StudyError, listed, quoted
from reticent.metrics.ranking import auc
from reticent.model.rules import parse_rule
from reticent.schemas.features import Column
from reticent.schemas.notices import Notice
from reticent.study.schema import PublishedEquation, Study
from reticent.text import fold, fold_value
from reticent.uncertainty import METHODS, Shiftable
from reticent.wording.notices import model_notices

_CLEARLY = 2.5  # standard errors, which a useless equation passes in under 1% of cohorts


def check_custom(study: Study, cohort: Cohort) -> None:
    """Refuse before any fit a custom model that the rule would not use, or that cannot be read."""
    rule, given = parse_rule(study.rule), study.custom_classifiers
    if given and len(cohort.classes) > 2:
        raise StudyError(
            f"The study's {given[0]} gives the chance of one class, and the outcome has "
            f"{len(cohort.classes)}. Name that class with --positive, or leave the {given[0]} out."
        )
    columns = cohort.columns
    for name in CUSTOM_CLASSIFIERS:
        if name in rule.classifiers and name not in given:
            raise StudyError(f"The rule pairs {name} with a method, but the study gives no {name}.")
        if name in given and rule.policy.decides_by == "votes" and name not in rule.classifiers:
            raise StudyError(
                f"The rule {rule.name} would not use the study's {name}. Use the rule blend, or "
                f"pair it with a method, as in {name}:venn_abers."
            )
    if given and study.framework == "transductive":
        raise StudyError(f"The transductive framework cannot refit your {given[0]}. Use cross.")
    if study.score and columns[_position(study.score, columns)].type != "numeric":
        raise StudyError(
            f"The score {quoted(study.score)} must hold numbers, and holds categories."
        )
    if study.equation:
        _terms(study.equation, columns)


def fit_custom(
    name: str, study: Study, cohort: Cohort, encoder: Encoder, rows: Floats
) -> MarginScorer:
    """``rows`` are the cohort's, encoded and without gaps."""
    if name == EQUATION:
        assert study.equation
        return _as_published(study.equation, encoder, cohort.columns)
    if not encoder.varies.any():
        raise DataError(f"No feature varies, so the study's {name} has nothing to work with.")
    if name == SCORE:
        assert study.score
        centres, scales = encoder.centres[encoder.varies], encoder.scales[encoder.varies]
        # A score that never varies has no column, and so gets the base rate from a column of zeros.
        is_score = encoder.encoded_features == _position(study.score, cohort.columns)
        sampled, shift = cohort.as_sampled()
        counts, at = effective(sampled.row_weights), int(is_score.argmax())
        curve = ScoreCurve.fit(rows * is_score, cohort.labels, counts, at, centres[at], scales[at])
        return curve if shift is None else replace(curve, intercept=curve.intercept + float(shift))
    if _is_calibrated(name, study):  # so the level of its scores is of no account
        cohort = cohort.as_sampled()[0]
    inputs = _inputs(encoder, cohort, named=picks_columns(study.estimator))
    weights = cohort.effective_weights
    return FittedEstimator.fit(study.estimator, inputs, rows, cohort.labels, weights, study.seed)


def _is_calibrated(name: str, study: Study) -> bool:
    methods = [pair.method for pair in parse_rule(study.rule).pairs if pair.classifier == name]
    return all(issubclass(METHODS[method].calibrator, Shiftable) for method in methods)


def custom_notices(study: Study, cohort: Cohort) -> list[Notice]:
    """Stop if the equation clearly ranks backwards: it or the outcome is the wrong way up."""
    if not study.equation:
        return []
    check_custom(study, cohort)
    encoder = Encoder.fit(cohort.values, cohort.columns)
    published = _as_published(study.equation, encoder, cohort.columns)
    area = auc(published.margins(encoder.encode(cohort.values)[0]), cohort.labels, cohort.weights)
    if area is None or area >= 0.5:
        return []
    by_chance = np.sqrt(sum(1 / (12 * size) for size in class_sizes(cohort)))
    if area < 0.5 - _CLEARLY * by_chance:
        raise StudyError(
            f"The study's equation ranks these patients backwards (AUC {area:.2f}). It must give "
            f"the log-odds of {quoted(cohort.outcome.positive)}. Correct its signs, or name the "
            "other class with --positive, or take [equation] out of the study."
        )
    return [model_notices.equation_reversed(cohort.outcome.positive, area)]


def class_sizes(cohort: Cohort) -> list[float]:
    """How many patients of equal weight each class is worth."""
    return [
        min(patients, float(effective(cohort.row_weights[cohort.labels == label]).sum()))
        for label, patients in enumerate(cohort.class_patients.values())
    ]


def _position(name: str, columns: Sequence[Column]) -> int:
    return [fold(column.name) for column in columns].index(fold(name))


def _inputs(encoder: Encoder, cohort: Cohort, *, named: bool) -> Inputs:
    """Every feature, in the table's order, since an estimator may pick its columns by position.

    One that this fit's encoder leaves out, as constant or not selected, is held at its mean.
    """
    whole = Encoder.fit(cohort.values, cohort.columns)
    order = whole.sources.argsort(kind="stable")
    encoded = whole.varies & encoder.used[whole.sources]
    sources, scales = (encoded.cumsum() - 1).clip(0), whole.scales * encoded
    fields = []
    for position, column in enumerate(cohort.columns if named else ()):
        places = np.flatnonzero(whole.sources[order] == position)
        names = [column.categories[level] for level in whole.levels[order][places] if level >= 0]
        if len(column.categories) == 2:
            names += [name for name in column.categories if name not in names]
        fields.append(Field(column.name, places, tuple(names)))
    return Inputs(sources[order], whole.centres[order], scales[order], tuple(fields))


def _as_published(
    equation: PublishedEquation, encoder: Encoder, columns: Sequence[Column]
) -> Hyperplane:
    """Restate the equation for encoded rows."""
    slopes, intercept = np.zeros(len(encoder.sources)), equation.intercept
    for position, term in _terms(equation, columns).items():
        encoded = encoder.sources == position
        if columns[position].type == "numeric":
            slopes[encoded] = term
        else:  # of two categories, only one has a column
            base = float(np.delete(term, encoder.levels[encoded]).sum())
            slopes[encoded], intercept = term[encoder.levels[encoded]] - base, intercept + base
    weights = (slopes * encoder.scales)[encoder.varies]
    return Hyperplane(
        weights if len(weights) else np.zeros(1), float(intercept + slopes @ encoder.centres)
    )


def _terms(equation: PublishedEquation, columns: Sequence[Column]) -> dict[int, Floats]:
    """By feature, a number's coefficient or each category's."""
    terms = {}
    for name, given in equation.coefficients.items():
        column = columns[position := _position(name, columns)]
        if position in terms:
            raise StudyError(f"The equation names {quoted(name)} twice.")
        if column.type == "numeric" and isinstance(given, Mapping):
            raise StudyError(
                f"The equation gives categories of {quoted(name)}, which holds numbers. Give it "
                "one coefficient, or list it under categorical."
            )
        if column.type != "numeric" and not isinstance(given, Mapping):
            raise StudyError(
                f"{quoted(name)} has the categories {listed(column.categories)}, so the equation "
                "must say which each coefficient is for, as in { male = 0.3 }."
            )
        terms[position] = (
            _by_category(column, given) if isinstance(given, Mapping) else np.array([given])
        )
    return terms


def _by_category(column: Column, given: Mapping[str, float]) -> Floats:
    levels = {fold_value(category): n for n, category in enumerate(column.categories)}
    levels |= {fold_value(other): levels[fold_value(to)] for other, to in column.recode.items()}
    term = np.zeros(len(column.categories))
    for category, coefficient in given.items():
        if fold_value(category) not in levels:
            raise StudyError(
                f"The equation names the category {quoted(category)} of {quoted(column.name)}, "
                f"which has {listed(column.categories)}."
            )
        term[levels[fold_value(category)]] = coefficient
    return term
