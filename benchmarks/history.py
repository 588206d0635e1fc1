"""What a patient's earlier visits add, on real and simulated cohorts, and what they cost.

Give any of ``real``, ``simulated`` and ``training`` to run those parts alone.
"""

import sys
import time
from pathlib import Path

import numpy as np

import reticent
from reticent.cohort.assembly import cohort_from_table, read_cohort
from reticent.evaluation.measures.resampling import Resampler
from reticent.evaluation.measures.risks import observed_over_expected
from reticent.model.rules import RULES
from reticent.outcomes.censoring import censoring_weights
from reticent.study.files import open_study
from reticent.study.schema import make_study
from reticent.tables import table_from_records
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.splits import assign_folds
from tests.simulations.cohorts import DATA
from tests.simulations.visits import STUDY, visit_records

PAQUID = Path(__file__).parents[1] / "examples" / "paquid-study.toml"
PBC = {
    "id": "id",
    "visits": {"window": 3, "time": "day", "unit": "days", "event": "status"}
    | {"event_time": "futime", "onset": 2, "competing": 1, "other": 0},
}
REPEATS, FOLDS, COHORTS = 3, 5, 5


def risks(training, study, tested):
    """With the histories, and without. No guard applies."""
    fitted = fit_model(training, study, RULES["blend"], Workers(), validated=False).predictor
    return [fitted.scores(tested.values, each)[1] for each in (tested.histories, None)]


def scaled_brier(given, cohort, rows, weights=None):
    labels, weights = cohort.labels[rows], (cohort.weights if weights is None else weights)[rows]
    share = np.average(labels, weights=weights)
    return 1 - np.average((given[rows] - labels) ** 2, weights=weights) / (share * (1 - share))


def held_out(cohort, study, seed):
    folds, found = assign_folds(cohort, FOLDS, seed), np.empty((2, len(cohort.labels)))
    for fold in range(FOLDS):
        found[:, folds == fold] = risks(
            cohort.take(folds != fold), study, cohort.take(folds == fold)
        )
    return found


def real():
    studies = {
        "PAQUID": open_study(PAQUID, {"data": DATA / "paquid_visits.csv"}),
        "PBC": make_study(PBC | {"data": DATA / "pbcseq.csv"}),
    }
    for name, study in studies.items():
        cohort = read_cohort(study)
        earlier, resampler = cohort.histories.counts, Resampler(cohort.patients, 0, cohort.weights)
        nothing = np.zeros((len(earlier), 1))
        marginal = censoring_weights(cohort.observed, cohort.horizons[0], nothing).weights
        repeats = np.array([held_out(cohort, study, 100 + seed) for seed in range(REPEATS)])
        for route, each in zip(("with history", "without"), repeats.swapaxes(0, 1), strict=True):
            print(f"{name}, {route}:")
            for title, weights in (("Kaplan-Meier's", marginal), ("its own", cohort.weights)):
                scores = [f"{scaled_brier(g, cohort, earlier >= 2, weights):.3f}" for g in each]
                print(f"  scaled Brier from the third visit, {title} weights: {', '.join(scores)}")
            groups = {"first visits": earlier == 0, "later ones": earlier > 0, "all": earlier >= 0}
            for title, rows in groups.items():
                ratio = observed_over_expected(each.mean(axis=0), cohort.labels, rows, resampler)
                ends = f"{1 / ratio.high:.2f} to {1 / ratio.low:.2f}"
                print(f"  predicted over observed, {title}: {1 / ratio.value:.2f} ({ends})")


def simulated():
    study = make_study(STUDY)
    worlds = {
        "The rate of decline foretells onset": {},
        "So does how far it has gone": {"accumulates": True},
        "The current score says all": {"foretells": False},
    }
    for title, world in worlds.items():

        def cohort(patients, seed, world=world):
            records = visit_records(patients, seed, **world)
            return cohort_from_table(table_from_records(records), study)

        new, found = cohort(4000, 1000), []
        for seed in range(COHORTS):
            informed, plain = risks(cohort(600, seed), study, new)
            groups = (new.histories.counts >= least for least in (0, 2))
            scores = [scaled_brier(g, new, rows) for rows in groups for g in (plain, informed)]
            found.append([*scores, np.average(plain, weights=new.weights) / new.prevalence])
        means = np.mean(found, axis=0)
        print(
            f"{title}: scaled Brier {means[0]:.3f} without history and {means[1]:.3f} with; from "
            f"the third visit {means[2]:.3f} and {means[3]:.3f}. The least gain was "
            f"{min(each[1] - each[0] for each in found):.3f}. With history withheld, predicted "
            f"over observed was {means[4]:.2f}."
        )


def training():
    """Every patient has five visits and then a sixth, which says whether they converted."""
    random = np.random.default_rng(0)
    for width in (5, 20):
        records = []
        for patient in range(2000):
            usual, rates = random.normal(size=width), random.normal(0, 0.3, width)
            converts = random.random() < 1 / (1 + np.exp(1 + 4 * rates[0] + usual[1]))
            for visit in range(6):
                scores = (usual + rates * visit + random.normal(0, 0.4, width)).round(2)
                diagnosis = "MCI" if visit < 5 else "dementia" if converts else "normal"
                fields = {f"test{n}": score for n, score in enumerate(scores.tolist())}
                records.append(fields | {"id": patient, "year": visit, "dx": diagnosis})
        visits = {"window": 3, "time": "year", "unit": "years", "diagnosis": "dx"}
        visits |= {"eligible": "MCI", "onset": "dementia", "other": "normal"}
        start = time.perf_counter()
        reticent.train(records, id="id", visits=visits)
        print(f"2,000 patients, five visits, {width} features: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    for part in (real, simulated, training):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
