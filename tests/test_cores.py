import itertools
import multiprocessing
import os
import signal
import threading
from functools import partial

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from reticent.arrays import on_one_thread
from reticent.cores import in_threads, read_ahead, shared_out
from reticent.errors import DataError, ReticentError


def joined_by_a_helper(folder, then=os.getpid):
    """Two tasks, of which one keeps this process busy until a helper has taken the other."""
    parent = os.getpid()

    def task():
        if os.getpid() == parent:
            (folder / "pipe").read_text()
            return parent
        (folder / "pipe").write_text("")
        return then()

    folder.mkdir()
    os.mkfifo(folder / "pipe")
    return set(shared_out([task, task], 2, ["json"]))


def test_this_process_works_too_and_keeps_its_helper(tmp_path):
    processes = joined_by_a_helper(tmp_path / "first")
    assert len(processes - {os.getpid()}) == 1
    assert joined_by_a_helper(tmp_path / "second") == processes


def test_a_helpers_error_is_raised_here_and_its_death_is_named(tmp_path):
    def refuse():
        raise DataError("too few patients")

    with pytest.raises(DataError, match="too few patients"):
        joined_by_a_helper(tmp_path / "refused", refuse)
    with pytest.raises(ReticentError, match="was killed"):
        joined_by_a_helper(tmp_path / "killed", lambda: os.kill(os.getpid(), signal.SIGKILL))
    assert len(joined_by_a_helper(tmp_path / "after")) == 2


def test_a_daemon_process_does_all_the_work_itself(monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    squares = [partial(pow, number, 2) for number in range(5)]
    assert list(shared_out(squares, 3, [])) == [0, 1, 4, 9, 16]


def test_threads_work_together_keep_the_order_and_take_few_pieces_ahead():
    taken, both = [], threading.Barrier(2, timeout=30)

    def square(number):
        if number < 2:
            both.wait()
        return number**2

    pieces = (taken.append(number) or number for number in range(50))
    for number, result in enumerate(in_threads(square, pieces, 2)):
        assert result == number**2
        assert len(taken) <= number + 4
    assert len(taken) == 50


def test_a_threads_error_is_raised_in_its_turn_and_ends_the_others():
    before = set(threading.enumerate())
    results = in_threads(lambda number: 6 // (2 - number), itertools.count(), 2)
    assert [next(results), next(results)] == [3, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert set(threading.enumerate()) <= before


def test_numpy_gets_its_threads_back_when_the_last_caller_leaves():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]}

    with threadpool_limits(2):
        first, second, usual = on_one_thread(), on_one_thread(), threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() <= {1}
        assert threads() == usual


def test_reading_ahead_goes_on_while_the_caller_works_and_stops_with_it():
    fetched, third = [], threading.Event()

    def numbers():
        for number in itertools.count():
            fetched.append(number)
            if number == 2:
                third.set()
            yield number

    pieces = read_ahead(numbers(), 2, jobs=2)
    assert next(pieces) == 0
    assert third.wait(30)
    pieces.close()
    assert fetched == [0, 1, 2]


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_error_in_reading_ahead_comes_after_the_pieces_before_it(jobs):
    def blocks():
        yield from ([], [1], [2])
        raise DataError("an uneven row")

    given = []
    with pytest.raises(DataError, match="an uneven row"):
        given.extend(read_ahead(blocks(), 3, jobs))
    assert given == [[], [1], [2]]
