"""API keys, of which only digests are kept, and the tokens that have been used."""

import json
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, delete, insert, select, update

from reticent.errors import ReticentError, listed, quoted
from reticent.records import ANONYMOUS, WHOLE_SERVICE, Caller, Permission
from reticent.records.access.log import write_access
from reticent.records.db.ids import digest_of
from reticent.records.db.inserts import insert_missing
from reticent.records.db.store import Store
from reticent.records.db.tables import api_keys, keyed_requests, sessions, spent_tokens
from reticent.schemas.times import now, zoned

KEY_PREFIX = "rtc_"
KEYS_CACHED_SECONDS = 1.0
"""The longest that a server goes on with the keys that it last read."""


@dataclass(frozen=True)
class Key:
    name: str
    rights: frozenset[str]
    created: datetime
    revoked: datetime | None
    expires: datetime | None
    models: frozenset[str] | None

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)

    @property
    def in_use(self) -> bool:
        return not (self.revoked or self.expired)


def create_key(
    store: Store,
    name: str,
    rights: Collection[Permission],
    caller: Caller,
    *,
    expires: datetime | None = None,
    models: Collection[str] | None = None,
) -> str:
    """Return the key itself, this once. With 256 random bits, a plain hash protects it."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}", name) or name == ANONYMOUS:
        raise ReticentError(
            f"A key's name has up to 64 letters, digits and . _ @ -, and is not {ANONYMOUS!r}."
        )
    if expires and expires <= now():
        raise ReticentError("The key would have expired already. Give a time in the future.")
    check_limit(rights, models)
    secret, granted = KEY_PREFIX + secrets.token_urlsafe(32), sorted(set(rights))
    limit = sorted(set(models)) if models else None
    row = {"digest": digest_of(secret), "name": name, "rights": ",".join(granted)}
    with store.writing() as connection:
        if any(key.name == name and key.in_use for key in keys_in(connection).values()):
            raise ReticentError(
                f"There is a key named {quoted(name)}. Revoke it, or use another name."
            )
        limits = {"expires": expires, "models": limit and json.dumps(limit)}
        connection.execute(insert(api_keys).values(**row, **limits, created=now()))
        detail = {"key": name, "rights": granted, "expires": expires, "models": limit}
        write_access(connection, caller, "create_key", **detail)
    return secret


def check_limit(rights: Collection[Permission], models: Collection[str] | None) -> None:
    if wrong := [name for name in models or () if "/" in name or not name]:
        raise ReticentError(f"Give a model's name, such as mci, and not {quoted(wrong[0])}.")
    if models and (whole := sorted(WHOLE_SERVICE.intersection(rights))):
        raise ReticentError(
            f"The right {whole[0]} is about a patient under every model, so it cannot be limited "
            "to some. Grant it apart."
        )


def revoke_key(store: Store, name: str, caller: Caller) -> None:
    active = [key.name for key in read_keys(store).values() if not key.revoked]
    if name not in active:
        raise ReticentError(
            f"No key in use is named {quoted(name)}. In use: {listed(active) or 'none'}."
        )
    with store.writing() as connection:
        named = update(api_keys).where(api_keys.c.name == name, api_keys.c.revoked.is_(None))
        connection.execute(named.values(revoked=now()))
        write_access(connection, caller, "revoke_key", key=name)


def read_keys(store: Store) -> dict[str, Key]:
    """Return every key by its digest, revoked ones too."""
    with store.reading() as connection:
        return keys_in(connection)


def keys_in(connection: Connection) -> dict[str, Key]:
    return {
        row.digest: Key(
            row.name,
            frozenset(row.rights.split(",")),
            zoned(row.created),
            row.revoked and zoned(row.revoked),
            row.expires and zoned(row.expires),
            row.models and frozenset(json.loads(row.models)),
        )
        for row in connection.execute(select(api_keys).order_by(api_keys.c.created))
    }


def spend_token(store: Store, issuer: str, token_id: str, expires: datetime) -> bool:
    """Return whether this is the token's first use, on any server."""
    row = {"digest": digest_of(issuer, token_id), "expires": expires}
    with store.writing() as connection:
        return bool(insert_missing(connection, spent_tokens, [row]))


def forget_expired(store: Store) -> None:
    with store.writing() as connection:
        for table in (spent_tokens, keyed_requests):
            connection.execute(delete(table).where(table.c.expires < now()))
        # An ended session is kept for a day, since its person may yet sign out at the provider.
        connection.execute(delete(sessions).where(sessions.c.expires < now() - timedelta(days=1)))
