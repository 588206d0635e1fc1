"""A simulated cohort of patients with mild cognitive impairment. No real person is in it.

Its size, share of converters, age, education and sex follow Table 2 of Pereira 2020. The test
scores are invented. Each outcome is drawn from a known risk, so accuracy can be measured exactly.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, sigmoid
from reticent.schemas.features import Feature
from reticent.study.fhir import Eligibility, FhirMapping, Origin
from reticent.study.schema import Study

DEMO_FITS: dict[str, Any] = {
    "folds": 4,
    "classifiers": {
        "ridge": {"C": 0.1},
        "splines": {"C": 0.3},
        "forest": {"n_estimators": 8},
        "boosting": {"n_estimators": 10, "learning_rate": 0.3},
    },
}
"""A study's keys for fewer and smaller fits than by default, since someone waits for the demo."""

_CONVERTERS = 175 / 402
_MALE = np.array([85 / 227, 60 / 175])
_MISSING_SHARE = 0.015


class _Measure(NamedTuple):
    name: str
    description: str
    unit: str
    limits: tuple[float, float]
    stable: tuple[float, float]
    """Mean and standard deviation."""
    converter: tuple[float, float]
    loadings: tuple[float, float, float]
    """On general ability, memory and executive function, which make the scores correlate."""


# fmt: off
MEASURES = (
    _Measure("age", "Age at assessment", "years", (30, 110), (65.5, 9.1), (71.9, 8.3), (-0.3, 0, 0)),
    _Measure("education", "Formal education", "years", (0, 30), (10.4, 4.7), (8.8, 4.8), (0.4, 0, 0)),
    _Measure("mmse", "Mini-Mental State Examination", "points", (0, 30), (27.0, 2.0), (25.4, 2.0), (0.5, 0.3, 0.1)),
    _Measure("story_immediate", "Story recall, immediate", "points", (0, 25), (10.5, 3.6), (7.0, 3.6), (0.4, 0.6, 0)),
    _Measure("story_delayed", "Story recall, delayed", "points", (0, 25), (9.6, 3.5), (5.6, 3.5), (0.3, 0.6, 0)),
    _Measure("word_learning", "Word list learning, five trials", "words", (0, 75), (38, 9), (29.5, 9), (0.4, 0.5, 0.1)),
    _Measure("word_delayed", "Word list recall, delayed", "words", (0, 15), (7.4, 2.6), (4.7, 2.6), (0.3, 0.6, 0)),
    _Measure("paired_associates", "Verbal paired associates", "points", (0, 21), (12.5, 3.5), (9.6, 3.5), (0.4, 0.4, 0)),
    _Measure("orientation", "Orientation to person, time and place", "points", (0, 15), (13.6, 1.3), (12.5, 1.3), (0.3, 0.3, 0)),
    _Measure("digits_forward", "Digit span, forward", "digits", (0, 9), (5.3, 1.0), (5.2, 1.0), (0.4, 0, 0.3)),
    _Measure("digits_backward", "Digit span, backward", "digits", (0, 8), (3.9, 1.0), (3.6, 1.0), (0.5, 0, 0.4)),
    _Measure("semantic_fluency", "Animals named in one minute", "words", (0, 50), (17, 4.5), (13.6, 4.5), (0.5, 0.2, 0.3)),
    _Measure("letter_fluency", "Words with one initial in one minute", "words", (0, 40), (11, 4), (9.8, 4), (0.5, 0, 0.4)),
    _Measure("trail_making_a", "Trail Making Test, part A", "s", (10, 300), (62, 20), (71, 20), (-0.5, 0, -0.5)),
    _Measure("trail_making_b", "Trail Making Test, part B", "s", (20, 600), (155, 52), (194, 52), (-0.5, 0, -0.6)),
    _Measure("clock_drawing", "Clock drawing", "points", (0, 10), (8.0, 1.4), (7.3, 1.4), (0.5, 0, 0.3)),
    _Measure("matrices", "Progressive matrices", "points", (0, 12), (8.4, 1.9), (7.2, 1.9), (0.6, 0, 0.3)),
    _Measure("daily_activities", "Difficulty in daily activities", "points", (0, 30), (4.0, 2.6), (5.9, 2.6), (-0.2, -0.1, -0.1)),
    _Measure("cesd", "Depressive symptoms (CES-D)", "points", (0, 60), (14, 7), (13.5, 7), (-0.1, 0, 0)),
)
# fmt: on

_LOCAL_CODES = "http://example.org/simulated"
_LOINC = {"mmse": "72106-8", "education": "82590-1"}
_UNITS = {
    "years": {"a": 1.0, "years": 1.0},
    "s": {"s": 1.0, "min": 60.0},
    "points": dict.fromkeys(["{score}", "(score)", "points", "1", ""], 1.0),
    "words": dict.fromkeys(["{words}", "words", "{score}", "1", ""], 1.0),
    "digits": dict.fromkeys(["{digits}", "digits", "{score}", "1", ""], 1.0),
}
_DEMENTIA = (
    *(
        f"snomed|{code}"
        for code in (52448006, 26929004, 230265002, 429998004, 312991009, 230270009)
    ),
    *(f"{icd}|{codes}" for icd in ("icd10", "icd10cm") for codes in ("F00..F03", "G30*", "G31.0*")),
    *("icd10cm|G31.83", "icd9cm|290*", "icd9cm|294.1..294.2", "icd9cm|331.0..331.1"),
    *("text|dementia", "text|Alzheimer"),
)


def measure_feature(name: str, description: str, unit: str, limits: tuple[float, float]) -> Feature:
    low, high = limits
    return Feature(min=low, max=high, unit=unit, description=description, required=name == "age")


def measure_origin(name: str, unit: str) -> Origin:
    """Where a made-up chart holds a number."""
    if name == "age":
        return Origin(patient="age")
    loinc = _LOINC.get(name)
    return Origin(
        codes=(f"loinc|{loinc}" if loinc else f"{_LOCAL_CODES}|{name}",),
        units=_UNITS[unit],
        max_age="50y" if name == "education" else None,
    )


_MAPPING = FhirMapping(
    outcome="Alzheimer's dementia",
    classes={"cMCI": "Likely to progress to dementia", "sMCI": "Likely to remain stable"},
    max_age="1y",
    features={
        "sex": Origin(patient="gender"),
        **{measure.name: measure_origin(measure.name, measure.unit) for measure in MEASURES},
    },
    eligibility=Eligibility(min_age=40, exclude={"dementia": _DEMENTIA}),
)

MCI_STUDY = Study(
    description="SIMULATED patients: conversion from mild cognitive impairment to Alzheimer's "
    "disease within four years. For demonstration only.",
    population="Adults with mild cognitive impairment and no dementia.",
    simulated=True,
    target="outcome",
    positive="cMCI",
    id="id",
    horizon=4,
    fhir=_MAPPING,
    features={
        "sex": Feature(categories=("female", "male"), description="Sex"),
        **{m.name: measure_feature(m.name, m.description, m.unit, m.limits) for m in MEASURES},
    },
)


@dataclass(frozen=True)
class Simulation:
    records: list[dict[str, Any]]
    """One row per patient, as ``MCI_STUDY`` describes it."""
    risks: Floats
    """Each patient's true chance of converting."""


def simulate_mci(patients: int = 402, seed: int = 0) -> Simulation:
    """Draw a cohort in which 44% convert."""
    random = np.random.default_rng(seed)
    scores, male, risks = _draw(2 * patients + 200, random)
    converts = random.random(len(risks)) < risks
    # Taking the first of each class fixes the class sizes, as the paper's table has them.
    wanted = round(patients * _CONVERTERS)
    rows = np.union1d(
        np.flatnonzero(converts)[:wanted], np.flatnonzero(~converts)[: patients - wanted]
    )
    gaps = random.random(scores.shape) < _MISSING_SHARE
    gaps[:, :2] = False  # age and education are always recorded
    records = [
        {
            "id": f"sim{number:04d}",
            "sex": "male" if male[row] else "female",
            **{
                measure.name: None if gap else int(score)
                for measure, score, gap in zip(MEASURES, scores[row], gaps[row], strict=True)
            },
            "outcome": "cMCI" if converts[row] else "sMCI",
        }
        for number, row in enumerate(rows, start=1)
    ]
    return Simulation(records, risks[rows])


def correlation_root() -> Floats:
    """The Cholesky factor of the measures' correlations within a group."""
    loadings = np.array([measure.loadings for measure in MEASURES])
    correlation = loadings @ loadings.T
    np.fill_diagonal(correlation, 1.0)
    return np.asarray(np.linalg.cholesky(correlation), dtype=float)


def _draw(size: int, random: np.random.Generator) -> tuple[Floats, Bools, Floats]:
    """Draw scores from two Gaussian groups; the risk is Bayes' rule on the scores as recorded."""
    root = correlation_root()
    means, spreads = np.array([[m.stable, m.converter] for m in MEASURES]).T
    low, high = np.array([measure.limits for measure in MEASURES]).T

    group = (random.random(size) < _CONVERTERS).astype(np.intp)
    noise = random.standard_normal((size, len(MEASURES))) @ root.T
    scores = (means[group] + spreads[group] * noise).round().clip(low, high)
    male = random.random(size) < _MALE[group]

    def log_density(label: int) -> Floats:
        whitened = np.linalg.solve(root, ((scores - means[label]) / spreads[label]).T)
        sex = np.log(np.where(male, _MALE[label], 1 - _MALE[label]))
        return np.asarray(sex - np.square(whitened).sum(axis=0) / 2 - np.log(spreads[label]).sum())

    prior = np.log(_CONVERTERS / (1 - _CONVERTERS))
    return scores, male, sigmoid(prior + log_density(1) - log_density(0))
