"""People's sessions, from the provider's sign-in to their end."""

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from reticent.api.auth.browsers import PERSON_HEADER, Browsers, person_id, safe_place
from reticent.api.auth.code_flow import Attempt, CodeFlow, provider_said
from reticent.api.auth.identity import Identity, RefusedError, caller_of
from reticent.api.auth.oidc import Provider
from reticent.api.auth.oidc_settings import SignInSettings
from reticent.records.access.sessions import (
    Session,
    end_session,
    forget_session,
    read_session,
    start_session,
)
from reticent.records.db.store import Store
from reticent.serving.settings import Settings


class SignIn:
    """Its methods wait for the records or the provider, so call them in a thread."""

    def __init__(
        self, provider: Provider, client: SignInSettings, settings: Settings, store: Store
    ) -> None:
        self.browsers = Browsers(settings, provider.issuer)
        self._flow = CodeFlow(provider, client, self.browsers.page_url)
        self._provider, self._store = provider, store

    def current(self, request: Request) -> Session | None:
        session = self._session(request)
        return None if session is None or session.ended else session

    def identify(self, request: Request) -> Identity:
        self.browsers.refuse_foreign(request)
        if (session := self._session(request)) is None:
            raise RefusedError("ended_session")
        if session.ended:
            raise RefusedError("ended_session", name=session.caller)
        # Tabs share the cookie. One that still shows the last person's work must not act as this.
        if request.headers.get(PERSON_HEADER) != person_id(session):
            raise RefusedError("ended_session")
        return Identity(session.caller, self._provider.settings.grants(session.roles))

    def begin(self, request: Request, place: str) -> Response:
        """Where someone has signed in before, the provider must not assume that it is they."""
        attempt, used = Attempt.new(), self.browsers.session_digest(request) is not None
        response = RedirectResponse(self._flow.begin(attempt, afresh=used), 303)
        self.browsers.give_attempt(response, attempt, safe_place(place))
        return response

    def finish(self, request: Request, attempt: Attempt, place: str) -> Response:
        query = request.query_params
        if "error" in query or "code" not in query:
            reason = provider_said(query.get("error"), query.get("error_description"))
            raise RefusedError("bad_sign_in", reason)
        session = self._flow.finish(attempt, query["code"])
        self.end(request)
        response = RedirectResponse(self.browsers.page_url + place, 303)
        digest = self.browsers.give_session(response)
        start_session(self._store, digest, session, caller_of(request, session.caller))
        return response

    def end(self, request: Request) -> None:
        if (digest := self.browsers.session_digest(request)) and (session := self.current(request)):
            end_session(self._store, digest, caller_of(request, session.caller))

    def leave(self, request: Request) -> Response:
        """After ``end``, go on to the provider. Any site can link here, so this ends nothing."""
        digest, session = self.browsers.session_digest(request), self._session(request)
        if digest is None or (session and not session.ended):
            return RedirectResponse(self.browsers.page_url, 303)
        forget_session(self._store, digest)
        response = RedirectResponse(self._flow.leave(session.id_token if session else None), 303)
        self.browsers.take_session(response)
        return response

    def _session(self, request: Request) -> Session | None:
        digest = self.browsers.session_digest(request)
        return read_session(self._store, digest) if digest else None
