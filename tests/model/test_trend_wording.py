"""Earlier visits in a clinician's words."""

from dataclasses import replace

import pytest

from reticent.model.wording import facts_of
from reticent.schemas.features import Column
from reticent.schemas.history import Trend
from reticent.schemas.predictions import LIMITS, Explanation, Factor
from reticent.schemas.thresholds import Thresholds
from reticent.wording.answers import AnswerWriter
from reticent.wording.listings import factors

COLUMNS = [
    Column(name="MMSE", type="numeric", unit="points", whole=True),
    Column(name="FEV1", type="numeric", unit="%"),
    Column(name="ascites", type="numeric"),
    Column(name="smokes", type="categorical", categories=("no", "yes")),
]


@pytest.fixture
def facts(clinic):
    plain = facts_of(clinic._trained.metadata, Thresholds.of(0.9))
    return replace(
        plain,
        names=replace(plain.names, features={column.name: column.name for column in COLUMNS}),
        columns={column.name: column for column in COLUMNS},
        ranges={"MMSE": (16, 30), "FEV1": (30, 110), "ascites": (0, 1)},
        uses_history=True,
    )


def listed(facts, feature, value, trend, effect=0.12):
    factor = Factor(feature, value, value, effect, "raises" if effect > 0 else "lowers", trend)
    return factors(facts, Explanation("risk", 0.2, 0.21 + effect, [factor], 0.01))


@pytest.mark.parametrize(
    ("feature", "value", "trend", "words"),
    [
        ("MMSE", 25, Trend(3, 2.05, -2.13, 29), "has fallen about 2 points a year"),
        ("MMSE", 25, Trend(3, 2, -2.5, 29), "has fallen about 2.5 points a year"),
        ("MMSE", 27, Trend(2, 0.95, 1.05, 26), "has risen about 1 point a year"),
        ("MMSE", 25, Trend(2, 0.25, -12, 28), "has fallen about 1 point a month"),
        ("MMSE", 25, Trend(2, 6 / 365.25, -182.6, 28), "has fallen about 0.5 points a day"),
        ("MMSE", 25, Trend(4, 3, -0.1, 25.33), "has stayed about 25 points"),
        ("MMSE", 28, Trend(3, 2, 0, 24), "has varied, with no steady rise or fall"),
        ("MMSE", "not done", Trend(1, 1, None, 28), "was 28 points at an earlier visit"),
        ("FEV1", 60, Trend(3, 2, -5, 67), "has fallen about 5 percentage points a year"),
        ("ascites", 1, Trend(3, 2, 0.5, 0), "was 0 at earlier visits"),
        ("ascites", 1, Trend(4, 3, 0.4, 1 / 3), "averaged 0.33 at earlier visits"),
        ("smokes", "no", Trend(3, 2, -0.5, 1), 'was "yes" at earlier visits'),
        ("smokes", "no", Trend(3, 2, -0.5, 0.5), 'was "yes" at some earlier visits, but not all'),
    ],
)
def test_a_trend_is_said_in_the_features_own_terms(facts, feature, value, trend, words):
    assert listed(facts, feature, value, trend).rows[0].cells[0] == f"{feature} {words}"


def test_the_trend_and_its_effect_each_have_their_own_direction(facts):
    listing = listed(facts, "MMSE", 25, Trend(3, 2.05, -2, 29), effect=-0.03)
    assert listing.rows[0].sentence == (
        "MMSE has fallen about 2 points a year (3 measurements in 2 years; earlier average: "
        "29 points), which lowers the risk by 3.0 percentage points."
    )
    assert listing.rows[1].cells[0] == "All other features, and time in follow-up"
    assert LIMITS not in listing.note


@pytest.mark.parametrize(
    ("visits", "codes", "words"),
    [
        (1, [], "The model counted this as a first visit."),
        (2, [], "The model used this visit and 1 earlier visit."),
        (4, [], "The model used this visit and 3 earlier visits."),
        (
            1,
            ["history_unknown"],
            "Earlier visits are not known, so the model used this visit alone.",
        ),
    ],
)
def test_the_note_says_which_visits_counted(clinic, facts, visits, codes, words):
    (made,) = clinic.predict([{"age": 78, "mmse": 19, "tau": 4.4, "sex": "male"}])
    assert AnswerWriter(facts).write(made, [], [], {}).history is None
    made = replace(made, visits_used=visits, warning_codes=codes)
    wording = AnswerWriter(facts).write(made, [], [], {})
    assert wording.history == words
    assert words in wording.note
