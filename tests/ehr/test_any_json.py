"""Whatever is put wherever in a request, the reply is an answer or a refusal."""

import json
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ehr.charts import LOCAL, ago, bundle, call, concept, condition, mmse, outcome, person
from tests.ehr.conformance import checked_assessment, checked_card

WHO, *RESULTS = person()
WHO |= {
    "identifier": [{"system": LOCAL, "value": "7"}],
    "link": [{"type": "seealso", "other": {"reference": "Patient/p0"}}],
}
RESULTS += [
    mmse(effectiveDateTime=None, effectivePeriod={"start": ago(50), "end": ago(49)}),
    mmse(effectiveDateTime=None, effectiveTiming={"event": [ago(60)]}),
]
CONDITIONS = bundle(
    condition(verificationStatus=concept(LOCAL, "refuted")),
    {"resource": outcome("warning"), "search": {"mode": "outcome"}, "response": {"status": "200"}},
    total=1,
    link=[{"relation": "self"}],
)
FEEDBACK = {
    "card": "d1577c69-dfbe-44ad-ba6d-3e05e953b2ea",
    "outcome": "overridden",
    "outcomeTimestamp": ago(0),
    "acceptedSuggestions": [{"id": "1"}],
    "overrideReasons": {"reason": {"code": "1"}, "userComment": "x"},
}
BODIES = {
    "/fhir/memory": bundle({"fullUrl": "urn:uuid:1", "resource": WHO}, *RESULTS, CONDITIONS),
    "/cds-services/memory": call(WHO, *RESULTS, conditions=CONDITIONS) | {"fhirServer": LOCAL},
    "/cds-services/memory/feedback": {"feedback": [FEEDBACK]},
}
AWKWARD = [
    *("", "\0", "\ud800", "/", "Patient", "Bundle", "Observation", "urn:uuid:", "e" * 2000),
    *("0000", "1000-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00", "2016-12-31T23:59:60Z"),
    *(10**400, 1e308, -0.0),
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(AWKWARD),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["code", "coding", "value", "text", "x"]), inner)
    ),
    max_leaves=4,
)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def send(ehr, path, content):
    response = ehr.client.post(path, content=content, headers={"Content-Type": "application/json"})
    assert response.status_code in (200, 412, 422), ehr.log.read_text()[-3000:]
    reply = response.json()
    if response.status_code != 200:
        assert set(reply["error"]) == {"code", "message", "problems"}
    elif path.startswith("/fhir"):
        checked_assessment(reply)
    for card in reply.get("cards", ()):
        checked_card(card)
    return response


@pytest.mark.slow
@pytest.mark.parametrize("path", BODIES)
@given(changes=st.lists(st.tuples(st.integers(0, 9999), JSON), min_size=1, max_size=4))
@settings(max_examples=200, derandomize=True, deadline=None, database=None)
def test_any_json_anywhere(ehr, path, changes):
    body = deepcopy(BODIES[path])
    found = list(places(body))
    for position, value in changes:
        parent, key = found[position % len(found)]
        parent[key] = value
    send(ehr, path, json.dumps(body))


@pytest.mark.parametrize("path", BODIES)
def test_the_unchanged_body_is_accepted_and_endless_nesting_is_not(ehr, path):
    assert send(ehr, path, json.dumps(BODIES[path])).status_code == 200
    nested = '{"resourceType": "Bundle", "entry": [{"resource": ' * 5000 + "1" + "}]}" * 5000
    assert send(ehr, path, nested).status_code == 422


def test_a_long_chart_gives_a_short_card(ehr):
    results = [mmse(number % 30, 40 + number / 10) for number in range(10_000)]
    reply = send(
        ehr, "/cds-services/memory", json.dumps(call(*person(), observations2=bundle(*results)))
    )
    (card,) = reply.json()["cards"]
    assert "- MMSE: 21 (" in card["detail"]
    assert len(card["detail"]) < 2000
