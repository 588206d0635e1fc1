"""A simulated memory clinic's patients with dementia of four causes. No real person is in it.

Each cause has its textbook profile, but every figure is invented. Patients also differ in how far
their dementia has gone, which moves all of their scores together.
"""

from typing import Any, NamedTuple

import numpy as np

from reticent.cohort.simulation import DEMO_FITS, measure_feature, measure_origin
from reticent.schemas.features import Feature
from reticent.study.fhir import Eligibility, FhirMapping, Origin
from reticent.study.schema import Study

_CAUSES = {"AD": "Alzheimer's", "LBD": "Lewy body", "VaD": "Vascular", "FTD": "Frontotemporal"}
_SHARES = (0.48, 0.22, 0.17, 0.13)
_MALE = (0.38, 0.65, 0.55, 0.52)
_MISSING_SHARE = 0.015


class _Score(NamedTuple):
    name: str
    description: str
    unit: str
    limits: tuple[float, float]
    means: tuple[float, ...]
    """For each cause."""
    spread: float
    loading: float
    """Its correlation with the dementia's severity."""


class _Sign(NamedTuple):
    name: str
    description: str
    shares: tuple[float, ...]
    """Of the patients with each cause."""


# fmt: off
_SCORES = (
    _Score("age", "Age at assessment", "years", (40, 110), (76, 75, 77, 65), 7, 0.1),
    _Score("mmse", "Mini-Mental State Examination", "points", (0, 30), (21, 22, 22, 23), 3, -0.7),
    _Score("word_delayed", "Word list recall, delayed", "words", (0, 15), (2, 4, 4.5, 5), 1.8, -0.5),
    _Score("letter_fluency", "Words with one initial in one minute", "words", (0, 40), (11, 9, 7.5, 5.5), 3, -0.5),
    _Score("figure_copy", "Complex figure, copy", "points", (0, 36), (26, 20, 25, 30), 4.5, -0.5),
    _Score("behaviour", "Change in behaviour, by an informant", "points", (0, 72), (13, 16, 16, 30), 6.5, 0.3),
    _Score("parkinsonism", "Motor signs of parkinsonism", "points", (0, 108), (7, 14, 10, 7), 5.5, 0.2),
    _Score("ischaemic_score", "Hachinski Ischaemic Score", "points", (0, 18), (2.5, 3, 7, 2), 1.8, 0),
    _Score("white_matter", "White matter lesions on MRI (Fazekas)", "points", (0, 3), (1, 1, 2.4, 0.6), 0.7, 0.1),
)
# fmt: on
_SIGNS = (
    _Sign("hallucinations", "Recurrent visual hallucinations", (0.09, 0.6, 0.08, 0.05)),
    _Sign("dream_enactment", "Acts out dreams in sleep", (0.07, 0.6, 0.06, 0.05)),
)

DIFFERENTIAL_STUDY = Study(
    description="SIMULATED patients: whether a dementia is Alzheimer's disease, or Lewy body, "
    "vascular or frontotemporal dementia. For demonstration only.",
    population="Adults with dementia of one of these four causes.",
    simulated=True,
    target="diagnosis",
    id="id",
    features={
        "sex": Feature(categories=("female", "male"), description="Sex"),
        **{s.name: measure_feature(s.name, s.description, s.unit, s.limits) for s in _SCORES},
        **{s.name: Feature(categories=("no", "yes"), description=s.description) for s in _SIGNS},
    },
    fhir=FhirMapping(
        outcome="type of dementia",
        classes=_CAUSES,
        diagnosis=True,
        max_age="1y",
        features={
            "sex": Origin(patient="gender"),
            **{score.name: measure_origin(score.name, score.unit) for score in _SCORES},
            **{
                sign.name: Origin(
                    codes=(f"http://example.org/simulated|{sign.name}",),
                    values={"true": "yes", "false": "no"},
                )
                for sign in _SIGNS
            },
        },
        eligibility=Eligibility(min_age=40),
    ),
    **DEMO_FITS,
)


def simulate_differential(patients: int = 600, seed: int = 0) -> list[dict[str, Any]]:
    """Draw a row for each patient, as ``DIFFERENTIAL_STUDY`` describes it."""
    random = np.random.default_rng(seed)
    causes = random.choice(len(_CAUSES), patients, p=_SHARES)
    return [
        {"id": f"sim{number:04d}", **_draw(cause, random), "diagnosis": list(_CAUSES)[cause]}
        for number, cause in enumerate(causes, start=1)
    ]


def _draw(cause: int, random: np.random.Generator) -> dict[str, Any]:
    severity = random.standard_normal()
    values: dict[str, Any] = {"sex": "male" if random.random() < _MALE[cause] else "female"}
    for score in _SCORES:
        deviation = random.normal(score.loading * severity, np.sqrt(1 - score.loading**2))
        value = np.clip(score.means[cause] + score.spread * deviation, *score.limits)
        values[score.name] = round(value)
    for sign in _SIGNS:
        values[sign.name] = "yes" if random.random() < sign.shares[cause] else "no"
    for name in values:
        if name not in ("sex", "age") and random.random() < _MISSING_SHARE:
            values[name] = None
    return values
