"""How often a model trained on a simulated cohort is right about new patients."""

from functools import partial

import numpy as np

from reticent.cohort.assembly import cohort_from_table
from reticent.cohort.inputs.inputs import Inputs
from reticent.cohort.simulation import MCI_STUDY, simulate_mci
from reticent.model.decision import decide
from reticent.model.rules import THRESHOLDS, parse_rule
from reticent.tables import table_from_records
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.train import validated

NEW_PATIENTS = 2000


def one_cohort(seed: int, rule: str) -> np.ndarray:
    """Return [threshold, predicted class, (answered, expected to be right)]."""
    study = MCI_STUDY.model_copy(update={"rule": rule})
    cohort = cohort_from_table(table_from_records(simulate_mci(seed=seed).records), study)
    asked = parse_rule(rule)
    withholds = asked.policy.withholds  # otherwise, validation changes no answer
    fit = fit_model(cohort, study, asked, Workers(jobs=1), validated=withholds)
    deciding = validated(fit)["rule"] if withholds else fit.rule
    new = simulate_mci(NEW_PATIENTS, seed=1_000_000 + seed)
    patients = [{name: record[name] for name in study.features} for record in new.records]
    inputs = Inputs(cohort.columns, cohort.other_columns, (), study)
    raw = fit.predictor.predict_raw(inputs.read(patients))
    counts = np.zeros((len(THRESHOLDS), 2, 2))
    for row, threshold in enumerate(THRESHOLDS):
        decisions = decide(raw, deciding, threshold)
        for label, chance in enumerate((1 - new.risks, new.risks)):
            called = decisions.answered & (decisions.positive == label)
            counts[row, label] = called.sum(), chance[called].sum()
    return counts


def measure(cohorts: int, rule: str, workers: Workers) -> np.ndarray:
    return np.array(workers.run([partial(one_cohort, seed, rule) for seed in range(cohorts)]))
