import numpy as np
import pytest

from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.evaluation.measures.differences import feature_shifts
from reticent.outcomes import Outcome
from reticent.schemas.features import Column

COLUMNS = (
    Column(name="tau", type="numeric"),
    Column(name="site", type="categorical", categories=("a", "b", "c")),
    Column(name="age", type="numeric"),
)


def cohort(count, seed, shift=(0, 0, 0)):
    random = np.random.default_rng(seed)
    values = np.column_stack(
        [random.normal(3, 1, count), random.integers(3, size=count), random.normal(70, 10, count)]
    )
    return Cohort(
        COLUMNS, Outcome(("no", "yes")), values + shift, np.arange(count) % 2 > 0, np.arange(count)
    )


HOME = cohort(5000, 0)
ENCODER = Encoder.fit(HOME.values, COLUMNS)


def test_shifts_are_named_largest_first_in_training_deviations():
    (message,) = feature_shifts(ENCODER, cohort(5000, 1, (-4, 0, 20)))
    assert ": 'tau' 4.0 lower, 'age' 2.0 higher." in message


@pytest.mark.parametrize(("count", "years"), [(500, 5), (2, 15)], ids=["case mix", "chance"])
def test_an_ordinary_difference_is_not_remarked_on(count, years):
    assert feature_shifts(ENCODER, cohort(count, 1, (0, 0, years))) == []


def test_an_empty_feature_is_named():
    site = cohort(50, 1, (0, np.nan, 0))
    assert feature_shifts(ENCODER, site) == ["No patient has a value for 'site'."]
