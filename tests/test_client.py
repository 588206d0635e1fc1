import datetime
import ipaddress
import ssl
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import reticent
from tests.support import features_of, make_records, run, serving, without_id

PATIENTS = [features_of(record) for record in make_records(120, seed=4)]


@pytest.fixture
def client(server):
    with reticent.Client(f"http://127.0.0.1:{server.port}") as opened:
        yield opened


def test_the_whole_round(client, clinic):
    patient = uuid.uuid4().hex
    dates = [datetime.date(2020, 1, 31)] * 120
    reply = client.predict(pd.DataFrame(PATIENTS), ids=[patient] * 120, as_of=dates, model="clinic")
    assert [without_id(asdict(p)) for p in reply.predictions] == [
        asdict(p) for p in clinic.predict(PATIENTS, ids=[patient] * 120)
    ]
    ids = [prediction.prediction_id for prediction in reply.predictions]
    assert [receipt.status for receipt in client.report_outcomes({ids[0]: "stable"})] == [
        "recorded"
    ]
    assert (client.record(ids[0]).outcome, client.record(ids[0]).as_of.year) == ("stable", 2020)
    assert [record.prediction_id for record in client.records(patient=patient)] == ids
    assert [model.name for model in client.models()] == ["clinic", "paper"]
    assert client.model("clinic", "1").features[0].unit == "years"
    assert client.monitoring("clinic").outcomes.counted >= 1
    (explained,) = client.predict(PATIENTS[:1], model="clinic", explain=True).predictions
    assert explained.explanation == clinic.predict(PATIENTS[:1], explain=True)[0].explanation


def test_errors_carry_the_services_code_and_problems(client):
    with pytest.raises(reticent.ServiceError, match="expected a number from 0 to 30") as caught:
        client.predict([{}, {"mmse": 31}], model="clinic")
    error = caught.value
    assert (error.status, error.code) == (422, "invalid_request")
    assert (error.problems[0].patient, error.problems[0].field) == (1, "mmse")
    for name in ("..", "clinic?x=", "clinic#"):
        with pytest.raises(reticent.ServiceError, match="No such model"):
            client.model(name)


@contextmanager
def unreliable(server, faults):
    """A proxy that passes each request on, and then spoils the reply as ``faults`` say."""

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            reply = server.client.post(self.path, content=body, headers=dict(self.headers))
            status = faults.pop(0) if faults else reply.status_code
            if status != "lost":
                self.send_response(status)
                self.end_headers()
                self.wfile.write(reply.content if status == reply.status_code else b"<html>")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def test_a_retry_after_a_lost_reply_is_recorded_once(server, client):
    patient, faults = uuid.uuid4().hex, ["lost", 502]
    with unreliable(server, faults) as url, reticent.Client(url) as distant:
        (answer,) = distant.predict(PATIENTS[:1], ids=[patient], model="clinic").predictions
    assert faults == []
    assert [r.prediction_id for r in client.records(patient=patient)] == [answer.prediction_id]


@pytest.mark.parametrize(
    ("faults", "code", "left"),
    [
        (["lost"] * 3, "no_reply", 1),
        ([503] * 3, "foreign_reply", 1),
        ([500] * 3, "foreign_reply", 2),
    ],
)
def test_retries_end(server, faults, code, left):
    with (
        unreliable(server, faults) as url,
        reticent.Client(url, retries=1) as distant,
        pytest.raises(reticent.ServiceError) as caught,
    ):
        distant.predict(PATIENTS[:1], model="clinic")
    assert (caught.value.code, len(faults)) == (code, left)


def test_a_key_serves_one_body_even_when_sent_at_once(server, client):
    patient = key = uuid.uuid4().hex

    def ask(patients=PATIENTS[:2]):
        return client.predict(patients, ids=[patient] * 2, model="clinic", idempotency_key=key)

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: ask(), range(8)))
    assert replies == replies[:1] * 8
    assert len(list(client.records(patient=patient))) == 2
    with pytest.raises(reticent.ServiceError, match="another body"):
        ask(PATIENTS[2:4])
    server.client.delete("/predictions", params={"patient": patient})
    with pytest.raises(reticent.ServiceError, match="have been removed"):
        ask()


def self_signed(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return path


def test_tls_with_a_client_certificate(tmp_path, models):
    pem = self_signed(tmp_path / "both.pem")
    trusting, known = (ssl.create_default_context(cafile=pem) for _ in range(2))
    known.load_cert_chain(pem)
    flags = ("serve", "--models", models, "--tls-client-ca", pem, "--tls-cert")
    with serving(tmp_path, *flags, pem, tls=known) as server:
        url = f"https://127.0.0.1:{server.port}"
        with reticent.Client(url, verify=known) as client:
            assert len(client.models()) == 2
        for verify in (True, trusting):
            with (
                reticent.Client(url, verify=verify, retries=0) as stranger,
                pytest.raises(reticent.ServiceError, match="No reply"),
            ):
                stranger.models()
    assert "Cannot use the TLS files" in run(*flags, server.log, status=1).stderr
