"""For each line "READER PATH", print the refusal and the peak memory in kilobytes, as JSON.

Each file is read in a fork, so that the peak is that file's and the imports are done only once.
"""

import json
import os
import resource
import signal
import sys
import traceback
from pathlib import Path

import reticent
from reticent.study.files import open_study
from reticent.tables import read_blocks, read_table

READERS = {
    "whole": lambda path: read_table(path, ["outcome"]),
    "blocks": lambda path: sum(map(len, read_blocks(path, ["outcome"])())),
    "study": lambda path: open_study(path, {}),
    "model": reticent.load,
}


def peak():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def measure(reader, path, after_imports):
    # These two caps end a failure early.
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    signal.alarm(120)
    uncounted = after_imports - peak()  # a fork starts without its parent's mapped libraries
    try:
        READERS[reader](path)
    except reticent.ReticentError as error:
        return str(error), uncounted + peak()
    return "", uncounted + peak()


def main():
    for line in sys.stdin:
        reader, path = line.rstrip("\n").split(" ", 1)
        after_imports = peak()
        if os.fork() == 0:
            try:
                print(json.dumps(measure(reader, Path(path), after_imports)), flush=True)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        if status := os.wait()[1]:
            print(json.dumps([f"The reader died with wait status {status}.", 0]), flush=True)


if __name__ == "__main__":
    main()
