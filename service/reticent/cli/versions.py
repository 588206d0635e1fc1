"""``reticent versions``, ``rollback``, ``retire``, ``seal`` and ``shadow``."""

from pathlib import Path
from typing import Annotated

import typer

from reticent.cli.console import print_json, print_table, say, warn
from reticent.cli.figures import print_accuracy
from reticent.cli.options import Json, ModelFolder, Models, Records
from reticent.cli.records import open_store
from reticent.errors import ModelError
from reticent.persistence.history import list_versions, roll_back
from reticent.persistence.shadow import discard_shadow, find_shadow, promote_shadow, require_shadow
from reticent.persistence.site_secrets import secrets_folder
from reticent.persistence.storage import load_model, seal_version
from reticent.persistence.versions import all_versions, current_version, set_retired
from reticent.schemas.monitoring import ShadowComparison
from reticent.text import counted, visible


def versions(folder: ModelFolder) -> None:
    """List a model's versions, oldest first. A star marks the one that is served."""
    rows = [["", "Version", "Created", "Rule", "Origin", "Patients"]]
    for v in list_versions(folder, current_version(folder)):
        made = "recalibration" if v.recalibrated else "refresh"
        origin = v.problem or (f"{made} of {v.parent}" if v.parent else "trained")
        cells = ["*" if v.current else "", v.version, v.created, v.rule, origin, v.patients]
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


def seal(models: Models = Path("models")) -> None:
    """Seal the patients' digests in versions of formats 1 and 2 with the site's secret."""
    from reticent.backup.models import check_models_folder

    check_models_folder(models)
    done = failed = 0
    for version in all_versions(models):
        try:
            done += seal_version(version)
        except (ModelError, OSError) as error:
            failed += 1
            say(f"Error: {visible(version.relative_to(models).as_posix())} is not sealed: {error}")
    print(f"Sealed {counted(done, 'version')}. The secrets are in {secrets_folder()}.")
    if failed:
        raise typer.Exit(1)


def retire(
    folder: ModelFolder,
    undo: Annotated[bool, typer.Option("--undo", help="Serve it again.")] = False,
) -> None:
    """Stop serving a model. Nothing is deleted."""
    set_retired(folder, not undo)
    print(f"Model {visible(folder.absolute().name)} is {'served again' if undo else 'retired'}.")


shadow = typer.Typer(
    name="shadow",
    help="Compare, promote or discard a version that scores unseen.",
    no_args_is_help=True,
)


@shadow.command()
def compare(folder: ModelFolder, as_json: Json = False, records: Records = None) -> None:
    """Show the shadow beside the served version, on the patients since it was made."""
    from reticent.monitoring.shadow import ShadowMonitor

    served, waiting = load_model(folder), load_model(require_shadow(folder))
    with open_store(records) as store:
        comparison = ShadowMonitor(store, served, waiting).report()
    if as_json:
        print_json(comparison)
    else:
        _print_comparison(comparison)
        warn(comparison.warnings)


@shadow.command()
def promote(folder: ModelFolder) -> None:
    """Publish the shadow. `reticent rollback` undoes this."""
    print(f"Version {promote_shadow(folder)} is now current.")


@shadow.command()
def discard(folder: ModelFolder) -> None:
    """Delete the shadow."""
    discard_shadow(folder)
    print("The shadow is deleted.")


def _print_comparison(found: ShadowComparison) -> None:
    print(
        f"Model {visible(found.model)}: shadow {found.shadow.version} beside version "
        f"{found.served.version}, on {counted(found.patients, 'patient')} since "
        f"{found.since:%Y-%m-%d %H:%M} UTC."
    )
    if found.agreement is None:
        return
    rows = [[visible(label), *map(str, row.values())] for label, row in found.answers.items()]
    print()
    print_table([["Served \\ shadow", *map(visible, found.answers)], *rows], left=1)
    print(
        f"\nThe same answer: {found.agreement:.0%}. "
        f"Different classes: {counted(found.opposed, 'patient')}."
    )
    if found.risk_difference is not None:
        print(f"Risks differ by {found.risk_difference:.3f} on average.")
    print(f"Outcomes that are due, of patients whom neither was fitted on: {found.outcomes}.")
    for title, version in (("Served", found.served), ("Shadow", found.shadow)):
        if version.accuracy:
            print(f"\n{title}:\n")
            print_accuracy(version.accuracy)
