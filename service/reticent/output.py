"""Writing a result to a file without ever leaving half of one."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from reticent.errors import ReticentError


@contextmanager
def replacing(path: Path, *, private: bool = True) -> Iterator[TextIO]:
    """Write UTF-8 text that takes the place of ``path`` only once it is complete.

    A ``private`` file is for its owner alone, even where it replaces one that others could read.
    """
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            with path.open("w", encoding="utf-8", newline="") as file:
                yield file
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=target.parent) as scratch:
            staged = Path(scratch) / target.name
            usual = target.stat().st_mode & 0o777 if target.exists() else 0o666
            staged.touch(mode=0o600 if private else usual)
            with staged.open("w", encoding="utf-8", newline="") as file:
                yield file
            staged.replace(target)
    except OSError as error:
        raise ReticentError(f"Cannot write {path}: {error.strerror}.") from None


def replace_together(texts: Mapping[Path, str]) -> None:
    """Write every file before any takes its place, so that a full disk mixes no old with new."""
    with ExitStack() as staged:
        for path, text in texts.items():
            file = staged.enter_context(replacing(path, private=False))
            file.write(text)
            file.flush()
