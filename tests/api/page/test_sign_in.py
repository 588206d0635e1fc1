"""People sign in at a real provider, through a proxy with a prefix, to two replicas."""

import sqlite3
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.api.browsing import ILL, answer, assert_accessible, box, check_now, go, predict, press
from tests.api.hospital import running_hospital
from tests.support import bearer, run


@pytest.fixture(scope="module")
def hospital(tmp_path_factory, models):
    with running_hospital(tmp_path_factory.mktemp("hospital"), models) as running:
        yield running


@pytest.fixture
def tab(browser, hospital):
    """A tab in a browser that can open more. None may fail, or fetch from a third site."""
    faults = []

    def watch(request):
        if not request.url.startswith((hospital.url, hospital.issuer)):
            faults.append(request.url)

    with browser.new_context() as context:
        context.on("request", watch)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        yield context.new_page()
    assert faults == []


def log_in(tab, user):
    box(tab, "User").fill(user)
    box(tab, "User").press("Enter", no_wait_after=True)


def sign_in(tab, address, user):
    tab.goto(address)
    press(tab, "Sign in")
    log_in(tab, user)


def sign_in_again(tab, user):
    with tab.context.expect_page() as opened:
        press(tab, "Sign in")
    window = opened.value
    box(window, "User").fill(user)  # although the provider still knows the last person
    with window.expect_event("close"):
        window.evaluate("document.forms[0].submit()")


def rows(hospital, query):
    with closing(sqlite3.connect(hospital.records, isolation_level=None)) as records:
        return records.execute(query).fetchall()


def test_a_person_signs_in_is_named_and_signs_out_everywhere(tab, hospital):
    link = f"{hospital.url}?model=paper#model"
    tab.goto(link)
    expect(tab.get_by_role("heading", name="Sign in to Reticent")).to_be_visible()
    assert_accessible(tab)
    sign_in(tab, link, "visitor")
    expect(tab.get_by_role("alert")).to_contain_text("Your account has no role")
    assert "oidc:visitor lacks rights: none of the token's roles" in hospital.log
    press(tab, "Sign in")
    log_in(tab, "a.okafor")
    expect(tab.locator("header")).to_contain_text("Signed in as Adaeze Okafor")
    expect(tab.get_by_role("heading", name="paper", exact=True)).to_be_visible()
    assert tab.url == link

    tab.goto(f"{hospital.url}?model=clinic")
    predict(tab, ILL)
    expect(answer(tab)).to_contain_text("converter")
    assert rows(hospital, "SELECT caller FROM predictions")[-1] == ("oidc:a.okafor",)
    assert_accessible(tab)
    go(tab, "Safety")
    expect(tab.locator("main")).to_contain_text("needs a role with the right")
    expect(tab.get_by_role("button", name="key")).to_have_count(0)
    assert tab.evaluate("document.cookie") == ""
    (cookie,) = tab.context.cookies(hospital.url)
    assert (cookie["httpOnly"], cookie["sameSite"], cookie["path"]) == (True, "Lax", "/cds/")
    assert cookie["value"] not in str(rows(hospital, "SELECT * FROM sessions"))

    other = tab.context.new_page()
    other.goto(f"{hospital.url}docs")
    block = other.locator(".opblock[id$='-describe_model']")
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Execute").click()
    expect(block.locator(".live-responses-table tbody")).to_contain_text("validation")
    other.goto(f"{hospital.url}?model=clinic")
    box(other, "age").fill("81")

    press(tab, "Sign out")
    press(tab, "Discard and sign out")
    expect(other.get_by_role("heading", name="Sign in to Reticent")).to_be_visible()
    expect(box(other, "age")).to_have_count(0)
    tab.wait_for_url(f"{hospital.issuer}/**")
    (id_token,) = parse_qs(urlsplit(tab.url).query)["id_token_hint"]
    press(tab, "Log out a.okafor")
    expect(tab.get_by_role("heading", name="Sign in to Reticent")).to_be_visible()
    client = hospital.replicas[0].client
    stolen = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    assert client.get("/auth/session", headers=stolen).json()["person"] is None
    assert client.get("/me", headers=bearer(id_token)).status_code == 401
    assert "it is an ID token" in hospital.log
    logged = rows(hospital, "SELECT caller, action FROM accesses ORDER BY id")
    assert ("oidc:visitor", "refuse") in logged
    assert {("oidc:a.okafor", "sign_in"), ("oidc:a.okafor", "sign_out")} <= set(logged)
    # Without Reticent's request for a new login, the provider has still forgotten her.
    tab.context.clear_cookies(name=cookie["name"])
    press(tab, "Sign in")
    expect(box(tab, "User")).to_be_visible()


def test_typed_work_outlasts_a_session_for_its_person_alone(tab, hospital):
    sign_in(tab, f"{hospital.url}?model=clinic", "a.okafor")
    box(tab, "age").fill("83")
    rows(hospital, "UPDATE sessions SET expires = datetime('now', '-1 second')")
    check_now(tab)
    expect(tab.get_by_role("heading", name="Your session has ended")).to_be_visible()
    expect(tab.locator("input:visible")).to_have_count(0)
    assert "Okafor" not in tab.locator("body").inner_text()
    assert_accessible(tab)
    sign_in_again(tab, "a.okafor")
    expect(box(tab, "age")).to_have_value("83")

    # A request that meets the end is sent once its person is back.
    count = "SELECT count(*) FROM predictions"
    ((before,),) = rows(hospital, count)
    tab.route("**/models", lambda route: route.abort())  # so that the page does not notice first
    run("keys", "sign-out", "oidc:a.okafor", "--records", hospital.records)
    predict(tab, ILL | {"age": "83"})
    sign_in_again(tab, "a.okafor")
    expect(answer(tab)).to_contain_text("converter")
    assert rows(hospital, count) == [(before + 1,)]

    # But never as somebody else.
    run("keys", "sign-out", "a.okafor", "--records", hospital.records)
    predict(tab, {"age": "84"})
    expect(tab.get_by_role("heading", name="Your session has ended")).to_be_visible()
    tab.unroute("**/models")
    sign_in_again(tab, "b.lee")
    expect(tab.locator("header")).to_contain_text("Signed in as Bo Lée")
    expect(box(tab, "age")).to_have_value("")
    expect(answer(tab)).not_to_contain_text("converter")
    assert rows(hospital, count) == [(before + 1,)]
    tab.reload()
    expect(box(tab, "age")).to_have_value("")
    tab.set_viewport_size({"width": 375, "height": 740})
    assert_accessible(tab)

    tab.route("**/auth/sign-out", lambda route: route.abort())
    press(tab, "Sign out")
    expect(tab.get_by_role("alert")).to_contain_text("you are not signed out")
