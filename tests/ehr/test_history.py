"""A chart's earlier Observations as its history, on a live server with a FHIR server beside it."""

import json
from datetime import UTC, date, datetime, timedelta
from urllib.parse import urlencode
from uuid import uuid4

import pytest

from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.resources.moments import Moment
from reticent.persistence.mappings import publish_mapping
from reticent.persistence.storage import load_model
from reticent.study.fhir import FhirMapping
from tests.ehr.charts import (
    LOCAL,
    LOINC,
    ago,
    bundle,
    call,
    concept,
    mmse,
    outcome,
    patient,
    read,
)
from tests.ehr.conformance import assessment_from, card_from, notes, tags
from tests.ehr.fhir_server import authorised, fhir_server
from tests.support import run, serving

MAPPING = {
    "outcome": "dementia",
    "max_age": "1y",
    "features": {
        "age": {"patient": "age"},
        "sex": {"patient": "gender", "values": {"female": "f", "male": "m"}},
        "mmse": {"codes": "loinc|72106-8", "units": "{score}"},
        "fluency": {"codes": f"{LOCAL}|fluency", "units": "{score}"},
    },
}
CURRENT = {"age": 78, "sex": "f", "mmse": 25, "fluency": 18}
MASKED = concept("http://terminology.hl7.org/CodeSystem/v3-NullFlavor", "MSK")


def day(days):
    return ago(days)[:10]


def fluency(value, days):
    return mmse(value, days, id=f"fluency-{days}", code=concept(LOCAL, "fluency"))


def searched(query):
    return [{"relation": "self", "url": f"https://ehr.example.org/r4/Observation{query}"}]


NOW = [mmse(25, 30), fluency(18, 30)]
EARLIER = [mmse(28, 800), mmse(27, 450)]
VISITS = [(800, {"mmse": 28}), (450, {"mmse": 27})]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, followed):
    folder = tmp_path_factory.mktemp("history") / "models/followed"
    followed.save(folder)
    publish_mapping(folder, FhirMapping.model_validate(MAPPING))
    return folder


@pytest.fixture(scope="module")
def mapped(folder):
    return Mapped(load_model(folder), FhirMapping.model_validate(MAPPING))


@pytest.fixture(scope="module")
def servers(folder):
    with fhir_server() as source:
        words = "serve", "--models", folder.parent, "--fhir-server", source.url
        with serving(folder.parent.parent, *words) as live:
            yield live, source


@pytest.fixture
def live(servers):
    return servers[0]


@pytest.fixture
def source(servers):
    """It heeds a search's date, and gives one result to a page."""
    source = servers[1]

    def search(path, query):
        if not path.endswith("Observation"):
            return None
        since, start = query["date"].removeprefix("ge"), int(query.get("start", 0))
        found = [
            each
            for each in source.resources[1:]
            if each["effectiveDateTime"] >= since
            and each["subject"]["reference"] == f"Patient/{query['patient']}"
        ]
        links = searched(f"?{urlencode(query)}")
        if start + 1 < len(found):
            following = f"{source.url}/Observation?{urlencode(query | {'start': start + 1})}"
            links.append({"relation": "next", "url": following})
        return 200, {}, bundle(*found[start : start + 1], link=links)

    source.resources, source.interfere = [patient(), *EARLIER, *NOW], search
    return source


def by_json(live, visits, features=CURRENT):
    history = visits and [{"as_of": day(days), "features": each} for days, each in visits]
    patients = [{"as_of": day(30), "features": features, "history": history}]
    reply = live.client.post("/predict", json={"model": "followed", "patients": patients})
    return answer(reply.raise_for_status().json()["predictions"][0])


def answer(result):
    return result["risk"], result["predicted_class"], result["visits_used"]


def record_of(live, prediction):
    return live.client.get(f"/predictions/{prediction}").raise_for_status().json()


def hook(live, body):
    card = card_from(live, body | {"hookInstance": str(uuid4())}, "followed")
    return card, record_of(live, card["uuid"])


def prefetched(history, current=NOW):
    return call(patient(), *current, history=history)


def visits_of(assessment):
    visits = assessment.history.visits
    return [(str(v.time.date()), [result.value for result in v.results]) for v in visits]


def test_json_a_table_a_bundle_and_a_hook_agree_to_the_last_bit(live, source, followed):
    expected = by_json(live, VISITS)
    assert expected[2] == 3
    assert expected[0]["probability"] > by_json(live, [])[0]["probability"]
    resource = assessment_from(live, bundle(patient(), *NOW, *EARLIER), "followed")
    assert answer(record_of(live, resource["id"])["result"]) == expected
    for body in (
        prefetched(bundle(*EARLIER, *NOW)),
        call(patient(), *NOW, *EARLIER),
        authorised(source, call(patient()) | {"prefetch": None}),
    ):
        assert answer(hook(live, body)[1]["result"]) == expected
    rows = [{"id": "p", "as_of": day(n), **each} for n, each in [*VISITS, (30, CURRENT)]]
    assert followed.predict(rows, history=True)[-1].risk.probability == expected[0]["probability"]


def test_the_card_the_assessment_and_the_record_name_the_visits(live):
    card, record = hook(live, prefetched(bundle(*EARLIER, *NOW)))
    assert "this visit and 2 earlier visits" in card["detail"]
    assert f"- {day(450)}: MMSE 27 points.\n- {day(800)}: MMSE 28 points." in card["detail"]
    assert "Not used" not in card["detail"]
    assert [visit["features"] for visit in record["history"]] == [{"mmse": 28}, {"mmse": 27}]
    assert record["context"]["earlier"] == [
        {"feature": "mmse", "reference": "Observation/mmse-800-28", "date": day(800)},
        {"feature": "mmse", "reference": "Observation/mmse-450-27", "date": day(450)},
    ]
    resource = assessment_from(live, bundle(patient(), *NOW, *EARLIER), "followed")
    assert "this visit and 2 earlier visits" in notes(resource)
    assert resource["basis"][-1] == {
        "reference": "Observation/mmse-450-27",
        "display": f"MMSE, visit 2 of 3 ({day(450)})",
    }


def test_one_days_observations_are_a_first_visit_and_so_are_the_examples(live):
    resource = assessment_from(live, bundle(patient(), *NOW), "followed")
    assert answer(record_of(live, resource["id"])["result"]) == by_json(live, [])
    example = live.client.get("/fhir/followed/example").json()
    assert "a first visit" in notes(assessment_from(live, example, "followed"))
    example = live.client.get("/cds-services/followed/example").json()
    assert "a first visit" in card_from(live, example, "followed")["detail"]


def test_the_history_template_reaches_back_from_the_oldest_current_visit(live, mapped):
    (service,) = live.client.get("/cds-services").json()["services"]
    since = {
        key: datetime.fromisoformat(template.partition("date=ge")[2][:10] or "1900-01-01")
        for key, template in service["prefetch"].items()
    }
    needed = datetime.fromisoformat(day(365.25 * (1 + mapped.look_back)))
    assert needed - timedelta(days=40) < since["history"] < needed
    assert str(since["observations"].date()) > day(400)
    assert f"{LOINC}|72106-8" in service["prefetch"]["history"]


SOME = [EARLIER[1], *NOW]
CUT_SHORT = {
    "null": None,
    "failed": outcome("error"),
    "next page": bundle(*SOME, link=[{"relation": "next", "url": "Observation?start=3"}]),
    "total": bundle(*SOME, total=4),
    "withheld": bundle(*SOME, outcome("information", "suppressed")),
    "redacted": bundle(*SOME, meta={"security": [{"code": "REDACTED"}]}),
    "masked and undated": bundle(*SOME, mmse(28, 800, code=MASKED, effectiveDateTime=None)),
    "full page": bundle(*(mmse(27, 450, id=f"m{n}") for n in range(200))),
}
IN_ANY_BUNDLE = {
    "count": bundle(*SOME, link=searched("?_count=3")),
    "period": bundle(*SOME, link=searched(f"?date=ge{day(500)}")),
    "one day": bundle(*NOW, link=searched(f"?date={day(30)}")),
    "other codes": bundle(*NOW, link=searched("?code=fluency")),
    "lastn": bundle(*NOW, link=searched("/$lastn?patient=p1")),
    "warning": bundle(*SOME, outcome("warning")),
    "masked code": bundle(*SOME, mmse(28, 800, code=MASKED)),
    "masked value": bundle(*SOME, mmse(28, 800, valueQuantity=None, dataAbsentReason=MASKED)),
    "wrong unit": bundle(*SOME, mmse(28, 800, valueQuantity={"value": 30, "unit": "kg"})),
    "impossible": bundle(*SOME, mmse(300, 800)),
    "undated": bundle(*SOME, mmse(28, 800, effectiveDateTime=None)),
    "only a year": bundle(*SOME, mmse(28, 800, effectiveDateTime=day(800)[:4])),
    "two versions": bundle(*SOME, mmse(20, 450, id=EARLIER[1]["id"])),
}


def assert_unknown(live, record):
    assert answer(record["result"]) == by_json(live, None)
    assert "history_unknown" in record["result"]["warning_codes"]
    assert (record["history"], "history_unknown" in record["context"]) == (None, True)


@pytest.mark.parametrize("way", CUT_SHORT | IN_ANY_BUNDLE)
def test_a_prefetch_that_is_cut_short_gives_the_risk_of_an_unknown_history(live, way):
    card, record = hook(live, prefetched((CUT_SHORT | IN_ANY_BUNDLE)[way]))
    assert_unknown(live, record)
    assert "No earlier visit was used, since" in card["detail"]


@pytest.mark.parametrize("way", IN_ANY_BUNDLE)
def test_so_does_a_bundle(live, way):
    resource = assessment_from(live, bundle(patient(), IN_ANY_BUNDLE[way]), "followed")
    assert_unknown(live, record_of(live, resource["id"]))


def test_an_older_template_is_no_history_unless_the_rest_can_be_fetched(live, source):
    limited = bundle(*SOME, link=searched(f"?date=ge{day(500)}"))
    for body in (call(patient(), *NOW), call(patient(), observations=limited), prefetched(limited)):
        assert_unknown(live, hook(live, body)[1])
        assert answer(hook(live, authorised(source, body))[1]["result"]) == by_json(live, VISITS)


def test_a_search_that_shows_that_it_is_whole_is_a_history(mapped):
    for query in (
        "?_count=4",
        f"?date=ge1990&date=le{day(0)}T10:00:00+01:00",
        "?code=72106-8,fluency",
    ):
        found = read(mapped, patient(), bundle(*EARLIER, *NOW, total=4, link=searched(query)))
        assert len(visits_of(found)) == 2


def test_a_fetch_that_fails_or_never_ends_costs_only_the_history(live, source):
    search, body = source.interfere, authorised(source, call(patient()) | {"prefetch": None})
    endless = bundle(link=[{"relation": "next", "url": "Observation?date=ge1990&start=1"}])
    for reply in ((500, {}, {}), (200, {}, endless)):
        source.interfere = lambda path, query, reply=reply: (
            (reply if query.get("date", "z") < f"ge{day(500)}" and "start" in query else None)
            or search(path, query)
        )
        assert_unknown(live, hook(live, body)[1])


def test_a_merged_records_visits_are_history_or_it_is_unknown(live, source):
    merged = patient(link=[{"type": "replaces", "other": {"reference": "Patient/old"}}])
    source.resources[1] = mmse(28, 800, subject={"reference": "Patient/old"})
    body = call(merged, *NOW, history=bundle(*SOME))
    assert_unknown(live, hook(live, body)[1])
    assert answer(hook(live, authorised(source, body))[1]["result"]) == by_json(live, VISITS)


def test_a_cut_that_could_hide_a_current_value_still_gives_no_risk(live):
    body = call(patient(), observations=CUT_SHORT["next page"], history=bundle(*EARLIER, *NOW))
    assert live.client.post("/cds-services/followed", json=body).status_code == 412
    for hidden in (CUT_SHORT["total"], bundle(*NOW, mmse(9, 3, code=MASKED))):
        resource = assessment_from(live, bundle(patient(), hidden), "followed")
        assert tags(resource, "declined") == ["incomplete_data"]


def test_an_unchanged_chart_is_reused_and_a_changed_earlier_result_is_a_change(live):
    corrected = mmse(27, 800, id=EARLIER[0]["id"])
    histories = [EARLIER, EARLIER[::-1], [corrected, EARLIER[1]], []]
    cards = [hook(live, prefetched(bundle(*each, *NOW)))[0]["uuid"] for each in histories]
    cards.append(hook(live, prefetched(None))[0]["uuid"])
    assert (cards[0], len(set(cards))) == (cards[1], 4)


def test_results_that_do_not_apply_are_no_visits_and_one_day_is_one(live, mapped):
    others = [
        mmse(3, 600, status="preliminary"),
        mmse(3, 610, status="entered-in-error"),
        mmse(3, 620, subject={"reference": "Patient/p2"}),
        mmse(3, 630, valueQuantity=None),
        mmse(300, 365.25 * mapped.look_back + 40),
        mmse(3, effectiveDateTime=f"{day(30)}T00:00:00+14:00", id="same-day"),
    ]
    twice = [
        mmse(26, effectiveDateTime=f"{day(450)}T00:30:00+11:00", id="early"),
        mmse(28, effectiveDateTime=f"{day(450)}T23:30:00-11:00", id="late"),
    ]
    chart = bundle(patient(), *NOW, EARLIER[0], *twice, twice[0], *others)
    resource = assessment_from(live, chart, "followed")
    assert answer(record_of(live, resource["id"])["result"]) == by_json(live, VISITS)


def test_a_value_that_is_carried_forward_counts_once_at_its_own_date(live):
    chart = bundle(patient(), *EARLIER, mmse(25, 200), fluency(18, 30))
    record = record_of(live, assessment_from(live, chart, "followed")["id"])
    assert (record["features"]["mmse"], record["context"]["carried"]) == (25, ["mmse"])
    assert [visit["features"]["mmse"] for visit in record["history"]] == [28, 27, 25]
    factors = record["result"]["explanation"]["factors"]
    (trend,) = (f["trend"] for f in factors if f["feature"] == "mmse" and f.get("trend"))
    assert trend["measurements"] == 3


def test_neither_the_day_of_opening_nor_a_later_result_changes_a_history(mapped):
    later = [mmse(3, -400), mmse(300, -500), mmse(3, -600, code=MASKED)]
    for days in (0, 100, 330):
        now = datetime.now(UTC) + timedelta(days=days)
        found = read(mapped, patient(), *EARLIER, *NOW, *later, now=now)
        assert (found.features["mmse"], str(found.history.time.date())) == (25, day(30))
        assert visits_of(found) == [(day(800), [28]), (day(450), [27])]


def test_a_past_history_holds_only_what_had_been_issued(mapped):
    def history(days, *later):
        then = Moment.past(date.fromisoformat(day(days)))
        found = read(mapped, patient(), *EARLIER, *NOW, *later, now=then)
        return None if found.history.gaps else [values for _, values in visits_of(found)]

    late = {"issued": ago(10)}
    corrected = mmse(20, 450, id=EARLIER[1]["id"], status="corrected", **late)
    for later, expected in [
        (mmse(26, 200, **late), [[28], [27], [26]]),
        (corrected, [[28], [20]]),
        (mmse(300, 200, **late), None),
        (mmse(26, effectiveDateTime=None, **late), None),
        (mmse(26, 600, code=MASKED, **late), None),
    ]:
        assert (history(11, later), history(10, later)) == ([[28], [27]], expected)


def test_a_result_in_two_units_is_one_result_of_its_visit(folder):
    origin = {"codes": "loinc|72106-8", "units": {"{score}": 1, "%": 0.3}}
    mapping = MAPPING | {"features": MAPPING["features"] | {"mmse": origin}}
    model = Mapped(load_model(folder), FhirMapping.model_validate(mapping))
    again = EARLIER[0] | {"id": "again", "valueQuantity": {"value": 93, "code": "%"}}
    assert visits_of(read(model, patient(), *NOW, again, EARLIER[0])) == [(day(800), [28])]


def test_stale_results_are_history_before_today(mapped):
    found = read(mapped, patient(), *EARLIER)
    assert (found.features["mmse"], str(found.history.time.date())) == (None, day(0))
    assert len(visits_of(found)) == 2


def test_of_too_many_visits_the_latest_count(mapped):
    daily = [mmse(26, days) for days in range(31, 300)]
    found = visits_of(read(mapped, patient(), *NOW, *daily, mmse(300, 400)))
    assert (len(found), found[0][0], found[-1][0]) == (200, day(230), day(31))


def test_mapping_read_shows_the_visits_or_why_there_are_none(folder, tmp_path):
    def shown(*observations):
        (tmp_path / "chart.json").write_text(json.dumps(bundle(patient(), *NOW, *observations)))
        return run("mapping", "read", folder, tmp_path / "chart.json").stdout

    assert (
        f"Visits before that of {day(30)}, latest first:\n"
        f"    {day(450)}: mmse 27 (Observation/mmse-450-27)\n"
        f"    {day(800)}: mmse 28 (Observation/mmse-800-28)\n"
    ) in shown(*EARLIER)
    assert f"The visit of {day(30)} is a first visit." in shown()
    assert f"unknown:\n    the result of {day(800)} for MMSE is out of" in shown(mmse(300, 800))
