"""The hospital's OpenID Connect provider: where it is, and whether a token is its own."""

import logging
import math
import time
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import jwt

from reticent.api.auth.claims import Claims, caller_name, is_access_token, missing_rights, roles_in
from reticent.api.auth.fetching import json_at
from reticent.api.auth.identity import Identity, RefusedError, read_toml, reading_token
from reticent.api.auth.key_sets import Keys, KeySet, claims_of, key_file, keys_at
from reticent.api.auth.oidc_settings import OidcSettings
from reticent.errors import ReticentError, quoted
from reticent.records.access.credentials import check_limit
from reticent.serving.settings import is_secure

logger = logging.getLogger("reticent")

_DISCOVERY_SECONDS = 300


class Provider:
    def __init__(self, path: Path) -> None:
        self.settings = settings = read_toml(path, OidcSettings)
        self.issuer, self.folder = settings.issuer, path.parent
        self._discovered: dict[str, Any] = {}
        self._discovered_at = -math.inf
        for role in settings.roles.values():
            check_limit(role.rights, role.models)
        if settings.keys is None and not is_secure(settings.issuer):
            raise ReticentError(f"The issuer in {path.name} is not an address, so it needs keys.")
        if settings.keys is None or "://" in settings.keys:  # fetched when needed: it may be down
            self._keys = KeySet(self._published_keys)
        else:
            self._keys = key_file(path.parent / settings.keys)

    def identify(self, token: str) -> Identity:
        """Return whose access token this is."""
        if self.settings.audience is None:
            raise RefusedError("bad_token", "access tokens need an audience in the provider's file")
        header, claims = self.verify(token, self.settings.audience)
        sign_in = self.settings.sign_in
        if not is_access_token(header, claims, sign_in.client_id if sign_in else None):
            raise RefusedError(
                "bad_token",
                "it is an ID token, or cannot be told from one. Send an access token, which has "
                "the type at+jwt or a claim such as scope or client_id",
            )
        name, roles = self.holder(claims)
        return Identity(name, self.settings.grants(roles))

    def verify(self, token: str, audience: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the header and the claims of a token that the provider made for this audience."""
        with reading_token():
            header, required = jwt.get_unverified_header(token), ["iss", "aud", "exp"]
            if (key := self._keys.find(header.get("kid"))) is None:
                raise RefusedError("bad_token", "its kid is not among the provider's keys")
            try:
                claims = claims_of(token, key, required, issuer=self.issuer, audience=audience)
            except jwt.InvalidAudienceError:
                raise RefusedError("bad_token", f"its aud is not {quoted(audience)}") from None
        return header, claims

    def holder(self, claims: Claims) -> tuple[str, tuple[str, ...]]:
        """Return the caller's name, and those of their roles that give rights."""
        name, held = caller_name(claims, self.settings), roles_in(claims, self.settings)
        if reason := missing_rights(claims, self.settings):
            _log_once(name, reason, int(time.monotonic() / 60))
        return name, tuple(role for role in self.settings.roles if role in held)

    def stranger(self, issuer: str) -> RefusedError:
        """The refusal of another issuer's token. It is not verified, so nothing of it is quoted."""
        reason = f"its issuer is not {self.issuer}"
        if issuer.startswith("https://sts.windows.net/"):
            reason += (
                ". It is of Entra's version 1: set requestedAccessTokenVersion to 2 in the "
                "application's manifest"
            )
        return RefusedError("bad_token", reason)

    def address(self, name: str) -> str | None:
        """Return one of the addresses that the provider publishes, such as ``token_endpoint``."""
        if time.monotonic() - self._discovered_at > _DISCOVERY_SECONDS:
            self._discover()
        url = self._discovered.get(name)
        return url if isinstance(url, str) and is_secure(url) else None

    def hosts(self, url: str) -> bool:
        """Whether this is on the issuer's host, which is the one that the operator listed."""
        return url.startswith("{}://{}/".format(*urlsplit(self.issuer)[:2]))

    def _discover(self) -> None:
        found = json_at(self.issuer.rstrip("/") + "/.well-known/openid-configuration")
        if not isinstance(found, dict) or found.get("issuer") != self.issuer:
            raise ReticentError(f"The provider at {self.issuer} gives another issuer than that.")
        self._discovered, self._discovered_at = found, time.monotonic()

    def _published_keys(self) -> Keys:
        if self.settings.keys:
            return keys_at(self.settings.keys)
        self._discover()
        if not self.hosts(url := str(self._discovered.get("jwks_uri"))):
            raise ReticentError(
                f"The provider keeps its keys on another host, at {quoted(url)}. To trust that "
                "address, give it as keys."
            )
        return keys_at(url)


@lru_cache(maxsize=256)
def _log_once(name: str, reason: str, minute: int) -> None:
    logger.warning("%s lacks rights: %s.", name, reason)
