"""What commands print: results on standard output, warnings on standard error."""

import sys
from collections.abc import Iterable, Sequence

import orjson

from reticent.schemas.notices import Notice
from reticent.text import aligned, visible


def say(message: str) -> None:
    print(message, file=sys.stderr)


def warn(notices: Iterable[Notice]) -> None:
    for notice in notices:
        say(sentence(notice))


def sentence(notice: Notice) -> str:
    return f"{notice.severity.title()} [{notice.code}]: {visible(notice.message)}"


def print_json(content: object) -> None:
    print(orjson.dumps(content, option=orjson.OPT_INDENT_2).decode())


def print_table(rows: Sequence[Sequence[str]], left: int) -> None:
    """Print aligned columns, of which the first ``left`` are text and the rest numbers."""
    print("\n".join(aligned(rows, left)))
