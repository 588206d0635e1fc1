"""The sessions of people who signed in on the page. Each is known by a digest of its cookie."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import delete, insert, select, update

from reticent.records import Caller
from reticent.records.access.log import write_access
from reticent.records.db.store import Store
from reticent.records.db.tables import sessions
from reticent.schemas.times import now

_CLOCKS_APART = timedelta(hours=1)


@dataclass(frozen=True)
class Session:
    caller: str
    full_name: str
    roles: tuple[str, ...]
    """The provider's, and not the rights that they give, so that a change of those holds."""
    expires: datetime
    id_token: str | None = None

    @property
    def ended(self) -> bool:
        return self.expires <= now()


def start_session(store: Store, digest: str, session: Session, caller: Caller) -> None:
    row = vars(session) | {"digest": digest, "roles": json.dumps(session.roles)}
    with store.writing() as connection:
        connection.execute(insert(sessions), row)
        write_access(connection, caller, "sign_in", roles=session.roles, expires=session.expires)


def read_session(store: Store, digest: str) -> Session | None:
    """Return it even if it has ended, until it is forgotten."""
    with store.reading() as connection:
        row = connection.execute(select(sessions).where(sessions.c.digest == digest)).first()
    if row is None:
        return None
    roles = tuple(json.loads(row.roles))
    return Session(row.caller, row.full_name, roles, row.expires, row.id_token)


def end_session(store: Store, digest: str, caller: Caller) -> None:
    """Its row stays for the provider's sign-out, with an end that is past by any server's clock."""
    this = update(sessions).where(sessions.c.digest == digest, sessions.c.expires > now())
    with store.writing() as connection:
        if connection.execute(this.values(expires=now() - _CLOCKS_APART)).rowcount:
            write_access(connection, caller, "sign_out", 1)


def forget_session(store: Store, digest: str) -> None:
    with store.writing() as connection:
        connection.execute(delete(sessions).where(sessions.c.digest == digest))


def end_sessions_of(store: Store, person: str, caller: Caller) -> int:
    """Sign a person out of every browser, and return how many that were."""
    theirs = delete(sessions).where(sessions.c.caller == person, sessions.c.expires > now())
    with store.writing() as connection:
        if count := connection.execute(theirs).rowcount:
            write_access(connection, caller, "sign_out", count, person=person)
    return count
