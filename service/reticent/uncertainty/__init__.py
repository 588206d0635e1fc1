"""Uncertainty methods: a classifier's scores in, a class and an estimate out."""

from reticent.uncertainty.base import (
    Calibrator,
    Method,
    Scores,
    Shiftable,
    Votes,
    vote_by_probability,
)
from reticent.uncertainty.conformal import Conformal, vote_by_region, vote_confident, vote_forced
from reticent.uncertainty.isotonic import Isotonic
from reticent.uncertainty.platt import Platt
from reticent.uncertainty.uncalibrated import Arctangent, Direct, vote_by_side
from reticent.uncertainty.venn_abers import VennAbers, vote_by_bounds

__all__ = ["METHODS", "Calibrator", "Method", "Scores", "Shiftable", "Votes"]

# When pairs give the same estimate, the method listed first is named as the source.
METHODS: dict[str, Method] = {
    "cp_pr": Method(Conformal, vote_confident),
    "venn_abers": Method(VennAbers, vote_by_bounds),
    "cp_fp": Method(Conformal, vote_forced),
    "cp_region": Method(Conformal, vote_by_region),
    "isotonic": Method(Isotonic, vote_by_probability),
    "platt": Method(Platt, vote_by_probability),
    "dpe": Method(Direct, vote_by_probability),
    "dcp": Method(Arctangent, vote_by_side, svm_only=True),
}
