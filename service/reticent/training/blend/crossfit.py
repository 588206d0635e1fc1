"""Learning a blend, and testing blends that were learnt without each fold.

The fits are shared as in ``voting``: one that leaves out two folds scores each of them, to weigh
and calibrate the blend that is tested on the other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, cast

import numpy as np

from reticent.arrays import Bools, Floats, Ints, effective, join, logit
from reticent.classifiers import Classifier, MarginScorer, fitting
from reticent.classifiers.cox import COX
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.model.blend.imputation import DRAWS, normal_points
from reticent.model.blend.indicators import Indicators
from reticent.model.blend.model import Blend, Limits, Weighting, margins
from reticent.model.blend.preprocessing import Preprocessor, Unscaled
from reticent.model.blend.recalibration import Draws, Recalibration
from reticent.model.guards import GuardInputs, Guards
from reticent.model.rules import Rule
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.training.blend.indicators import choose_indicators
from reticent.training.blend.members import (
    calibrate_members,
    list_members,
    merge,
    slope_precision,
    weigh_members,
)
from reticent.training.custom import fit_custom
from reticent.training.feature_selection import learn_encoder
from reticent.training.parallel import Workers
from reticent.training.results import FitResult, FoldResult, settings_of
from reticent.training.splits import NOTHING, LeftOut, Splits, require_both_classes
from reticent.training.tuning import tune, with_settings

_MOST_DRAWS = 100_000  # in a whole cohort's calibration; a larger one gets fewer for each patient
_LEAST_DRAWS = 4
_BLOCK_ROWS = 2_048
_MOST_UNKNOWN = 2 / 3
"""Of the variance of the log-odds between patients, the share that gaps may leave open."""
_MOST_MISSING = 2 / 3


@dataclass(frozen=True)
class _Fit:
    preprocessor: Preprocessor
    members: list[Classifier]
    scorers: list[MarginScorer]
    """The members', then the study's own models', and Cox's if there is follow-up."""
    names: list[str]


@dataclass(frozen=True)
class _Scored:
    """A fit's measures of rows that it was not fitted on."""

    rows: Ints
    draws: Draws
    guard_inputs: GuardInputs


@dataclass(frozen=True)
class BlendFits:
    cohort: Cohort
    study: Study
    splits: Splits
    fits: dict[LeftOut, _Fit]
    """Those that a blend is made of. The others only score."""
    scored: dict[tuple[LeftOut, LeftOut], _Scored]
    """By the blend that the scores calibrate, and then by the fit that gave them."""

    @classmethod
    def run(
        cls, cohort: Cohort, study: Study, rule: Rule, workers: Workers, *, validated: bool = True
    ) -> Self:
        """Unless ``validated``, skip the fits that only validation and the ranges need."""
        splits = Splits.draw(cohort, study, study.seed)
        needed = splits.needed(validated)
        blends = [left_out for left_out in needed if len(left_out) <= validated]
        wanted: dict[LeftOut, dict[LeftOut, Ints]] = {left_out: {} for left_out in needed}
        for blend in blends:
            for left_out, rows in splits.calibrating(blend):
                wanted[left_out][blend] = np.flatnonzero(rows)
        for left_out in needed:
            require_both_classes(cohort.labels[splits.fitting(left_out) & cohort.known])
        task = partial(_fit_and_score, cohort, study, rule, int(splits.fitting(NOTHING).sum()))
        results = workers.run(
            [partial(task, splits.fitting(n), wanted[n], keep=n in blends) for n in needed]
        )
        fits = {n: fit for n, (fit, _) in zip(needed, results, strict=True) if fit}
        scored = {
            (blend, left_out): scores
            for left_out, (_, by_blend) in zip(needed, results, strict=True)
            for blend, scores in by_blend.items()
        }
        return cls(cohort, study, splits, fits, scored)

    def blend(self, left_out: LeftOut = NOTHING) -> Blend:
        fit = self.fits[left_out]
        groups = {
            name: scored for (blend, name), scored in self.scored.items() if blend == left_out
        }
        held_out = join(list(groups.values()))
        draws, cohort, names = held_out.draws, self.cohort.take(held_out.rows), fit.names
        labels, patients, counts = cohort.labels, cohort.patients, effective(cohort.row_weights)
        with fitting():
            scores = draws.mean(draws.scores)
            slopes, intercepts = calibrate_members(scores, labels, counts, names)
            weights = weigh_members(scores * slopes + intercepts, labels, counts, names)
            blended = replace(draws, scores=(draws.scores * slopes + intercepts) @ weights)
            last = Recalibration.fit(
                blended, labels, patients, counts, slope_precision(names, weights)
            )
        log_odds = last.apply(blended.scores)
        between = blended.mean(np.square(log_odds - blended.mean(log_odds).mean())).mean()
        refits = 0.0 if left_out else self._refit_variance(last.slope * weights * slopes)
        limits = Limits(
            surest=1 / (cohort.patient_count * float(counts.mean()) + 2),
            base_rate=float(logit(np.array([cohort.prevalence]))[0]),
            per_distance=refits
            / (1 + float(np.square(held_out.guard_inputs.distances[:, 0]).mean())),
            most_unknown=max(_MOST_UNKNOWN * float(between), 1e-9),
        )
        scorers, weighting = _pairs(names, fit.scorers, Weighting(slopes, intercepts, weights))
        preprocessor = fit.preprocessor
        guards = self._guards(preprocessor.encoder.used, groups)
        if set(scorers) <= set(self.study.custom_classifiers):  # which are given no indicators
            preprocessor = replace(preprocessor, indicators=Indicators.none())
        return Blend(preprocessor, scorers, weighting, last, limits, guards)

    def fold_results(self, rule: Rule, workers: Workers) -> list[FoldResult]:
        """Cross-validate the whole procedure, the weights and the last calibration included."""
        tests = [(self.blend(n), np.flatnonzero(rows)) for n, rows in self.splits.testing(NOTHING)]
        raws = replace(workers, progress=None).run(
            [partial(blend.predict_raw, self.cohort.values[rows]) for blend, rows in tests]
        )
        return [
            FoldResult(rows, raw, replace(rule, pairs=tuple(blend.weights)))
            for (blend, rows), raw in zip(tests, raws, strict=True)
        ]

    def _guards(self, used: Bools, groups: dict[LeftOut, _Scored]) -> Guards:
        guard_inputs = [
            self._guard_inputs(name, scored.rows, used)
            if self.study.select_features
            else scored.guard_inputs
            for name, scored in groups.items()
        ]
        guards = Guards.fit(join(guard_inputs), self.cohort.columns, used)
        tolerated = int(_MOST_MISSING * used.sum())
        return replace(guards, most_missing=max(guards.most_missing, tolerated))

    def _guard_inputs(self, left_out: LeftOut, rows: Ints, used: Bools) -> GuardInputs:
        """Measure held-out rows in the features of the blend that their distances will guard."""
        known, values = self.cohort.values[self.splits.fitting(left_out)], self.cohort.values[rows]
        with fitting():
            encoder = Encoder.fit(known, self.cohort.columns, used)
            preprocessor, _ = Preprocessor.fit(encoder, known, self.study.seed)
            scaled = preprocessor.scale(values)
            return preprocessor.guard_inputs(values, scaled, preprocessor.imputer.fill(scaled.rows))

    def _refit_variance(self, coefficients: Floats) -> float:
        """The jackknife variance of a patient's log-odds, averaged over the patients.

        Each blend that leaves a fold out was calibrated on scores of the other patients, by fits
        that never saw them. So each patient has one score for each fold that was deleted.
        """
        sums = np.zeros((3, len(self.cohort.labels)))
        for (blend, _), scored in self.scored.items():
            if blend:
                log_odds = scored.draws.mean(scored.draws.scores @ coefficients)
                sums[:, scored.rows] += [np.ones(len(log_odds)), log_odds, np.square(log_odds)]
        fits, totals, squares = sums[:, sums[0] > 1]
        return float(((fits - 1) * (squares - totals**2 / fits) / fits).sum() / max(len(fits), 1))


def _pairs(
    names: Sequence[str], scorers: Sequence[MarginScorer], members: Weighting
) -> tuple[dict[str, MarginScorer], Weighting]:
    """Merge each classifier's members into one pair. The blended log-odds stay the same."""
    merged, lines = {}, []
    for name in dict.fromkeys(names):
        variants = np.flatnonzero(np.equal(names, name))
        if weight := members.weights[variants].sum():
            shares = members.weights[variants] / weight
            pulls = shares * members.slopes[variants]
            merged[name] = merge(
                [scorers[n] for n in variants.tolist()], pulls if pulls.any() else shares
            )
            lines.append([pulls.sum(), shares @ members.intercepts[variants], weight])
    return merged, Weighting(*np.array(lines).T.copy())


def _fit_and_score(
    cohort: Cohort,
    study: Study,
    rule: Rule,
    final_rows: int,
    fitted: Bools,
    wanted: dict[LeftOut, Ints],
    *,
    keep: bool,
) -> tuple[_Fit | None, dict[LeftOut, _Scored]]:
    training = cohort.take(fitted)
    with fitting():
        encoder = learn_encoder(training, study)
        preprocessor, rows = Preprocessor.fit(encoder, training.values, study.seed)
        unscaled = preprocessor.scaler.invert(rows)
        variances = preprocessor.gap_variances(training.values)
        indicated = choose_indicators(training, rows, encoder.used, study.seed, variances)
        preprocessor, rows = preprocessor.indicating(indicated, training.values, rows)
        if study.tune:
            study = with_settings(study, tune(training, rows, study, rule))
        members, share = list_members(study, final_rows), len(rows) / final_rows
        labels, weights = training.labels, training.weights
        fits = [each.for_share(share).fit(rows, labels, study.seed, weights) for each in members]
        scorers = cast(list[MarginScorer], fits)
        names, scaler = [member.name for member in members], preprocessor.scaler
        for name in study.custom_classifiers:
            custom = fit_custom(name, study, training, encoder, unscaled)
            scorers.append(Unscaled(scaler, custom))
            names.append(name)
        if hazards := training.outcome.hazards(rows, training.observed):
            names.append(COX)
            scorers.append(hazards)
        quick = _with_fewer_draws(preprocessor, cohort.values, study.seed)
        scored = {
            name: _score(quick, scorers, cohort.values, part) for name, part in wanted.items()
        }
    return _Fit(preprocessor, members, scorers, names) if keep else None, scored


def _with_fewer_draws(preprocessor: Preprocessor, values: Floats, seed: int) -> Preprocessor:
    """Calibration averages over patients, so with many of them each needs fewer draws."""
    count = max(_MOST_DRAWS // max(int(np.isnan(values).any(axis=1).sum()), 1), _LEAST_DRAWS)
    if count >= DRAWS:
        return preprocessor
    imputer = preprocessor.imputer
    points = normal_points(count, len(imputer.mean), seed)
    few_points = min(points, imputer.few_points, key=len)
    return replace(preprocessor, imputer=replace(imputer, points=points, few_points=few_points))


def _score(
    preprocessor: Preprocessor, scorers: Sequence[MarginScorer], values: Floats, rows: Ints
) -> _Scored:
    parts = []
    for block in np.array_split(rows, len(rows) // _BLOCK_ROWS + 1):
        scaled = preprocessor.scale(values[block])
        completed = preprocessor.complete(scaled.rows, scaled.not_done)
        draws = Draws(margins(scorers, completed.draws), completed.counts, completed.weights)
        guard_inputs = preprocessor.guard_inputs(values[block], scaled, completed.means)
        parts.append(_Scored(block, draws, guard_inputs))
    return join(parts)


def fit_blend(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, stated: Thresholds, validated: bool
) -> FitResult:
    fits = BlendFits.run(cohort, study, rule, workers, validated=validated)
    blend, folds = fits.blend(), fits.fold_results(rule, workers) if validated else []
    members = fits.fits[NOTHING].members
    settings = {n: settings_of(n, study, members) for n in blend.scorers if n != COX}
    fitted = int((fits.splits.fitting(NOTHING) & cohort.known).sum())
    return FitResult(
        blend, replace(rule, pairs=tuple(blend.weights)), stated, settings, cohort, folds, fitted
    )
