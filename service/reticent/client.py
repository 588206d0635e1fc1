"""A client for the service, with time-outs and retries that record nothing twice."""

import json
import os
import random
import re
import ssl
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack
from urllib.parse import quote

import httpx
import numpy as np
from pydantic import TypeAdapter, ValidationError

from reticent.errors import DataError, Problem, ServiceError
from reticent.schemas.frames import Patients, as_records, as_requested
from reticent.schemas.models import ModelDetail, ModelList, ModelSummary
from reticent.schemas.monitoring import (
    AlarmList,
    Declined,
    Monitoring,
    RaisedAlarm,
    ShadowComparison,
)
from reticent.schemas.outcome_changes import OutcomePreview
from reticent.schemas.publication import Effect, EffectList, Equation
from reticent.schemas.records import (
    Access,
    AccessPage,
    ImportedOutcomes,
    Page,
    Record,
    WithdrawalReceipt,
)
from reticent.schemas.requests import (
    ErrorResponse,
    OutcomeReceipt,
    OutcomesResponse,
    PatientReceipt,
    PredictResponse,
)
from reticent.schemas.tables import TableResponse
from reticent.schemas.times import DateOrder
from reticent.text import as_text

Body = TypeVar("Body")
Paged = TypeVar("Paged", Page, AccessPage)
Query = Mapping[str, str | float | list[str] | None]

_PASSING = frozenset({429, 502, 503, 504})
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 30
_Outcome = str | int | bool | tuple[str, date | str] | None


class OutcomeOptions(TypedDict, total=False):
    """How to read a table of outcomes."""

    id: str
    patient_column: str
    model: str
    target: str
    date: str
    date_format: str
    correction: bool
    sheet: str
    encoding: str


class Client:
    """Calls a running service. Threads may share one; close it, or use it in ``with``.

    - ``url``, ``key``: the service's address, and an API key or an access token.
    - ``timeout``, ``retries``: the seconds to wait for each try, and the tries after the first.
    - ``verify``: an ``ssl.SSLContext``, if the server's certificate is private.

    >>> with reticent.Client(url) as client:
    ...     (answer,) = client.predict([{"age": 80, "mmse": 19}], threshold=0.8).predictions
    ...     (receipt,) = client.report_outcomes({answer.prediction_id: "cMCI"})
    >>> answer.predicted_class, receipt.status
    ('cMCI', 'recorded')
    """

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
        patients: Patients,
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
        record: Literal["all", "new"] = "all",
        idempotency_key: str | None = None,
    ) -> PredictResponse:
        """Predict for ``patients``: a pandas DataFrame, or mappings of feature name to value.

        A mapping may also hold ``as_of``, and a ``history`` of earlier visits: mappings that each
        have an ``as_of``. Or it may have the shape of a patient in a request to /predict.

        - ``ids``, ``as_of``: each patient's name in the records, and the date of the values.
        - ``model``, ``version``: by default the only model that is served, in its current version.
        - ``threshold``, ``horizon``, ``details``, ``explain``, ``suggest``, ``words``: as for
          ``Model.predict``.
        - ``record``: with ``"new"``, an assessment that you have sent before keeps its record.
        - ``idempotency_key``: your own, if you may repeat the call after a restart.
        """
        sent = list(map(as_requested, as_records(patients)))
        for name, given in (("id", ids), ("as_of", as_of)):
            values = [patient.get(name) for patient in sent] if given is None else list(given)
            if len(values) != len(sent):
                raise DataError(f"There are {len(values)} of {name} for {len(sent)} patients.")
            sent = [patient | {name: value} for patient, value in zip(sent, values, strict=True)]
        if isinstance(threshold, Mapping):
            threshold = {as_text(name): level for name, level in threshold.items()}
        asked = {"model": model, "version": version, "threshold": threshold, "horizon": horizon}
        extras = {"details": details, "explain": explain, "suggest": suggest, "words": words}
        body = {**asked, **extras, "patients": sent, "record": record}
        # One key for all tries: a reply that was lost on its way is then fetched, not made again.
        headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        return self._call(PredictResponse, "predict", body=body, headers=headers)

    def predict_table(
        self,
        table: str | os.PathLike[str],
        *,
        history: bool = False,
        id_column: str | Literal[False] | None = None,
        date_column: str | Literal[False] | None = None,
        date_order: DateOrder | None = None,
        record: Literal["all", "new", "none"] = "all",
        model: str | None = None,
        version: str | None = None,
        threshold: float | Mapping[Any, float] | None = None,
        horizon: float | None = None,
        suggest: bool = False,
        decimal: Literal[".", ","] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        idempotency_key: str | None = None,
    ) -> TableResponse:
        """Upload the file ``table``. The reply counts the answers, and has ``rows`` and a ``csv``.

        - ``history``: the rows are dated visits. Each is predicted with the patient's earlier ones.
        - ``id_column``, ``date_column``: the columns that name the patients and date the rows, if
          the service cannot tell. False says that there is none.
        - ``date_order``: ``"dmy"``, ``"mdy"`` or ``"ymd"``, for a date such as 01/02/2024.
        - ``model``, ``version``, ``threshold``, ``horizon``, ``suggest``, ``record``,
          ``idempotency_key``: as for ``predict``.
        - ``decimal``, ``sheet``, ``encoding``: how to read the file, where that is unclear.
        """
        content, filename = _file(table)
        query: Query = {
            "filename": filename,
            "history": history,
            "id": id_column or None,
            "no_id": id_column is False,
            "date": date_column or None,
            "no_date": date_column is False,
            "date_order": date_order,
            "record": record,
            "model": model,
            "version": version,
            "threshold": (
                [f"{as_text(name)}={level}" for name, level in threshold.items()]
                if isinstance(threshold, Mapping)
                else threshold
            ),
            "horizon": horizon,
            "suggest": suggest,
            "decimal": decimal,
            "sheet": sheet,
            "encoding": encoding,
        }
        headers = {
            "Accept": "application/json",
            "Content-Type": "application/octet-stream",
            "Idempotency-Key": idempotency_key or uuid.uuid4().hex,
        }
        return self._call(
            TableResponse, "predict/table", body=content, query=query, headers=headers
        )

    def report_outcomes(
        self,
        outcomes: Mapping[str, _Outcome],
        *,
        correction: bool = False,
        replaces: Iterable[str] | None = None,
    ) -> list[OutcomeReceipt]:
        """Attach ``outcomes`` to predictions, by their ids.

        An outcome is a class, or a pair such as ``("event", "2027-03-01")``, whose first part is
        ``event``, ``competing`` or ``last_contact``. A ``correction`` may restore an old one.
        ``replaces`` holds the ids of the reports that you saw. If another stands, none is stored.
        """
        how = _how(correction, replaces)
        reports = [{"prediction_id": name} | _report(o) | how for name, o in outcomes.items()]
        return self._call(OutcomesResponse, "outcomes", body={"outcomes": reports}).outcomes

    def report_patients(
        self,
        outcomes: Mapping[str, _Outcome] | Mapping[int, _Outcome],
        *,
        model: str | None = None,
        correction: bool = False,
        replaces: Iterable[str] | None = None,
    ) -> list[PatientReceipt]:
        """Report ``outcomes`` by patients' ids, for all their earlier predictions by a ``model``.

        An outcome, a ``correction`` and ``replaces`` are as in :meth:`report_outcomes`.
        """
        how = _how(correction, replaces)
        reports = [
            {"patient": str(patient), "model": model} | _report(o) | how
            for patient, o in outcomes.items()
        ]
        receipts = self._call(OutcomesResponse, "outcomes", body={"outcomes": reports}).outcomes
        return [receipt for receipt in receipts if isinstance(receipt, PatientReceipt)]

    def outcome_sheet(self, model: str | None = None) -> bytes:
        """A ``model``'s outcomes that are due, as the content of an xlsx workbook to fill in."""
        return self._fetch("outcomes/sheet", query={"model": model}).content

    def preview_outcomes(
        self, table: str | os.PathLike[str], **options: Unpack[OutcomeOptions]
    ) -> OutcomePreview:
        """What the outcomes in the file ``table`` would change. Nothing is stored.

        The ``options`` are those of ``POST /outcomes/table``, such as ``model`` and ``correction``.
        """
        return self._upload(OutcomePreview, "outcomes/table/preview", table, options)

    def import_outcomes(
        self, table: str | os.PathLike[str], confirm: str, **options: Unpack[OutcomeOptions]
    ) -> ImportedOutcomes:
        """Store the outcomes in the file ``table``, if they change just what a preview showed.

        Give that preview's ``confirm``, and the same ``options``.
        """
        query = {**options, "confirm": confirm}
        return self._upload(ImportedOutcomes, "outcomes/table", table, query)

    def record(self, prediction_id: str) -> Record:
        """The prediction with this ``prediction_id`` as the records have it, with its outcome."""
        return self._call(Record, f"predictions/{_segment(prediction_id)}")

    def records(
        self, *, patient: str | None = None, model: str | None = None, due: bool = False
    ) -> Iterator[Record]:
        """Every record of a ``patient`` or a ``model``, oldest first.

        With ``due``, only a model's records whose outcome is due and has not been reported.
        """
        query = {"patient": patient, "model": model, "due": "true" if due else None}
        for page in self._pages(Page, "predictions", query):
            yield from page.predictions

    def withdraw(self, prediction_id: str, reason: str) -> WithdrawalReceipt:
        """Withdraw the prediction ``prediction_id``, which was made in error, for a ``reason``.

        Its record is kept, and counts nowhere.
        """
        path = f"predictions/{_segment(prediction_id)}/withdraw"
        return self._call(WithdrawalReceipt, path, body={"reason": reason})

    def reinstate(self, prediction_id: str) -> WithdrawalReceipt:
        """Undo the withdrawal of the prediction ``prediction_id``, so that it counts again."""
        path = f"predictions/{_segment(prediction_id)}/reinstate"
        return self._call(WithdrawalReceipt, path, body=b"")

    def accesses(
        self, *, patient: str | None = None, caller: str | None = None, action: str | None = None
    ) -> Iterator[Access]:
        """The access log, oldest first: all, or that of a ``patient``, ``caller`` or ``action``."""
        query = {"patient": patient, "caller": caller, "action": action}
        for page in self._pages(AccessPage, "accesses", query):
            yield from page.accesses

    def models(self) -> list[ModelSummary]:
        """The models that are served."""
        return self._call(ModelList, "models").models

    def model(
        self, name: str, version: str | None = None, *, horizon: float | None = None
    ) -> ModelDetail:
        """Model ``name``'s features, validation and warnings, for a ``version`` and ``horizon``."""
        query = {"version": version, "horizon": horizon}
        return self._call(ModelDetail, f"models/{_segment(name)}", query=query)

    def equation(
        self, name: str, classifier: str | None = None, *, horizon: float | None = None
    ) -> Equation:
        """Model ``name``'s equation for a ``classifier`` and ``horizon``, as ``Model.equation``."""
        query = {"classifier": classifier, "horizon": horizon}
        return self._call(Equation, f"models/{_segment(name)}/equation", query=query)

    def effects(self, name: str, *, horizon: float | None = None) -> list[Effect]:
        """Each feature's effect on model ``name``'s risk at a ``horizon``, the largest first."""
        path = f"models/{_segment(name)}/effects"
        return self._call(EffectList, path, query={"horizon": horizon}).effects

    def monitoring(
        self, name: str, version: str | None = None, horizon: float | None = None
    ) -> Monitoring:
        """How a ``version`` of model ``name`` is doing in service, by default the current one.

        With a ``horizon``, the figures are of that one alone. The alarms are always of all.
        """
        path = f"models/{_segment(name)}/monitoring"
        return self._call(Monitoring, path, query={"version": version, "horizon": horizon})

    def declined(self, name: str) -> Declined:
        """How many patients' charts model ``name`` has declined, by reason."""
        return self._call(Declined, f"models/{_segment(name)}/declined")

    def alarms(self, name: str) -> list[RaisedAlarm]:
        """The alarms that any version of model ``name`` has raised, newest first."""
        return self._call(AlarmList, f"models/{_segment(name)}/alarms").alarms

    def acknowledge(
        self,
        name: str,
        version: str,
        alarm: Literal["drift", "accuracy"],
        note: str | None = None,
        alarm_id: str | None = None,
    ) -> None:
        """Say that an ``alarm`` of model ``name``'s ``version`` is dealt with, in a ``note``.

        ``alarm_id`` is that of the one that you saw, by default the version's first of that kind.
        """
        said = {"version": version, "alarm": alarm, "note": note, "id": alarm_id}
        self._call(AlarmList, f"models/{_segment(name)}/alarms/acknowledge", body=said)

    def shadow(self, name: str) -> ShadowComparison:
        """How model ``name``'s shadow version compares with the served one."""
        return self._call(ShadowComparison, f"models/{_segment(name)}/shadow")

    def _upload(
        self, kind: type[Body], path: str, table: str | os.PathLike[str], query: Mapping[str, Any]
    ) -> Body:
        content, filename = _file(table)
        headers = {"Content-Type": "application/octet-stream"}
        query = {**query, "filename": filename}
        return self._call(kind, path, body=content, query=query, headers=headers)

    def _pages(self, kind: type[Paged], path: str, query: Query) -> Iterator[Paged]:
        yield (page := self._call(kind, path, query=query))
        while page.next is not None:
            yield (page := self._call(kind, path, query={**query, "after": page.next}))

    def _call(
        self,
        kind: type[Body],
        path: str,
        *,
        body: object = None,
        query: Query | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Body:
        response = self._fetch(path, body=body, query=query, headers=headers)
        try:
            # A later server may say more than this client knows of.
            parsed: Body = _adapter(kind).validate_json(response.content, extra="ignore")
        except ValidationError:
            raise _foreign(response) from None
        return parsed

    def _fetch(
        self,
        path: str,
        *,
        body: object = None,
        query: Query | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx.Response:
        if not isinstance(body, bytes | None):
            body = json.dumps(body, default=_plain).encode()
        request = self._http.build_request(
            "GET" if body is None else "POST",
            path,
            params={name: value for name, value in (query or {}).items() if value is not None},
            content=body,
            headers={"Content-Type": "application/json", **(headers or {})},
        )
        response = self._send(request)
        if response.is_success:
            return response
        try:
            error = ErrorResponse.model_validate_json(response.content).error
        except ValidationError:
            raise _foreign(response) from None
        problems = [
            Problem(p.patient, p.field or "", p.message, _visit_in(p.location))
            for p in error.problems
            if p.patient is not None
        ]
        raise ServiceError(error.message, response.status_code, error.code, problems)

    def _send(self, request: httpx.Request) -> httpx.Response:
        tries = 0
        while True:
            tries += 1
            longest = min(_FIRST_PAUSE_SECONDS * 2**tries, _LONGEST_PAUSE_SECONDS)
            pause = longest * random.uniform(0.5, 1)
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


def _foreign(response: httpx.Response) -> ServiceError:
    message = f"The reply, of status {response.status_code}, is not Reticent's."
    return ServiceError(message, response.status_code, "foreign_reply")


def _segment(text: str) -> str:
    return quote(text, safe="").replace(".", "%2E")


def _visit_in(location: str) -> int | None:
    found = re.match(r"patients\[\d+]\.history\[(\d+)]", location)
    return int(found[1]) if found else None


def _plain(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, np.generic):
        return value.item()
    raise DataError(f"A value of type {type(value).__name__} cannot be sent.")


def _report(outcome: _Outcome) -> dict[str, Any]:
    if isinstance(outcome, tuple):
        return dict(zip(("outcome", "date"), outcome, strict=False))
    return {"outcome": outcome}


def _how(correction: bool, replaces: Iterable[str] | None) -> dict[str, Any]:
    if replaces is None:
        return {"correction": correction}
    ids = [replaces] if isinstance(replaces, str) else list(replaces)
    return {"correction": correction, "replaces": ids}


def _file(table: str | os.PathLike[str]) -> tuple[bytes, str]:
    """Return its content, and a name with only its ending, since its own may be a patient's."""
    path = Path(table)
    try:
        return path.read_bytes(), "".join(["table", *path.suffixes[-2:]])
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
