"""The blend of several classes beside a tuned multinomial ridge, and whether its promises hold.

Give ``real`` or ``simulated`` to run that part alone.
"""

import sys
import warnings

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from reticent.cohort.assembly import cohort_from_table, read_cohort
from reticent.model.decision import decide
from reticent.model.rules import RULES
from reticent.study.schema import make_study
from reticent.tables import table_from_records
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.splits import assign_folds
from tests.simulations.cohorts import DATA
from tests.simulations.diagnoses import World

REPEATS, FOLDS, COHORTS, PATIENTS = 2, 5, 10, 600
WORLDS = {
    "Four classes": World(4, 12),
    "One of four is rare": World(4, 12, rare=True),
    "Four stages": World(4, 12, ordered=True),
}


def fitted(cohort, study):
    return fit_model(cohort, study, RULES["blend"], Workers(), validated=False)


def ridge_chances(cohort, values):
    tuned = LogisticRegressionCV(Cs=np.logspace(-3, 2, 11), scoring="neg_log_loss", max_iter=500)
    with warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), tuned)
        return pipeline.fit(cohort.values, cohort.labels).predict_proba(values)


def skill(chances, truth):
    """The share of the classes' constant shares' log loss that is removed. Both are (n, K)."""
    shares = truth.mean(axis=0)
    return 1 - (truth * np.log(chances)).sum(axis=1).mean() / (shares @ np.log(shares))


def real():
    study = make_study({"data": DATA / "dermatology.csv", "target": "class"})
    cohort = read_cohort(study)
    truth = np.eye(len(cohort.classes))[cohort.labels]
    for repeat in range(REPEATS):
        folds, (ours, theirs) = assign_folds(cohort, FOLDS, repeat), np.empty((2, *truth.shape))
        refused = np.zeros(len(truth), dtype=bool)
        for tested in (folds == fold for fold in range(FOLDS)):
            training, values = cohort.take(~tested), cohort.values[tested]
            raw = fitted(training, study).predictor.predict_raw(values)
            ours[tested], theirs[tested] = raw.blended.chances, ridge_chances(training, values)
            refused[tested] = raw.atypical | raw.lacks_data
        guarded = np.where(refused[:, None], truth.mean(axis=0), ours)
        print(
            f"Dermatology: skill {skill(ours, truth):.3f}, or {skill(guarded, truth):.3f} with the "
            f"shares for the {refused.sum()} whom a guard refused; ridge {skill(theirs, truth):.3f}"
        )


def simulated():
    for title, world in WORLDS.items():
        values, truth, _ = world.draw(5000, 1000)
        order = {"order": world.names} if world.ordered else {}
        study, found = make_study({"target": "outcome", "id": "id", **order}), []
        sums = np.zeros((5, world.classes))
        for seed in range(COHORTS):
            cohort = cohort_from_table(table_from_records(world.records(PATIENTS, seed)), study)
            result = fitted(cohort, study)
            raw = result.predictor.predict_raw(values)
            keeping = result.rule.for_outcome(
                cohort.outcome, study.model_copy(update={"sensitivity": 0.9})
            )
            plain, kept = (decide(raw, rule, 0.9) for rule in (result.rule, keeping))
            given = plain.possible.any(axis=1)
            answers = np.eye(world.classes)[plain.called] * plain.answered[:, None]
            parts = answers, answers * truth, truth * given[:, None]
            sums += np.sum([*parts, truth * plain.possible, truth * kept.possible], axis=1)
            skills = (
                skill(c, truth)
                for c in (raw.blended.chances, ridge_chances(cohort, values), truth.clip(1e-300))
            )
            found.append([*skills, plain.possible[given].sum(axis=1).mean()])
        blend, ridge, best, size = np.mean(found, axis=0)
        answered, right, patients, held, sensitive = sums
        print(f"{title}, with shares of {truth.mean(axis=0).round(2)}:")
        print(f"  skill {blend:.3f}, ridge {ridge:.3f}, the true chances {best:.3f}")
        accuracy = (right / answered.clip(1e-9)).round(3)
        print(f"  {answered.sum() / patients.sum():.0%} answered at 0.9, and right: {accuracy}")
        print(f"  {size:.2f} possible classes held the truth for {held.sum() / patients.sum():.3f}")
        print(f"  by class: {(held / patients).round(3)}")
        print(f"  with a sensitivity of 0.9: {(sensitive / patients).round(3)}")


if __name__ == "__main__":
    for part in (real, simulated):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
