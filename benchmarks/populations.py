"""Risks from enriched samples, and cut-offs within age groups, against the simulated truth.

Give ``weights`` or ``cutoffs`` to run that part alone.
"""

import sys

import numpy as np

from reticent.cohort.subgroups import split_by
from reticent.model.decision import decide
from reticent.model.rules import RULES
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from tests.simulations.populations import case_control, population, steep_in_age, survey
from tests.support import make_cohort

COHORTS, NEW_PATIENTS = 20, 20_000


def decisions(records, clinic, **settings):
    cohort, study = make_cohort(records, rule="blend", positive="ill", **settings)
    fit = fit_model(cohort, study, RULES["blend"], Workers(jobs=1), validated=False)
    columns = [
        np.array([c.categories.index(cell) for cell in clinic.columns[c.name].tolist()])
        if c.categories
        else clinic.columns[c.name]
        for c in cohort.columns
    ]
    values = np.column_stack(columns)
    groups = split_by(cohort.groupings, cohort.columns, values)
    return decide(fit.predictor.predict_raw(values), fit.rule, fit.thresholds, values), groups


def samples(seed):
    enriched, (surveyed, weights) = case_control(150, 150, seed).records(), survey(600, seed)
    yield "150 and 150, as they are", enriched, {}
    yield "150 and 150, prevalence 0.05", enriched, {"prevalence": 0.05}
    yield "A survey of 600, weighted", surveyed.records(weights), {"sample_weight": "stands_for"}


def weights():
    clinic, found = population(NEW_PATIENTS, 999), {}
    for seed in range(COHORTS):
        for name, records, settings in samples(seed):
            made, _ = decisions(records, clinic, **settings)
            called = made.answered & made.positive
            error = np.nanmean(abs(made.risk[:, 0] - clinic.risks))
            sums = called.sum(), made.estimate[called].sum(), clinic.risks[called].sum()
            found.setdefault(name, []).append([error, *sums])
    for name, rows in found.items():
        errors, (count, stated, right) = np.array(rows)[:, 0], np.sum(rows, axis=0)[1:]
        print(
            f"{name}: error {errors.mean():.3f} (worst {errors.max():.3f}); positive answers "
            f"state {stated / count:.3f}, and are right {right / count:.3f}"
        )


def cutoffs():
    clinic, targets = steep_in_age(NEW_PATIENTS, 999), {"sensitivity": 0.95, "specificity": 0.9}
    for name, declared in (("Pooled", ()), ("By age", ("age",))):
        found = []
        for seed in range(COHORTS):
            records = steep_in_age(2000, seed).records()
            made, groups = decisions(records, clinic, subgroups=declared, **targets)
            wrong = made.answered & ~made.positive, made.answered & made.positive
            kept = [
                1 - np.average(answers, weights=rows * chance)
                for answers, chance in zip(wrong, (clinic.risks, 1 - clinic.risks), strict=True)
                for rows in groups["age"].values()
            ]
            found.append([*kept, made.answered.mean()])
        mean = np.mean(found, axis=0).round(3)
        print(f"{name}: sensitivity {mean[:3]}, specificity {mean[3:6]}, answered {mean[6]}")


if __name__ == "__main__":
    for part in (weights, cutoffs):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
