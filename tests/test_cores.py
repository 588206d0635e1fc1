import multiprocessing
import os
import signal
from functools import partial

import pytest

from reticent.cores import shared_out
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
