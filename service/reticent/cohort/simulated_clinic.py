"""A simulated memory clinic, which sees each patient every year. No real person is in it.

Some patients have a disease that advances at their own pace. Its stage lowers their scores and
raises their hazard of dementia. Patients also differ in their usual scores, so one visit cannot
tell a low score from a fallen one, and earlier visits can.
"""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.simulation import DEMO_FITS, MCI_STUDY, MEASURES, correlation_root
from reticent.study.visits import Visits

CLINIC_STUDY = MCI_STUDY.model_copy(
    update={
        "description": "SIMULATED patients: conversion from mild cognitive impairment to "
        "Alzheimer's disease within two to five years. For demonstration only.",
        "target": None,
        "positive": None,
        "horizon": None,
        "visits": Visits(
            window=(4.0, 2.0, 3.0, 5.0),
            time="date",
            unit="dates",
            take="all",
            labels=("sMCI", "cMCI"),
            diagnosis="diagnosis",
            eligible=("MCI",),
            onset=("dementia",),
            competing=("death",),
        ),
        **DEMO_FITS,
        "folds": 3,  # it fits two blends at each of four horizons
    }
)

_FIRST_DAY = date(2012, 1, 1)
_YEARS_ENROLLING, _YEARS_OPEN = 2.0, 7.5
_DISEASED_SHARE, _MALE_SHARE, _MISSING_SHARE = 0.6, 0.36, 0.005

_NAMES = [measure.name for measure in MEASURES]
_AGE, _EDUCATION, _MMSE, _MOOD = map(_NAMES.index, ("age", "education", "mmse", "cesd"))
_MEANS, _SPREADS = np.array([measure.stable for measure in MEASURES]).T
_LOW, _HIGH = np.array([measure.limits for measure in MEASURES]).T
_PER_STAGE = np.array([measure.converter[0] for measure in MEASURES]) - _MEANS
"""Stage 0 is the average stable patient of ``simulate_mci``, and stage 1 its average converter."""


def simulate_clinic(patients: int = 350, seed: int = 0) -> list[dict[str, Any]]:
    """Draw a row for each visit and each death, as ``CLINIC_STUDY`` describes them."""
    random = np.random.default_rng(seed)
    differences = random.standard_normal((patients, len(MEASURES))) @ correlation_root().T
    return [
        {"id": f"sim{number:04d}", **row}
        for number, usual in enumerate(_MEANS + 0.9 * _SPREADS * differences, start=1)
        for row in _follow(_Patient.draw(usual, random), random)
    ]


class _Patient(NamedTuple):
    sex: str
    scores: Floats
    """At the first visit, without the day's noise."""
    yearly_change: Floats
    onset: float
    """In years from the first visit, as the next two are."""
    death: float
    leaving: float

    @classmethod
    def draw(cls, usual: Floats, random: np.random.Generator) -> Self:
        """The older die sooner, and those with more depressive symptoms leave sooner."""
        if random.random() < _DISEASED_SHARE:
            stage, pace = random.normal(1.35, 0.4), random.lognormal(np.log(0.2), 0.35)
        else:
            stage, pace = random.normal(0.0, 0.25), 0.01
        scores, change = usual + stage * _PER_STAGE, pace * _PER_STAGE
        scores[_AGE] = np.clip(scores[_AGE], 50, 90)
        # The MMSE is set apart: one result says little about the disease, and its fall says much.
        scores[_MMSE] = min(random.normal(usual[_MMSE] - 0.7, 2), 30)
        change[[_AGE, _EDUCATION, _MMSE]] = 1, 0, -10.5 * pace
        return cls(
            sex="male" if random.random() < _MALE_SHARE else "female",
            scores=scores,
            yearly_change=change,
            onset=_wait(0.5 * pace * np.exp(1.5 * (stage - 1.2)), 6.5 * pace, random),
            death=_wait(0.01 * np.exp(0.09 * (scores[_AGE] - 70)), 0.09, random),
            leaving=random.exponential(25 * np.exp(-0.04 * (scores[_MOOD] - 14))),
        )


def _follow(patient: _Patient, random: np.random.Generator) -> Iterator[dict[str, Any]]:
    """Yield rows until dementia is found, the patient dies or leaves, or the study ends."""
    enrolled = random.uniform(0, _YEARS_ENROLLING)
    end = min(patient.leaving, _YEARS_OPEN - enrolled)
    noise = 0.4 * _SPREADS
    noise[[_AGE, _EDUCATION, _MMSE]] = 0, 0, 0.8

    def row(years: float, diagnosis: str, scores: Floats) -> dict[str, Any]:
        day = _FIRST_DAY + timedelta(days=round(365.25 * (enrolled + years)))
        values = [None if np.isnan(score) else int(score) for score in scores]
        measured = dict(zip(_NAMES, values, strict=True))
        return {"date": day.isoformat(), "diagnosis": diagnosis, "sex": patient.sex, **measured}

    for visit in count():
        years = visit + random.uniform(-0.1, 0.1) if visit else 0.0
        if years > min(patient.death, end):
            break
        expected = patient.scores + years * patient.yearly_change
        scores = random.normal(expected, noise).round().clip(_LOW, _HIGH)
        scores[(noise > 0) & (random.random(len(scores)) < _MISSING_SHARE)] = np.nan
        if years >= patient.onset:
            yield row(years, "dementia", scores)
            return
        yield row(years, "MCI", scores)
    if patient.death < end:
        # A day later, so that it is never on the day of a visit.
        yield row(patient.death + 1 / 365.25, "death", np.full(len(MEASURES), np.nan))


def _wait(hazard: float, growth: float, random: np.random.Generator) -> float:
    """Draw the years to an event whose yearly hazard is ``hazard * exp(growth * years)``."""
    return float(np.log1p(random.exponential() * growth / hazard) / growth)
