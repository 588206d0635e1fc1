import numpy as np
import pytest

from reticent.cohort.subgroups import grouping_of, split
from reticent.schemas.features import Column


@pytest.mark.parametrize(
    ("values", "middle"),
    [
        pytest.param(np.arange(2011.0, 2020), "over 2013, up to 2016", id="years"),
        pytest.param(7.35 + np.arange(9) / 1000, "over 7.352, up to 7.355", id="a narrow range"),
        pytest.param(np.arange(60.0, 69), "over 62, up to 65", id="whole numbers"),
    ],
)
def test_numbers_are_cut_in_thirds_at_readable_points(values, middle):
    groups = split(grouping_of(Column(name="x", type="numeric"), values.round(3)), values.round(3))
    assert [int(rows.sum()) for rows in groups.values()] == [3, 3, 3]
    assert list(groups)[1] == middle
