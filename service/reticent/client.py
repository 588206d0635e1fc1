"""A client for the service, with time-outs and retries that record nothing twice."""

import json
import random
import ssl
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from functools import cache
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
import numpy as np
from pydantic import TypeAdapter, ValidationError

from reticent.errors import DataError, Problem, ServiceError
from reticent.schemas.frames import as_records
from reticent.schemas.models import ModelDetail, ModelList, ModelSummary
from reticent.schemas.monitoring import (
    AlarmList,
    Declined,
    Monitoring,
    RaisedAlarm,
    ShadowComparison,
)
from reticent.schemas.publication import Effect, EffectList, Equation
from reticent.schemas.records import Access, AccessPage, Page, Record
from reticent.schemas.requests import (
    ErrorResponse,
    OutcomeReceipt,
    OutcomesResponse,
    PredictResponse,
)
from reticent.text import as_text

Body = TypeVar("Body")

_PASSING = frozenset({429, 502, 503, 504})
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 30


class Client:
    """Calls a running service. Threads may share one; close it, or use it in ``with``."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        key: str | None = None,
        *,
        timeout: float = 30,
        retries: int = 3,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise ServiceError("The service's address must start with http:// or https://.")
        headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout, verify=verify)
        self._retries = max(retries, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. Leaving a ``with`` block does so too."""
        self._http.close()

    def predict(
        self,
        patients: Any,
        *,
        ids: Iterable[str | int] | None = None,
        as_of: Iterable[date | str | None] | None = None,
        model: str | None = None,
        version: str | None = None,
        threshold: float | Mapping[Any, float] | None = None,
        horizon: float | None = None,
        details: bool = False,
        explain: bool = False,
        suggest: bool = False,
        words: bool = False,
        idempotency_key: str | None = None,
    ) -> PredictResponse:
        """Predict for a pandas DataFrame, or for mappings of feature name to value."""
        sent: list[dict[str, Any]] = [
            {"features": dict(features)} for features in as_records(patients)
        ]
        for name, given in (("id", ids), ("as_of", as_of)):
            values = [None] * len(sent) if given is None else list(given)
            if len(values) != len(sent):
                raise DataError(f"There are {len(values)} of {name} for {len(sent)} patients.")
            sent = [patient | {name: value} for patient, value in zip(sent, values, strict=True)]
        if isinstance(threshold, Mapping):
            threshold = {as_text(name): level for name, level in threshold.items()}
        body = {"model": model, "version": version, "threshold": threshold, "patients": sent}
        # One key for all tries: a reply that was lost on its way is then fetched, not made again.
        headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        asked = body | {"details": details, "explain": explain}
        # Only if wanted, since an older service would refuse them.
        asked |= {name: True for name, on in (("suggest", suggest), ("words", words)) if on}
        asked |= {} if horizon is None else {"horizon": horizon}
        return self._call(PredictResponse, "predict", body=asked, headers=headers)

    def report_outcomes(
        self,
        outcomes: Mapping[str, str | int | bool | tuple[str, date | str] | None],
        *,
        correction: bool = False,
    ) -> list[OutcomeReceipt]:
        """Attach outcomes to predictions, by their ids.

        An outcome is a class, or a pair such as ``("event", "2027-03-01")``, whose first part is
        ``event``, ``competing`` or ``last_contact``.
        """
        reports = [
            {"prediction_id": prediction_id, "correction": correction}
            | dict(zip(("outcome", "date"), o if isinstance(o, tuple) else (o,), strict=False))
            for prediction_id, o in outcomes.items()
        ]
        return self._call(OutcomesResponse, "outcomes", body={"outcomes": reports}).outcomes

    def record(self, prediction_id: str) -> Record:
        """One prediction as the audit trail has it, with its outcome."""
        return self._call(Record, f"predictions/{_segment(prediction_id)}")

    def records(
        self, *, patient: str | None = None, model: str | None = None, due: bool = False
    ) -> Iterator[Record]:
        """Every record of a patient or a model, oldest first.

        With ``due``, only a model's records whose outcome is due and has not been reported.
        """
        query = {"patient": patient, "model": model, "due": "true" if due else None}
        while True:
            page = self._call(Page, "predictions", query=query)
            yield from page.predictions
            if page.next is None:
                return
            query["after"] = page.next

    def accesses(
        self, *, patient: str | None = None, caller: str | None = None, action: str | None = None
    ) -> Iterator[Access]:
        """The access log, oldest first. With ``patient``, who has looked at that patient."""
        query = {"patient": patient, "caller": caller, "action": action}
        while True:
            page = self._call(AccessPage, "accesses", query=query)
            yield from page.accesses
            if page.next is None:
                return
            query["after"] = page.next

    def models(self) -> list[ModelSummary]:
        """The models that are served."""
        return self._call(ModelList, "models").models

    def model(
        self, name: str, version: str | None = None, *, horizon: float | None = None
    ) -> ModelDetail:
        """A model's features, validation and warnings."""
        query = {"version": version, "horizon": None if horizon is None else str(horizon)}
        return self._call(ModelDetail, f"models/{_segment(name)}", query=query)

    def equation(
        self, name: str, classifier: str | None = None, *, horizon: float | None = None
    ) -> Equation:
        """A model's regression equation, as ``Model.equation`` gives it."""
        query = {"classifier": classifier, "horizon": None if horizon is None else str(horizon)}
        return self._call(Equation, f"models/{_segment(name)}/equation", query=query)

    def effects(self, name: str, *, horizon: float | None = None) -> list[Effect]:
        """How a typical patient's risk changes with each feature, the largest effect first."""
        query = {"horizon": None if horizon is None else str(horizon)}
        return self._call(EffectList, f"models/{_segment(name)}/effects", query=query).effects

    def monitoring(self, name: str, version: str | None = None) -> Monitoring:
        """How a model is doing in service, with its alarms."""
        path = f"models/{_segment(name)}/monitoring"
        return self._call(Monitoring, path, query={"version": version})

    def declined(self, name: str) -> Declined:
        """How many patients' charts a model has declined, by reason."""
        return self._call(Declined, f"models/{_segment(name)}/declined")

    def alarms(self, name: str) -> list[RaisedAlarm]:
        """The alarms that any version of a model has raised, newest first."""
        return self._call(AlarmList, f"models/{_segment(name)}/alarms").alarms

    def acknowledge(self, name: str, version: str, alarm: str, note: str | None = None) -> None:
        """Say that someone has dealt with a version's ``drift`` or ``accuracy`` alarm."""
        said = {"version": version, "alarm": alarm, "note": note}
        self._call(AlarmList, f"models/{_segment(name)}/alarms/acknowledge", body=said)

    def shadow(self, name: str) -> ShadowComparison:
        """How a model's shadow version compares with the served one."""
        return self._call(ShadowComparison, f"models/{_segment(name)}/shadow")

    def _call(
        self,
        kind: type[Body],
        path: str,
        *,
        body: object = None,
        query: Mapping[str, str | None] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Body:
        request = self._http.build_request(
            "GET" if body is None else "POST",
            path,
            params={name: value for name, value in (query or {}).items() if value is not None},
            content=None if body is None else json.dumps(body, default=_plain),
            headers={"Content-Type": "application/json", **(headers or {})},
        )
        response = self._send(request)
        try:
            if response.is_success:
                # A later server may say more than this client knows of.
                parsed: Body = _adapter(kind).validate_json(response.content, extra="ignore")
                return parsed
            error = ErrorResponse.model_validate_json(response.content).error
        except ValidationError:
            message = f"The reply, of status {response.status_code}, is not Reticent's."
            raise ServiceError(message, response.status_code, "foreign_reply") from None
        problems = [
            Problem(p.patient, p.field or "", p.message)
            for p in error.problems
            if p.patient is not None
        ]
        raise ServiceError(error.message, response.status_code, error.code, problems)

    def _send(self, request: httpx.Request) -> httpx.Response:
        tries = 0
        while True:
            tries += 1
            pause = min(_FIRST_PAUSE_SECONDS * 2**tries, _LONGEST_PAUSE_SECONDS) * random.uniform(
                0.5, 1
            )
            try:
                response = self._http.send(request)
            except httpx.RequestError as error:
                if tries > self._retries:
                    message = f"No reply from the service: {type(error).__name__}."
                    raise ServiceError(message, None, "no_reply") from error
            else:
                asked = response.headers.get("retry-after", "")
                pause = max(pause, int(asked)) if asked.isdecimal() else pause
                may_pass = response.status_code in _PASSING and pause <= _LONGEST_PAUSE_SECONDS
                if not may_pass or tries > self._retries:
                    return response
            time.sleep(pause)


_adapter: Any = cache(TypeAdapter)


def _segment(text: str) -> str:
    return quote(text, safe="").replace(".", "%2E")


def _plain(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, np.generic):
        return value.item()
    raise DataError(f"A value of type {type(value).__name__} cannot be sent.")
