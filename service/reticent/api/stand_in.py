"""Serving the demo at a site that nobody has set up, until somebody does."""

import asyncio
import sys
from dataclasses import dataclass

import uvicorn
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from threadpoolctl import threadpool_limits

from reticent.api.app import create_app
from reticent.api.server import uvicorn_options
from reticent.errors import ReticentError
from reticent.persistence.versions import model_folders
from reticent.records.access.credentials import read_keys
from reticent.records.db.store import Store
from reticent.records.demo import has_had_patients
from reticent.serving.settings import Settings

_GRACE_SECONDS = 2
_TICKS_BETWEEN_LOOKS = 3  # of uvicorn's, ten to a second


@dataclass
class Site:
    """The real models and records, which the demo only looks at."""

    settings: Settings
    store: Store
    _sign: str | None = None

    def sign_of_use(self) -> str | None:
        """Why a caller might expect a real model here. Once there is a reason, it stays."""
        if self._sign is None and (sign := self._look()):
            self._sign = sign
        return self._sign

    def _look(self) -> str | None:
        settings = self.settings
        if settings.demands_credentials or settings.oidc or settings.cds_clients:
            return "callers need credentials"
        try:
            if model_folders(settings.models):
                return f"there is a model in {settings.models}"
            if has_had_patients(self.store):
                return "the records have been used for patients"
            if read_keys(self.store):
                return "a key has been created"
        except ReticentError:
            return "the site's models or records cannot be read"
        return None


def serve_until_used(demo: Settings, site: Site) -> None:
    """Serve in this process alone, until interrupted or until the site is in use."""
    threadpool_limits(1)
    options = uvicorn_options(demo)
    options.update(workers=1, timeout_graceful_shutdown=_GRACE_SECONDS)
    app = create_app(demo)
    app.add_middleware(_WhileUnused, site)
    server = _Server(uvicorn.Config(app, **options), site)
    try:
        server.run()
    except KeyboardInterrupt:  # which uvicorn passes on once it has stopped
        sys.exit(0)
    if not server.started:
        raise ReticentError("The demo could not be served.")


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, site: Site) -> None:
        super().__init__(config)
        self._site = site

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_BETWEEN_LOOKS == 0:
            sign = await asyncio.to_thread(self._site.sign_of_use)
            if sign:
                return True
        return await super().on_tick(counter)


class _WhileUnused:
    """Looks before every request, so that none is answered between a model's arrival and a tick."""

    def __init__(self, app: ASGIApp, site: Site) -> None:
        self.app, self._site = app, site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not await asyncio.to_thread(self._site.sign_of_use):
            return await self.app(scope, receive, send)
        error = {"code": "not_ready", "message": "The demo has ended, and the service is starting."}
        refusal = JSONResponse({"error": error}, 503, {"Retry-After": "5"})
        return await refusal(scope, receive, send)
