"""The words of every warning, in a module for each thing that one can be about.

The decorators here make a function's name the code of the sentence that it returns. A code is
permanent, so programs test it and never the words.
"""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Literal, ParamSpec

from reticent.schemas.notices import Notice

_P = ParamSpec("_P")
_Severity = Literal["error", "warning", "note"]


def coded(words: Callable[_P, str], severity: _Severity = "warning") -> Callable[_P, Notice]:
    """A warning. If the function has a parameter ``name``, that is the column it is about."""

    @wraps(words)
    def notice(*args: _P.args, **named: _P.kwargs) -> Notice:
        column = signature(words).bind(*args, **named).arguments.get("name")
        return Notice(words.__name__, words(*args, **named), column, severity)

    return notice


def noted(words: Callable[_P, str]) -> Callable[_P, Notice]:
    """As ``coded``, for a note on how something was read."""
    return coded(words, "note")


def stopping(words: Callable[_P, str]) -> Callable[_P, Notice]:
    """As ``coded``, for a doubt that stops training."""
    return coded(words, "error")
