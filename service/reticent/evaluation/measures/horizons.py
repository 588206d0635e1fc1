"""A model's risks at each of its horizons, beside Cox regression's."""

from reticent.arrays import Floats
from reticent.classifiers.cox import COX
from reticent.errors import HorizonError
from reticent.evaluation.measures.performance import HeldOut
from reticent.evaluation.measures.risks import RiskAssessment, assess_risks, curves_of

ByHorizon = dict[float, RiskAssessment | str]
"""By horizon, rising: how the risks did, or why that cannot be said."""


def assess_other_horizons(held_out: HeldOut, rule: str, cox: Floats | None) -> ByHorizon:
    """``cox`` is (n, horizons). Thresholds and rules are judged at the default horizon alone."""
    found: ByHorizon = {}
    curves = curves_of(held_out, rule) if rule in held_out.fold_results else None
    for position, cohort in enumerate(held_out.cohort.by_horizon):
        if not position or curves is None:
            continue
        given = {rule: curves[:, position, 0]} | ({} if cox is None else {COX: cox[:, position]})
        try:
            cohort.require_follow_up()
            assessed = assess_risks(
                HeldOut(cohort, {}, held_out.seed), given, curves[:, position, 1]
            )
            found[cohort.horizons[0]] = assessed or "No patient was given a risk."
        except HorizonError as error:
            found[cohort.horizons[0]] = str(error)
    return dict(sorted(found.items()))
