"""``reticent keys``."""

import time
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated

import typer

from reticent.cli.console import print_table, say
from reticent.cli.options import Records
from reticent.cli.records import open_store, operator
from reticent.errors import ReticentError, quoted
from reticent.records import Permission
from reticent.schemas.times import now, read_time
from reticent.study.durations import seconds_in
from reticent.text import visible

keys = typer.Typer(name="keys", help="Create, list and revoke API keys.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The caller, as the audit trail will name it.")]


def _expiry(text: str) -> datetime:
    with suppress(ValueError):
        return now() + timedelta(seconds=seconds_in(text))
    with suppress(ValueError):
        return read_time(text)
    raise typer.BadParameter("expected a length of time such as 90d, or a date such as 2030-01-31")


@keys.command()
def create(
    name: Name,
    rights: Annotated[
        list[Permission] | None,
        typer.Option("--right", case_sensitive=False, help="May be repeated. [default: predict]"),
    ] = None,
    expires: Annotated[
        datetime | None,
        typer.Option(metavar="AGE|TIME", parser=_expiry, help="Such as 90d. [default: never]"),
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="NAME", help="May be repeated. [default: all]"),
    ] = None,
    records: Records = None,
) -> None:
    """Print a new key, this once. From the first key on, every caller needs one."""
    from reticent.records.access.credentials import create_key

    with open_store(records, create=True) as store:
        granted = rights or [Permission.PREDICT]
        print(create_key(store, name, granted, operator(), expires=expires, models=models))
        _wait_for_servers()
        say(f"The key is in use on servers whose records are at {store.name}.")


@keys.command()
def revoke(name: Name, records: Records = None) -> None:
    """Refuse a key from now on."""
    from reticent.records.access.credentials import revoke_key

    with open_store(records) as store:
        revoke_key(store, name, operator())
    _wait_for_servers()
    print(f"Revoked {name}.")


@keys.command("sign-out")
def sign_out(
    name: Annotated[str, typer.Argument(help="As the audit trail names them: oidc:a.okafor.")],
    records: Records = None,
) -> None:
    """End a person's sessions on the page. Only their provider can keep them from signing in."""
    from reticent.records.access.sessions import end_sessions_of

    person = f"oidc:{name.removeprefix('oidc:')}"
    with open_store(records) as store:
        count = end_sessions_of(store, person, operator())
    if not count:
        raise ReticentError(f"Nobody is signed in as {quoted(person)}.")
    print(f"Signed {visible(person)} out.")


@keys.command("list")
def list_keys(records: Records = None) -> None:
    """List the keys' names, rights and limits. The keys themselves are not kept."""
    from reticent.records.access.credentials import read_keys

    rows = [["Name", "Rights", "Created", "Revoked", "Expires", "Models"]]
    with open_store(records) as store:
        for key in read_keys(store).values():
            moments = key.created, key.revoked, key.expires
            times = (f"{moment:%Y-%m-%d %H:%M}Z" if moment else "" for moment in moments)
            limit = visible(",".join(sorted(key.models or ())))
            rows.append([key.name, ",".join(sorted(key.rights)), *times, limit])
    print_table(rows, left=6)


def _wait_for_servers() -> None:
    from reticent.records.access.credentials import KEYS_CACHED_SECONDS

    time.sleep(KEYS_CACHED_SECONDS)
