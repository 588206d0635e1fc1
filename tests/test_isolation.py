"""A function in a process of its own, alone and as a server uses it."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from reticent.isolation import Allowance, Helper, HelperEndedError, call_apart
from reticent.serving.concurrency import HelperFailedError, HelperProcess, while_wanted
from reticent.serving.errors import ApiError
from tests.support import eventually

AMPLE = Allowance(seconds=60, memory=2**29)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_one_process_gives_results_and_errors_whatever_a_job_prints():
    with closing(Helper(AMPLE)) as helper:
        pid = helper.call(os.getpid)
        assert helper.call(os.write, 1, b"noise") == 5
        with pytest.raises(ZeroDivisionError):
            helper.call(divmod, 1, 0)
        assert helper.call(os.getpid) == pid != os.getpid()
        assert helper.call(call_apart, AMPLE, os.getpid) == pid
    assert has_ended(pid)


@pytest.mark.parametrize(
    ("allowance", "job", "cause"),
    [
        (Allowance(1, 2**29), (time.sleep, 600), "it took over 1 s"),
        (AMPLE, (bytearray, 2**29), "it needed over 512 MiB of memory"),
        (AMPLE, (os.abort,), "its process ended with status -6"),
    ],
)
def test_a_job_is_ended_with_its_cause(allowance, job, cause):
    with pytest.raises(HelperEndedError) as ended:
        call_apart(allowance, *job)
    assert str(ended.value) == cause


def test_arrow_reads_the_largest_upload_within_the_limit():
    read = (
        "__import__('pyarrow.csv').csv.read_csv("
        "__import__('io').BytesIO(b'a,b,c\\n' + b'1.5,text,3\\n' * 3_000_000)).num_rows"
    )
    assert call_apart(AMPLE, eval, read, {}) == 3_000_000


def test_a_job_ends_with_a_parent_that_is_killed():
    script = (
        "import os, time; from reticent.isolation import *; helper = Helper(Allowance(600, 2**29));"
        "print(helper.call(os.getpid), flush=True); helper.call(time.sleep, 600)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        parent.kill()
    eventually(lambda: has_ended(pid))


def test_a_killed_job_fails_none_of_those_behind_it():
    async def gone():
        return True

    async def jobs():
        with closing(HelperProcess("failed", AMPLE)) as process:
            first = await process.run(os.getpid)
            left = asyncio.create_task(while_wanted(process.run(time.sleep, 600), gone))
            await asyncio.sleep(0.01)
            behind = process.run(os.abort), process.run(abs, -3)
            return first, await asyncio.gather(left, *behind, return_exceptions=True)

    first, (left, aborted, last) = asyncio.run(jobs())
    assert has_ended(first)
    assert (type(left), left.body.error.code) == (ApiError, "abandoned")
    assert (type(aborted), aborted.status, last) == (HelperFailedError, 503, 3)
