"""Running a function in a process of its own, which has a deadline and a limit on its memory.

The process is a fresh interpreter, and not one of ``multiprocessing``, which would run the top of a
user's script again. Jobs and results cross its pipes as pickles, which only our own code writes.
"""

import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import IO, Any, TypeVar

from reticent.errors import ReticentError

Result = TypeVar("Result")

# Each further thread would reserve memory, and Arrow's own allocator reserves 1 GiB at once.
_ENVIRONMENT = {"ARROW_DEFAULT_MEMORY_POOL": "system"} | {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")
}
_OUT_OF_MEMORY = 12
_LENGTH_BYTES = 8

_is_helper = False


@dataclass(frozen=True)
class Allowance:
    seconds: float
    """For one job."""
    memory: int
    """Bytes that the process can write to. Address space is no measure: libraries reserve more."""
    niceness: int = 0


class HelperEndedError(ReticentError):
    """The process ended without a result. The text says why, as in "it took over 20 s"."""


class Helper:
    """One process, which runs one job after another until it is killed."""

    def __init__(self, allowance: Allowance, preload: str = __name__) -> None:
        """It imports the module ``preload`` while it waits for its first job."""
        self._allowance, self._is_late = allowance, False
        start = (
            f"from {__name__} import serve; serve{allowance.memory, allowance.niceness, preload}"
        )
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", start],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # a library's last words may quote a patient
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, job: Callable[..., Result], *arguments: object) -> Result:
        """Return what the job returns, or raise what it raises, or ``HelperEndedError``."""
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        deadline = threading.Timer(self._allowance.seconds, self._expire)
        deadline.start()
        try:
            _send(self._process.stdin, (job, arguments))
            reply = _receive(self._process.stdout)
        except (OSError, EOFError):
            raise HelperEndedError(self._cause_of_end()) from None
        finally:
            deadline.cancel()
        result: Result
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return result

    def kill(self) -> None:
        """Any thread may do this, whatever the process is doing."""
        self._process.kill()

    def close(self) -> None:
        """Kill it and free its pipes, once no call is in progress."""
        with suppress(OSError), self._process:
            self.kill()

    def _expire(self) -> None:
        self._is_late = True
        self.kill()

    def _cause_of_end(self) -> str:
        status = self._process.wait()
        if self._is_late:
            return f"it took over {self._allowance.seconds:.4g} s"
        if status == _OUT_OF_MEMORY:
            return f"it needed over {self._allowance.memory // 2**20:,} MiB of memory"
        return f"its process ended with status {status}"


def call_apart(allowance: Allowance, job: Callable[..., Result], *arguments: object) -> Result:
    """Run one job in a new process. A helper runs it in place, under the limits that it has."""
    if _is_helper:
        return job(*arguments)
    helper = Helper(allowance)
    try:
        return helper.call(job, *arguments)
    finally:
        helper.close()


def serve(memory: int, niceness: int, preload: str) -> None:
    """The helper's own side."""
    global _is_helper
    _is_helper = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a server finishes its requests, then ends us
    _confine(memory, niceness)
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that nothing prints into a reply
    jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(jobs,), daemon=True).start()
    try:
        import_module(preload)
        gc.freeze()  # or every round of the collector would search all that was imported
        while True:
            _send(replies, _outcome(jobs.get()))
    except MemoryError:
        os._exit(_OUT_OF_MEMORY)
    finally:
        os._exit(1)


def _confine(memory: int, niceness: int) -> None:
    if sys.platform == "win32":  # which has none of these
        return
    import resource

    os.nice(niceness)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold patients' values
    with suppress(ValueError):  # the operator's limit is lower already
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))


def _listen(jobs: "queue.SimpleQueue[bytes]") -> None:
    """The pipe ends with the parent, even one that is killed, and then so does a job."""
    try:
        while True:
            jobs.put(_receive(sys.stdin.buffer))
    except MemoryError:
        os._exit(_OUT_OF_MEMORY)
    finally:
        os._exit(1)


def _outcome(request: bytes) -> tuple[Any, Exception | None]:
    try:
        job, arguments = pickle.loads(request)
        return job(*arguments), None
    except MemoryError:
        raise
    except Exception as error:
        vars(error)["helper_frames"] = traceback.format_tb(error.__traceback__)
        return None, error.with_traceback(None)


def _send(pipe: IO[bytes], message: object) -> None:
    content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    pipe.write(len(content).to_bytes(_LENGTH_BYTES))
    pipe.write(content)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    length = int.from_bytes(pipe.read(_LENGTH_BYTES))
    content = pipe.read(length)
    if not content or len(content) < length:
        raise EOFError
    return content
