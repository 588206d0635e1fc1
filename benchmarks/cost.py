"""What a command costs.

Memory is the peak, over samples twenty times a second, of all the command's processes added up.
"""

import resource
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float
    printed: str

    def __str__(self) -> str:
        return f"{self.seconds:.0f} | {self.cpu_seconds:.0f} | {self.megabytes:,.0f}"


def measure(*arguments: object) -> Cost:
    """Run a command of Reticent's to its end."""
    command = [sys.executable, "-m", "reticent", *map(str, arguments)]
    began, before, peak = time.perf_counter(), _cpu_seconds(), 0
    with (
        tempfile.TemporaryFile("w+") as log,
        psutil.Popen(command, stdout=log, stderr=log) as process,
    ):
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.05)
        log.seek(0)
        printed = log.read()
    if process.returncode:
        sys.exit(printed)
    return Cost(time.perf_counter() - began, _cpu_seconds() - before, peak / 1e6, printed)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
