"""Access tokens from the hospital's OpenID Connect provider, whose claims give rights."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import jwt
from pydantic import BaseModel, Field, field_validator

from reticent.api.auth.identity import Identity, RefusedError, read_toml, reading_token
from reticent.api.auth.key_sets import Keys, KeySet, claims_of, json_at, key_file, keys_at
from reticent.errors import ReticentError, quoted
from reticent.records import Grant, Permission
from reticent.records.access.credentials import check_limit
from reticent.serving.settings import is_secure

_LONGEST_NAME = 256


class _Role(BaseModel, extra="forbid"):
    rights: list[Permission] = Field(min_length=1)
    models: frozenset[str] | None = Field(default=None, min_length=1)


class _File(BaseModel, extra="forbid"):
    issuer: str
    audience: str = Field(min_length=1)
    keys: str | None = None
    name_claim: str = "sub"
    roles_claim: str = "roles"
    roles: dict[str, _Role] = Field(min_length=1)

    @field_validator("issuer", "keys")
    @classmethod
    def _secure(cls, place: str) -> str:
        if "://" in place and not is_secure(place):
            raise ValueError("expected an address that starts with https://")
        return place


class Provider:
    def __init__(self, path: Path) -> None:
        self._file = file = read_toml(path, _File)
        self.issuer = file.issuer
        for role in file.roles.values():
            check_limit(role.rights, role.models)
        if file.keys is None and not is_secure(file.issuer):
            raise ReticentError(f"The issuer in {path.name} is not an address, so it needs keys.")
        if file.keys is None or "://" in file.keys:  # fetched when needed: it may be down just now
            self._keys = KeySet(self._published_keys)
        else:
            self._keys = key_file(path.parent / file.keys)

    def identify(self, token: str) -> Identity:
        file = self._file
        with reading_token():
            if (key := self._keys.find(jwt.get_unverified_header(token).get("kid"))) is None:
                raise RefusedError("bad_token", "its kid is not among the provider's keys")
            required = ["iss", "aud", "exp"]
            claims = claims_of(token, key, required, issuer=file.issuer, audience=file.audience)
        name, given = _claim(claims, file.name_claim), _claim(claims, file.roles_claim)
        if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
            raise RefusedError(
                "bad_token", f"it has no name in the claim {quoted(file.name_claim)}"
            )
        if isinstance(given, str):  # scopes have spaces between them, and a role may have some
            given = given.split() if file.roles_claim in ("scope", "scp") else [given]
        held = given if isinstance(given, list | dict) else ()
        grants = tuple(
            Grant(frozenset(r.rights), r.models) for k, r in file.roles.items() if k in held
        )
        return Identity(f"oidc:{name}", grants)

    def _published_keys(self) -> Keys:
        if self._file.keys:
            return keys_at(self._file.keys)
        found = json_at(self.issuer.rstrip("/") + "/.well-known/openid-configuration")
        if not isinstance(found, dict) or found.get("issuer") != self.issuer:
            raise ReticentError(f"The provider at {self.issuer} gives another issuer than that.")
        origin = "{}://{}/".format(*urlsplit(self.issuer)[:2])
        if not (url := str(found.get("jwks_uri"))).startswith(origin):
            raise ReticentError(
                f"The provider keeps its keys on another host, at {quoted(url)}. To trust that "
                "address, give it as keys."
            )
        return keys_at(url)


def _claim(claims: Any, name: str) -> Any:
    """By its whole name, which may be an address, or else as in realm_access.roles."""
    if name in claims:
        return claims[name]
    for step in name.split("."):
        claims = claims.get(step) if isinstance(claims, dict) else None
    return claims
