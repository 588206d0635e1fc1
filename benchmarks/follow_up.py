"""Risks with follow-up: against true ones in simulations, and against Cox on real cohorts.

python -m benchmarks.follow_up [--only heavy|simulated|ranges|real] [--cohorts N]
"""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np

from reticent.arrays import join
from reticent.evaluation.measures.comparators import cox_risks
from reticent.model.decision import decide
from reticent.model.rules import RULES
from reticent.schemas.frames import as_records
from reticent.training.fit import fit_horizons
from reticent.training.parallel import Workers
from reticent.training.splits import assign_folds
from tests.simulations.follow_up import STUDY, Population, heavily_censored
from tests.simulations.timed_cohorts import timed_cohorts
from tests.support import make_cohort

Finding = tuple[str, bool]
HORIZONS, MOST_ERROR = (5, 10), (0.03, 0.035)
THRESHOLDS = (0.8, 0.9)
FOLDS = 4
POPULATIONS = {
    "moderate": Population(),
    "strong": Population(strength=2),
    "curved": Population(curved=True),
}


def served(cohort, study, new: np.ndarray):
    """Return each horizon's raw predictions for new patients, with its rule."""
    results = fit_horizons(cohort, study, RULES["blend"], Workers(jobs=1), validated=False)
    return [(result.predictor.predict_raw(new), result.rule) for result in results]


def one_heavy(seed: int) -> list[float]:
    records = heavily_censored(3_000, seed)
    cohort, study = make_cohort(records, id=None, target="status", follow_up="time", horizon=5)
    ((raw, _),) = served(cohort, study, cohort.values)
    risks = raw.blended.risk[:, 0]
    return [risks.mean(), np.abs(risks - 0.5).mean(), cohort.labels[cohort.known].mean()]


def heavy(cohorts: int) -> Iterator[Finding]:
    means, errors, dropped = np.transpose(
        Workers().run([partial(one_heavy, s) for s in range(cohorts)])
    )
    line = (
        f"true risk 0.50: mean risk {means.mean():.3f} ({means.min():.3f} to {means.max():.3f}), "
        f"error {errors.mean():.3f}; leaving out the censored gives {dropped.mean():.3f}"
    )
    yield line, errors.mean() <= 0.04


def one_simulated(population: Population, seed: int) -> list[list[float]]:
    cohort, study = make_cohort(population.draw(1_500, seed)[0], **STUDY, id=None, horizon=HORIZONS)
    new = population.features(2_000, np.random.default_rng([seed, 1]))
    cox, rows = cox_risks(cohort, new), []
    for position, (raw, rule) in enumerate(served(cohort, study, new)):
        (truth, death), own = (
            population.risks(new, HORIZONS[position]),
            raw.curves.risks[:, position],
        )
        row = [
            np.abs(a - b).mean()
            for a, b in ((own[:, 0], truth), (cox[:, position], truth), (own[:, 3], death))
        ]
        row += [own[:, 0].mean(), truth.mean()]
        for made in (decide(raw, rule, threshold) for threshold in THRESHOLDS):
            for label, right in enumerate((1 - truth, truth)):
                called = made.answered & (made.positive == label)
                row += [called.mean(), (called * right).mean()]
        rows.append(row)
    return rows


def simulated(cohorts: int) -> Iterator[Finding]:
    for name, population in POPULATIONS.items():
        runs = Workers().run([partial(one_simulated, population, seed) for seed in range(cohorts)])
        for years, most, row in zip(HORIZONS, MOST_ERROR, np.mean(runs, axis=0), strict=True):
            error, cox, death, predicted, true = row[:5]
            shares, right = row[5:].reshape(len(THRESHOLDS), 2, 2).transpose(2, 0, 1)
            accuracy = right / np.where(shares > 0, shares, np.nan)
            cells = "; ".join(
                f"at {level}: " + ", ".join(f"{s:.1%} / {a:.3f}" for s, a in zip(*own, strict=True))
                for level, *own in zip(THRESHOLDS, shares, accuracy, strict=True)
            )
            line = (
                f"{name}, {years} years: error {error:.3f} (Cox {cox:.3f}; of death {death:.3f}), "
                f"predicted over true {predicted / true:.3f}; {cells}"
            )
            kept = not (accuracy < np.array(THRESHOLDS)[:, None]).any()
            near = error <= (cox if population.curved else most)
            yield line, near and kept and abs(predicted / true - 1) <= 0.05


def one_range(population: Population, seed: int) -> float:
    """The range comes from validation's fits, which ``served`` skips."""
    cohort, study = make_cohort(population.draw(1_500, seed)[0], **STUDY, id=None, horizon=10)
    (result,) = fit_horizons(cohort, study, RULES["blend"], Workers(jobs=1))
    new = population.features(2_000, np.random.default_rng([seed, 1]))
    _, low, high = result.predictor.predict_raw(new).blended.risk.T
    truth = population.risks(new, 10)[0]
    return np.mean((low <= truth) & (truth <= high))


def ranges(cohorts: int) -> Iterator[Finding]:
    for name, population in POPULATIONS.items():
        covered = Workers().run([partial(one_range, population, seed) for seed in range(cohorts)])
        yield f"{name}: the 90% range at 10 years covers {np.mean(covered):.0%}", True


def one_fold(cohort, study, tested: np.ndarray) -> np.ndarray:
    """Return (n, horizons, 2): the blend's risks and Cox's. No guard applies to either."""
    training, new = cohort.take(~tested), cohort.values[tested]
    ours = np.column_stack([raw.blended.risk[:, 0] for raw, _ in served(training, study, new)])
    return np.stack([ours, cox_risks(training, new)], axis=2)


def real(repeats: int) -> Iterator[Finding]:
    ratios = []
    for name, timed in timed_cohorts().items():
        (cohort, study), runs = make_cohort(as_records(timed.table), id=None, **timed.study), []
        for folds in (assign_folds(cohort, FOLDS, seed) for seed in range(repeats)):
            tasks = [partial(one_fold, cohort, study, folds == fold) for fold in range(FOLDS)]
            runs.append(join(Workers().run(tasks))[folds.argsort(kind="stable").argsort()])
        for view, risks in zip(cohort.by_horizon, np.moveaxis(runs, 2, 0), strict=True):
            squares = np.square(risks - view.labels[:, None]).mean(axis=0)
            ours, cox = np.average(squares, axis=0, weights=view.weights)
            ratios.append(ours / cox)
            mean, observed = risks[..., 0].mean(), view.incidence.event
            line = (
                f"{name} ({len(view.labels):,}), {view.horizons[0]:g} years: Brier {ours:.4f}, Cox "
                f"{cox:.4f}; mean risk {mean:.3f}, Aalen-Johansen {observed:.3f}"
            )
            yield line, name != "paquid" or abs(mean - observed) <= 0.01
    line = f"Brier over Cox's: mean {np.mean(ratios):.3f}, median {np.median(ratios):.3f}"
    yield f"{line}, worst {max(ratios):.3f}", np.mean(ratios) <= 1


def main() -> int:
    measures = {
        "heavy": (heavy, 20),
        "simulated": (simulated, 20),
        "ranges": (ranges, 6),
        "real": (real, 2),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=measures)
    parser.add_argument("--cohorts", type=int, help="of each population, or repeats of a real one")
    flags, all_met = parser.parse_args(), True
    for name in [flags.only] if flags.only else measures:
        measure, cohorts = measures[name]
        for figure, met in measure(flags.cohorts or cohorts):
            print("      " if met else "MISSED", f"{name}: {figure}", flush=True)
            all_met &= met
    return int(not all_met)


if __name__ == "__main__":
    raise SystemExit(main())
