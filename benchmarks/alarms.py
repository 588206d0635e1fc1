"""How often the two alarms are raised falsely, and how soon they are raised rightly.

Every stream is simulated. Each drift stream has a training cohort of its own, 400 patients of the
same population, so the false alarms include those that an unlucky training cohort causes.
"""

import argparse
import sys
import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from reticent.arrays import Floats, logit, sigmoid
from reticent.cohort.assembly import cohort_from_table, read_cohort
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.simulation import MCI_STUDY, simulate_mci
from reticent.model.guards import Spread
from reticent.model.trained import TrainedModel
from reticent.monitoring.alarms import FALSE_ALARMS
from reticent.tables import table_from_records
from reticent.training.parallel import Workers
from tests.simulations.cohorts import DATA, STUDIES
from tests.simulations.group_streams import at_the_threshold, group_alarms, scored
from tests.simulations.populations import population as people
from tests.simulations.streams import (
    ACCURACY_WITHIN,
    CHANGES,
    CORRELATED,
    INDEPENDENT,
    LONG_QUIET,
    MIXED,
    OTHERS_WITHIN,
    QUIET,
    STREAM,
    TRAINING,
    Change,
    Population,
    Random,
    accuracy_delay,
    drift_alarm,
    drift_delay,
    gaussian,
    shift,
    train_on,
)
from tests.support import train_inside

POOL, MODELS, WOMEN = 10_000, 5, "sex is female"
WORLDS: dict[str, dict] = {"5%": {}, "30%": {"intercept": -1.6}}
_TARGETS = {"sensitivity": 0.9, "specificity": 0.9}
AIMS: dict[str, dict] = {
    "Threshold 0.9": {},
    "Both rates 0.9": _TARGETS,
    "The same, groups declared": _TARGETS | {"subgroups": ["age", "sex"]},
}
FITTED = [
    *(("5%", size, "Threshold 0.9") for size in (400, 1000)),
    *(("30%", 400, aim) for aim in AIMS),
]


def resampled(cohort: Cohort) -> Population:
    """Patients drawn with replacement from a cohort."""
    return Population(cohort.columns, lambda count, random: random.choice(cohort.values, count))


def populations() -> Iterator[tuple[str, Population]]:
    yield "20 independent Gaussians", INDEPENDENT
    yield "20 Gaussians, correlation 0.7", CORRELATED
    yield "Skew, heavy tails, ties, categories, gaps", MIXED
    table = table_from_records(simulate_mci(10_000).records)
    yield "Simulated MCI cohort", resampled(cohort_from_table(table, MCI_STUDY))
    if DATA.is_dir():
        yield "Pima diabetes, resampled", resampled(read_cohort(STUDIES["diabetes"]))


def refitted(model: TrainedModel, population: Population, random: Random) -> TrainedModel:
    """Renew what the alarm reads of a model from a fresh cohort, far quicker than training."""
    values = population.draw(TRAINING, random)
    encoder = Encoder.fit(values, model.metadata.columns)
    study = model.metadata.study.model_copy(update={"seed": int(random.integers(2**32))})
    spread = Spread.fit(encoder.encode(values)[0])
    fit = replace(model.predictor.fit, encoder=encoder, spread=spread)
    metadata = model.metadata.model_copy(update={"study": study})
    return TrainedModel(metadata, replace(model.predictor, fit=fit))


def drift_stream(model: TrainedModel, population: Population, seed: int) -> list[float]:
    random = np.random.default_rng([1, seed])
    model = refitted(model, population, random)
    delays = [drift_delay(model, population, shift, quiet, random) for quiet in (0, 50, QUIET)]
    return [drift_alarm(model, population.draw(STREAM, random)).raised, *delays]


def changed_stream(
    model: TrainedModel, population: Population, change: Change, quiet: int, seed: int
) -> float:
    random = np.random.default_rng([2, seed])
    model = refitted(model, population, random)
    return drift_delay(model, population, change, quiet, random, OTHERS_WITHIN)


def caught(delays: Floats) -> float:
    """Return the share caught, of the streams with no false alarm before the change."""
    return float(np.isfinite(delays[~np.isnan(delays)]).mean())


def summary(delays: Floats) -> str:
    median = np.quantile(delays[~np.isnan(delays)], 0.5, method="higher")
    return (
        f"{caught(delays):.0%} ({median:.0f})" if np.isfinite(median) else f"{caught(delays):.0%}"
    )


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    show(*cells)
    print("|---" * len(cells) + "|")


def rare_enough(false: int, streams: int) -> bool:
    """Whether false alarms are within two standard errors of the bound."""
    return false <= streams * FALSE_ALARMS + 2 * np.sqrt(
        streams * FALSE_ALARMS * (1 - FALSE_ALARMS)
    )


def measure_drift(streams: int, workers: Workers) -> bool:
    met = True
    heading("Population", "False alarms", "Shifted from the first day", "After 50", "After 1,000")
    for name, population in populations():
        model = train_on(population, np.random.default_rng(0))
        tasks = [partial(drift_stream, model, population, seed) for seed in range(streams)]
        false, *delays = np.array(workers.run(tasks), dtype=float).T
        show(name, f"{false.mean():.1%}", *map(summary, delays))
        met &= rare_enough(false.sum(), streams) and min(map(caught, delays)) > 0.5
    return met


def measure_changes(streams: int, workers: Workers) -> bool:
    heading("Change", "After", "Streams", f"Caught within {OTHERS_WITHIN}")
    rows = [(label, *case, QUIET, max(streams // 4, 1)) for label, case in CHANGES.items()]
    rows.append(("A third shift by 1 SD", INDEPENDENT, shift, LONG_QUIET, max(streams // 20, 1)))
    for label, population, change, quiet, count in rows:
        model = train_on(population, np.random.default_rng(0))
        tasks = [
            partial(changed_stream, model, population, change, quiet, seed) for seed in range(count)
        ]
        show(label, f"{quiet:,}", count, summary(np.array(workers.run(tasks))))
    return True  # these have no target


def measure_accuracy(streams: int, workers: Workers) -> bool:
    random = np.random.default_rng(3)

    def delays(count: int, *case: Any) -> Floats:
        return np.array([accuracy_delay(random, *case) for _ in range(count)])

    met = True
    heading("Threshold and true accuracy", "Outcomes", "Streams", "False alarms")
    for threshold in (0.8, 0.9, 0.95):
        for length, count in ((STREAM, 10 * streams), (LONG_QUIET // 5, streams)):
            false = np.isfinite(delays(count, 0, length, (threshold, threshold), threshold))
            show(f"{threshold:.2f}", f"{length:,}", f"{count:,}", f"{false.mean():.1%}")
            met &= rare_enough(false.sum(), count)
    heading("Negative", "Positive", "Within", "From the start", "After 1,000", "After 100,000")
    for accuracy, within in (
        ((0.8, 0.8), ACCURACY_WITHIN),
        ((0.8, 0.8), 1000),
        ((0.85, 0.85), 1000),
        ((0.99, 0.7), ACCURACY_WITHIN),
    ):
        waits = (0, streams), (QUIET, streams), (LONG_QUIET, max(streams // 4, 1))
        found = [delays(count, quiet, within, accuracy) for quiet, count in waits]
        show(*(f"{share:.2f}" for share in accuracy), f"{within:,}", *map(summary, found))
        if accuracy == (0.8, 0.8):
            met &= min(map(caught, found[:2])) > 0.5
    return met


def group_streams(settings: dict, size: int, world: dict, streams: int, seed: int) -> list[float]:
    """Train a default model. Return the shares of its streams for a row of the table."""
    records = people(size, seed, **world).records()
    model = train_inside(records, rule="blend", positive="ill", seed=seed, **settings)
    random, sound = np.random.default_rng([5, seed]), people(POOL, 1000 + seed, **world)
    pool = scored(model, sound)
    found = [np.mean([a.raised for a in group_alarms(model, pool, sound.risks, streams, random)])]
    female = sound.columns["sex"] == "female"
    for risks in (
        *(people(POOL, 1000 + seed, **world, women=effect).risks for effect in (0, -1)),
        sigmoid(logit(sound.risks) + np.log(4) * female),
    ):
        alarms = group_alarms(model, pool, risks, streams, random)
        found.append(np.mean([WOMEN in (group.title for group in a.groups) for a in alarms]))
    return found


def measure_groups(streams: int, workers: Workers) -> bool:
    met, random = True, np.random.default_rng(6)
    heading("Groups, each right exactly as often as the threshold", "Streams", "False alarms")
    model = train_on(INDEPENDENT, random)
    for count in (2, 10):
        false = sum(at_the_threshold(model, count, random).raised for _ in range(2 * streams))
        show(count, 2 * streams, f"{false / streams / 2:.1%}")
        met &= rare_enough(false, 2 * streams)
    faults = "marker says nothing", "marker is reversed", "odds are 4 times"
    heading("Ill", "Trained on", "For", "Any alarm", *(f"Women named: {f}" for f in faults))
    for ill, size, aim in FITTED:
        task = partial(group_streams, AIMS[aim], size, WORLDS[ill], max(streams // MODELS, 1))
        false, *named = np.mean(workers.run([partial(task, seed) for seed in range(MODELS)]), 0)
        show(ill, f"{size:,}", aim, *(f"{share:.0%}" for share in (false, *named)))
        if not AIMS[aim]:
            met &= false <= 0.1 and min(named[:2]) >= 0.8
    return met


def measure_cost(streams: int, workers: Workers) -> bool:
    heading("Patients", "Features", "Processor time", "Memory beyond the input")
    random = np.random.default_rng(4)
    for count, width in ((STREAM, 20), (LONG_QUIET, 20), (10_000, 500)):
        population = gaussian(width)
        model, values = train_on(population, random), population.draw(count, random)
        values[random.random(values.shape) < 0.02] = np.nan
        start = time.process_time()
        drift_alarm(model, values)
        seconds = time.process_time() - start
        tracemalloc.start()
        drift_alarm(model, values)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        show(f"{count:,}", width, f"{seconds:.1f} s", f"{peak / 1e6:.0f} MB")
    return True  # these have no target


PARTS = {
    "drift": measure_drift,
    "changes": measure_changes,
    "accuracy": measure_accuracy,
    "groups": measure_groups,
    "cost": measure_cost,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    met = [PARTS[part](options.streams, Workers(options.jobs)) for part in options.only]
    print("\nTargets:", "met" if all(met) else "MISSED")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
