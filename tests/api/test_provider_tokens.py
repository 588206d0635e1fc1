"""Tokens with the claims that Entra, Keycloak and others document. None came from those."""

import json
import time

import jwt
import pytest

from reticent.api.auth.identity import RefusedError
from reticent.api.auth.oidc import Provider
from tests.api.issuers import SIGNERS, key_set

ISSUER = "https://login.example.org"
PERSON = {"sub": "pairwise", "oid": "object", "preferred_username": "a.okafor", "roles": ["ward"]}
PROGRAM = {"sub": "object", "oid": "object", "azp": "etl", "azpacr": "1", "roles": ["ward"]}


@pytest.fixture
def identify(tmp_path):
    def identity_of(claims, roles_claim="roles", typ="JWT"):
        (tmp_path / "keys.json").write_text(json.dumps(key_set("one")))
        (tmp_path / "oidc.toml").write_text(
            f'issuer = "{ISSUER}"\naudience = "reticent"\nkeys = "keys.json"\n'
            f'name_claim = "preferred_username"\nroles_claim = {json.dumps(roles_claim)}\n'
            '[roles.ward]\nrights = ["predict"]\n[sign_in]\nclient_id = "page"'
        )
        usual = {"iss": ISSUER, "aud": "reticent", "iat": time.time(), "exp": time.time() + 60}
        token = jwt.encode(usual | claims, SIGNERS["one"], "ES256", {"kid": "one", "typ": typ})
        return Provider(tmp_path / "oidc.toml").identify(token)

    return identity_of


@pytest.mark.parametrize(
    "marks",
    [
        {"tid": "tenant"},  # Entra's, if its client sent no nonce
        {"auth_time": 1},
        {"aud": ["page", "reticent"]},
        {"azp": "reticent"},
        {"azp": "portal", "aud": ["portal", "reticent"]},
        {"nonce": "n", "scope": "openid"},
        {"at_hash": "h", "client_id": "reticent"},
        {"typ": "ID", "azp": "portal"},
        {"token_use": "id", "scope": "openid"},
    ],
)
def test_an_id_token_is_refused_although_its_audience_is_ours(identify, marks):
    with pytest.raises(RefusedError, match="it is an ID token"):
        identify(PERSON | marks)


@pytest.mark.parametrize(
    ("marks", "typ"),
    [
        ({}, "JWT"),
        ({"tid": "tenant"}, "at+jwt"),
        ({"scp": "use", "azp": "reticent"}, "JWT"),
        ({"typ": "Bearer", "nonce": "as Keycloak 24 has"}, "JWT"),
        ({"azp": "portal"}, "JWT"),
    ],
)
def test_an_access_token_is_accepted(identify, marks, typ):
    name, grants = identify(PERSON | marks, typ=typ)
    assert (name, len(grants)) == ("oidc:a.okafor", 1)


@pytest.mark.parametrize(
    "claims",
    [
        PROGRAM,
        {"idtyp": "app", "appid": "etl", "roles": ["ward"]},
        {"sub": "etl", "client_id": "etl", "roles": ["ward"]},
    ],
)
def test_a_program_goes_by_its_client_id(identify, claims):
    name, grants = identify(claims, ["groups", "roles"])
    assert (name, len(grants)) == ("oidc-app:etl", 1)


def test_a_person_without_a_name_does_not_pass_for_their_program(identify):
    with pytest.raises(RefusedError, match=r"no name in the claim 'preferred_username'.*'upn'"):
        identify(PROGRAM | {"scp": "use", "upn": "a.okafor"})


def test_a_client_id_may_have_dots(identify):
    def grants(client):
        access = {"cds": {"roles": ["ward"]}, "cds.example": {}, client: {"roles": ["ward"]}}
        claims = PERSON | {"typ": "Bearer", "resource_access": access}
        return identify(claims, "resource_access.cds.example.org.roles").grants

    assert (len(grants("cds.example.org")), len(grants("cds.example.com"))) == (1, 0)


@pytest.mark.parametrize(
    ("claims", "said"),
    [
        (PERSON | {"scp": "use", "_claim_names": {"groups": "src1"}}, "Use app roles"),
        (PERSON | {"scp": "use", "hasgroups": True, "preferred_username": "b"}, "groups overage"),
        (PERSON | {"scp": "use", "groups": ["canteen"]}, "under [roles]. It has 'canteen'"),
        (PERSON | {"scp": "use"}, "no role in 'groups'. Assign a role"),
        (PROGRAM, "oidc-app:etl lacks rights: this program's token has no role in 'groups'"),
    ],
)
def test_the_log_says_why_a_token_gives_no_rights(identify, caplog, claims, said):
    assert identify(claims, "groups").grants == ()
    assert said in caplog.text


def test_app_roles_still_hold_for_someone_with_too_many_groups(identify):
    claims = PERSON | {"scp": "use", "_claim_names": {"groups": "src1"}}
    assert len(identify(claims, ["groups", "roles"]).grants) == 1
