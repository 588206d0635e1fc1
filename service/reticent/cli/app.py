"""The table of commands, and how their errors end."""

import io
import os
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer

from reticent.cli.backup import backup, restore
from reticent.cli.evaluate import evaluate, validate
from reticent.cli.help import PanelledCommand, PanelledGroup
from reticent.cli.inspect import inspect
from reticent.cli.keys import keys
from reticent.cli.mapping import mapping
from reticent.cli.monitor import acknowledge, monitor
from reticent.cli.predict import predict
from reticent.cli.publish import effects, equation
from reticent.cli.recalibrate import recalibrate
from reticent.cli.records import records
from reticent.cli.refresh import refresh
from reticent.cli.replay import replay
from reticent.cli.serve import demo, serve
from reticent.cli.shadow import shadow
from reticent.cli.train import train
from reticent.cli.versions import retire, rollback, versions
from reticent.errors import ReticentError

_PANELS: dict[str, list[Any]] = {
    "Try it": [demo],
    "Make a model": [inspect, train, recalibrate],
    "Judge and publish a model": [evaluate, validate, replay, equation, effects],
    "Predict": [predict, serve, mapping],
    "Watch and update a served model": [
        monitor,
        acknowledge,
        refresh,
        versions,
        rollback,
        retire,
        shadow,
    ],
    "Keep records and control access": [backup, restore, records, keys],
}

app = typer.Typer(
    cls=PanelledGroup,
    help="Clinical decision support that says how sure it is, or that it cannot tell.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # its tracebacks can show variables, which hold patients
)
for panel, commands in _PANELS.items():
    for command in commands:
        if isinstance(command, typer.Typer):
            app.add_typer(command, rich_help_panel=panel)
        else:
            app.command(cls=PanelledCommand, rich_help_panel=panel)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(version("reticent"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Options that stand before a command."""


def run() -> None:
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
