"""Signing a person in at the provider, by the authorization-code flow with PKCE, and out again."""

import secrets
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode

import httpx
from authlib.common.urls import add_params_to_uri
from authlib.oauth2 import ClientAuth, OAuth2Client, OAuth2Error
from authlib.oidc.core import CodeIDToken
from joserfc.errors import JoseError

from reticent.api.auth.claims import Claims, claim, is_name
from reticent.api.auth.fetching import json_at, send
from reticent.api.auth.identity import RefusedError
from reticent.api.auth.key_sets import CLOCK_AHEAD_SECONDS, text_of
from reticent.api.auth.oidc import Provider
from reticent.api.auth.oidc_settings import SignInSettings
from reticent.errors import ReticentError, quoted
from reticent.records.access.sessions import Session
from reticent.schemas.times import now

_LONGEST_HINT = 4000  # an ID token with many groups would make an address that proxies refuse


class Attempt(NamedTuple):
    """The secrets of one sign-in, which only the browser that began it holds."""

    state: str
    nonce: str
    verifier: str

    @classmethod
    def new(cls) -> Self:
        return cls(secrets.token_hex(16), secrets.token_hex(16), secrets.token_hex(32))


class _Transport:
    """What Authlib posts with, so that it keeps to the limits of every other call to an issuer."""

    def post(
        self, url: str, data: Mapping[str, str], headers: Mapping[str, str], auth: ClientAuth
    ) -> httpx.Response:
        return send(*auth.prepare("POST", url, dict(headers), urlencode(data)))


class CodeFlow:
    """Its methods may wait for the provider, and raise ``ReticentError`` if that is at fault."""

    def __init__(self, provider: Provider, settings: SignInSettings, page_url: str) -> None:
        self._provider, self._settings, self._page_url = provider, settings, page_url
        self._secret = None
        if file := settings.client_secret_file:
            self._secret = text_of(provider.folder / file).strip()
            if len(self._secret.splitlines()) != 1:
                raise ReticentError(f"{file.name} must hold one line: the client's secret.")

    def begin(self, attempt: Attempt, *, afresh: bool) -> str:
        """Return where to send the browser. ``afresh`` asks even someone known there to log in."""
        if (endpoint := self._provider.address("authorization_endpoint")) is None:
            raise ReticentError("The provider publishes no authorization_endpoint with https://.")
        url, _ = self._client().create_authorization_url(
            endpoint,
            attempt.state,
            attempt.verifier,
            nonce=attempt.nonce,
            prompt="login" if afresh else None,
        )
        return url

    def finish(self, attempt: Attempt, code: str) -> Session:
        """Exchange the code that the browser brought back for the person whom it stands for."""
        tokens = self._exchange(attempt, code)
        claims = self._with_user_info(self._id_claims(attempt, tokens), tokens)
        name, roles = self._provider.holder(claims)
        if not roles:
            raise RefusedError("no_rights", name=name)
        full_name = claims["name"] if is_name(claims.get("name")) else name.partition(":")[2]
        hint = tokens["id_token"] if len(tokens["id_token"]) <= _LONGEST_HINT else None
        return Session(name, full_name, roles, now() + timedelta(hours=self._settings.hours), hint)

    def leave(self, id_token: str | None) -> str:
        """Return where the provider ends its own session (RP-Initiated Logout), or the page."""
        if (endpoint := self._provider.address("end_session_endpoint")) is None:
            return self._page_url
        query = {"client_id": self._settings.client_id, "post_logout_redirect_uri": self._page_url}
        if id_token:
            query["id_token_hint"] = id_token
        return add_params_to_uri(endpoint, query)

    def _client(self) -> OAuth2Client[Any, Any]:
        """A new one each time, since it keeps the tokens that it fetches."""
        return OAuth2Client(
            _Transport(),
            self._settings.client_id,
            self._secret,
            scope=list(dict.fromkeys(["openid", *self._settings.scopes])),
            redirect_uri=f"{self._page_url}auth/callback",
            code_challenge_method="S256",
        )

    def _exchange(self, attempt: Attempt, code: str) -> Claims:
        if (url := self._settings.token_endpoint) is None:
            url = str(self._provider.address("token_endpoint"))
            if not self._provider.hosts(url):
                raise ReticentError(
                    f"The provider's token_endpoint is on another host, at {quoted(url)}. To trust "
                    "that address, give it as token_endpoint under [sign_in]."
                )
        try:
            tokens: Claims = self._client().fetch_token(
                url, grant_type="authorization_code", code=code, code_verifier=attempt.verifier
            )
        except OAuth2Error as error:
            reason = provider_said(error.error, error.description)
            if error.error in ("invalid_client", "unauthorized_client"):
                reason += ". Check client_id and client_secret_file; the secret may have expired"
            raise RefusedError("bad_sign_in", reason) from None
        except (httpx.HTTPStatusError, ValueError):
            raise ReticentError(f"{url} answered with neither tokens nor a refusal.") from None
        if not isinstance(tokens.get("id_token"), str):
            raise RefusedError("bad_sign_in", "the provider sent no ID token")
        return tokens

    def _id_claims(self, attempt: Attempt, tokens: Claims) -> Claims:
        client = self._settings.client_id
        header, claims = self._provider.verify(tokens["id_token"], client)
        expected = {"nonce": attempt.nonce, "client_id": client}
        expected["access_token"] = tokens.get("access_token", "")
        try:
            CodeIDToken(claims, header, params=expected).validate(leeway=CLOCK_AHEAD_SECONDS)
        except JoseError as error:
            raise RefusedError("bad_token", f"its ID token is not valid ({error})") from None
        return claims

    def _with_user_info(self, claims: Claims, tokens: Claims) -> Claims:
        """A provider may keep claims out of the ID token, for its UserInfo (Core, 5.4)."""
        settings, url = self._provider.settings, self._provider.address("userinfo_endpoint")
        needed = (settings.name_claim, *settings.roles_claim)
        complete = all(claim(claims, name) is not None for name in needed)
        if complete or url is None or not self._provider.hosts(url):
            return claims
        more = json_at(url, {"Authorization": f"Bearer {tokens.get('access_token')}"})
        if not isinstance(more, dict) or more.get("sub") != claims["sub"]:
            raise RefusedError("bad_sign_in", "the provider's UserInfo is about someone else")
        return more | dict(claims)


def provider_said(error: str | None, description: str | None) -> str:
    words = f"{error}: {description}" if description else str(error)
    return f"the provider answered {words[:300]!r}"
