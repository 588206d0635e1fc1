"""A new version of a blend, whose mean risk in a site's patients is the prevalence stated for it.

A site's prevalence may differ because its patients do, which the model already allows for. A shift
by the prior odds would count that twice, so the shift is solved for among those patients.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from reticent.arrays import DECIMALS, Bools, Floats, effective, logit, sigmoid
from reticent.cohort.cohort import Cohort
from reticent.cohort.external import External
from reticent.errors import DataError, TooFewPatientsError
from reticent.evaluation.designs.overlap import TrainingRecord, find_overlap
from reticent.evaluation.recalibration import MOST_DECLINED
from reticent.model.blend.model import Blend
from reticent.model.decision import decide
from reticent.model.metadata import Metadata
from reticent.model.references import observe
from reticent.model.trained import TrainedModel
from reticent.persistence.sealing import missing_secrets
from reticent.schemas.groups import Population
from reticent.schemas.models import Lineage
from reticent.schemas.notices import Notice
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.validation import AnswerCounts, Figures
from reticent.training.thresholds.cutoffs import Targets, level_for
from reticent.wording.notices import model_notices, operations
from reticent.wording.notices.validation import HARDLY_CALLED, out_of_reach

LEAST_PATIENTS = 100
_WIDEST_REACH = 0.3  # in log-odds: a risk of 10% could then be 7.6% or 13%
_STALE = (
    *HARDLY_CALLED,
    *("threshold_missed", "threshold_refuted", "threshold_out_of_reach", "tied_risks"),
    *("equal_classes", "recalibration_no_better", "site_unlike_cohort", "no_weight_column"),
    *("not_validated_at_site", "few_to_shift", "no_id", "groups_checked"),
)


def shift_to_prevalence(
    model: TrainedModel, site: External, version: str | None = None
) -> TrainedModel:
    """``site`` is from ``read_unlabelled``, and its study has the prevalence."""
    old, blend, prevalence = model.metadata, model.predictor, site.study.prevalence
    assert isinstance(blend, Blend)
    assert prevalence is not None
    everyone = risks_of(model, site.cohort)
    given = ~np.isnan(everyone)
    _require_enough(model, site.cohort, given)
    cohort, risks = site.cohort.take(given), everyone[given]
    shift = _solve(risks, cohort.row_weights, prevalence)
    blend = blend.shifted(shift)
    moved = risks_of(TrainedModel(old, blend), cohort)
    mean = float(np.average(risks, weights=cohort.sampling))
    said = model_notices.not_validated_at_site(
        old.classes[1], cohort.patient_count, mean, prevalence
    )
    as_stated = {"prevalence": prevalence, "sample_weight": site.study.sample_weight}
    changes = {
        "study": old.study.model_copy(update=as_stated),
        "population": Population(prevalence, "site"),
        "highest_estimate": old.rule.policy.highest_estimate(blend),
        "lineage": Lineage(parent=version, basis="", check=said.message) if version else None,
        "equations": (),
    }
    new = _with_withholding(old, _with_cutoffs(old, shift, moved, cohort), shift)
    model = TrainedModel(new.model_copy(update=changes), blend)
    notices = (
        said,
        *(each for each in old.notices if each.code not in _STALE),
        *site.cohort.notices,
        *([operations.overlap_unchecked(missing_secrets(old))] if old.unopened else []),
        *_cautions(model, cohort, moved, declined=1 - float(given.mean())),
    )
    references = observe(model, [each.features for each in old.references])
    found = {"notices": tuple(dict.fromkeys(notices)), "references": references}
    return TrainedModel(model.metadata.model_copy(update=found), blend)


def risks_of(model: TrainedModel, cohort: Cohort) -> Floats:
    """Return (n,), with NaN where a guard objects."""
    return decide(model.predict_raw(cohort.values), model.metadata.rule, 0.0).risk[:, 0]


def _require_enough(model: TrainedModel, cohort: Cohort, given: Bools) -> None:
    if (declined := 1 - np.average(given, weights=cohort.sampling)) > 0.5:
        raise DataError(
            f"The model declines {declined:.0%} of these patients as atypical or too little "
            "known, so the rest cannot stand for the site. Check their units and gaps with "
            "reticent predict, or train on this site's patients."
        )
    if find_overlap(TrainingRecord.of_model(model), cohort, None).rows.mean() > 0.5:
        raise DataError(
            "Most of these patients are those that the model was fitted on. Give the site's own, "
            "taken as they came. To state the training cohort's prevalence, train with "
            "--prevalence."
        )
    totals = np.bincount(cohort.patients[given], cohort.row_weights[given]).astype(np.float64)
    if (count := round(effective(totals).sum())) < LEAST_PATIENTS:
        raise TooFewPatientsError(
            f"There are too few patients to recalibrate on: those with a risk count for {count}, "
            f"and it takes {LEAST_PATIENTS}. They need no outcomes, so export a longer period."
        )


def _solve(risks: Floats, weights: Floats, prevalence: float) -> float:
    from scipy.optimize import brentq

    log_odds = logit(risks, 1e-12)

    def excess(shift: float) -> float:
        return float(np.average(sigmoid(log_odds + shift), weights=weights)) - prevalence

    return float(brentq(excess, -50, 50))


def _moved(chance: float, label: int, shift: float) -> float:
    """A class's chance, once the positive class's log-odds have risen by ``shift``."""
    odds = chance * math.exp(shift if label else -shift)
    return odds / (odds + 1 - chance)


def _rounded_up(level: float) -> float:
    """To three digits of its distance from 0 or 1, which is short to write and never laxer."""
    digits = min(2 - math.floor(math.log10(max(min(level, 1 - level), 1e-12))), DECIMALS)
    return round(math.ceil(level * 10.0**digits) / 10.0**digits, digits)


def _stricter(
    levels: tuple[float, ...], targets: Targets, shift: float, risks: Floats, cohort: Cohort
) -> tuple[float, ...]:
    """Move each level that a target set, and meet the target on the site's own risks too.

    The first is enough where only the base rate differs, and the second where the patients do. For
    that, every patient counts as one of the other class by their chance of being one.
    """
    found = list(levels)
    for label, target in enumerate(targets):
        if target and levels[label]:  # a group that had too few patients stays without a promise
            chances = np.nan_to_num(1 - risks if label else risks) * cohort.row_weights
            expected = replace(cohort, labels=np.full(len(risks), not label), sampling=chances)
            implied = level_for(risks, expected, label, target) or 0.0
            found[label] = max(_rounded_up(_moved(levels[label], label, shift)), implied)
    return tuple(found)


def _with_cutoffs(old: Metadata, shift: float, risks: Floats, cohort: Cohort) -> Metadata:
    """A threshold that no target set stays, since it is the chance that an answer is right."""
    targets, groups = old.study.targets, old.rule.groups
    if not any(targets):
        return old
    negative, positive = _stricter(old.thresholds, targets, shift, risks, cohort)
    if negative + positive < 1:  # the cut-offs cross: meet between them, as training does
        positive = _rounded_up((positive + 1 - negative) / 2)
        negative = max(negative, round(1 - positive, DECIMALS))
    thresholds = Thresholds(negative, positive)
    if groups:
        features = []
        for each in groups.features:
            members = each.grouping.members(cohort.values[:, each.feature]).T
            levels = tuple(
                _stricter(own, targets, shift, np.where(rows, risks, np.nan), cohort)
                for own, rows in zip(each.levels, members, strict=True)
            )
            features.append(replace(each, levels=levels))
        groups = replace(groups, pooled=tuple(thresholds), features=tuple(features))
    # The figures that are shown stay first, under the thresholds at which they were measured.
    measured = carried = replace(old.figures_for(old.thresholds, 0), threshold=None)
    if old.thresholds.common is None:
        measured = old.validation_by_class[0]
    for label, (name, target) in enumerate(zip(old.classes, targets, strict=True)):
        answers = old.answers_at(old.thresholds, label)
        if target:
            answers = _answers_moved(
                answers, label, shift, old.thresholds[label], thresholds[label]
            )
        carried = _with_class(carried, name, thresholds[label], answers)
    rest = (each for each in old.validation_by_class if each != measured)
    changes = {
        "thresholds": thresholds,
        "rule": replace(old.rule, groups=groups),
        "validation_by_class": (measured, carried, *rest),
        "sampled": True,
    }
    return old.model_copy(update=changes)


def _with_withholding(old: Metadata, new: Metadata, shift: float) -> Metadata:
    """The answers that validation refuted are the same patients', wherever their risks now lie."""
    withheld_from, carried = list(old.rule.withheld_from), []
    for label, name in enumerate(old.classes):
        if (lowest := withheld_from[label]) is None:
            continue
        level = _moved(lowest, label, shift)
        # A cut-off that was answered must not be withheld for having moved past the old number.
        passes = old.thresholds[label] < lowest <= new.thresholds[label]
        if level < lowest or passes:
            known = (*old.validation_by_class, *old.validation)
            refuting = next(
                each
                for each in known
                if each.thresholds[name] == lowest and each.classes[name].refutes(lowest)
            )
            answers = _answers_moved(refuting.classes[name], label, shift, lowest, level)
            carried.append(_with_class(refuting, name, level, answers))
            withheld_from[label] = level
    changes = {
        "rule": replace(new.rule, withheld_from=tuple(withheld_from)),
        "validation_by_class": (*new.validation_by_class, *carried),
        "sampled": new.sampled or bool(carried),
    }
    return new.model_copy(update=changes)


def _answers_moved(
    answers: AnswerCounts, label: int, shift: float, before: float, after: float
) -> AnswerCounts:
    """Validation's answers for a threshold that has moved, weighted by the same odds.

    Left as they were, they would flatter one class and refute the other. If the threshold went
    further than the shift took it, the accuracy may have done so too.
    """
    if answers.accuracy is None or answers.low is None or answers.high is None:
        return answers
    accuracy, low = (_moved(each, label, shift) for each in (answers.accuracy, answers.low))
    further = float(np.diff(logit(np.array([before, after]), 1e-12))[0])
    high = max(_moved(answers.high, 1, further), accuracy)
    return replace(
        answers, correct=round(accuracy * answers.answered), accuracy=accuracy, low=low, high=high
    )


def _with_class(figures: Figures, name: str, level: float, answers: AnswerCounts) -> Figures:
    return replace(
        figures,
        threshold=None,
        overall=replace(figures.overall, correct=0, accuracy=None, low=None, high=None),
        classes=figures.classes | {name: answers},
        thresholds=figures.thresholds | {name: level},
    )


def _cautions(
    model: TrainedModel, cohort: Cohort, risks: Floats, declined: float
) -> Iterator[Notice]:
    metadata, shares = model.metadata, cohort.row_weights / cohort.row_weights.sum()
    errors = np.bincount(cohort.patients, shares * (risks - shares @ risks))
    reach = 1.645 * float(np.linalg.norm(errors) / (shares @ (risks * (1 - risks))))
    if reach > _WIDEST_REACH:
        needed = cohort.patient_count * (reach / _WIDEST_REACH) ** 2
        yield model_notices.few_to_shift(math.exp(reach), 100 * math.ceil(needed / 100))
    if declined > MOST_DECLINED:
        yield model_notices.site_unlike_cohort(declined)
    thresholds = metadata.thresholds
    if beyond := out_of_reach(min(thresholds), metadata.highest_estimate):
        yield beyond
        return
    for label, (name, chances) in enumerate(zip(metadata.classes, (1 - risks, risks), strict=True)):
        if why := metadata.withholding(thresholds, label):
            yield Notice(why.code, why.message)
        elif chances.max() < thresholds[label]:
            yield model_notices.never_called_at_site(name, thresholds[label])
