"""Keys, tokens and foreign pages, on live servers."""

import base64
import hmac
import json
import re
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from fastapi.routing import iter_route_contexts
from jwt.algorithms import ECAlgorithm, RSAAlgorithm

from reticent.api.app import create_app
from reticent.api.auth.tokens import Clients
from reticent.api.routing import RIGHTS
from reticent.errors import ReticentError
from reticent.records import Permission
from reticent.records.access.credentials import create_key, revoke_key
from reticent.records.db.store import Store
from reticent.serving.settings import Settings
from tests.support import OPERATOR, bearer, run, serving

OPEN = re.compile(
    r"/fhir/metadata|/|/health/.*|/docs.*|/openapi.json|/static-offline-docs|/page(/.*)?"
    r"|/auth/(session|sign-in|callback|sign-out|signed-out)"
)
REQUEST = {"model": "clinic", "patients": [{"features": {"age": 80, "mmse": 18, "sex": "male"}}]}
ISSUER, PUBLIC = "https://ehr.example.org", "https://cds.example.org/reticent"
SIGNERS = {
    "rsa": rsa.generate_private_key(65537, 2048),
    "ec": ec.generate_private_key(ec.SECP384R1()),
}


def write_clients(folder, *keys):
    (folder / "jwks.json").write_text(json.dumps({"keys": keys}))
    settings = (
        f'issuer = "{ISSUER}"\nkeys = "jwks.json"\njku = "{ISSUER}/jwks"\naudiences = ["by-hand"]'
    )
    (folder / "clients.toml").write_text(f"[[client]]\n{settings}")
    return folder / "clients.toml"


@pytest.fixture(scope="module")
def locked(tmp_path_factory, models):
    """A server of two workers, with a key for each right and one for all the others."""
    folder = tmp_path_factory.mktemp("locked")
    with Store(folder / "records/records.db") as store:
        keys = {right: create_key(store, right, [right], OPERATOR) for right in Permission}
        keys["revoked"] = create_key(store, "revoked", list(Permission), OPERATOR)
        revoke_key(store, "revoked", OPERATOR)
    clients = write_clients(
        folder,
        RSAAlgorithm.to_jwk(SIGNERS["rsa"].public_key(), as_dict=True) | {"kid": "rsa"},
        ECAlgorithm.to_jwk(SIGNERS["ec"].public_key(), as_dict=True) | {"kid": "ec"},
    )
    flags = ("--cds-clients", clients, "--public-url", PUBLIC + "/", "--cors-origin", ISSUER)
    with serving(folder, "serve", "--models", models, "--workers", 2, *flags) as server:
        server.keys = keys
        yield server


def token(kid="rsa", algorithm="RS384", signer=None, headers=None, **changes):
    now = int(time.time())
    claims = {"iss": ISSUER, "aud": PUBLIC + "/cds-services", "iat": now, "exp": now + 300}
    claims = {
        k: v for k, v in (claims | {"jti": uuid.uuid4().hex} | changes).items() if v is not None
    }
    key = None if algorithm == "none" else signer or SIGNERS[kid]
    return jwt.encode(claims, key, algorithm, {"kid": kid} | (headers or {}))


def signed_with_the_public_key():
    """HMAC, with what the server holds for a secret."""
    public = SIGNERS["rsa"].public_key()
    secret = public.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    signed = token(algorithm="HS384", signer="x" * 64).rpartition(".")[0]
    signature = base64.urlsafe_b64encode(hmac.digest(secret, signed.encode(), "sha384"))
    return f"{signed}.{signature.decode().rstrip('=')}"


def test_every_route_that_is_not_open_demands_its_right(locked):
    routes = [
        r for r in iter_route_contexts(create_app(Settings()).routes) if not OPEN.fullmatch(r.path)
    ]
    rights = {}
    for route in routes:
        (method,), path = route.methods, re.sub(r"{.*?}", "x", route.path)
        rights[method, route.path] = needed = route.openapi_extra[RIGHTS]

        def status(headers, method=method, path=path):
            return locked.client.request(method, path, headers=headers).status_code

        for headers in (
            {},
            {"Authorization": "Bearer"},
            bearer("rtc_wrong"),
            bearer("wrong"),
            bearer(locked.keys["revoked"]),
        ):
            assert status(headers) == 401, route.path
        for right in Permission:
            answer = status(bearer(locked.keys[right]))
            assert answer not in (401, 403, 500) if right in needed else answer == 403, route.path
        signed = status(bearer(token(aud=PUBLIC + path)))
        assert (signed != 401) == path.startswith("/cds-services"), route.path
    assert rights["POST", "/predict"] == ["predict"]
    assert rights["POST", "/outcomes"] == ["outcomes"]
    assert rights["DELETE", "/predictions"] == ["erase"]
    assert rights["GET", "/predictions"] == rights["GET", "/predictions.csv"] == ["records"]
    assert rights["GET", "/predictions/{prediction_id}"] == ["records"]
    for path in ("/health/live", "/health/ready", "/docs", "/openapi.json", "/"):
        assert locked.client.get(path).status_code == 200


def test_the_keys_name_is_the_caller(locked):
    reply = locked.client.post(
        "/predict", json=REQUEST, headers={"X-API-Key": locked.keys["predict"]}
    )
    path = f"/predictions/{reply.json()['predictions'][0]['prediction_id']}"
    stored = locked.client.get(path, headers=bearer(locked.keys["records"]))
    assert (stored.json()["caller"], stored.headers["cache-control"]) == ("predict", "no-store")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"kid": "ec", "algorithm": "ES384"},
        {"aud": ["other", PUBLIC + "/cds-services"]},
        {"aud": "by-hand"},
        {"headers": {"jku": ISSUER + "/jwks"}},
    ],
)
def test_a_good_token_works_once_among_all_workers(locked, changes):
    headers = bearer(token(**changes)) | {"Connection": "close"}
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda _: locked.client.get("/cds-services", headers=headers), range(16))
    assert sorted(reply.status_code for reply in replies) == [200] + [401] * 15


BAD_TOKENS = {
    "expired": lambda: token(exp=int(time.time()) - 1),
    "everlasting": lambda: token(exp=int(time.time()) + 10**6),
    "early": lambda: token(iat=int(time.time()) + 200),
    "unsigned": lambda: token(algorithm="none"),
    "hmac": signed_with_the_public_key,
    "another route": lambda: token(aud=PUBLIC + "/cds-services/x"),
    "another host": lambda: token(aud="http://127.0.0.1/cds-services"),
    "issuer": lambda: token(iss="https://other.example.org"),
    "jku": lambda: token(headers={"jku": "https://other.example.org/jwks"}),
    "kid": lambda: token(kid="new", signer=SIGNERS["rsa"]),
    "signer": lambda: token("ec", "ES384", ec.generate_private_key(ec.SECP384R1())),
    "kind of key": lambda: token("ec", "RS384", SIGNERS["rsa"]),
    "exp as text": lambda: token(exp="9999999999"),
    "jti as a list": lambda: token(jti=[]),
    **{f"no {c}": lambda c=c: token(**{c: None}) for c in ("iss", "aud", "exp", "iat", "jti")},
}


@pytest.mark.parametrize("fault", BAD_TOKENS)
def test_a_bad_token_gets_a_bare_401_and_is_not_logged(locked, fault):
    bad = BAD_TOKENS[fault]()
    reply = locked.client.get("/cds-services", headers=bearer(bad))
    assert (reply.status_code, reply.text) == (401, locked.client.get("/cds-services").text)
    assert "Refused a CDS Hooks token" in locked.log.read_text()
    assert bad.split(".")[1] not in locked.log.read_text()


def test_only_public_keys_can_be_trusted(tmp_path):
    private = RSAAlgorithm.to_jwk(SIGNERS["rsa"], as_dict=True)
    weak = RSAAlgorithm.to_jwk(rsa.generate_private_key(65537, 1024).public_key(), as_dict=True)
    for key in (private, weak, {"kty": "oct", "k": "c2VjcmV0" * 8}):
        with pytest.raises(ReticentError, match="must be a public key"):
            Clients(Settings(cds_clients=write_clients(tmp_path, key | {"kid": "a"})))
    with pytest.raises(ReticentError, match="not a JSON Web Key Set"):
        Clients(Settings(cds_clients=write_clients(tmp_path, "text")))


def test_only_listed_origins_pass_a_preflight(locked):
    asked = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    for origin, allowed in ((ISSUER, ISSUER), ("https://other.example.org", None)):
        reply = locked.client.options("/predict", headers=asked | {"Origin": origin})
        assert reply.headers.get("access-control-allow-origin") == allowed


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "https://other.example.org"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "rebound.example.org", "Origin": "http://rebound.example.org"}, 403),
        ({"Host": "127.0.0.1.example.org"}, 403),
        ({"Host": "["}, 403),
        (bearer("rtc_from_other_records"), 401),
    ],
)
def test_a_keyless_server_refuses_foreign_pages(server, headers, status):
    assert server.client.post("/predict", json=REQUEST, headers=headers).status_code == status


def test_a_page_of_another_origin_records_nothing(server, locked, page):
    page.goto(f"http://127.0.0.1:{locked.port}/health/live")
    body = json.dumps(REQUEST | {"patients": [REQUEST["patients"][0] | {"id": "foreign"}]})
    with page.expect_response("**/predict") as sent:
        page.evaluate(
            "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body: new Blob([body])})"
            ".catch(() => {})",
            [f"http://127.0.0.1:{server.port}/predict", body],
        )
    assert sent.value.status == 403
    assert server.client.get("/predictions?patient=foreign").json()["predictions"] == []


def test_keys_take_effect_at_once_and_callers_are_limited_apart(tmp_path, models):
    records = ("--records", tmp_path / "r.db")
    limit = {"RETICENT_RATE_LIMIT": "3"}
    with serving(tmp_path, "serve", "--models", models, *records, environment=limit) as server:
        replies = [server.client.get("/models") for _ in range(4)]
        assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
        assert 0 < int(replies[-1].headers["retry-after"]) <= 20
        key = run("keys", "create", "ward", "--right", "MONITOR", *records).stdout.strip()
        assert server.client.get("/models").status_code == 401
        assert server.client.get("/metrics", headers=bearer(key)).status_code == 200
        assert "There is a key named" in run("keys", "create", "ward", *records, status=1).stderr
        run("keys", "revoke", "ward", *records)
        for headers in (bearer(key), {}):
            assert server.client.get("/models", headers=headers).status_code == 401
    assert re.search(r"ward +monitor +\S+ \S+Z +\S+ \S+Z", run("keys", "list", *records).stdout)
    assert not any(key.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_an_open_server_beyond_loopback_needs_the_flag(tmp_path, models):
    flags = ("--models", models, "--records", tmp_path / "r.db", "--host", "0.0.0.0")
    assert "--allow-unauthenticated" in run("serve", *flags, status=1).stderr
    assert "each origin in full" in run("serve", *flags, "--cors-origin", "*", status=1).stderr


@pytest.mark.parametrize("audience", ["m%C3%A9moire%20vive", "mémoire vive"])
def test_a_token_names_its_path_in_either_spelling(locked, audience):
    headers = bearer(token(aud=f"{PUBLIC}/cds-services/{audience}"))
    other = locked.client.post("/cds-services/m%C3%A9moire", headers=headers, json={})
    own = locked.client.post("/cds-services/m%C3%A9moire%20vive", headers=headers, json={})
    assert (other.status_code, own.status_code) == (401, 404)
