"""Withdrawing a prediction that was made in error."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from reticent.api.body import parse_body, read_body
from reticent.api.routing import CurrentCaller, CurrentService, errors, json_body, new_router
from reticent.records import Permission
from reticent.records.audit.withdrawals import NoSuchPredictionError, reinstate, withdraw
from reticent.schemas.records import WithdrawalReceipt, WithdrawalRequest
from reticent.serving.errors import ApiError

_LONGEST_BODY = 16_384

router = new_router("Records", Permission.PREDICT, Permission.OUTCOMES)


@router.post(
    "/predictions/{prediction_id}/withdraw",
    summary="Withdraw a prediction that was made in error",
    responses=errors(404, 413, 415, 422),
    openapi_extra=json_body(WithdrawalRequest),
)
async def withdraw_prediction(
    request: Request, service: CurrentService, caller: CurrentCaller, prediction_id: str
) -> WithdrawalReceipt:
    """The record is kept, and counts nowhere. Without the right `outcomes`, a caller can withdraw
    only the predictions that they made themselves. Repeats are harmless."""
    said = parse_body(await read_body(request, _LONGEST_BODY), WithdrawalRequest)
    with _known():
        return await run_in_threadpool(withdraw, service.store, prediction_id, said.reason, caller)


@router.post(
    "/predictions/{prediction_id}/reinstate",
    summary="Undo a withdrawal",
    responses=errors(404, 422),
)
def reinstate_prediction(
    service: CurrentService, caller: CurrentCaller, prediction_id: str
) -> WithdrawalReceipt:
    """The prediction counts again. Whoever may withdraw it may do this. Repeats are harmless."""
    with _known():
        return reinstate(service.store, prediction_id, caller)


@contextmanager
def _known() -> Iterator[None]:
    try:
        yield
    except NoSuchPredictionError as error:
        raise ApiError(404, "unknown_prediction", str(error)) from None
