"""What a sign-in must refuse, with a stand-in provider. page/test_sign_in.py uses a real one."""

import time
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from reticent.api.auth.authenticator import Authenticator
from reticent.errors import ReticentError
from reticent.records import Caller
from reticent.records.access import sessions
from reticent.records.access.credentials import forget_expired
from reticent.records.access.sessions import Session, end_session, read_session, start_session
from reticent.records.db.store import Store
from reticent.records.maintenance.merge import merge_records
from reticent.records.maintenance.snapshot import write_snapshot
from reticent.schemas.times import now
from reticent.serving.settings import Settings
from tests.support import OPERATOR, ask, in_process

SITE = "https://cds.example.org"


@pytest.fixture
def client(tmp_path, models, issuer):
    """The application, in this process, as if a proxy gave it the address ``SITE``."""
    with issuer.file.open("a") as file:
        file.write('[sign_in]\nclient_id = "page"\nhours = 2')
    for name in ("authorization", "token"):
        issuer.discovery[f"{name}_endpoint"] = f"{issuer.url}/{name}"
    with in_process(tmp_path, models=models, oidc=issuer.file, public_url=SITE) as client:
        client.base_url, client.follow_redirects = SITE, False
        yield client


def begin(client, place=""):
    reply = client.get("/auth/sign-in", params={"place": place})
    return dict(parse_qsl(urlsplit(reply.headers["location"]).query))


def finish(client, issuer, asked, **changes):
    claims = {"aud": "page", "sub": "1", "iat": time.time(), "nonce": asked["nonce"]} | changes
    id_token = issuer.token("clinician", **claims)["Authorization"].removeprefix("Bearer ")
    issuer.pages["/token"] = {"id_token": id_token, "access_token": "a", "token_type": "Bearer"}
    return client.get("/auth/callback", params={"state": asked["state"], "code": "c"})


def person(client):
    return client.get("/auth/session").json()["person"]


def as_page(client):
    return {"X-Reticent-Person": person(client)["id"]}


def test_a_sign_in_is_bound_to_its_browser_and_serves_once(client, issuer):
    elsewhere = begin(client)
    client.cookies.clear()
    first, second = begin(client, "?model=a%20b#history/1"), begin(client)
    assert finish(client, issuer, elsewhere).headers["location"].endswith("=stale_sign_in")
    assert "/token" not in issuer.calls
    reply = finish(client, issuer, first)
    assert reply.headers["location"] == f"{SITE}/?model=a%20b#history/1"
    (verifier,) = issuer.posted["code_verifier"]
    assert create_s256_code_challenge(verifier) == first["code_challenge"]
    name, *attributes = reply.headers.get_list("set-cookie")[0].split("; ")
    assert name.startswith("__Host-reticent-session=")
    assert set(attributes) == {"HttpOnly", "Path=/", "SameSite=lax", "Secure"}
    assert finish(client, issuer, first).headers["location"].endswith("=stale_sign_in")
    assert finish(client, issuer, second).headers["location"] == f"{SITE}/"
    assert client.get("/auth/session", headers={"Cookie": name}).json()["person"] is None
    assert ("prompt" in first, begin(client)["prompt"]) == (False, "login")
    for place in ("//other.example.org", "https://other.example.org", "\\a", "?a\r\nb", "?" * 5000):
        assert finish(client, issuer, begin(client, place)).headers["location"] == f"{SITE}/"


def test_a_wrong_id_token_or_a_refusal_starts_no_session(client, issuer, caplog):
    faults = [
        {"nonce": "another"},
        {"aud": "reticent"},
        {"azp": "another"},
        {"at_hash": "another"},
        {"iss": "https://other.example.org"},
        {"exp": time.time() - 120},
        {"signer": "two"},
        {"realm_access": {}},
    ]
    for fault in faults:
        back = finish(client, issuer, begin(client, "?model=m#safety"), **fault).headers["location"]
        assert back.startswith(f"{SITE}/?model=m&sign_in="), fault
        assert (back.endswith("#safety"), person(client)) == (True, None)
    issuer.pages["/token"] = {"error": "invalid_client"}
    client.get("/auth/callback", params={"state": begin(client)["state"], "code": "c"})
    assert "'invalid_client'. Check client_id and client_secret_file" in caplog.text
    client.get("/auth/callback", params={"state": begin(client)["state"], "error": "no\nway"})
    assert "the provider answered 'no\\nway'" in caplog.text
    assert person(client) is None


def test_neither_the_code_nor_a_token_goes_to_an_unlisted_host(client, issuer, caplog):
    unlisted = f"http://localhost:{issuer.server_port}"
    issuer.discovery["userinfo_endpoint"] = f"{unlisted}/userinfo"
    finish(client, issuer, begin(client), realm_access={})
    issuer.discovery["token_endpoint"] = f"{unlisted}/elsewhere"
    client.app.state.authenticator._provider._discover()
    assert finish(client, issuer, begin(client)).headers["location"].endswith("=unavailable")
    assert "give it as token_endpoint" in caplog.text
    assert not {"/userinfo", "/elsewhere"} & set(issuer.calls)


def test_the_cookie_works_only_for_our_page_and_its_person(client, issuer, monkeypatch):
    finish(client, issuer, begin(client))
    hers = as_page(client)
    assert ask(client, headers=hers | {"Origin": SITE}).status_code == 200
    assert ask(client, model="paper", headers=hers).status_code == 403
    for headers, status in (
        ({}, 401),
        (hers | {"Origin": "https://wiki.example.org"}, 403),
        (hers | {"Origin": "null"}, 403),
        (hers | {"Sec-Fetch-Site": "same-site"}, 403),
    ):
        assert ask(client, headers=headers).status_code == status
        assert client.get("/models", headers=headers).status_code == status
        assert client.post("/auth/sign-out", headers=headers).status_code == status
    client.get("/auth/signed-out")
    assert ask(client, headers=hers).status_code == 200
    finish(client, issuer, begin(client), preferred_username="b.lee")
    his = as_page(client)
    assert [ask(client, headers=each).status_code for each in (hers, his)] == [401, 200]
    for hours, status in ((1.9, 200), (2.1, 401)):
        monkeypatch.setattr(sessions, "now", lambda hours=hours: now() + timedelta(hours=hours))
        assert ask(client, headers=his).status_code == status


def test_signing_out_ends_the_session_at_once_though_the_provider_offers_nothing(client, issuer):
    finish(client, issuer, begin(client))
    hers = as_page(client)
    assert client.post("/auth/sign-out", headers=hers).status_code == 204
    assert ask(client, headers=hers).status_code == 401
    assert client.get("/auth/signed-out").headers["location"] == f"{SITE}/"
    assert begin(client)["prompt"] == "login"


def test_the_log_names_a_token_of_entras_first_version(client, issuer, caplog):
    token = issuer.token("clinician", iss="https://sts.windows.net/tenant/")
    assert ask(client, headers=token).status_code == 401
    assert "set requestedAccessTokenVersion to 2" in caplog.text


@pytest.mark.parametrize("url", [None, "http://cds.example.org"])
def test_beyond_loopback_sign_in_needs_a_public_address_with_tls(tmp_path, url):
    (file := tmp_path / "oidc.toml").write_text(
        f'issuer = "{SITE}"\nsign_in.client_id = "page"\nroles.ward.rights = ["predict"]'
    )
    settings = Settings(host="192.0.2.1", oidc=file, public_url=url)  # which nothing binds
    with Store(tmp_path / "r.db") as store, pytest.raises(ReticentError, match="--public-url"):
        Authenticator(settings, store)


def test_no_backup_or_restore_brings_a_session_back(store, tmp_path):
    session = Session("oidc:a", "A", ("ward",), now() + timedelta(hours=1), "an-id-token")
    with Store(tmp_path / "other.db") as other:
        for each in (store, other):
            start_session(each, "digest", session, Caller("oidc:a"))
        start_session(other, "theirs", session, Caller("oidc:a"))
        assert read_session(store, "digest") == session
        write_snapshot(store, tmp_path / "backup.db")
        assert b"an-id-token" not in (tmp_path / "backup.db").read_bytes()
        end_session(store, "digest", Caller("oidc:a"))
        with other.reading() as connection:
            merge_records(connection, store, OPERATOR, "other")
    assert (read_session(store, "digest").ended, read_session(store, "theirs")) == (True, None)
    old = Session("oidc:a", "A", (), now() - timedelta(days=2))
    start_session(store, "old", old, Caller("oidc:a"))
    forget_expired(store)
    assert (read_session(store, "digest").ended, read_session(store, "old")) == (True, None)
