"""What routes ask FastAPI for: the worker's service, and a caller who has been admitted."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from reticent.api.auth.authenticator import Authenticator
from reticent.records import Permission
from reticent.serving.capacity import Share
from reticent.serving.service import Service


async def get_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def get_caller(request: Request) -> str:
    """The name that the router's ``Admission`` gave. Without one, the request fails."""
    caller: str = request.state.caller
    return caller


CurrentService = Annotated[Service, Depends(get_service)]
Caller = Annotated[str, Depends(get_caller)]


@dataclass(frozen=True)
class Admission:
    """Lets in callers with any of these permissions, and with ``tokens`` CDS Hooks clients too.

    A router's dependencies run first, so nothing is parsed for a stranger.
    """

    permissions: tuple[Permission, ...]
    tokens: bool

    async def __call__(self, request: Request, service: CurrentService) -> AsyncIterator[None]:
        with Share(service.capacity) as request.state.share:
            request.state.caller = await self.authenticate(request)
            yield

    async def authenticate(self, request: Request) -> str:
        authenticator: Authenticator = request.app.state.authenticator
        return await authenticator.admit(request, self.permissions, self.tokens)
