"""Write reference/cli.md and reference/python.md from the code. ``make docs`` runs this.

The pages are committed, so that they can be read on a git host.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import reticent
from reticent.cli.app import make_app, panel_of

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
    yield from _commands(typer.main.get_command(make_app()), "reticent")


def _commands(group: Any, prefix: str) -> Iterator[str]:
    for name, command in group.commands.items():
        path, context = f"{prefix} {name}", typer.Context(command)
        yield f"{'#' * len(path.split())} `{path}`"
        yield inspect.cleandoc(command.help)
        if hasattr(command, "commands"):
            yield from _commands(command, path)
            continue
        yield _code(" ".join([path, *command.collect_usage_pieces(context)]))
        panels: dict[str, list[str]] = {}
        for parameter in command.params:
            record = parameter.get_help_record(context)
            flag, text = (" ".join(part.split()).replace("|", r"\|") for part in record)
            row = f"| `{flag}` | {text.replace('<', '&lt;')} |"
            panels.setdefault(panel_of(parameter), []).append(row)
        for panel, rows in panels.items():
            yield "\n".join([f"| {panel} | Meaning |", "|---|---|", *rows])


def python_page() -> Iterator[str]:
    yield "# Python interface"
    yield (
        "The names on this page are the whole public interface, and later releases keep them "
        "working. Modules under `reticent.` are internal. `reticent.__version__` is the release. "
        "`Data` is a path or `Patients`, which are a DataFrame, a Series or mappings. The "
        "`settings` are [study keys](study.md). In the examples, `cohort.csv` and `site.csv` each "
        "hold 200 simulated patients, `cohort` is the first as a DataFrame, and `model` was "
        "trained on it by `study.toml`, saved in `models/example` and served at `url`. "
        "`export` is a Bulk Data export of five more, and `mapping.toml` a study that reads it. "
        "[Using Python](../guides/library.md) has longer ones."
    )
    members = [getattr(reticent, name) for name in reticent.__all__]
    errors = [m for m in members if inspect.isclass(m) and issubclass(m, Exception)]
    results = [m for m in members if m.__module__.startswith("reticent.schemas.")]
    for member in sorted((m for m in members if m not in errors + results), key=inspect.isclass):
        yield f"## `{member.__name__}`"
        yield from _class(member) if inspect.isclass(member) else _function(member)
    yield "## Results"
    yield "Their fields mean what they do [over HTTP](http.md#the-answer)."
    for result in results:
        yield from (f"### `{result.__name__}`", *_fields(result))
    yield "## Errors"
    rows = [
        f"| `{error.__name__}` | `{error.__base__.__name__}` | {' '.join(_doc(error).split())} |"
        for error in sorted(errors, key=lambda error: len(error.__mro__))
    ]
    yield "\n".join(["| Class | Derives from | Meaning |", "|---|---|---|", *rows])


def _fields(kind: type) -> Iterator[str]:
    nodes = [_parse(base) for base in kind.__mro__ if base.__module__.startswith("reticent.")]
    yield (ast.get_docstring(nodes[0]) or "").replace("``", "`")
    fields = [f for node in reversed(nodes) for f in node.body if isinstance(f, ast.AnnAssign)]
    yield _code("\n".join(f"{ast.unparse(f.target)}: {_type(f.annotation)}" for f in fields))


def _class(kind: type) -> Iterator[str]:
    yield _doc(kind)
    if kind not in (reticent.Model, reticent.Report):  # which users get, and never construct
        yield _code(_signature(kind.__init__, kind.__name__))
    for name, member in vars(kind).items():
        if name.startswith("_") or name.endswith("_request"):  # scikit-learn adds the latter
            continue
        yield f"### `{name}`"
        if getter := getattr(member, "fget", None) or getattr(member, "func", None):
            yield _code(f"{name}: {_type(_parse(getter).returns)}")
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
    text, prompt, example = (inspect.getdoc(member) or "").replace("``", "`").partition(">>>")
    return text + _code(prompt + example) if example else text


def _code(text: str) -> str:
    return f"```text\n{text}\n```"


if __name__ == "__main__":
    for file, blocks in (("cli.md", command_line_page()), ("python.md", python_page())):
        page = "\n\n".join(filter(None, [NOTICE, *blocks]))
        (REFERENCE / file).write_text(page + "\n", encoding="utf-8")
