"""Required authentication, limits on keys, OpenID Connect, and secrets in files."""

import json
import threading
import time
import uuid
from datetime import timedelta

import jwt
import pytest

from reticent.api.auth import key_sets
from reticent.api.auth.oidc import Provider
from reticent.errors import ReticentError
from reticent.records import Permission
from reticent.records.access.credentials import create_key
from reticent.records.db.store import Store
from reticent.schemas.times import now
from tests.api.issuers import ROLES, SIGNERS, key_set
from tests.support import OPERATOR, as_csv, ask, bearer, eventually, in_process, newcomers, run


@pytest.fixture
def signed_in(tmp_path, models, issuer):
    with in_process(tmp_path, models=models, oidc=issuer.file) as client:
        yield client


def test_a_token_names_a_person_and_its_roles_give_rights_by_model(signed_in, issuer):
    both = issuer.token("clinician", "researcher")
    assert ask(signed_in).status_code == 401
    assert ask(signed_in, headers=both).status_code == 200
    assert ask(signed_in, model="paper", headers=both).status_code == 403
    assert ask(signed_in, headers=issuer.token("visitor")).status_code == 403
    assert signed_in.get("/predictions", headers=both).json()["predictions"] == []
    officer = issuer.token("Safety officer", preferred_username="b.lee")
    (found,) = signed_in.get("/predictions", headers=officer).json()["predictions"]
    assert found["caller"] == "oidc:a.okafor"
    looked = signed_in.get("/accesses?patient=p", headers=officer).json()["accesses"]
    assert [entry["caller"] for entry in looked] == ["oidc:a.okafor", "oidc:b.lee"]
    assert len(issuer.calls) == 2


def test_bad_tokens_are_refused(signed_in, issuer):
    faults = [
        {"aud": "another service"},
        {"iss": "https://other.example.org"},
        {"exp": time.time() - 120},
        {"nbf": time.time() + 600},
        {"signer": "two"},
        {"preferred_username": None},
        {"preferred_username": "a\nb"},
    ]
    tokens = [issuer.token("clinician", **fault) for fault in faults]
    claims = jwt.decode(tokens[4]["Authorization"][7:], options={"verify_signature": False})
    tokens += [bearer(jwt.encode(claims, None, "none", {"kid": "one"})), bearer("a.b.c")]
    assert [ask(signed_in, headers=token).status_code for token in tokens] == [401] * len(tokens)


def test_keys_rotate_and_outlast_an_outage(signed_in, issuer, monkeypatch):
    assert ask(signed_in, headers=issuer.token("clinician")).status_code == 200
    issuer.pages["/keys"], new = key_set("two"), issuer.token("clinician", kid="two")
    assert {ask(signed_in, headers=new).status_code for _ in range(5)} == {401}
    assert len(issuer.calls) == 2
    monkeypatch.setattr(key_sets, "_RETRY_SECONDS", 0)
    assert ask(signed_in, headers=new).status_code == 200
    assert ask(signed_in, headers=issuer.token("clinician")).status_code == 401
    issuer.pages.clear()
    monkeypatch.setattr(key_sets, "_FRESH_SECONDS", 0)
    assert ask(signed_in, headers=new).status_code == 200
    monkeypatch.setattr(key_sets, "_USABLE_SECONDS", 0)
    assert ask(signed_in, headers=new).json()["error"]["code"] == "keys_unavailable"


@pytest.mark.parametrize("place", ["http://localhost:{}/keys", "http://127.0.0.1:{}/moved"])
def test_keys_come_from_no_other_host_and_through_no_redirect(signed_in, issuer, place):
    issuer.discovery["jwks_uri"] = place.format(issuer.server_port)
    assert ask(signed_in, headers=issuer.token("clinician")).status_code == 503
    assert "/keys" not in issuer.calls


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (f'issuer = "http://login.example.org"{ROLES}', "https://"),
        (f'issuer = "https://a.example.org"{ROLES}models = ["x"]', "cannot be limited"),
        ('issuer = "https://a.example.org"\naudience = "a"', "roles: Field required"),
    ],
)
def test_an_unsafe_provider_is_refused_at_the_start(tmp_path, text, fault):
    (tmp_path / "oidc.toml").write_text(text)
    with pytest.raises(ReticentError, match=fault):
        Provider(tmp_path / "oidc.toml")


@pytest.mark.parametrize("setting", [{"require_auth": True}, {"production": True}])
def test_credentials_can_be_required_though_there_is_no_key(tmp_path, models, setting):
    with in_process(tmp_path, models=models, allow_unauthenticated=True, **setting) as client:
        assert ask(client).status_code == 401
        assert client.get("/health/ready").status_code == 200


def test_a_worker_beyond_loopback_stays_locked_on_records_that_have_lost_their_keys(
    tmp_path, models
):
    with in_process(tmp_path, models=models, host="192.0.2.1") as client:  # which nothing binds
        assert ask(client).status_code == 401


def test_a_key_expires(tmp_path, models):
    with Store(tmp_path / "records.db") as store:
        rights, ends = [Permission.PREDICT, Permission.MONITOR], now() + timedelta(hours=1)
        key = bearer(create_key(store, "locum", rights, OPERATOR, expires=ends))
        with in_process(tmp_path, models=models) as client:
            assert (
                'expiry_timestamp_seconds{key="locum"}' in client.get("/metrics", headers=key).text
            )
            with store.writing() as connection:
                connection.exec_driver_sql("UPDATE access_keys SET expires = created")
            eventually(lambda: ask(client, headers=key).status_code == 401)
        assert create_key(store, "locum", rights, OPERATOR)
    flags = "keys", "create", "x", "--records", tmp_path / "records.db", "--expires"
    assert "expired already" in run(*flags, "2020-01-01", status=1).stderr
    assert "such as 90d" in run(*flags, "soon", status=2).stderr


def test_a_key_is_not_limited_to_a_path_that_no_model_could_match(tmp_path):
    flags = "--model", "models/mci", "--records", tmp_path / "records.db"
    assert "a model's name" in run("keys", "create", "study", *flags, status=1).stderr


def test_a_key_limited_to_a_model_reaches_no_other(tmp_path, models):
    flags = "--records", tmp_path / "records.db", "--model", "clinic", "--expires", "90d"
    rights = [word for r in ("predict", "outcomes", "records") for word in ("--right", r)]
    key = bearer(run("keys", "create", "ward", *flags, *rights).stdout.strip())
    assert run("keys", "list", *flags[:2]).stdout.rstrip().endswith("clinic")
    assert "be limited" in run("keys", "create", "x", *flags, "--right", "erase", status=1).stderr
    with Store(tmp_path / "records.db") as store:
        everything = bearer(create_key(store, "all", list(Permission), OPERATOR))
    with in_process(tmp_path, models=models) as client:
        (foreign,) = ask(client, model="paper", headers=everything).json()["predictions"]
        client.headers.update(key)
        assert ask(client, model=None).json()["model"] == "clinic"
        assert [model["name"] for model in client.get("/models").json()["models"]] == ["clinic"]
        refused = [
            ask(client, model="paper"),
            client.post("/predict/table?model=paper", content=as_csv(newcomers(2, 1))),
            client.post("/fhir/paper", json={}),
            client.post("/cds-services/paper", json={}),
            *map(client.get, ("/models/paper", "/models/paper/monitoring", "/metrics")),
        ]
        assert {reply.status_code for reply in refused} == {403}
        assert {r["model"] for r in client.get("/predictions").json()["predictions"]} == {"clinic"}
        assert "paper" not in client.get("/predictions.csv").text
        assert client.get(f"/predictions/{foreign['prediction_id']}").status_code == 404
        outcome = {"prediction_id": foreign["prediction_id"], "outcome": "stable"}
        assert client.post("/outcomes", json={"outcomes": [outcome]}).status_code == 404


def test_a_file_of_secrets_overrides_the_variable_and_not_the_flag(tmp_path):
    for name in ("filed", "flagged"):
        with Store(tmp_path / f"{name}.db") as store:
            create_key(store, name, [Permission.PREDICT], OPERATOR)
    (tmp_path / "secret").write_text(f"{tmp_path}/filed.db\r\n")
    both = {"RETICENT_RECORDS": "other.db", "RETICENT_RECORDS_FILE": str(tmp_path / "secret")}
    assert "filed" in run("keys", "list", environment=both).stdout
    assert (
        "flagged"
        in run("keys", "list", "--records", tmp_path / "flagged.db", environment=both).stdout
    )
    (tmp_path / "secret").unlink()
    assert "RETICENT_RECORDS_FILE" in run("keys", "list", environment=both, status=1).stderr


def hook_status(client, kid="one", headers=None, **changes):
    claims = {"iss": "ehr", "aud": "r", "iat": int(time.time()), "exp": time.time() + 60}
    claims |= {"jti": uuid.uuid4().hex, "sub": "app", "tenant": "north"} | changes
    signed = jwt.encode(claims, SIGNERS[kid], "ES256", {"kid": kid} | (headers or {}))
    return client.get("/cds-services", headers=bearer(signed)).status_code


def test_a_hook_clients_keys_rotate_by_file_and_by_a_listed_jku(
    tmp_path, models, issuer, monkeypatch
):
    monkeypatch.setattr(key_sets, "_FILE_SECONDS", 0)
    (file := tmp_path / "keys.json").write_text(json.dumps(key_set("one")))
    (clients := tmp_path / "clients.toml").write_text(
        f'[[client]]\nissuer = "ehr"\nkeys = "keys.json"\njku = "{issuer.url}/keys"\n'
        'audiences = "r"\nsubjects = "app"\ntenants = ["north"]'
    )
    with in_process(tmp_path, models=models, cds_clients=clients) as client:
        assert [hook_status(client, kid) for kid in SIGNERS] == [200, 401]
        for wrong in ({"headers": {"typ": "at+jwt"}}, {"sub": "other"}, {"tenant": None}):
            assert hook_status(client, **wrong) == 401
        file.write_text(json.dumps(key_set("two")))
        assert [hook_status(client, kid) for kid in SIGNERS] == [401, 200]
        assert hook_status(client, headers={"jku": f"{issuer.url}/other"}) == 401
        assert issuer.calls == []
        assert [hook_status(client, headers={"jku": f"{issuer.url}/keys"}) for _ in "12"] == [
            200,
            200,
        ]
        assert issuer.calls == ["/keys"]
        file.write_text(json.dumps(key_set()))
        assert hook_status(client, "two") == 401


def test_after_idle_days_a_second_caller_waits_for_the_keys():
    reading, read, key = threading.Event(), threading.Event(), object()
    keys = key_sets.KeySet(lambda: {"one": key})
    keys.load()
    keys._read_at -= 2 * key_sets._USABLE_SECONDS
    keys._read = lambda: (reading.set(), read.wait(60), {"one": key})[-1]
    (first := threading.Thread(target=keys.find, args=["one"])).start()
    reading.wait(60)
    threading.Timer(0.05, read.set).start()
    assert keys.find("one") is key
    first.join()


def test_only_a_listed_origin_passes_a_private_network_preflight(tmp_path, models):
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Private-Network": "true",
    }
    with in_process(tmp_path, models=models, cors_origins="https://ehr.example.org") as client:
        own, other = (
            client.options(
                "/cds-services", headers=asking | {"Origin": f"https://{name}.example.org"}
            )
            for name in ("ehr", "other")
        )
    assert (own.status_code, own.headers["access-control-allow-private-network"]) == (200, "true")
    assert other.status_code == 400
