"""Learning a blend, and testing blends that were learnt without each fold.

The fits are shared as in ``voting``: one that leaves out two folds scores each of them, to weigh
and calibrate the blend that is tested on the other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np

from reticent.arrays import Bools, Floats, Ints, effective, join, logit
from reticent.classifiers import Classifier, MarginScorer, fitting
from reticent.classifiers.cox import COX
from reticent.classifiers.ordinal import ORDINAL, fit_ordinal
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.metrics.multinomial import by_class, chances_of
from reticent.metrics.survival import CENSORED, FollowUp
from reticent.model.blend.imputation import DRAWS, normal_points
from reticent.model.blend.indicators import Indicators
from reticent.model.blend.model import Blend, Limits, Weighting, margins
from reticent.model.blend.preprocessing import Preprocessor, Unscaled
from reticent.model.blend.recalibration import Draws, Recalibration
from reticent.model.blend.several import ClassBlend, bounded, in_population
from reticent.model.blend.summaries import Summaries
from reticent.model.guards import GuardInputs, Guards
from reticent.model.rules import Rule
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
from reticent.training.splits import NOTHING, LeftOut, Splits, require_every_class
from reticent.training.tuning import tune, with_settings
from reticent.uncertainty.conformal import WithinClasses

_MOST_DRAWS = 100_000  # in a whole cohort's calibration; a larger one gets fewer for each patient
_LEAST_DRAWS = 4
_BLOCK_ROWS = 2_048
_MOST_UNKNOWN = 2 / 3
"""Of the variance of the log-odds between patients, the share that gaps may leave open."""
_MOST_MISSING = 2 / 3


Summarise = Callable[[Cohort, Encoder], Summaries]


def _nothing(cohort: Cohort, encoder: Encoder) -> Summaries:
    return Summaries.none()


class Calibrated(NamedTuple):
    blend: Blend
    rows: Ints
    """Those that calibrated it."""
    risks: Floats
    """Theirs, from classifiers that had not seen them."""


@dataclass(frozen=True)
class _Fit:
    summaries: Summaries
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
    shift: Floats | None
    """From ``cohort``, whose classes are as they were sampled, to the population."""

    @classmethod
    def run(
        cls,
        cohort: Cohort,
        study: Study,
        rule: Rule,
        workers: Workers,
        *,
        validated: bool = True,
        summarise: Summarise = _nothing,
    ) -> Self:
        """Unless ``validated``, skip the fits that only validation and the ranges need."""
        cohort, shift = cohort.as_sampled()
        splits = Splits.draw(cohort, study, study.seed)
        needed = splits.needed(validated)
        blends = [left_out for left_out in needed if len(left_out) <= validated]
        wanted: dict[LeftOut, dict[LeftOut, Ints]] = {left_out: {} for left_out in needed}
        for blend in blends:
            for left_out, rows in splits.calibrating(blend):
                wanted[left_out][blend] = np.flatnonzero(rows)
        for left_out in needed:
            require_every_class(
                cohort.labels[splits.fitting(left_out) & cohort.known], len(cohort.classes)
            )
        task = partial(
            _fit_and_score, cohort, study, rule, summarise, int(splits.fitting(NOTHING).sum())
        )
        results = workers.run(
            [partial(task, splits.fitting(n), wanted[n], keep=n in blends) for n in needed]
        )
        fits = {n: fit for n, (fit, _) in zip(needed, results, strict=True) if fit}
        scored = {
            (blend, left_out): scores
            for left_out, (_, by_blend) in zip(needed, results, strict=True)
            for blend, scores in by_blend.items()
        }
        return cls(cohort, study, splits, fits, scored, shift)

    def blend(self, left_out: LeftOut = NOTHING) -> Calibrated:
        fit = self.fits[left_out]
        groups = {
            name: scored for (blend, name), scored in self.scored.items() if blend == left_out
        }
        rows = join([scored.rows for scored in groups.values()])
        draws = join([scored.draws for scored in groups.values()])
        # With its summaries, since those who decline may be the ones to leave.
        cohort, names = fit.summaries.extend_cohort(self.cohort.take(rows)), fit.names
        distances = join([scored.guard_inputs.distances[:, 0] for scored in groups.values()])
        labels, patients, counts = cohort.labels, cohort.patients, effective(cohort.row_weights)
        with fitting():
            scores = draws.mean(draws.scores)
            slopes, intercepts = calibrate_members(scores, labels, counts, names)
            weights = weigh_members(
                scores * slopes + intercepts, labels, counts, names, _visits(cohort)
            )
            blended = replace(draws, scores=(draws.scores * slopes + intercepts) @ weights)
            last = Recalibration.fit(
                blended, labels, patients, counts, slope_precision(names, weights)
            )
        log_odds = last.apply(blended.scores)
        between = blended.mean(np.square(log_odds - blended.mean(log_odds).mean(axis=0))).mean()
        has_risk = cohort.outcome.positive_class is not None
        refits = (
            self._refit_variance(last.slope * weights * slopes) if has_risk and not left_out else 0
        )
        limits = Limits(
            surest=1 / (cohort.patient_count * float(counts.mean()) + 2),
            base_rate=float(logit(np.array([cohort.prevalence]))[0]) if has_risk else 0.0,
            per_distance=refits / (1 + float(np.square(distances).mean())),
            most_unknown=max(_MOST_UNKNOWN * float(between), 1e-9),
        )
        scorers, weighting = _pairs(names, fit.scorers, Weighting(slopes, intercepts, weights))
        preprocessor = fit.preprocessor
        guards = self._guards(fit, groups)
        if set(scorers) <= set(self.study.custom_classifiers):  # which are given no indicators
            preprocessor = replace(preprocessor, indicators=Indicators.none())
        blend = Blend(preprocessor, scorers, weighting, last, limits, guards, shift=self.shift)
        chances = bounded(blended.mean(chances_of(by_class(log_odds))), limits.surest)
        if has_risk:
            return Calibrated(blend, rows, chances[:, 1])
        if self.shift is not None:
            chances = in_population(chances, self.shift, limits.surest)
        conformal = WithinClasses.fit(chances, labels, patients, cohort.sampling)
        return Calibrated(ClassBlend(**vars(blend), conformal=conformal), rows, chances)

    def _guards(self, fit: _Fit, groups: dict[LeftOut, _Scored]) -> Guards:
        """A summary of a history never counts as a gap."""
        columns, added = self.cohort.columns, (0, len(fit.summaries.owners))
        guard_inputs = [
            self._guard_inputs(fit, name, scored.rows)
            if self.study.select_features
            else scored.guard_inputs
            for name, scored in groups.items()
        ]
        used = fit.preprocessor.encoder.used[: len(columns)]
        of_inputs = [replace(g, missing=g.missing[:, : len(columns)]) for g in guard_inputs]
        guards = Guards.fit(join(of_inputs), columns, used)
        return replace(
            guards,
            most_missing=max(guards.most_missing, int(_MOST_MISSING * used.sum())),
            counted=np.pad(guards.counted, added),
            required=np.pad(guards.required, added),
        )

    def _guard_inputs(self, fit: _Fit, left_out: LeftOut, rows: Ints) -> GuardInputs:
        """Measure held-out rows in the features of the blend that their distances will guard."""
        cohort = fit.summaries.extend_cohort(self.cohort)
        known, values = cohort.values[self.splits.fitting(left_out)], cohort.values[rows]
        with fitting():
            encoder = Encoder.fit(known, cohort.columns, fit.preprocessor.encoder.used)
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
    merged, lines, intercepts = {}, [], []
    for name in dict.fromkeys(names):
        variants = np.flatnonzero(np.equal(names, name))
        if weight := members.weights[variants].sum():
            shares = members.weights[variants] / weight
            pulls = shares * members.slopes[variants]
            merged[name] = merge(
                [scorers[n] for n in variants.tolist()], pulls if pulls.any() else shares
            )
            lines.append([pulls.sum(), weight])
            intercepts.append(members.intercepts[..., variants] @ shares)
    slopes, weights = np.array(lines).T.copy()
    return merged, Weighting(slopes, np.stack(intercepts, axis=-1), weights)


def _fit_and_score(
    cohort: Cohort,
    study: Study,
    rule: Rule,
    summarise: Summarise,
    final_rows: int,
    fitted: Bools,
    wanted: dict[LeftOut, Ints],
    *,
    keep: bool,
) -> tuple[_Fit | None, dict[LeftOut, _Scored]]:
    inputs = cohort.take(fitted)
    with fitting():
        of_inputs = learn_encoder(inputs, study)
        summaries = summarise(inputs, of_inputs)
        training = summaries.extend_cohort(inputs)
        kept = np.pad(of_inputs.used, (0, len(summaries.owners)), constant_values=True)
        encoder = Encoder.fit(training.values, training.columns, kept)
        preprocessor, rows = Preprocessor.fit(encoder, training.values, study.seed)
        unscaled = preprocessor.scaler.invert(rows)[:, : len(of_inputs.encoded_features)]
        variances = preprocessor.gap_variances(training.values)
        indicated = choose_indicators(training, rows, encoder.used, study.seed, variances)
        preprocessor, rows = preprocessor.indicating(indicated, training.values, rows)
        if study.tune:
            study = with_settings(study, tune(training, rows, study, rule))
        members, share = (
            list_members(study, final_rows, len(cohort.classes)),
            len(rows) / final_rows,
        )
        labels, weights = training.labels, training.weights
        fits = [each.for_share(share).fit(rows, labels, study.seed, weights) for each in members]
        scorers = cast(list[MarginScorer], fits)
        names = [member.name for member in members]
        for name in study.custom_classifiers:
            custom = fit_custom(name, study, inputs, of_inputs, unscaled)
            scorers.append(Unscaled.of(preprocessor, len(inputs.columns), custom))
            names.append(name)
        if hazards := training.outcome.hazards(rows, _for_hazards(training)):
            names.append(COX)
            scorers.append(hazards)
        if training.outcome.ordered:
            names.append(ORDINAL)
            scorers.append(
                cast(MarginScorer, fit_ordinal(rows, labels, len(cohort.classes), share))
            )
        values = summaries.extend(cohort.values, cohort.histories)
        quick = _with_fewer_draws(preprocessor, values, study.seed)
        scored = {name: _score(quick, scorers, values, part) for name, part in wanted.items()}
    return _Fit(summaries, preprocessor, members, scorers, names) if keep else None, scored


def _visits(cohort: Cohort) -> float:
    """For each patient, or 1 unless most of the rows are later visits."""
    visits = len(cohort.labels) / cohort.patient_count
    return visits if cohort.histories and visits >= 2 else 1


def _for_hazards(cohort: Cohort) -> FollowUp:
    """Visits are followed to the horizon only: later events are learnt from later visits."""
    observed, horizon = cohort.observed, cohort.outcome.horizon
    if horizon is None or _visits(cohort) == 1:
        return observed
    endings = np.where(observed.years > horizon, CENSORED, observed.endings)
    return FollowUp(np.minimum(observed.years, horizon), endings, weights=observed.weights)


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
