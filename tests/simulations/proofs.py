"""A certified rule with the scores that it was proved on."""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Floats, join
from reticent.cohort.cohort import Cohort
from reticent.model.decision import decide
from reticent.model.predictor import RawPredictions
from reticent.model.rules import RULES, Rule
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.results import FitResult
from reticent.training.thresholds.certification import Certifier, set_aside

THRESHOLD = 0.9
_CERTIFIED = RULES["certified"]


@dataclass(frozen=True)
class Scored:
    scores: Floats
    """(n, 2) The final estimate under the class that is called; 0 wherever there is no call."""
    labels: Bools


def scores_of(raw: RawPredictions) -> Floats:
    calls = decide(raw, RULES["blend"], 0.0)
    called = calls.answered[:, None] & (calls.positive[:, None] == [False, True])
    return np.where(called, calls.estimate[:, None], 0.0)


def prove(cohort: Cohort, study: Study) -> tuple[FitResult, Rule, Scored, Scored]:
    """Certify as training does, keeping the training rows' scores and those set aside for MAPIE."""
    training, aside = set_aside(cohort, study)
    base = fit_model(training, study, _CERTIFIED.unproved(), Workers(jobs=1))
    raw = base.predictor.predict_raw(aside.values)
    plan = Certifier.plan(
        base.rule, base.fold_results, training, len(aside.labels), Thresholds.of(THRESHOLD)
    )
    validated = join([Scored(scores_of(t.raw), training.labels[t.rows]) for t in base.fold_results])
    rule = base.rule.certified(plan.certify(raw, aside))
    return base, rule, validated, Scored(scores_of(raw), aside.labels)
