"""How often the verdict names a simulated group: when it is served badly, and when none is.

python -m benchmarks.groups [--only known|fitted] [--cohorts N]
"""

import argparse
from functools import partial

import numpy as np

from reticent.model.decision import decide
from reticent.training.group_measures import by_group
from reticent.training.group_verdict import GroupVerdict, Promises
from tests.simulations.groups import FAULTS, SOUND, named_groups
from tests.simulations.populations import population
from tests.support import make_cohort, train_inside

SIZE = 2_000
WORLDS = {
    "a quarter ill": partial(population, intercept=-1.9, marker=1.0, age=1.6),
    "5% ill": population,
}


def known_risks(cohorts: int) -> None:
    """The model's risks are given, so that each fault has a known size."""
    print("Share of cohorts in which the verdict names women, and any other group")
    for name, world in (SOUND | FAULTS).items():
        named = [named_groups(SIZE, seed, **world) for seed in range(cohorts)]
        women = np.mean(["female" in each for each in named])
        others = np.mean([bool(each - {"female"}) for each in named])
        print(f"{name:<58}{women:>5.0%}{others:>6.0%}   any {np.mean(list(map(bool, named))):.0%}")


def named_in(model, people) -> set[str]:
    """As ``validate`` judges, without the rest of its report."""
    cohort, metadata = make_cohort(people.records(), positive="ill")[0], model.metadata
    decisions = decide(model.predict_raw(cohort.values), metadata.rule, metadata.thresholds)
    verdict = GroupVerdict(
        by_group(cohort, decisions), Promises(cohort.classes, metadata.thresholds)
    )
    return {check.group.name for check, standing in verdict.standings if standing == "failed"}


def fitted_models(models: int, tests: int = 8) -> None:
    """Default models of a world that has no fault, each tested on several new cohorts."""
    for name, world in WORLDS.items():
        for size in (500, SIZE):
            own, sound, useless = [], [], []
            for seed in range(models):
                model = train_inside(world(size, seed).records(), positive="ill", rule="blend")
                own.append(any(each.code == "group_failed" for each in model.metadata.notices))
                later = range(1_000 + tests * seed, 1_000 + tests * (seed + 1))
                sound += [bool(named_in(model, world(SIZE, each))) for each in later]
                useless += [
                    "female" in named_in(model, world(SIZE, each, women=0)) for each in later[:3]
                ]
            print(
                f"{name}, trained on {size:,}: a group is named in {sum(own)} of {len(own)} "
                f"trainings and {sum(sound)} of {len(sound)} validations. Where the marker is "
                f"useless in women, they are in {sum(useless)} of {len(useless)}.",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["known", "fitted"])
    parser.add_argument("--cohorts", type=int, default=200, help="and a twentieth as many models")
    asked = parser.parse_args()
    if asked.only != "fitted":
        known_risks(asked.cohorts)
    if asked.only != "known":
        fitted_models(max(1, asked.cohorts // 20))


if __name__ == "__main__":
    main()
