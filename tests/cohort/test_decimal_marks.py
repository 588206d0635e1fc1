"""A new patient's number is read one way or refused, whatever the other rows hold."""

from itertools import product
from pathlib import Path

import pytest

import reticent
from reticent import DataError
from reticent.cohort.inputs.tables import TableReader
from reticent.schemas.features import Column
from reticent.tables import blocks_from_bytes
from tests.support import parse_csv, run

OTHERS = ("7", "2.5", "2,5")


def read(cell, other, separator, trained, decimal=None):
    text = f'x{separator}y\n"{cell}"{separator}1\n"{other}"{separator}1\n'
    (table,) = blocks_from_bytes(text.encode(), Path("new.csv"), ["x", "y"], None)()
    try:
        reader = TableReader([Column(name="x", type="numeric", decimal=trained)])
        return reader.read_whole(table, decimal).values[0, 0]
    except DataError as error:
        return str(error)


@pytest.mark.parametrize(
    ("cell", "separator", "trained"), [*product(("1.450", "1,450"), ";,\t", (None, ".", ","))]
)
def test_other_rows_never_change_a_reading(cell, separator, trained):
    found = [read(cell, other, separator, trained) for other in OTHERS]
    assert len({value for value in found if not isinstance(value, str)}) == 1
    assert all("--decimal" in value for value in found if isinstance(value, str))


@pytest.mark.parametrize(
    ("cell", "other", "separator", "trained", "expected"),
    [
        ("1.450", "7", ";", ",", 1450),
        ("1,450", "7", ";", ",", 1.45),
        ("1.450", "7", ";", ".", 1.45),
        ("1.450", "7", ",", None, 1.45),
        ("1,450", "7", ",", ".", 1450),
        # The same patients, saved again in the other convention.
        ("1,450", "2,5", ";", ".", 1.45),
        ("1.450", "2.5", ",", ",", 1.45),
        ("1.45", "2.5", ";", ",", 1.45),
    ],
)
def test_the_mark_of_training_settles_what_a_table_leaves_open(
    cell, other, separator, trained, expected
):
    assert read(cell, other, separator, trained) == expected


def test_a_stated_mark_wins():
    assert read("1.450", "7", ";", ",", decimal=".") == 1.45


def test_a_saved_model_remembers_its_mark(tmp_path):
    rows = (f"{n};{1 + n % 9},{n % 10};healthy\n{n}b;1.{400 + n},5;sick\n" for n in range(40))
    (tmp_path / "cohort.csv").write_text("id;level;outcome\n" + "".join(rows))
    model = reticent.train(
        tmp_path / "cohort.csv", target="outcome", id="id", rule="nb:dpe", jobs=1
    )
    model.save(tmp_path / "m")

    def predict(other, status=0):
        (tmp_path / "new.csv").write_text(f"id;level\na;1.420\nb;{other}\n")
        return run("predict", tmp_path / "m", tmp_path / "new.csv", status=status)

    assert parse_csv(predict("3").stdout)[0]["predicted_class"] == "sick"
    assert predict("2.5", status=1).stderr == (
        "Error: new.csv, row 2, column 'level': cannot tell a decimal mark from a thousands "
        "separator here; state the mark with --decimal . or --decimal , (the model was trained "
        "with a decimal comma).\n"
    )
