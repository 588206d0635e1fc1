"""A message for a reader who has no command line: an HTTP caller, or a person on the page.

Messages are written once, for the command line. The first sentence says what is wrong, and advice
that names a flag or a command stands in sentences of its own. Users' text stands in quotes.
"""

import re
from collections.abc import Collection

UPLOAD_OPTIONS = (
    *("sheet", "encoding", "decimal", "history"),
    *("id", "no-id", "date", "no-date", "date-order", "date-format"),
)
"""Flags that are also an upload's parameters. The page asks, or has a field of that name."""

QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
_FLAG_OR_COMMAND = re.compile(r"(?<![\w-])--(?P<flag>[a-z]+(?:-[a-z]+)*)|\breticent [a-z]")
_SENTENCE = re.compile(r".+?(?:\.(?=\s+[A-Z])|\Z)", re.DOTALL)


def without_flags(message: str, options: Collection[str] = ()) -> str:
    """Call a flag in ``options`` an option, and leave out advice that needs any other.

    >>> without_flags("Two sheets fit. Name one with --sheet.", ["sheet"])
    'Two sheets fit. Name one with the sheet option.'
    >>> without_flags("Column '--id' never varies. Leave it out with --drop.")
    "Column '--id' never varies."
    """
    # Of the same length, so that a place in one is that place in the other.
    masked = QUOTED.sub(lambda quote: "?" * len(quote[0]), message)
    parts = []
    for sentence in _SENTENCE.finditer(masked):
        start, end = sentence.span()
        found = list(_FLAG_OR_COMMAND.finditer(masked, start, end))
        if start and any(each["flag"] not in options for each in found):
            continue
        for each in found:
            if each["flag"] in options:
                name = each["flag"].replace("no-", "no_").replace("-", " ")
                parts += [message[start : each.start()], f"the {name} option"]
                start = each.end()
        parts.append(message[start:end])
    text = "".join(parts)
    return text if message.endswith(".") else text.removesuffix(".")
