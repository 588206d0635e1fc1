"""Whether ``certified`` keeps its promise, and how many patients it answers beside MAPIE.

Each simulated cohort trains on 402 patients and sets 2,000 aside. The promise, that answers of each
class are right at least 90% of the time, is checked by the true risks of fresh simulated patients.
MAPIE gets the same scores of the same patients, and is asked for the same promise.
"""

import argparse
import sys
import warnings
from functools import partial
from typing import Any

import numpy as np
from mapie.risk_control import BinaryClassificationController
from mapie.risk_control.fwer_control import FWERFixedSequenceTesting

from reticent.arrays import Floats
from reticent.cohort.assembly import cohort_from_table
from reticent.cohort.inputs.inputs import PatientReader
from reticent.cohort.simulation import MCI_STUDY, simulate_mci
from reticent.model.decision import decide
from reticent.tables import table_from_records
from reticent.training.parallel import Workers
from reticent.uncertainty.certification import CUTOFFS, LEVEL
from tests.simulations.proofs import THRESHOLD, Scored, prove, scores_of

TRAINING, ASIDE, NEW_PATIENTS = 402, 2000, 10_000
MOST_BROKEN, LEAST_SHARE = 0.1, 0.1

OURS = "`certified`"
RIVALS: dict[str, dict[str, Any] | None] = {
    "MAPIE, defaults": None,
    "MAPIE, Holm": {"fwer_method": "bonferroni_holm"},
    "MAPIE, fixed sequence from 20 starts": {"fwer_method": FWERFixedSequenceTesting(20)},
    "MAPIE, order learnt on the training rows": {"fwer_method": "split_fixed_sequence"},
}


def mapie_cutoff(
    settings: dict[str, Any] | None, label: int, training: Scored, aside: Scored
) -> float:
    """Return MAPIE's cut-off for one class, or infinity if it finds none."""
    learns = settings is not None and settings["fwer_method"] == "split_fixed_sequence"
    if settings is not None:
        # A cut-off that nobody reaches has the p-value NaN in MAPIE 1.6, which ends its search.
        reached = [aside, training] if learns else [aside]
        top = min(part.scores[:, label].max() for part in reached)
        settings = settings | {"list_predict_params": np.array([c for c in CUTOFFS if c <= top])}
    controller = BinaryClassificationController(
        lambda scores: np.column_stack([1 - scores, scores]),
        "precision",
        target_level=THRESHOLD,
        confidence_level=1 - LEVEL,
        **(settings or {}),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns whenever it finds no cut-off
        if learns:
            controller.learn_fixed_sequence_order(
                training.scores[:, label], training.labels == label, binary=True
            )
        controller.calibrate(aside.scores[:, label], aside.labels == label)
    cutoff = controller.best_predict_param
    return np.inf if cutoff is None else float(cutoff)


def one_cohort(seed: int) -> Floats:
    """Return [procedure, predicted class, (answered, expected to be right)]."""
    study = MCI_STUDY.model_copy(update={"certification_share": ASIDE / (TRAINING + ASIDE)})
    records = simulate_mci(TRAINING + ASIDE, seed).records
    cohort = cohort_from_table(table_from_records(records), study)
    base, rule, training, aside = prove(cohort, study)

    new = simulate_mci(NEW_PATIENTS, seed=1_000_000 + seed)
    patients = [{name: record[name] for name in study.features} for record in new.records]
    raw = base.predictor.predict_raw(PatientReader(cohort.columns).read(patients))
    ours, scores = decide(raw, rule, THRESHOLD), scores_of(raw)
    answers = [ours.answered[:, None] & (ours.positive[:, None] == [False, True])]
    for settings in RIVALS.values():
        answers.append(scores >= [mapie_cutoff(settings, y, training, aside) for y in (0, 1)])
    chances = np.column_stack([1 - new.risks, new.risks])
    return np.stack([np.sum(answers, axis=1), (np.array(answers) * chances).sum(axis=1)], axis=-1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    tasks = [partial(one_cohort, seed) for seed in range(options.cohorts)]
    answered, right = np.array(Workers(options.jobs).run(tasks)).transpose(3, 1, 0, 2)
    broken = (right < THRESHOLD * answered).any(axis=2).mean(axis=1)
    shares = answered.sum(axis=2) / NEW_PATIENTS
    print("| Procedure | Promise broken | Share answered | Certifies sMCI | Certifies cMCI |")
    print("|---|---|---|---|---|")
    for row, name in enumerate([OURS, *RIVALS]):
        negative, positive = (answered[row] > 0).mean(axis=0)
        print(
            f"| {name} | {broken[row]:.1%} | {shares[row].mean():.1%} | "
            f"{negative:.0%} | {positive:.0%} |"
        )
    lead = 100 * (shares[0] - shares[1 + shares[1:].mean(axis=1).argmax()])
    error = lead.std() / np.sqrt(len(lead))
    print(f"\nLead over MAPIE's best: {lead.mean():.1f} points, standard error {error:.1f}")
    met = broken[0] <= MOST_BROKEN and shares[0].mean() >= LEAST_SHARE and lead.mean() >= 0
    print(f"Broken in at most {MOST_BROKEN:.0%}, answering no fewer:", "met" if met else "MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
