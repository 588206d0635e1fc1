"""Signing in and out on the page. These are for browsers: programs send a key or a token."""

import logging
from collections.abc import Callable
from typing import Annotated, Any

from anyio import CapacityLimiter
from anyio.lowlevel import RunVar
from anyio.to_thread import run_sync
from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from reticent.api.auth.browsers import person_id, safe_place
from reticent.api.auth.identity import RefusedError, caller_of, unauthorized
from reticent.api.auth.sign_in import SignIn
from reticent.api.errors import note_refusal
from reticent.api.routing import open_router
from reticent.errors import ReticentError

logger = logging.getLogger("reticent")

router = open_router("Sign-in", prefix="/auth", include_in_schema=False)

# Anyone can call these routes, so a slow provider must not take up the threads of the others.
_THREADS = 8
_limiter: RunVar[CapacityLimiter] = RunVar("sign-in")


async def _get_sign_in(request: Request) -> SignIn:
    sign_in: SignIn | None = request.app.state.authenticator.sign_in
    if sign_in is None:
        raise HTTPException(404)
    return sign_in


CurrentSignIn = Annotated[SignIn, Depends(_get_sign_in)]


@router.get("/session")
async def show_session(request: Request) -> dict[str, Any]:
    """Tell the page where people sign in, if they do, and who has."""
    sign_in: SignIn | None = request.app.state.authenticator.sign_in
    if sign_in is None:
        return {"sign_in": None, "person": None}
    person = None
    if session := await run_sync(sign_in.current, request):
        person = {"id": person_id(session), "name": session.full_name, "caller": session.caller}
    return {"sign_in": f"{sign_in.browsers.page_url}auth/sign-in", "person": person}


@router.get("/sign-in")
async def begin(request: Request, sign_in: CurrentSignIn, place: str = "") -> Response:
    return await _step(request, sign_in, place, lambda: sign_in.begin(request, place))


@router.get("/callback")
async def finish(request: Request, sign_in: CurrentSignIn, state: str = "") -> Response:
    if (found := sign_in.browsers.attempt_of(request, state)) is None:
        error = RefusedError("stale_sign_in", "it took too long, or began in another browser")
        return await _refused(request, sign_in, "", error)
    attempt, place = found
    response = await _step(request, sign_in, place, lambda: sign_in.finish(request, attempt, place))
    sign_in.browsers.take_attempt(response, attempt)
    return response


@router.post("/sign-out", status_code=204)
def end(request: Request, sign_in: CurrentSignIn) -> None:
    try:
        sign_in.browsers.refuse_foreign(request)
    except RefusedError:
        raise unauthorized() from None
    sign_in.end(request)


@router.get("/signed-out")
async def leave(request: Request, sign_in: CurrentSignIn) -> Response:
    return await _step(request, sign_in, "", lambda: sign_in.leave(request))


async def _step(
    request: Request, sign_in: SignIn, place: str, step: Callable[[], Response]
) -> Response:
    """A person sees this response, so a failure leads back to the page, which words it."""
    if _limiter.get(None) is None:
        _limiter.set(CapacityLimiter(_THREADS))
    try:
        return await run_sync(step, limiter=_limiter.get())
    except RefusedError as error:
        return await _refused(request, sign_in, place, error)
    except ReticentError as error:
        logger.error("%s", error)
        return _back(sign_in, place, "unavailable")


async def _refused(request: Request, sign_in: SignIn, place: str, error: RefusedError) -> Response:
    if str(error):
        logger.warning("Refused a sign-in: %s.", error)
    await note_refusal(request, caller_of(request, error.name), error.cause)
    response = _back(sign_in, place, error.cause)
    if sign_in.browsers.session_digest(request) is None:
        sign_in.browsers.take_session(response)  # so that the next try can be another account's
    return response


def _back(sign_in: SignIn, place: str, cause: str) -> Response:
    query, mark, fragment = safe_place(place).partition("#")
    query += f"{'&' if query else '?'}sign_in={cause}"
    return RedirectResponse(sign_in.browsers.page_url + query + mark + fragment, 303)
