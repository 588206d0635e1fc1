"""Fetching what a prefetch lacks, from a real server on loopback, and from no other."""

import logging
import threading
import time
from contextlib import ExitStack

import httpx
import pytest

from reticent.serving.settings import Settings
from tests.ehr.charts import bundle, call, condition, mmse, outcome, patient, person
from tests.ehr.fhir_server import CUT, DROP, TOKEN, authorised, fhir_server
from tests.support import bearer, in_process

BARE = call(patient()) | {"prefetch": None}


@pytest.fixture(scope="module")
def listed(tmp_path_factory, ehr_models):
    folder = tmp_path_factory.mktemp("fetching")
    with ExitStack() as stack:
        own, also, other = (stack.enter_context(fhir_server()) for _ in range(3))
        settings = {"fhir_servers": f"{own.url}/,{also.url}", "max_body_bytes": 2**20}
        client = stack.enter_context(in_process(folder, models=ehr_models, **settings))
        client.folder, client.servers = folder, (own, also, other)
        yield client


@pytest.fixture
def server(listed, caplog):
    """Its newest MMSE is on the last page. No test may reach another server, or leak the token."""
    caplog.set_level(logging.DEBUG, "reticent")
    own, *others = listed.servers
    own.resources = [patient(), *(mmse(29, days) for days in range(60, 49, -1)), mmse(14, 3)]
    own.calls, own.page_size, own.next_base, own.interfere = [], 5, own.url, lambda *_: None
    yield own
    assert [each.calls for each in others] == [[], []]
    assert not any("Cookie" in headers for _, headers in own.calls)
    assert TOKEN not in str([record.getMessage() for record in caplog.get_records("call")])
    assert not any(
        TOKEN.encode() in file.read_bytes() for file in listed.folder.glob("records.db*")
    )


def detail(listed, body):
    return (
        listed.post("/cds-services/memory", json=body)
        .raise_for_status()
        .json()["cards"][0]["detail"]
    )


def refusal(listed, body):
    reply = listed.post("/cds-services/memory", json=body)
    assert (reply.status_code, TOKEN in reply.text) == (412, False)
    return str(reply.json()["error"]["problems"])


def test_all_is_fetched_when_nothing_is_sent(listed, server):
    assert "MMSE: 14" in detail(listed, authorised(server, BARE))
    paths = sorted(path for path, _ in server.calls)
    assert [path.split("?")[0] for path in paths] == [
        "/r4/Condition",
        *["/r4/Observation"] * 3,
        "/r4/Patient/p1",
    ]
    assert all("date=ge" in path for path in paths[1:4])


def test_only_what_is_paged_or_failed_is_fetched(listed, server):
    first = httpx.get(
        f"{server.url}/Observation?patient=p1", headers=bearer(TOKEN), trust_env=False
    )
    server.calls.clear()
    assert "MMSE: 21" in detail(listed, authorised(server, call(*person())))
    assert server.calls == []
    assert "MMSE: 14" in detail(
        listed, authorised(server, call(patient(), observations=first.json()))
    )
    assert [path.rpartition("start=")[2] for path, _ in server.calls] == ["5", "10"]
    server.resources.append(condition())
    failed = call(*person(), conditions=outcome("error"))
    assert "already lists dementia" in detail(listed, authorised(server, failed))


def test_a_replaced_record_is_searched_too_or_there_is_no_card(listed, server):
    server.resources.append(mmse(9, 1, subject={"reference": "Patient/old"}))
    merged = patient(link=[{"type": "replaces", "other": {"reference": "Patient/old"}}])
    body = authorised(server, call(merged, mmse(29)))
    assert "MMSE: 9" in detail(listed, body)
    server.interfere = lambda path, _: path.endswith("Condition") and (500, {}, {})
    assert "answered 500" in refusal(listed, body)


def replacing(earlier, **changes):
    return patient(link=[{"type": "replaces", "other": {"reference": earlier}}], **changes)


def test_a_replaced_records_list_never_stands_in_for_the_patients_own(listed, server):
    server.resources[0] = replacing("Patient/old")
    server.interfere = lambda path, query: (
        path.endswith("Condition") and query["patient"] == "p1" and (500, {}, {})
    )
    assert "answered 500" in refusal(listed, authorised(server, BARE))


def test_a_record_that_was_merged_twice_is_searched(listed, server):
    oldest = mmse(9, 1, subject={"reference": "Patient/older"})
    server.resources += [replacing("Patient/older", id="old"), oldest]
    assert "MMSE: 9" in detail(listed, authorised(server, call(replacing("Patient/old"))))


def test_an_id_on_another_server_is_not_searched_for_on_this_one(listed, server):
    server.resources.append(mmse(9, 1, subject={"reference": "Patient/7"}))
    body = call(replacing(f"{listed.servers[2].url}/Patient/7"), mmse(29))
    assert "MMSE: 29" in detail(listed, authorised(server, body))
    assert server.calls == []


def test_what_was_withheld_is_not_asked_for_again(listed, server):
    hidden = call(*person(), conditions=bundle(outcome("information", "suppressed")))
    assert "withheld" in refusal(listed, authorised(server, hidden))
    assert "fhirServer" not in refusal(listed, hidden)
    assert server.calls == []


def test_a_refused_or_missing_token_and_an_unlisted_server_are_named(listed, server):
    assert "refused the token" in refusal(listed, authorised(server, BARE, "stale"))
    server.calls.clear()
    assert "names no fhirServer" in refusal(listed, BARE)
    for token in (None, "a\r\nb", 7):
        assert "no fhirAuthorization" in refusal(listed, authorised(server, BARE, token))
    for url in (listed.servers[2].url, f"{server.url}2", f"{server.url}/x", "http://["):
        assert "is not listed" in refusal(listed, authorised(server, BARE) | {"fhirServer": url})
    assert server.calls == []


@pytest.mark.parametrize("way", ["link", "redirect"])
@pytest.mark.parametrize(
    "place", ["{unlisted}", "{listed}", "{own}/../admin", "{own}/%2e%2e/admin", "{own}2"]
)
def test_no_link_or_redirect_leads_elsewhere(listed, server, way, place):
    own, also, other = (each.url for each in listed.servers)
    away = place.format(own=own, listed=also, unlisted=other)
    if way == "link":
        server.next_base = away
    else:
        server.interfere = lambda *_: (302, {"Location": f"{away}/x"}, {})
    assert "leads away" in refusal(listed, authorised(server, BARE))
    assert not any("admin" in path or "/r42" in path for path, _ in server.calls)


def test_a_prefetchs_own_link_elsewhere_is_not_followed_but_the_search_is_made(listed, server):
    link = [{"relation": "next", "url": f"{listed.servers[2].url}/Observation?start=5"}]
    body = call(patient(), observations=bundle(mmse(29), link=link))
    assert "MMSE: 14" in detail(listed, authorised(server, body))


def test_a_redirect_within_the_server_is_followed(listed, server):
    server.interfere = lambda path, query: (
        path.endswith("p1") and not query and (307, {"Location": "p1?v=2"}, {})
    )
    assert "MMSE: 14" in detail(listed, authorised(server, BARE))


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ((302, {"Location": "/r4/again"}, {}), "over 60 requests"),
        ((200, {}, b" " * 2**21), "too large"),
        ((200, {}, b"<html>"), "not answer in JSON"),
        (
            (200, {}, bundle(link=[{"relation": "next", "url": "Observation?x"}])),
            "over 60 requests",
        ),
    ],
)
def test_pages_and_bytes_are_bounded(listed, server, reply, said):
    server.interfere = lambda *_: reply
    assert said in refusal(listed, authorised(server, BARE))
    assert len(server.calls) <= 60


def test_a_server_that_stalls_is_given_up(listed, server, monkeypatch):
    monkeypatch.setattr(listed.app.state.service.settings, "fhir_seconds", 0.2)
    answered = threading.Event()
    server.interfere = lambda _, query: "start" in query and answered.wait(60) and None
    try:
        assert "took over 0.2 s" in refusal(listed, authorised(server, BARE))
    finally:
        answered.set()


def test_no_address_is_sent_with_a_character_that_tomcat_refuses(listed, server):
    following = f'{server.url}/Observation?patient=p1&start=1&at=a|b^[c]{{d}}`\\ "é"%7C%,+%2B'
    first = bundle(mmse(29), link=[{"relation": "next", "url": following}])
    server.interfere = lambda path, query: (
        ("code" in query and (200, {}, first))
        or (path.endswith("p1") and not query and (307, {"Location": "p1?v=1|2"}, {}))
    )
    assert "MMSE: 14" in detail(listed, authorised(server, BARE))
    sent = " ".join(path for path, _ in server.calls)
    assert "code=http://loinc.org%7C72106-8," in sent
    assert "&at=a%7Cb%5E%5Bc%5D%7Bd%7D%60%5C%20%22%C3%A9%22%7C%25,+%2B" in sent
    assert "p1?v=1%7C2" in sent


def failing(server, *replies):
    """Give these replies to the requests for the last page. Return when each request came."""
    waiting, times = list(replies), []

    def interfere(_, query):
        if query.get("start") != "10":
            return None
        times.append(time.monotonic())
        return waiting.pop(0) if waiting else None

    server.interfere = interfere
    return times


@pytest.mark.parametrize(
    "reply", [(429, {}, {}), (503, {"Retry-After": "soon"}, b"<html>"), DROP, CUT]
)
def test_a_failure_that_passes_is_tried_again(listed, server, reply):
    tries = failing(server, reply)
    assert "MMSE: 14" in detail(listed, authorised(server, BARE))
    assert len(tries) == 2


@pytest.mark.parametrize(("status", "count"), [(503, 3), (500, 1), (404, 1)])
def test_a_failure_that_lasts_is_named(listed, server, status, count):
    tries = failing(server, *[(status, {}, {})] * 9)
    assert f"answered {status}" in refusal(listed, authorised(server, BARE))
    assert len(tries) == count


def test_no_try_comes_before_the_server_asks_for_it(listed, server):
    tries = failing(server, (429, {"Retry-After": 1}, {}))
    assert "MMSE: 14" in detail(listed, authorised(server, BARE))
    assert tries[1] - tries[0] >= 1


@pytest.mark.parametrize("after", ["3600", "Fri, 31 Dec 2100 23:59:59 GMT"])
def test_a_wait_beyond_the_time_allowed_ends_the_call(listed, server, after, monkeypatch):
    monkeypatch.setattr(listed.app.state.service.settings, "fhir_seconds", 1)
    tries = failing(server, (429, {"Retry-After": after}, {}))
    assert "the FHIR server" in refusal(listed, authorised(server, BARE))
    assert len(tries) == 1


def test_nothing_is_fetched_by_default_or_in_the_clear(ehr, server):
    assert ehr.client.post("/cds-services/memory", json=authorised(server, BARE)).status_code == 412
    assert server.calls == []
    with pytest.raises(ValueError, match="https://"):
        Settings(fhir_servers="http://ehr.example.org/r4")
