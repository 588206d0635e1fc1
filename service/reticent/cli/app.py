"""The commands, their help in panels by task, and how their errors end."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from reticent.errors import ReticentError

_WHOLE_SENTENCE = 200
# Each command, with its module.
_PANELS = {
    "Try it": {"demo": "serve"},
    "Make a model": {"inspect": "inspection", "train": "train", "recalibrate": "recalibrate"},
    "Judge and publish a model": {
        "evaluate": "evaluate",
        "validate": "evaluate",
        "replay": "evaluate",
        "equation": "publish",
        "effects": "publish",
    },
    "Predict": {"predict": "predict", "serve": "serve", "mapping": "mapping", "charts": "charts"},
    "Watch and update a served model": {
        "monitor": "monitor",
        "acknowledge": "monitor",
        "refresh": "refresh",
        "versions": "versions",
        "rollback": "versions",
        "retire": "versions",
        "shadow": "versions",
    },
    "Keep records and control access": {
        "backup": "backups",
        "restore": "backups",
        "records": "outcomes",
        "keys": "keys",
        "seal": "versions",
    },
}


class _PanelledCommand(TyperCommand):
    """Typer's own panels need Rich, which would also box and wrap every usage error."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                panels.setdefault(panel_of(parameter), []).append(row)
        _write_panels(panels, formatter)


class _PanelledGroup(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            row = name, command.get_short_help_str(_WHOLE_SENTENCE)
            panels.setdefault(command.rich_help_panel, []).append(row)  # type: ignore[attr-defined]
        _write_panels(panels, formatter)


def panel_of(parameter: Any) -> str:
    return getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"


def _write_panels(panels: dict[str, list[tuple[str, str]]], formatter: Any) -> None:
    for title, rows in panels.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)


def make_app(arguments: Sequence[str] = ()) -> typer.Typer:
    """If the arguments name a command, the others are left out, and so are their imports."""
    app = typer.Typer(
        cls=_PanelledGroup,
        help="Clinical decision support that says how sure it is, or that it cannot tell.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # its tracebacks can show variables, which hold patients
    )
    app.callback()(_options)
    every = [(panel, *each) for panel, commands in _PANELS.items() for each in commands.items()]
    for panel, name, module in [entry for entry in every if entry[1] in arguments[:1]] or every:
        command = getattr(import_module(f"reticent.cli.{module}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, rich_help_panel=panel)
        else:
            app.command(cls=_PanelledCommand, rich_help_panel=panel)(command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(version("reticent"))
        raise typer.Exit


def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Options that stand before a command."""


def run(app: typer.Typer) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            app(prog_name="reticent")
        finally:
            _flush()
    except ReticentError as error:
        sys.exit(f"Error: {error}")
    except UnicodeEncodeError:
        sys.exit("Error: an argument or a name is not valid UTF-8. Check the terminal's encoding.")
    except BrokenPipeError:  # the reader, such as head, has had enough
        sys.exit(1)
    except OSError as error:  # where no command expects one: standard output, temporary files
        place = f" ({error.filename})" if error.filename else ""
        sys.exit(f"Error: {error.strerror or error}{place}.")


def _flush() -> None:
    """Left to the interpreter's exit, a failure to write would end in its own report."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
