"""Keeping a chart's text and a study's labels as text, in clients that render Markdown and HTML."""

import html
import re
from collections.abc import Iterable

_ACTIVE = re.compile(
    r"[\\`*\[\]|~#$@]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # an underscore inside a word is inert
    r"|:(?=//)|(?<=www)\."  # which would make a link
    r"|^[-+=]",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
_TAG = re.compile(r"<(?=[A-Za-z/!?])")


def one_line(text: str) -> str:
    """Remove line breaks, and the control characters that hide or reorder text."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def plain(text: str) -> str:
    """For a field that is no Markdown, where an escape would show: a tag is just opened up."""
    return _TAG.sub("< ", one_line(text))


def escaped(text: str) -> str:
    inert = _NUMBERED.sub(r"\1\\\2", _ACTIVE.sub(r"\\\g<0>", one_line(text)))
    return html.escape(inert, quote=False)


def section(title: str, lines: Iterable[str]) -> str:
    """As a list, since not every client draws tables."""
    return "\n".join([f"**{title}**\n", *(f"- {escaped(line)}" for line in lines)])
