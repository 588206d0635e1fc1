"""Existing scores that rank patients as their true risks do, but state those risks wrongly."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from reticent.metrics.ranking import auc
from reticent.model.rules import RULES
from reticent.schemas.features import Column
from reticent.study.schema import make_study
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers

DISTORTIONS = {
    "higher odds": lambda risk: expit(logit(risk) + 1.2),
    "square root": np.sqrt,
    "too sure": lambda risk: expit(2 * logit(risk) + 1),
    "percent": lambda risk: 100 * (0.3 + 0.7 * risk),
    "points, falling": lambda risk: 20 - 3 * logit(risk),
}


def with_score(world, distort, count, seed, **settings):
    """Return the blend's mean distance from new patients' true risks, and its AUC less the score's.

    ``distort`` gets the true risks and the features.
    """
    cohort, new = (world.cohort(size, own) for size, own in ((count, seed), (3000, 1000 + seed)))
    values, theirs = (
        np.column_stack([each.values, distort(world.risks(each.values), each.values)])
        for each in (cohort, new)
    )
    columns = (*cohort.columns, Column(name="score", type="numeric"))
    study = make_study({"score": "score", "seed": seed, **settings})
    scored = replace(cohort, values=values, columns=columns)
    fit = fit_model(scored, study, RULES["blend"], Workers(1), validated=False)
    risks, area = fit.predictor.scores(theirs)[1], auc(theirs[:, -1], new.labels)
    error = np.abs(risks - world.risks(new.values)).mean()
    return error, auc(risks, new.labels) - max(area, 1 - area)
