"""What a model's held-out risks show about its assumptions."""

from collections.abc import Iterator

import numpy as np

from reticent.model.metadata import Metadata
from reticent.schemas.notices import Notice
from reticent.training.crossfit import decide_all
from reticent.training.fit import FitResult
from reticent.wording.notices import models as notice

_LEAST_Z = 3.5  # so that among fifty features with gaps, chance alone rarely raises one
_LEAST_GAP_IN_RATES = 0.03
_LEAST_GAP_IN_SHARES = 0.1


def gap_notices(metadata: Metadata, result: FitResult) -> Iterator[Notice]:
    """A blend has learnt what a blank says in its own cohort, but not at another site."""
    if len(indicated := result.predictor.indicated):
        yield notice.blank_means_not_done(metadata.columns[n].name for n in indicated)
    if result.rule.policy.gaps == "typical":
        yield from _informative_gaps(result, "The default, --rule blend, allows for that.")
    elif metadata.recalibration:
        yield from _informative_gaps(result, "To allow for that, train on this site's patients.")


def _informative_gaps(result: FitResult, remedy: str) -> Iterator[Notice]:
    """Find features whose being missing tells of the outcome beyond what the risk allows for."""
    cohort, risks = result.tested, decide_all(result.fold_results, 0.0).risk[:, 0]
    known, weights = ~np.isnan(risks), 1.0 if cohort.weights is None else cohort.weights
    surprises, patients = (weights * (cohort.labels - risks))[known], cohort.patients[known]
    for column, missing in zip(cohort.columns, np.isnan(cohort.values[known]).T, strict=True):
        if not 0 < missing.sum() < len(missing):
            continue
        # A score test, in which a patient's visits count as one piece of evidence.
        scores = np.bincount(patients, (missing - missing.mean()) * surprises)
        gap = surprises[missing].mean() - surprises[~missing].mean()
        if abs(scores.sum()) > _LEAST_Z * np.linalg.norm(scores) and abs(gap) > _LEAST_GAP_IN_RATES:
            yield notice.informative_gaps(column.name, gap, remedy)


def tied_risks(result: FitResult) -> Iterator[Notice]:
    """Say if the saved model's zones are unlike validation's, as when many patients are alike."""
    if (final := result.final_risks) is None:
        return
    held_out = decide_all(result.fold_results, 0.0).risk[:, 0]
    negative, positive = result.thresholds
    then, now = (
        np.array([np.mean(1 - risks >= negative), np.mean(risks >= positive)])
        for risks in (held_out, final)
    )
    if np.abs(now - then).max() > _LEAST_GAP_IN_SHARES:
        yield notice.tied_risks(now.tolist(), then.tolist())
