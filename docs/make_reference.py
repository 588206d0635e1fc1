"""Write reference/cli.md and reference/python.md from the code. ``make docs`` runs this.

The pages are committed, so that they can be read on a git host.
"""

import ast
import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import reticent
from reticent.cli.app import app

REFERENCE = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by docs/make_reference.py. Edit the code, then run `make docs`. -->"
LINE = 88


def command_line_page() -> Iterator[str]:
    yield "# Command line"
    yield (
        "This page holds what `reticent COMMAND --help` prints. Commands write their results to "
        "standard output, and progress and warnings to standard error. A command that refuses its "
        "input exits with status 1."
    )
    yield from _commands(typer.main.get_command(app), "reticent")


def _commands(group: Any, prefix: str) -> Iterator[str]:
    for name, command in group.commands.items():
        path, context = f"{prefix} {name}", typer.Context(command)
        yield f"{'#' * len(path.split())} `{path}`"
        yield inspect.cleandoc(command.help)
        if hasattr(command, "commands"):
            yield from _commands(command, path)
            continue
        yield _code(" ".join([path, *command.collect_usage_pieces(context)]))
        records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
        if rows := [f"| `{flag}` | {text} |" for flag, text in map(_cells, records)]:
            yield "\n".join(["| Argument or flag | Meaning |", "|---|---|", *rows])


def _cells(record: tuple[str, str]) -> tuple[str, str]:
    flag, text = (" ".join(part.split()).replace("|", r"\|") for part in record)
    return flag, text.replace("<", "&lt;")


def python_page() -> Iterator[str]:
    yield "# Python interface"
    yield (
        "The names on this page are the whole public interface, and later releases keep them "
        "working. Modules under `reticent.` are internal. "
        "[Using Python](../guides/library.md) has examples."
    )
    members = [getattr(reticent, name) for name in reticent.__all__]
    errors = [m for m in members if inspect.isclass(m) and issubclass(m, Exception)]
    for member in sorted((m for m in members if m not in errors), key=inspect.isclass):
        yield f"## `{member.__name__}`"
        yield from _class(member) if inspect.isclass(member) else _function(member)
    yield "## Errors"
    rows = [
        f"| `{error.__name__}` | `{error.__base__.__name__}` | {' '.join(_doc(error).split())} |"
        for error in sorted(errors, key=lambda error: len(error.__mro__))
    ]
    yield "\n".join(["| Class | Derives from | Meaning |", "|---|---|---|", *rows])


def _class(kind: type) -> Iterator[str]:
    yield _doc(kind)
    if dataclasses.is_dataclass(kind):
        yield "Its fields mean what they do [over HTTP](http.md#the-answer)."
        fields = [node for node in _parse(kind).body if isinstance(node, ast.AnnAssign)]
        yield _code("\n".join(f"{ast.unparse(f.target)}: {_type(f.annotation)}" for f in fields))
        return
    if kind not in (reticent.Model, reticent.Report):  # which users get, and never construct
        yield _code(_signature(kind.__init__, kind.__name__))
    for name, member in vars(kind).items():
        if name.startswith("_") or name.endswith("_request"):  # scikit-learn adds the latter
            continue
        yield f"### `{name}`"
        if isinstance(member, property):
            yield _code(f"{name}: {_type(_parse(member.fget).returns)}")
            yield _doc(member)
        else:
            yield from _function(inspect.unwrap(member))


def _function(function: Any) -> Iterator[str]:
    yield _code(_signature(function, function.__name__))
    yield _doc(function)


def _signature(function: Any, name: str) -> str:
    """Take the types as the source spells them, since at run time aliases are expanded."""
    node = _parse(function)
    arguments = re.sub(r"^self(, )?", "", ast.unparse(node.args)).replace("=", " = ")
    result = "" if node.name == "__init__" else f" -> {_type(node.returns)}"
    if len(line := f"{name}({arguments}){result}") <= LINE:
        return line
    lines = re.split(r", (?=\*|/|\w+:)", arguments)
    return "\n".join([f"{name}(", *(f"    {line}," for line in lines), f"){result}"])


def _parse(member: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(member))).body[0]


def _type(annotation: Any) -> str:
    text = ast.unparse(annotation)
    return ast.unparse(annotation.slice.elts[0]) if text.startswith("Annotated[") else text


def _doc(member: Any) -> str:
    return (inspect.getdoc(member) or "").replace("``", "`")


def _code(text: str) -> str:
    return f"```text\n{text}\n```"


if __name__ == "__main__":
    for file, blocks in (("cli.md", command_line_page()), ("python.md", python_page())):
        page = "\n\n".join(filter(None, [NOTICE, *blocks]))
        (REFERENCE / file).write_text(page + "\n", encoding="utf-8")
