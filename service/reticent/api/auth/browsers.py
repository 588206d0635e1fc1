"""What a browser holds for a person: the cookies of a sign-in under way, and of their session."""

import re
import secrets
from urllib.parse import quote, unquote, urlsplit

from starlette.requests import Request
from starlette.responses import Response

from reticent.api.auth.code_flow import Attempt
from reticent.api.auth.identity import RefusedError
from reticent.errors import ReticentError
from reticent.records.access.sessions import Session
from reticent.records.db.ids import digest_of
from reticent.serving.errors import ApiError
from reticent.serving.settings import Settings, is_secure

PERSON_HEADER = "X-Reticent-Person"

_ATTEMPT_SECONDS = 1800
_ATTEMPT = re.compile(r"([0-9a-f]{32})\.([0-9a-f]{64})\.(.*)")
_PLACE = re.compile(r"[?#][!-~]{0,800}")  # which fits in a cookie even if all of it is escaped


def person_id(session: Session) -> str:
    return digest_of("person", session.caller)[:32]


def safe_place(place: str) -> str:
    """Only a query and a fragment are kept, to follow the page's address. So no site is named."""
    return place if _PLACE.fullmatch(place) else ""


class Browsers:
    def __init__(self, settings: Settings, issuer: str) -> None:
        if not (settings.page_url and is_secure(settings.page_url)):
            raise ReticentError(
                "The provider must send people back to the page. Give its address, with https://, "
                "as --public-url."
            )
        self.page_url = f"{settings.page_url.removesuffix(settings.root_path)}{settings.root_path}/"
        self._issuer, parts = issuer, urlsplit(self.page_url)
        self._path, self._secure = parts.path, parts.scheme == "https"
        host = parts.netloc.lower().removesuffix(":443" if self._secure else ":80")
        self._origin = f"{parts.scheme}://{host}"
        self._prefix = ""
        if self._secure:  # with __Host-, which needs the path /, no sibling domain can set them
            self._prefix = "__Host-" if self._path == "/" else "__Secure-"

    def session_digest(self, request: Request) -> str | None:
        """Return the digest of the browser's session, if it has one or ever had."""
        secret = request.cookies.get(f"{self._prefix}reticent-session")
        return digest_of(self._issuer, secret) if secret else None

    def give_session(self, response: Response) -> str:
        """Set a new cookie, which lasts until the browser closes, and return its digest."""
        secret = secrets.token_urlsafe(32)
        self._set(response, "reticent-session", secret)
        return digest_of(self._issuer, secret)

    def take_session(self, response: Response) -> None:
        """A cookie stays, which opens nothing, to tell that somebody has used this browser."""
        self._set(response, "reticent-session", "ended")

    def give_attempt(self, response: Response, attempt: Attempt, place: str) -> None:
        """Each has a cookie of its own, so that two tabs can sign in at once."""
        value = f"{attempt.nonce}.{attempt.verifier}.{quote(place, safe='')}"
        self._set(response, f"reticent-{attempt.state}", value, _ATTEMPT_SECONDS)

    def attempt_of(self, request: Request, state: str) -> tuple[Attempt, str] | None:
        """Return the attempt with this state and its place on the page, if it began here."""
        found = _ATTEMPT.fullmatch(request.cookies.get(f"{self._prefix}reticent-{state}", ""))
        if not (found and re.fullmatch("[0-9a-f]{32}", state)):
            return None
        return Attempt(state, found[1], found[2]), safe_place(unquote(found[3]))

    def take_attempt(self, response: Response, attempt: Attempt) -> None:
        self._set(response, f"reticent-{attempt.state}", "", 0)

    def refuse_foreign(self, request: Request) -> None:
        """A browser adds the cookie for any site's form or link, but the header only for ours."""
        headers = request.headers
        foreign = headers.get("sec-fetch-site", "same-origin") != "same-origin"
        if foreign or headers.get("origin", self._origin) != self._origin:
            message = f"A session works only on the service's own page, at {self.page_url}."
            raise ApiError(403, "foreign_origin", message)
        if not headers.get(PERSON_HEADER):
            raise RefusedError("no_credential")

    def _set(self, response: Response, name: str, value: str, seconds: int | None = None) -> None:
        # Lax, since the provider's redirect comes from another site and must bring them along.
        response.set_cookie(
            self._prefix + name,
            value,
            max_age=seconds,
            path=self._path,
            secure=self._secure,
            httponly=True,
            samesite="lax",
        )
