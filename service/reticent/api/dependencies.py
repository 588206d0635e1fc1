"""What routes ask FastAPI for: the worker's service, and a caller who has been admitted."""

from collections.abc import AsyncIterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from reticent.api.auth.authenticator import Authenticator
from reticent.records import Caller, Permission
from reticent.serving.predict.capacity import Share
from reticent.serving.service import Service


async def get_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def get_caller(request: Request) -> Caller:
    """Whom the router's ``Admission`` let in. Without one, the request fails."""
    caller: Caller = request.scope["caller"]
    return caller


CurrentService = Annotated[Service, Depends(get_service)]
CurrentCaller = Annotated[Caller, Depends(get_caller)]


@dataclass(frozen=True)
class Admission:
    """Lets in callers with any of these permissions, and with ``tokens`` CDS Hooks clients too.

    A router's dependencies run first, so nothing is parsed for a stranger. A ``name`` in a
    route's path is a model's, and must be among the caller's.
    """

    permissions: tuple[Permission, ...]
    tokens: bool
    queues: bool = True
    """Whether it takes a share of the worker's capacity, and so is refused when that is full."""

    async def __call__(self, request: Request, service: CurrentService) -> AsyncIterator[None]:
        with Share(service.capacity) if self.queues else nullcontext() as request.state.share:
            await self.authenticate(request)
            yield

    async def authenticate(self, request: Request) -> Caller:
        authenticator: Authenticator = request.app.state.authenticator
        caller = await authenticator.admit(request, self.permissions, self.tokens)
        if caller.models is not None and "name" in request.path_params:
            request.app.state.service.find(caller, request.path_params["name"], None)
        return caller
