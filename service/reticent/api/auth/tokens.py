"""The signed tokens of CDS Hooks clients (CDS Hooks 2.0, Trusting CDS Clients)."""

import time
from collections.abc import Collection
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Self

import jwt
from pydantic import BaseModel, Field, model_validator

from reticent.api.auth.identity import Identity, RefusedError, read_toml, reading_token
from reticent.api.auth.key_sets import CLOCK_AHEAD_SECONDS, KeySet, claims_of, key_file, keys_at
from reticent.errors import ReticentError, quoted
from reticent.records import Grant, Permission
from reticent.records.access.credentials import spend_token
from reticent.records.db.store import Store
from reticent.schemas.features import Texts
from reticent.schemas.times import now
from reticent.serving.settings import Settings, is_secure

_LONGEST_LIFE_SECONDS = 3600


class _Client(BaseModel, extra="forbid"):
    issuer: str
    keys: Path | None = None
    jku: Texts = ()
    audiences: Texts = ()
    subjects: Texts = ()
    tenants: Texts = ()

    @model_validator(mode="after")
    def _has_keys(self) -> Self:
        if self.keys is None and not (self.jku and all(map(is_secure, self.jku))):
            raise ValueError("give keys, or a jku that starts with https://")
        return self


class _Keys:
    """A client's keys: those on file, and those at the addresses that are listed for it."""

    def __init__(self, client: _Client, folder: Path) -> None:
        self._on_file = key_file(folder / client.keys) if client.keys else None
        self._at = {url: KeySet(partial(keys_at, url)) for url in client.jku if is_secure(url)}

    def find(self, kid: str | None, jku: str | None) -> jwt.PyJWK | None:
        if self._on_file and (key := self._on_file.find(kid)):
            return key
        urls = [jku] if jku or self._on_file else list(self._at)
        found = (self._at[url].find(kid) for url in urls if url in self._at)
        return next(filter(None, found), None)


class _File(BaseModel, extra="forbid"):
    client: list[_Client] = Field(min_length=1)


class Clients:
    """The trusted issuers, each with its public keys."""

    def __init__(self, settings: Settings) -> None:
        base = settings.public_url or settings.listening_url
        self._base_url = base.removesuffix(settings.root_path)
        self.issuers: dict[str, tuple[_Client, _Keys]] = {}
        if (path := settings.cds_clients) is None:
            return
        if not settings.public_url and not settings.is_loopback:
            raise ReticentError(
                "Tokens name the address that they are for. Give it with --public-url."
            )
        clients = read_toml(path, _File).client
        self.issuers = {client.issuer: (client, _Keys(client, path.parent)) for client in clients}
        if len(self.issuers) < len(clients):
            raise ReticentError(f"{path.name} lists an issuer twice. Put its keys in one set.")

    def identify(self, token: str, paths: Collection[str], store: Store) -> Identity:
        """Return whose token this is, if it is new and good for one spelling of the path."""
        with reading_token():
            claims = self._verified(token, paths)
        # Kept for longer than it lives, in case the servers' clocks differ.
        forgotten = now() + timedelta(seconds=2 * _LONGEST_LIFE_SECONDS)
        name = f"cds:{claims['iss']}"
        if not spend_token(store, claims["iss"], claims["jti"], forgotten):
            raise RefusedError("replayed_token", "it was used before", name)
        return Identity(name, (Grant(frozenset([Permission.PREDICT])),))

    def _verified(self, token: str, paths: Collection[str]) -> dict[str, Any]:
        header = jwt.get_unverified_header(token)
        if (issuer := issuer_of(token)) not in self.issuers:
            raise RefusedError("bad_token", "its issuer is not listed")
        client, keys = self.issuers[issuer]
        # An access token of the same issuer may be signed with the same key, for another purpose.
        if str(header.get("typ", "JWT")).lower().removeprefix("application/") != "jwt":
            raise RefusedError("bad_token", "its typ is not JWT")
        if "jku" in header and header["jku"] not in client.jku:
            raise RefusedError("bad_token", f"its jku is not listed for {quoted(issuer)}")
        if (key := keys.find(header.get("kid"), header.get("jku"))) is None:
            raise RefusedError("bad_token", f"its kid is not among the keys of {quoted(issuer)}")
        audiences = [*(self._base_url + path for path in paths), *client.audiences]
        claims = claims_of(token, key, ["iss", "aud", "exp", "iat", "jti"], audience=audiences)
        for claim, listed in (("sub", client.subjects), ("tenant", client.tenants)):
            if listed and claims.get(claim) not in listed:
                raise RefusedError("bad_token", f"its {claim} is not listed for {quoted(issuer)}")
        life = claims["exp"] - time.time()
        if not 0 < life <= _LONGEST_LIFE_SECONDS + CLOCK_AHEAD_SECONDS:
            raise RefusedError("expired_token", "it has expired, or would live for over an hour")
        return claims


def issuer_of(token: str) -> str:
    """Not yet verified: it only chooses the keys to verify with."""
    with reading_token():
        return str(jwt.decode(token, options={"verify_signature": False}).get("iss"))
