"""How many of a population each row stands for: by sampling weights, and a stated prevalence."""

from typing import Literal

import numpy as np

from reticent.arrays import Floats, Labels
from reticent.cohort.cohort import Cohort
from reticent.errors import StudyError
from reticent.schemas.groups import Population
from reticent.study.schema import Study


def sampling_weights(weights: Floats | None, labels: Labels, study: Study) -> Floats | None:
    """Return weights with a mean of 1 that restore the study's prevalence, or None if all equal."""
    if weights is None and study.prevalence is None:
        return None
    weights = np.ones(len(labels)) if weights is None else weights / weights.max()
    if share := study.prevalence:
        totals = np.bincount(labels, weights, minlength=2)
        if len(totals) > 2 or not totals.all():
            raise StudyError(
                "A prevalence is for two classes, with patients of both. For several, give each "
                "patient a weight with --sample-weight."
            )
        weights = weights * np.where(labels, share / totals[1], (1 - share) / totals[0])
    return None if np.ptp(weights) <= 1e-9 * weights.max() else weights / weights.mean()


def has_equal_classes(cohort: Cohort, study: Study) -> bool:
    """That seldom happens by chance, so the patients were probably chosen by their class."""
    stated = study.prevalence or study.sample_weight
    counts = (cohort.class_rows, cohort.class_patients)
    equal = any(len(set(each.values())) == 1 for each in counts)
    return equal and not (stated or cohort.outcome.dates_events)


def population_of(cohort: Cohort, study: Study) -> Population | None:
    """What risks that are fitted to this cohort assume. Several classes have no prevalence."""
    if cohort.outcome.positive_class is None:
        return None
    basis: Literal["cohort", "weights"] = "cohort" if cohort.sampling is None else "weights"
    if study.prevalence:
        return Population(study.prevalence, "stated")
    share = incidence.event if (incidence := cohort.incidence) else cohort.prevalence
    return Population(share, basis, has_equal_classes(cohort, study))
