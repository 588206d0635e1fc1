"""A table is scored on several threads, with the answers that one would give."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from reticent.arrays import project
from reticent.errors import StudyError
from reticent.model import parallel
from reticent.model.trained import TrainedModel
from tests.simulations import diagnoses
from tests.simulations.visits import visit_records
from tests.support import features_of, make_records, parse_csv, run, train, write_csv

PATIENTS = [features_of(record) for record in make_records(100, seed=5)]


@pytest.fixture
def scored_by(monkeypatch):
    """The thread and the size of each piece."""
    found, predict_raw = [], TrainedModel.predict_raw

    def noting(model, values, histories=None):
        found.append((threading.current_thread(), len(values)))
        return predict_raw(model, values, histories)

    monkeypatch.setattr(TrainedModel, "predict_raw", noting)
    return found


def assert_same_in_pieces(monkeypatch, model, patients, **options):
    whole = model.predict(patients, details=True, jobs=1, **options)
    monkeypatch.setattr(parallel, "_PIECE_ROWS", 9)
    assert model.predict(patients, details=True, jobs=3, **options) == whole


def test_a_blend_gives_the_same_answers_on_several_threads(monkeypatch, clinic, scored_by):
    assert_same_in_pieces(monkeypatch, clinic, PATIENTS)
    (here, whole), *pieces = scored_by
    assert (here, whole) == (threading.current_thread(), 100)
    assert sorted(size for _, size in pieces) == [1] + [9] * 11
    assert 1 <= len({thread for thread, _ in pieces} - {here}) <= 3


def test_so_do_votes(monkeypatch):
    assert_same_in_pieces(monkeypatch, train(make_records(80), rule="r1"), PATIENTS)


def test_so_do_several_classes(monkeypatch, differential):
    patients = [features_of(record) for record in diagnoses.records(40)]
    assert_same_in_pieces(monkeypatch, differential, patients)


def test_the_command_writes_the_same_file_of_visits(monkeypatch, tmp_path, followed, scored_by):
    followed.save(tmp_path / "model")
    visits = write_csv(tmp_path / "visits.csv", visit_records(30, seed=4))
    command = "predict", tmp_path / "model", visits, "--history"
    whole = run(*command, "--jobs", 1).stdout
    assert {row["visits_used"] for row in parse_csv(whole)} > {"1", "2"}
    assert {thread for thread, _ in scored_by} == {threading.current_thread()}
    monkeypatch.setattr(parallel, "_PIECE_ROWS", 9)
    assert run(*command, "--jobs", 2).stdout == whole
    assert len({thread for thread, _ in scored_by}) > 1


def test_a_wide_models_last_bits_do_not_depend_on_numpys_threads(monkeypatch, clinic):
    """OpenBLAS shares out a product of this size, and rounds differently where the shares end."""
    vectors, found = np.random.default_rng(0).normal(size=(3002, 300)), []
    predict_raw = TrainedModel.predict_raw

    def with_a_wide_product(*arguments):
        found.append(project(vectors[:5], vectors).tobytes())
        return predict_raw(*arguments)

    monkeypatch.setattr(TrainedModel, "predict_raw", with_a_wide_product)
    monkeypatch.setattr(parallel, "_PIECE_ROWS", 9)
    for threads in (1, 2):
        with threadpool_limits(threads):
            clinic.predict(PATIENTS[:1])
            clinic.decide(PATIENTS[:18], jobs=2)
    assert (len(found), len(set(found))) == (6, 1)


def test_no_cores_is_refused(clinic):
    with pytest.raises(StudyError, match="jobs must be at least 1"):
        clinic.predict(PATIENTS, jobs=0)
