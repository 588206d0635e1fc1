"""``reticent keys``."""

import time
from typing import Annotated

import typer

from reticent.cli.console import print_table, say
from reticent.cli.records import Records, open_store
from reticent.records import Permission

keys = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The caller, as the audit trail will name it.")]


@keys.command()
def create(
    name: Name,
    rights: Annotated[
        list[Permission] | None,
        typer.Option("--right", case_sensitive=False, help="May be repeated. [default: predict]"),
    ] = None,
    records: Records = None,
) -> None:
    """Print a new key, this once. From the first key on, every caller needs one."""
    from reticent.records.credentials import create_key

    with open_store(records, create=True) as store:
        print(create_key(store, name, rights or [Permission.PREDICT]))
        _wait_for_servers()
        say(f"The key is in use on servers whose records are at {store.name}.")


@keys.command()
def revoke(name: Name, records: Records = None) -> None:
    """Refuse a key from now on."""
    from reticent.records.credentials import revoke_key

    with open_store(records) as store:
        revoke_key(store, name)
    _wait_for_servers()
    print(f"Revoked {name}.")


@keys.command("list")
def list_keys(records: Records = None) -> None:
    """List the keys' names and rights. The keys themselves are not kept."""
    from reticent.records.credentials import read_keys

    rows = [["Name", "Rights", "Created", "Revoked"]]
    with open_store(records) as store:
        for key in read_keys(store).values():
            times = (f"{t:%Y-%m-%d %H:%M}Z" if t else "" for t in (key.created, key.revoked))
            rows.append([key.name, ",".join(sorted(key.rights)), *times])
    print_table(rows, left=4)


def _wait_for_servers() -> None:
    from reticent.records.credentials import KEYS_CACHED_SECONDS

    time.sleep(KEYS_CACHED_SECONDS)
