"""Warnings about a fit: what its held-out results show of its thresholds and assumptions."""

from collections.abc import Iterator

import numpy as np

from reticent.cohort.cohort import Cohort
from reticent.errors import quoted
from reticent.model.metadata import Metadata
from reticent.schemas.history import HistoryUse
from reticent.schemas.notices import Notice
from reticent.training.groups import group_notices
from reticent.training.results import FitResult, decide_all
from reticent.training.thresholds.cutoffs import as_flags, usual_targets
from reticent.training.thresholds.groups import unpromised_groups
from reticent.wording.notices import model_notices
from reticent.wording.notices.validation import (
    HARDLY_CALLED,
    as_one_warning,
    hardly_called_among,
    out_of_reach,
    shortfall,
)

_LEAST_Z = 3.5  # so that among fifty features with gaps, chance alone rarely raises one
_LEAST_GAP_IN_RATES = 0.03
_LEAST_GAP_IN_SHARES = 0.1


def _gap_notices(metadata: Metadata, result: FitResult) -> Iterator[Notice]:
    """A blend has learnt what a blank says in its own cohort, but not at another site."""
    if len(indicated := result.predictor.indicated):
        yield model_notices.blank_means_not_done(metadata.columns[n].name for n in indicated)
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
            yield model_notices.informative_gaps(column.name, gap, remedy)


def _tied_risks(result: FitResult) -> Iterator[Notice]:
    """Say if the saved model's zones are unlike validation's, as when many patients are alike."""
    if (final := result.final_risks) is None:
        return
    held_out = decide_all(result.fold_results, 0.0).risk[:, 0]
    negative, positive = result.thresholds
    then, now = (
        np.average([1 - risks >= negative, risks >= positive], 1, result.tested.sampling)
        for risks in (held_out, final)
    )
    if np.abs(now - then).max() > _LEAST_GAP_IN_SHARES:
        yield model_notices.tied_risks(now.tolist(), then.tolist())


def validation_notices(cohort: Cohort, metadata: Metadata, result: FitResult) -> Iterator[Notice]:
    yield from result.shortfalls if result.rule.policy.proof else _review(cohort, metadata)
    yield from _gap_notices(metadata, result)
    yield from _tied_risks(result)
    yield from unpromised_groups(result, metadata.study)
    yield from group_notices(metadata, result)


def _review(cohort: Cohort, metadata: Metadata) -> Iterator[Notice]:
    """One warning at most, about the model's own thresholds. Answers speak for any others."""
    thresholds, found, rare = metadata.thresholds, [], {}
    if beyond := out_of_reach(min(thresholds), metadata.highest_estimate):
        yield beyond
        return
    for label, name in enumerate(metadata.classes):
        answers, level = metadata.answers_at(thresholds, label), thresholds[label]
        if why := metadata.withholding(thresholds, label):
            found.append(Notice(why.code, why.message))
        elif short := shortfall(name, answers, level, weighted=metadata.is_weighted):
            found.append(short)
            if short.code in HARDLY_CALLED:
                rare[quoted(name)] = short
    if len(rare) > 2:
        found = [*(each for each in found if each not in rare.values()), hardly_called_among(rare)]
    if found:
        yield as_one_warning(found, _flags_to_try(cohort, metadata))


def _flags_to_try(cohort: Cohort, metadata: Metadata) -> str | None:
    """Those that would give a rule-out and a rule-in zone, if the model could have them."""
    policy = metadata.rule.policy
    if policy.sets or all(metadata.study.targets):
        return None
    # Guards leave a few patients without a held-out risk.
    flags = as_flags(usual_targets(*(0.95 * count for count in cohort.class_patients.values())))
    return flags if policy.cutoffs else f"--rule blend {flags}"


def history_notices(cohort: Cohort, result: FitResult, used: HistoryUse | None) -> Iterator[Notice]:
    """Say what became of the earlier visits, if any row has one."""
    if cohort.histories is None or not cohort.histories.counts.any():
        return
    if result.rule.policy.decides_by == "votes" or result.rule.policy.proof:
        yield model_notices.rule_ignores_history(result.rule.name)
    elif used is None:
        yield model_notices.history_not_kept(tried=bool(result.without_history))
    elif result.predictor.current.summaries:
        yield model_notices.history_used(used.features, used.look_back, *_history_gain(result))


def _history_gain(result: FitResult) -> tuple[float, float]:
    """Return the held-out gain in scaled Brier score, and the reach of its 90% interval."""
    cohort, folds = result.tested, (result.without_history, result.fold_results)
    old, new = (np.square(decide_all(each, 0.0).risk[:, 0] - cohort.labels) for each in folds)
    weights = cohort.row_weights * ~np.isnan(old + new)
    shares = weights / weights.sum()
    gains = np.nan_to_num(old - new) / (cohort.prevalence * (1 - cohort.prevalence))
    gain = float(shares @ gains)
    return gain, 1.645 * float(
        np.linalg.norm(np.bincount(cohort.patients, shares * (gains - gain)))
    )


def sampling_notices(result: FitResult) -> Iterator[Notice]:
    for name, settings in result.settings.items():
        if result.fitted_rows > settings.get("max_rows", result.fitted_rows):
            yield model_notices.rows_sampled(name, settings["max_rows"], result.fitted_rows)
