"""Requests made from the live schema, and a marker that must stay out of logs and metrics."""

import json

import pytest

from tests.simulations.fuzzing import fuzz
from tests.support import serving

MARKER = "7331.90210"


@pytest.mark.slow
def test_schemathesis_finds_no_fault(tmp_path, models):
    with serving(tmp_path, "serve", "--models", models) as server:
        assert fuzz(f"http://127.0.0.1:{server.port}", tmp_path, 5, 0, "examples,fuzzing") == 0
    assert "Unexpected" not in server.log.read_text()


def test_patient_data_sent_anywhere_reaches_no_log_or_metric(server):
    client = server.client
    patient = {"id": MARKER, "features": {"age": 70, "mmse": 20, "tau": float(MARKER)}}
    good = json.dumps({"model": "clinic", "patients": [patient], "explain": True})
    table = f"id,age,mmse,tau,sex\n{MARKER},70,20,{MARKER},male\n"
    assert client.post("/predict", content=good).status_code == 200
    assert client.post("/predict/table?model=clinic", content=table).status_code == 200
    bodies = (
        good,
        good[:-9],
        good.replace("tau", "mmse"),
        table,
        table.replace(",20,", f",{MARKER},"),
    )
    for pattern, operations in client.get("/openapi.json").json()["paths"].items():
        for method in operations:
            for name in ("clinic", MARKER):
                path = pattern.format(name=name, prediction_id=MARKER)
                for body, query in zip(
                    bodies, ("model=clinic", f"patient={MARKER}") * 3, strict=False
                ):
                    headers = {"Idempotency-Key": MARKER, "User-Agent": MARKER}
                    reply = client.request(method, f"{path}?{query}", content=body, headers=headers)
                    assert reply.status_code < 500
                    assert reply.is_success or MARKER[:8] not in reply.text, (method, pattern)
    assert MARKER[:8] not in client.get("/metrics").text + server.log.read_text()
