"""``reticent versions``, ``rollback`` and ``retire``."""

from typing import Annotated

import typer

from reticent.cli.console import print_table
from reticent.cli.options import ModelFolder
from reticent.persistence.history import list_versions, roll_back, versions_in
from reticent.persistence.shadow import find_shadow
from reticent.persistence.versions import current_version, set_retired
from reticent.text import visible


def versions(folder: ModelFolder) -> None:
    """List a model's versions, oldest first. A star marks the one that is served."""
    versions_in(folder)
    rows = [["", "Version", "Created", "Rule", "Origin", "Patients"]]
    for v in list_versions(folder, current_version(folder)):
        made = "recalibration" if v.recalibrated else "refresh"
        origin = v.problem or (f"{made} of {v.parent}" if v.parent else "trained")
        cells = ["*" * v.current, v.version, v.created, v.rule, origin, v.patients]
        rows.append([visible(str(cell or "")) for cell in cells])
    print_table(rows, left=5)
    if waiting := find_shadow(folder):
        print(f"\nThe shadow {waiting.name} waits to be promoted.")


def rollback(
    folder: ModelFolder,
    to: Annotated[
        str | None,
        typer.Option(metavar="V", help="A version or its number. [default: the one it replaced]"),
    ] = None,
) -> None:
    """Serve another version until a new one is published. Nothing is deleted."""
    print(f"Version {roll_back(folder, to)} is now current.")


def retire(
    folder: ModelFolder,
    undo: Annotated[bool, typer.Option("--undo", help="Serve it again.")] = False,
) -> None:
    """Stop serving a model. Nothing is deleted."""
    versions_in(folder)
    set_retired(folder, not undo)
    print(f"Model {visible(folder.absolute().name)} is {'served again' if undo else 'retired'}.")
