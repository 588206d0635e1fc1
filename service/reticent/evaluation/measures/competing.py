"""Fitting the level of a competing event's risk to another site."""

from dataclasses import replace

import numpy as np

from reticent.classifiers.cox import Hazards
from reticent.cohort.cohort import Cohort
from reticent.model.prognosis import CompetingRisk

LEAST_COMPETING = 10
_MOST_FACTOR = 1e3


def recalibrate_competing(competing: CompetingRisk, cohort: Cohort) -> CompetingRisk | None:
    """Scale each horizon's baseline hazard until the mean risk is the observed share.

    Return None if the site has too few competing events to go by, or does not record them.
    """
    seen = cohort.outcome.at(max(cohort.horizons)).competed(cohort.observed)
    if len(np.unique(cohort.patients[seen])) < LEAST_COMPETING:
        return None
    parts = zip(competing.hazards, cohort.by_horizon, strict=True)
    return replace(competing, hazards=tuple(_fitted(competing, *part) for part in parts))


def _fitted(competing: CompetingRisk, hazards: Hazards, cohort: Cohort) -> Hazards:
    from scipy.optimize import minimize_scalar

    competed = cohort.outcome.competed(cohort.observed)
    # Half an event more, so that an early horizon without any does not get a risk of 0.
    observed = np.average(competed, weights=cohort.weights) + 0.5 / len(competed)

    def scaled(log_factor: float) -> Hazards:
        return replace(hazards, steps=hazards.steps * [[1.0], [np.exp(log_factor)]])

    def misfit(log_factor: float) -> float:
        risks = replace(competing, hazards=(scaled(log_factor),)).risks(cohort.values)[:, 0]
        return float(np.average(risks, weights=cohort.weights) - observed) ** 2

    reach = np.log(_MOST_FACTOR)
    return scaled(minimize_scalar(misfit, bounds=(-reach, reach), method="bounded").x)
