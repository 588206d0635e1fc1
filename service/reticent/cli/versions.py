"""``reticent versions`` and ``reticent rollback``."""

from pathlib import Path
from typing import Annotated

import typer

from reticent.cli.console import print_table
from reticent.persistence.history import list_versions, roll_back, versions_in
from reticent.persistence.versions import current_version
from reticent.text import visible

ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="models/NAME")]


def versions(folder: ModelFolder) -> None:
    """List a model's versions, oldest first. A star marks the one that is served."""
    versions_in(folder)
    rows = [["", "Version", "Created", "Rule", "Origin", "Patients"]]
    for v in list_versions(folder, current_version(folder)):
        origin = v.problem or (f"refresh of {v.parent}" if v.parent else "trained")
        cells = ["*" * v.current, v.version, v.created, v.rule, origin, v.patients]
        rows.append([visible(str(cell or "")) for cell in cells])
    print_table(rows, left=5)


def rollback(
    folder: ModelFolder,
    to: Annotated[
        str | None,
        typer.Option(metavar="V", help="A version or its number. [default: the one it replaced]"),
    ] = None,
) -> None:
    """Serve another version until a new one is published. Nothing is deleted."""
    print(f"Version {roll_back(folder, to)} is now current.")
