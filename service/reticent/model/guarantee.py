"""What the certified rule proves, in words."""

from reticent.model.metadata import Metadata
from reticent.model.rules import Certificate
from reticent.schemas.predictions import Guarantee
from reticent.schemas.thresholds import Thresholds
from reticent.uncertainty.certification import LEVEL
from reticent.wording.numbers import span_of

CONFIDENCE = 1 - 2 * LEVEL
_VOID = (
    "Nothing is guaranteed: the proof left out patients whose follow-up ended early, which makes "
    "answers look more often right than they are. Train the model again."
)


def state_guarantee(
    certificate: Certificate, metadata: Metadata, thresholds: Thresholds
) -> Guarantee:
    if metadata.overstates:  # which training refuses, but an earlier release's model may be
        return Guarantee(0.0, [], certificate.patients, _VOID)
    classes, years = metadata.classes, metadata.study.years_ahead
    levels = thresholds.by_class(classes)
    covered = [
        name for label, name in enumerate(classes) if certificate.covers(label, levels[name])
    ]
    sentences = [
        f"No {name} answer is certified at {level:g}, so none is given."
        for name, level in levels.items()
        if name not in covered
    ]
    if covered:
        shares = [f"{100 * levels[name]:g}%" for name in covered]
        promise = f"this threshold are {'each ' * (len(covered) > 1)}right at least {shares[0]}"
        if len(set(shares)) > 1:
            promise = f"these thresholds are right at least {' and '.join(shares)}"
        when = f" about the next {span_of(years)}" if years else ""
        sentences.insert(
            0,
            f"With {CONFIDENCE:.0%} confidence, answers of {' and of '.join(covered)} at {promise} "
            f"of the time{when}, for patients drawn like the cohort's. That holds over such "
            "answers, not for any one patient.",
        )
    return Guarantee(CONFIDENCE, covered, certificate.patients, " ".join(sentences))
