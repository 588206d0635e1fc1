"""The blend against true risks, on simulated cohorts: its error, its cut-offs and its gaps.

python -m benchmarks.true_risks [--only linear|opposed|curved|cutoffs|gaps] [--cohorts N]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from reticent.evaluation.measures.comparators import ridge_risks
from reticent.model.decision import Decisions, decide
from reticent.model.rules import RULES
from reticent.study.schema import Study
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from tests.simulations import worlds
from tests.simulations.worlds import World

Finding = tuple[str, bool]
"""A figure in words, and whether it meets its target."""

NEW_PATIENTS = 2_000
MODELS = ("blend", "calibrated", "tuned ridge", "true risks")


def served(cohort, new: np.ndarray, rule: str = "blend", **settings: float) -> Decisions:
    """Train as ``reticent train`` does, and decide new patients at the model's own thresholds."""
    study = Study(rule=rule, **settings)
    fit_result = fit_model(cohort, study, RULES[rule], Workers(jobs=1), validated=rule == "blend")
    return decide(fit_result.predictor.predict_raw(new), fit_result.rule, fit_result.thresholds)


def one_cohort(world: World, size: int, seed: int) -> np.ndarray:
    """Return [model, (error, share answered, share overconfident, share of ranges that cover)]."""
    cohort = world.cohort(size, seed)
    new = world.features(NEW_PATIENTS, np.random.default_rng([seed, 1]))
    truth, rows = world.risks(new), []
    made = [served(cohort, new, rule) for rule in MODELS[:2]]
    calls = [(own.risk, own.answered, own.positive) for own in made]
    for risks in (ridge_risks(cohort, new, 0), truth):
        calls.append((np.tile(risks, (3, 1)).T, np.maximum(risks, 1 - risks) >= 0.9, risks > 0.5))
    for risk, answered, positive in calls:
        over = answered & (np.where(positive, truth, 1 - truth) < 0.85)
        covered = ((risk[:, 1] <= truth) & (truth <= risk[:, 2]))[~np.isnan(risk[:, 0])]
        error = np.nanmean(np.abs(risk[:, 0] - truth))
        rows.append([error, answered.mean(), over.mean(), covered.mean()])
    return np.array(rows)


def errors(
    family: dict[str, World], size: int, targets: tuple[float, float, float], cohorts: int
) -> Iterator[Finding]:
    tasks = [partial(one_cohort, w, size, seed) for w in family.values() for seed in range(cohorts)]
    means = np.mean(Workers().run(tasks), axis=0)
    for name, (error, share, over, covered) in zip(MODELS, means, strict=True):
        line = (
            f"{name}: error {error:.4f}, answered at 0.9 {share:.1%}, "
            f"overconfident {over / share:.1%}"
        )
        met = error <= targets[0] and share >= targets[1] and over / share <= targets[2]
        yield (f"{line}, range covers {covered:.0%}", met) if name == "blend" else (line, True)


def one_pair_of_cutoffs(size: int, seed: int) -> tuple[float, float, float, float]:
    """Return the true sensitivity and specificity, and the shares ruled out and in."""
    world = worlds.FIVE_PERCENT
    new = world.features(10 * NEW_PATIENTS, np.random.default_rng([seed, 1]))
    made = served(world.cohort(size, seed), new, sensitivity=0.95, specificity=0.9)
    truth = world.risks(new)
    out, into = made.answered & ~made.positive, made.answered & made.positive
    rates = np.average(~out, weights=truth), np.average(~into, weights=1 - truth)
    return *rates, out.mean(), into.mean()


def cutoffs(cohorts: int) -> Iterator[Finding]:
    found = np.array(Workers().run([partial(one_pair_of_cutoffs, 1000, s) for s in range(cohorts)]))
    means, errors = found.mean(axis=0), found.std(axis=0, ddof=1) / np.sqrt(cohorts)
    for n, (name, target) in enumerate((("sensitivity", 0.95), ("specificity", 0.9))):
        low, high = np.quantile(found[:, n], [0.1, 0.9])
        spread = f"standard error {errors[n]:.3f}; 80% of cohorts {low:.3f} to {high:.3f}"
        yield f"{name} {means[n]:.3f} ({spread}; target {target})", means[n] >= target
    yield f"ruled out {means[2]:.0%}, ruled in {means[3]:.0%}", True


def one_cohort_with_gaps(world: World, in_training: bool, seed: int) -> list[float]:
    """Return the share who get a risk and its error, for the blend and then for calibrated."""
    random, cohort = np.random.default_rng([seed, 1]), world.cohort(2_000, seed)

    def with_gaps(values: np.ndarray) -> np.ndarray:
        return np.where(random.random(values.shape) < 0.4, np.nan, values)

    cohort = replace(cohort, values=with_gaps(cohort.values)) if in_training else cohort
    new = with_gaps(world.features(1_000, random))
    truth, found = world.risks_given(new, random), []
    for rule in MODELS[:2]:
        risks = served(cohort, new, rule).risk[:, 0]
        found += [np.mean(~np.isnan(risks)), np.nanmean(np.abs(risks - truth))]
    return found


def gaps(cohorts: int) -> Iterator[Finding]:
    for name, world in (("alike", worlds.CORRELATED), ("opposed", worlds.CORRELATED_OPPOSED)):
        for in_training in (False, True):
            tasks = [partial(one_cohort_with_gaps, world, in_training, s) for s in range(cohorts)]
            share, error, *before = np.mean(Workers().run(tasks), axis=0)
            line = (
                f"effects {name}, trained {'with' if in_training else 'without'} gaps: "
                f"{share:.1%} get a risk, error {error:.3f} (calibrated: {before[0]:.1%}, "
                f"{before[1]:.3f})"
            )
            yield line, share >= 0.9 and error <= 0.04


def main() -> int:
    measures = {
        "linear": (partial(errors, worlds.LINEAR, 402, (0.04, 0.32, 0.025)), 16),
        "opposed": (partial(errors, worlds.OPPOSED, 402, (1.0, 0.0, 1.0)), 8),
        "curved": (partial(errors, worlds.CURVED, 2_000, (0.075, 0.0, 0.05)), 4),
        "cutoffs": (cutoffs, 60),
        "gaps": (gaps, 4),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=measures)
    parser.add_argument("--cohorts", type=int, help="of each population")
    flags, all_met = parser.parse_args(), True
    for name in [flags.only] if flags.only else measures:
        measure, cohorts = measures[name]
        for figure, met in measure(flags.cohorts or cohorts):
            print("      " if met else "MISSED", f"{name}: {figure}", flush=True)
            all_met &= met
    return int(not all_met)


if __name__ == "__main__":
    raise SystemExit(main())
