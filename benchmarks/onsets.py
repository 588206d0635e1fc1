"""Risks from simulated visits that find the onset, against the true ones, by schedule of visits.

python -m benchmarks.onsets [--cohorts N] [--only SCHEDULE] [--dating interval|exact]
"""

import argparse
from functools import partial

import numpy as np

import reticent
from reticent.training.parallel import Workers
from tests.simulations.onsets import SCHEDULES, VISITS, Clinic

HORIZONS = (1, 1.5, 3)
PATIENTS, NEW_PATIENTS = 600, 1_000
MOST_ERROR = 0.07
REPORTED_ONLY = "every two years"


def one_cohort(clinic: Clinic, dating: str, seed: int) -> list[list[float]]:
    """Return predicted over true at first visits, and validation's observed over expected."""
    visits = VISITS | {"window": HORIZONS, "dating": dating}
    model = reticent.train(clinic.records(PATIENTS, 2 * seed), id="id", visits=visits, jobs=1)
    others = clinic.records(NEW_PATIENTS, 2 * seed + 1)
    new = [{k: v for k, v in row.items() if k != "dx"} for row in others if row["year"] == 0]
    answers = [
        (patient, {at.horizon: at.probability for at in answer.risks})
        for patient, answer in zip(new, model.predict(new, history=True), strict=True)
        if answer.risks
    ]
    patients, risks = zip(*answers, strict=True)
    table = reticent.validate(model, others).tables["risks"].drop_duplicates("horizon")
    return [
        [sum(risk[h] for risk in risks) / clinic.risks(patients, h).sum() for h in HORIZONS],
        table.set_index("horizon").loc[list(HORIZONS), "observed_over_expected"].tolist(),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=10, help="of each schedule")
    parser.add_argument("--only", choices=SCHEDULES)
    parser.add_argument("--dating", choices=("interval", "exact"), default="interval")
    flags, all_met = parser.parse_args(), True
    for name in [flags.only] if flags.only else SCHEDULES:
        first = 1_000 * list(SCHEDULES).index(name)  # so that no two schedules share their luck
        seeds = range(first, first + flags.cohorts)
        runs = Workers().run([partial(one_cohort, SCHEDULES[name], flags.dating, s) for s in seeds])
        predicted, validated = (
            ", ".join(f"{mean:.3f} (sd {sd:.3f})" for mean, sd in zip(means, sds, strict=True))
            for means, sds in zip(np.mean(runs, axis=0), np.std(runs, axis=0), strict=True)
        )
        met = name == REPORTED_ONLY or np.abs(np.mean(runs, axis=0)[0] - 1).max() <= MOST_ERROR
        print(
            "      " if met else "MISSED",
            f"{name}, at 1, 1.5 and 3 years: predicted over true {predicted}; "
            f"observed over expected {validated}",
            flush=True,
        )
        all_met &= met
    return int(not all_met)


if __name__ == "__main__":
    raise SystemExit(main())
