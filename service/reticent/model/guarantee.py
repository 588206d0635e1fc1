"""What the certified rule proves, in words."""

from collections.abc import Sequence

from reticent.model.rules import Certificate
from reticent.schemas.predictions import Guarantee
from reticent.schemas.thresholds import Thresholds
from reticent.uncertainty.certification import LEVEL

CONFIDENCE = 1 - 2 * LEVEL


def state_guarantee(
    certificate: Certificate, classes: Sequence[str], thresholds: Thresholds
) -> Guarantee:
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
        sentences.insert(
            0,
            f"With {CONFIDENCE:.0%} confidence, answers of {' and of '.join(covered)} at {promise} "
            "of the time, for patients drawn like the cohort's. That holds over such answers, not "
            "for any one patient.",
        )
    return Guarantee(CONFIDENCE, covered, certificate.patients, " ".join(sentences))
