"""The signed tokens of CDS Hooks clients (CDS Hooks 2.0, Trusting CDS Clients)."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Self

import jwt
from pydantic import BaseModel, ConfigDict, Field

from reticent.api.auth.identity import (
    CLOCK_AHEAD_SECONDS,
    Identity,
    RefusedError,
    read_toml,
    reading_token,
)
from reticent.api.auth.key_sets import ALGORITHMS, KeySet, keys_in_file
from reticent.errors import ReticentError, quoted
from reticent.records import Grant, Permission
from reticent.records.credentials import spend_token
from reticent.records.store import Store
from reticent.schemas.features import Texts
from reticent.schemas.times import now
from reticent.serving.settings import Settings

_LONGEST_LIFE_SECONDS = 3600


class _Client(BaseModel):
    model_config = ConfigDict(extra="forbid")

    issuer: str
    keys: Path
    jku: Texts = ()
    audiences: Texts = ()


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    client: list[_Client] = Field(min_length=1)


@dataclass(frozen=True)
class Clients:
    """The trusted issuers, each with its public keys."""

    issuers: dict[str, tuple[_Client, KeySet]]
    base_url: str

    def __bool__(self) -> bool:
        return bool(self.issuers)

    @classmethod
    def read(cls, settings: Settings) -> Self:
        path = settings.cds_clients
        if path is None:
            return cls({}, "")
        if not settings.public_url and not settings.is_loopback:
            raise ReticentError(
                "Tokens name the address that they are for. Give it with --public-url."
            )
        clients = read_toml(path, _File).client
        issuers = {
            c.issuer: (c, KeySet(partial(keys_in_file, path.parent / c.keys))) for c in clients
        }
        if len(issuers) < len(clients):
            raise ReticentError(f"{path.name} lists an issuer twice. Put its keys in one set.")
        for _, keys in issuers.values():
            keys.load()
        base = settings.public_url or settings.own_url
        return cls(issuers, base.removesuffix(settings.root_path))

    def identify(self, token: str, paths: Collection[str], store: Store) -> Identity:
        """Return whose token this is, if it is new and good for one spelling of the path."""
        with reading_token():
            claims = self._verified(token, paths)
        # Kept for longer than it lives, in case the servers' clocks differ.
        forgotten, name = (
            now() + timedelta(seconds=2 * _LONGEST_LIFE_SECONDS),
            f"cds:{claims['iss']}",
        )
        if not spend_token(store, claims["iss"], claims["jti"], forgotten):
            raise RefusedError("replayed_token", "it was used before", name)
        return Identity(name, (Grant(frozenset([Permission.PREDICT])),))

    def _verified(self, token: str, paths: Collection[str]) -> dict[str, Any]:
        header = jwt.get_unverified_header(token)
        if (issuer := issuer_of(token)) not in self.issuers:
            raise RefusedError("bad_token", "its issuer is not listed")
        client, keys = self.issuers[issuer]
        if (key := keys.find(header.get("kid"))) is None:
            raise RefusedError("bad_token", f"its kid is not among the keys of {quoted(issuer)}")
        if "jku" in header and header["jku"] not in client.jku:
            raise RefusedError("bad_token", f"its jku is not listed for {quoted(issuer)}")
        claims = jwt.decode(
            token,
            key.key,
            ALGORITHMS[key.key_type or ""],
            options={"require": ["iss", "aud", "exp", "iat", "jti"]},
            audience=[*(self.base_url + path for path in paths), *client.audiences],
            leeway=CLOCK_AHEAD_SECONDS,
        )
        life = claims["exp"] - time.time()
        if not 0 < life <= _LONGEST_LIFE_SECONDS + CLOCK_AHEAD_SECONDS:
            raise RefusedError("expired_token", "it has expired, or would live for over an hour")
        return claims


def issuer_of(token: str) -> str:
    """Not yet verified: it only chooses the keys to verify with."""
    with reading_token():
        return str(jwt.decode(token, options={"verify_signature": False}).get("iss"))
