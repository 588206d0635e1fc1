"""Predictions as columns say the same as objects, as JSON and as a table."""

import csv
import io

import numpy as np
import orjson
import pytest

from reticent.model.export import Column, csv_header, csv_rows, table_of
from reticent.model.predictions import Predictions

MODELS = ["clinic", "four_years", "zoned", "followed", "differential"]


def with_gaps(model, count=60):
    """Patients around the typical one, from complete to empty, and some far from any other."""
    random, typical = np.random.default_rng(0), model.predictor.typical
    numeric = [column.type == "numeric" for column in model.metadata.columns]
    noise = random.normal(size=(count, len(typical))) * random.choice([1, 1, 1, 99], (count, 1))
    values = typical + noise * numeric
    values[random.random(values.shape) < np.linspace(0, 1, count)[:, None] ** 2] = np.nan
    return values


@pytest.fixture(params=MODELS)
def model(request):
    return request.getfixturevalue(request.param)._trained


def test_the_json_of_the_columns_is_that_of_the_objects(model):
    values = with_gaps(model)
    extras = dict.fromkeys(["details", "explain", "suggest", "words"], True)
    for made in (model.predict(values, [""] * 60), model.predict(values[:2], ["a", "b"], **extras)):
        assert made.as_json() == [orjson.dumps(each).decode() for each in made]
        assert Predictions.of(list(made)).as_json() == made.as_json()


def test_each_patient_gets_the_warnings_that_they_get_alone(model):
    values = with_gaps(model)
    made = model.predict(values, [""] * len(values))
    assert len(set(map(tuple, made.warnings))) > 3
    assert list(made) == [model.predict(row[None], [""])[0] for row in values]


def test_rows_are_taken_as_from_a_list(clinic):
    made = clinic._trained.predict(with_gaps(clinic._trained, 4), list("abcd"))
    assert (made[-1].id, [each.id for each in made[1:3]]) == ("d", ["b", "c"])
    assert made[:2] != made[2:]
    with pytest.raises(IndexError):
        made[4]


def test_a_csv_file_has_the_digits_that_python_writes(clinic):
    random, model = np.random.default_rng(0), clinic._trained
    numbers = (random.random(3000) * 10.0 ** random.integers(-20, 20, 3000)).tolist()
    numbers += [0.0, -0.0, 1.0, 1e-4, 0.0000999, 1e-12, 1e16, 1e15, -1e-7, 0.1 + 0.2]
    table = table_of(Predictions.of([]), model.metadata, None, suggest=False)
    (risk,) = (column for column in table if column.name == "risk")
    assert csv_rows(table) == ""
    written = csv_rows([risk._replace(cells=[*numbers, None])])
    assert written.splitlines() == [*map(repr, numbers), ""]


def test_text_stays_one_cell_and_is_no_formula():
    plain = ["007", "-1", "a,b", 'say "no"', "two\nlines", "a\r=1+1", "null", "None", "é ü", ""]
    formulas = ["=1+1", " @sum", '+cmd,"x"', "-a"]
    table = [Column(name, [*plain, *formulas, None]) for name in ("a", 'b,"c"')]
    header, *rows = csv.reader(io.StringIO(csv_header(table) + csv_rows(table), newline=""))
    assert header == ["a", 'b,"c"']
    assert rows == [[text] * 2 for text in (*plain, *(f"'{each}" for each in formulas), "")]
