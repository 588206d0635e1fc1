"""A chart as of a date: each rule, and that nothing later changes an earlier reading."""

import json
import random
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import pytest

from reticent.ehr.fhir.assessment import chart_reading, read_chart
from reticent.ehr.fhir.mapped import Sources
from reticent.ehr.fhir.past import Past
from reticent.ehr.fhir.resources.bundles import unpack
from reticent.ehr.fhir.resources.identity import Identity
from reticent.ehr.fhir.resources.moments import Moment
from reticent.schemas.features import Column
from reticent.study.fhir import FhirMapping
from tests.ehr.charts import (
    ICD10CM,
    MAPPING,
    ORIGINS,
    SNOMED,
    bundle,
    call,
    concept,
    condition,
    finding,
    grounds,
    mmse,
    outcome,
    patient,
    read,
    resource,
)
from tests.ehr.test_real_charts import RXNORM, absent, diabetes, order
from tests.support import run

DAY = date(2020, 6, 15)
THEN, SAME_TIME = Moment.past(DAY), datetime(2020, 6, 15, 23, 59, 59, tzinfo=UTC)
BORN = patient(birthDate="1945-06-16")
HAS, TAKES = {"conditions": "icd10cm|E11*"}, {"medications": "rxnorm|6809"}
HAD, EVER, A_YEAR = {"procedures": "snomed|232717009"}, {"ever": True}, {"max_age": "1y"}
AT_A_VISIT = [concept("urn:x", "encounter-diagnosis")]
REQUIRE = {"require": {"diabetes": ["icd10cm|E11*"]}}


def status(code):
    return concept("urn:x", code)


def searched(query):
    return bundle(link=[{"relation": "self", "url": query}])


LISTS = [searched(f"{kind}?patient=p1") for kind in ("Condition", "MedicationRequest", "Procedure")]


def dated(day, **changes):
    return diabetes(recordedDate=day, **changes)


def noted(day, **changes):
    return dated(day, category=AT_A_VISIT, **changes)


def ordered(day, start=None, end=None, days=None, repeats=None, **changes):
    request = {
        "validityPeriod": {"start": start, "end": end},
        "expectedSupplyDuration": {"value": days, "unit": "days"},
        "numberOfRepeatsAllowed": repeats,
    }
    return order(authoredOn=day, dispenseRequest=request, **changes)


def stated(day, **period):
    return order(dateAsserted=day, effectivePeriod=period) | {"resourceType": "MedicationStatement"}


def doses(*periods):
    return [{"timing": {"repeat": {"boundsPeriod": period}}} for period in periods]


def done(**fields):
    return condition(SNOMED, "232717009") | resource("Procedure", {"status": "completed"} | fields)


def result(value, when, **changes):
    return mmse(value, **{"id": f"mmse-{when[:10]}", "effectiveDateTime": when} | changes)


def score(value):
    return {"valueQuantity": {"value": value, "code": "{score}"}}


def value_of(remapped, origin, *entries, now=THEN):
    model = remapped(features=ORIGINS | {"tau": origin}, eligibility={})
    return finding(read(model, BORN, *entries, now=now), "tau").value


@pytest.mark.parametrize(
    ("origin", "entry", "expected"),
    [
        (HAS, dated("2020-06-15"), 1),
        (HAS, dated("2020-06-16"), 0),
        (HAS, dated("2020-06-15T23:30:00-11:00"), 1),
        (HAS, dated("2020-06-16T00:30:00+13:00"), 0),
        (HAS, dated("2026-01-01", onsetDateTime="2010"), 0),
        (HAS, diabetes(onsetDateTime="2010"), 1),
        (HAS, diabetes(onsetPeriod={"start": "2021-01-01"}), 0),
        (HAS, diabetes(), None),
        (HAS, diabetes(meta={"lastUpdated": "2010-01-01T00:00:00Z"}), None),
        (HAS, dated("2020"), None),
        (HAS, dated("2020-07"), 0),
        (HAS, dated("2010", clinicalStatus=status("resolved")), 1),
        (HAS, dated("2010", clinicalStatus=status("unknown"), abatementString="in 2022"), 1),
        (HAS, dated("2010", abatementDateTime="2020-06-16"), 1),
        (HAS, dated("2010", abatementDateTime="2020"), 1),
        (HAS, dated("2010", abatementDateTime="2020-06-15", clinicalStatus=status("active")), 0),
        (HAS, dated("2010", abatementPeriod={"start": "2018", "end": "2019"}), 0),
        (HAS, dated("2010", abatementAge={"value": 73, "code": "a"}), 0),
        (HAS, dated("2010", abatementAge={"value": 75, "code": "a"}), 1),
        (HAS | EVER, dated("2010", abatementDateTime="2011"), 1),
        (HAS | EVER, dated("2021"), 0),
        (HAS, dated("2010", verificationStatus=status("refuted")), 0),
        (HAS, dated("2010", verificationStatus=status("differential")), None),
        (HAS, condition("urn:local", "7", recordedDate="2010"), None),
        (HAS, condition("urn:local", "7", recordedDate="2021"), 0),
        (TAKES, ordered("2020-06-15T08:00:00+02:00"), 1),
        (TAKES, ordered("2020-06-14"), None),
        (TAKES, ordered("2020-06-14", status="stopped"), None),
        (TAKES, ordered("2020-06-14", end="2021"), None),
        (TAKES, ordered("2020-06-16", start="2020-01-01"), 0),
        (TAKES, ordered(None), None),
        (TAKES, ordered("2019", start="2019", status="stopped"), 1),
        (TAKES, ordered("2019", start="2019", status="on-hold"), 1),
        (TAKES, ordered("2019", start="2019", status="cancelled"), 0),
        (TAKES, ordered("2019", start="2019", end="2020-06-15"), 1),
        (TAKES, ordered("2019", start="2019", end="2020-06-14"), 0),
        (TAKES, ordered("2019", start="2020-07-01"), 0),
        (TAKES, ordered("2020-05-01", days=30), 0),
        (TAKES, ordered("2020-05-01", days=30, repeats=1), 1),
        (TAKES, ordered("2020-05-01", days=90, end="2020-06-01"), 0),
        (TAKES, ordered("2020-05-01", days=1e300), None),
        (TAKES, ordered("2019", dosageInstruction=doses({"start": "2019", "end": "2019"})), 0),
        (TAKES, ordered("2019", dosageInstruction=doses({"end": "2019"}, {"start": "2020"})), 1),
        (TAKES | EVER, ordered("2010", status="stopped"), 1),
        (TAKES | EVER, ordered("2021"), 0),
        (TAKES, stated("2019", start="2015"), 1),
        (TAKES, stated("2021", start="2015"), 0),
        (HAD, done(performedDateTime="2020-06-15"), 1),
        (HAD, done(performedDateTime="2020-06-16"), 0),
        (HAD, done(performedPeriod={"start": "2020-06-14", "end": "2020-06-16"}), None),
        (HAD, done(performedDateTime="2019", status="not-done"), 0),
        (HAD, done(performedString="as a child"), None),
    ],
)
def test_the_past_goes_by_dates_and_never_by_a_present_status(remapped, origin, entry, expected):
    assert value_of(remapped, origin, *LISTS, entry) == expected


@pytest.mark.parametrize(
    ("origin", "entry", "expected"),
    [
        (HAS, noted("2009-03-01"), None),
        (HAS, noted("2020-03-01", onsetDateTime="2009"), 1),
        (HAS, noted(None), None),
        (HAS, noted("2009-03-01", clinicalStatus=status("active")), 1),
        (HAS, dated("2009-03-01", category=[*AT_A_VISIT, status("problem-list-item")]), 1),
        (HAS | EVER, noted("2009-03-01"), 1),
        (HAS | A_YEAR, noted("2009-03-01"), 0),
        (HAS | {"max_age": "20y"}, noted("2009-03-01"), 1),
        (HAS | A_YEAR, dated("2020-03-01", onsetDateTime="2009"), 0),
        (HAS | A_YEAR, dated("2019"), None),
        (HAS | A_YEAR, dated("2020-01-01", abatementDateTime="2020-02-01"), 0),
        (HAS | A_YEAR | EVER, dated("2020-01-01", abatementDateTime="2020-02-01"), 1),
        (HAS | A_YEAR | EVER, dated("2009"), 0),
        (TAKES | A_YEAR, ordered("2020-01-01"), 1),
        (TAKES | A_YEAR, ordered("2009-01-01"), 0),
        (TAKES | A_YEAR, ordered(None), None),
        (TAKES | A_YEAR, ordered("2009-01-01", start="2009-01-01"), 1),
        (TAKES | A_YEAR, ordered("2020-01-01", end="2020-02-01"), 0),
        (TAKES | A_YEAR | EVER, ordered("2009", start="2009", end="2020-02", status="stopped"), 1),
        (TAKES | A_YEAR | EVER, ordered("2009-01-01", status="stopped"), 0),
    ],
)
def test_a_live_chart_and_the_past_agree_on_old_entries(remapped, origin, entry, expected):
    for now in (THEN, SAME_TIME):
        assert value_of(remapped, origin, *LISTS, entry, now=now) == expected


def test_the_present_of_an_earlier_time_is_read_with_its_statuses(remapped):
    resolved = dated("2010", clinicalStatus=status("resolved"))
    assert [value_of(remapped, HAS, resolved, now=now) for now in (SAME_TIME, THEN)] == [0, 1]


def test_a_list_shows_absence_only_if_it_was_whole_by_then(remapped):
    def other(day):
        return condition(ICD10CM, "I10", recordedDate=day)

    assert [value_of(remapped, HAS, other(d)) for d in ("2019", "2021", None)] == [0, None, None]
    active = searched("MedicationRequest?patient=p1&status=active")
    assert [value_of(remapped, TAKES, active, now=now) for now in (SAME_TIME, THEN)] == [0, None]


MASKED = {"code": absent("masked")}
REPLACED = [{"type": "replaced-by", "other": {"reference": "Patient/new"}}]


@pytest.mark.parametrize(
    ("changes", "entries", "expected"),
    [
        ({"deceasedDateTime": "2020-06-16T01:00:00+10:00"}, [], []),
        ({"deceasedDateTime": "2020-06-15T23:00:00-08:00"}, [], ["deceased"]),
        ({"deceasedDateTime": "2021"}, [], []),
        ({"deceasedDateTime": "2020"}, [], ["eligibility_unknown"]),
        ({"deceasedBoolean": True}, [], ["eligibility_unknown"]),
        ({"_deceasedDateTime": absent("masked")}, [], ["eligibility_unknown"]),
        ({"active": False, "link": REPLACED}, [], []),
        ({"birthDate": "1970-06-15"}, [], []),
        ({"birthDate": "1970-06-16"}, [], ["age"]),
        ({}, [condition(recordedDate="2026", onsetDateTime="2019")], []),
        ({}, [condition(recordedDate="2018", abatementDateTime="2019")], ["excluded_condition"]),
        ({}, [condition()], ["eligibility_unknown"]),
        ({}, [condition(), condition(recordedDate="2019")], ["excluded_condition"]),
        ({}, [condition(verificationStatus=status("refuted"))], []),
        ({}, [condition(recordedDate="2021") | MASKED], []),
        ({}, [condition(recordedDate="2019") | MASKED], ["incomplete_data"]),
        ({}, [condition() | MASKED], ["incomplete_data"]),
        (
            {},
            [condition(recordedDate="2021") | MASKED, outcome("warning", "suppressed")],
            ["incomplete_data"],
        ),
        ({}, [result(9, "2020-06-16") | MASKED], []),
        ({}, [result(9, "2020-06-01", issued="2020-06-16T09:00:00Z") | MASKED], []),
        ({}, [result(9, "2020-06-15T22:00:00-08:00") | MASKED], ["incomplete_data"]),
        ({}, [result(99, "2020-06-16")], []),
        ({}, [result(99, "2020-06-15")], ["unusable_value"]),
    ],
)
def test_who_was_eligible(model, changes, entries, expected):
    assert grounds(read(model, BORN | changes, *entries, now=THEN)) == expected


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (dated("2019", clinicalStatus=status("resolved"), abatementDateTime="2021"), []),
        (dated("2021"), ["required_condition"]),
        (dated("2018", abatementDateTime="2019"), ["required_condition"]),
        (diabetes(), ["eligibility_unknown"]),
        (noted("2020-01-01"), []),
        (noted("2009-01-01"), ["required_condition"]),
    ],
)
def test_a_required_condition_was_current_then(remapped, entry, expected):
    assert grounds(read(remapped(eligibility=REQUIRE), BORN, entry, now=THEN)) == expected


def test_a_result_is_seen_from_its_release_and_a_correction_from_its_own(model):
    late = result(21, "2020-06-10", issued="2020-06-15T22:00:00-08:00")
    corrected = late | score(23) | {"status": "corrected", "issued": "2020-06-18T08:00:00Z"}

    def values(*results):
        moments = (Moment.past(date(2020, 6, day)) for day in (14, 15, 17, 18))
        chart = BORN, result(28, "2020-01-01"), *results
        return [read(model, *chart, now=moment).features["mmse"] for moment in moments]

    assert values(late) == [28, 21, 21, 21]
    assert values(corrected, late) == [28, 21, 21, 23]
    assert values(corrected) == [28, 28, 28, 23]


def test_each_days_changes_add_up_to_the_results_that_stand(model):
    first = result(21, "2020-06-10")
    corrected = first | score(23) | {"status": "corrected", "issued": "2020-06-18T08:00:00Z"}
    chart = unpack(bundle(BORN, corrected, first, result(20, "2020-07-01")))
    past = Past(model.sources, chart, Identity(chart))
    changes = [past.changes(*days) for days in pairwise([date.min, *past.days])]
    values = [[[each.value for each in found] for found in change] for change in changes]
    assert values == [[[], [21]], [[21], [23]], [[], [20]]]


def test_a_command_reads_the_end_of_a_day_or_an_exact_time(tmp_path, ehr_models):
    died = BORN | {"deceasedDateTime": "2026-02-01"}
    results = result(25, "2020-06-15T22:00:00-08:00"), result(12, "2020-06-16T01:00:00+10:00")
    chart = bundle(died, *results, condition(recordedDate="2026-01-01"))
    (file := tmp_path / "chart.json").write_text(json.dumps(chart))

    def reading(*options):
        shown = run("mapping", "read", ehr_models / "memory", file, "--json", *options).stdout
        found = json.loads(shown)
        values = {each["feature"]: each["value"] for each in found["features"]}
        return values["age"], values["mmse"], len(found["declined"])

    assert reading("--at", "2020-06-15") == (74, 25, 0)
    assert reading("--at", "2020-06-16T02:00:00+10:00") == (75, 12, 0)
    assert reading("--at", "2026-01-01") == (80, None, 1)
    assert reading()[1:] == (None, 2)
    file.write_text(json.dumps(call(died, *results)))
    assert reading("--at", "2020-06-15") == (74, 25, 0)
    refused = run("mapping", "read", ehr_models / "memory", file, "--at", "June", status=2)
    assert "expected a date or time" in refused.stderr


LISTED = {
    "has": HAS,
    "had": HAS | EVER,
    "had_lately": HAS | {"max_age": "90d"},
    "takes": TAKES,
    "takes_lately": TAKES | {"max_age": "60d"},
    "took_lately": TAKES | EVER | {"max_age": "60d"},
    "operated": HAD | {"max_age": "6mo"},
}
START, DAYS = date(2019, 1, 1), 700


def written(rng, first, last):
    """A date from one day to another, as charts in any time zone write it."""
    day = str(START + timedelta(days=rng.randint(first, last)))
    time = f"T{rng.choice(['00:10', '12:00', '23:50'])}:00{rng.choice(['Z', '-11:00', '+13:00'])}"
    return day + rng.choice(["", time, time])


def recorded_between(rng, first, last):
    """Any resource that came into the chart then, though it may tell of an earlier time."""
    when, earlier = written(rng, first, last), written(rng, -300, first)
    active = {"clinicalStatus": status("active")}
    usual = [
        result(rng.randint(10, 30), when),
        result(rng.randint(10, 30), earlier, issued=when),
        result(9, when, valueQuantity={"value": 9, "code": "kg"}),
        dated(when, onsetDateTime=earlier, **active),
        noted(when),
        noted(when, **active),
        condition(ICD10CM, "I10", onsetDateTime=when),
        ordered(when),
        ordered(when, start=earlier),
        ordered(when, days=30),
        ordered(when, medicationCodeableConcept=concept(RXNORM, "1191")),
        stated(when, start=earlier),
        done(performedDateTime=when),
    ]
    rare = [
        condition(recordedDate=when, onsetDateTime=earlier),
        condition("urn:local", "7", recordedDate=when),
        condition(recordedDate=when, subject={"reference": "Patient/p2"}),
        condition(recordedDate=when) | MASKED,
        result(9, earlier, issued=when) | MASKED,
        result(9, when, status="preliminary"),
        result(9, when, code=concept("urn:local", "7")),
    ]
    return rng.choice(rng.choice([usual, usual, usual, rare])) | {"id": f"r{rng.random()}"}


def changed_after(rng, content, last):
    """The same resource with the status that it got later, with or without that date."""
    when = rng.choice([None, written(rng, last + 1, last + 40)])
    content = content | {"meta": {"lastUpdated": written(rng, last + 1, DAYS)}}
    if content["resourceType"] == "Patient":
        return content | {"active": False, "deceasedDateTime": when, "link": REPLACED}
    if content.get("clinicalStatus"):
        ended = {"abatementDateTime": when} if when else {"abatementString": "lately"}
        return content | ended | {"clinicalStatus": status(rng.choice(["resolved", "inactive"]))}
    if content["resourceType"].startswith("Medication"):
        content = json.loads(json.dumps(content))
        period = content.get("effectivePeriod") or content["dispenseRequest"]["validityPeriod"]
        period["end"] = when
        content["status"] = rng.choice(["stopped", "completed", "on-hold", "unknown"])
    return content


def unexplained(findings):
    return [replace(each, passed=()) for each in findings]


def test_nothing_that_is_recorded_later_changes_an_earlier_reading(remapped):
    rules = MAPPING["eligibility"] | REQUIRE
    features = {"age": ORIGINS["age"], "mmse": ORIGINS["mmse"], **LISTED}
    mapping = FhirMapping.model_validate(MAPPING | {"features": features, "eligibility": rules})
    sources = Sources(mapping, [Column(name=name, type="numeric") for name in features])
    model, rng, seen = remapped(features=ORIGINS | {"tau": TAKES}), random.Random(24), set()
    for _ in range(80):
        last = rng.randint(0, 500)
        lists = rng.choice([[], LISTS])
        early = [BORN, *(recorded_between(rng, 0, last) for _ in range(rng.randint(0, 10)))]
        late = [changed_after(rng, content, last) for content in early]
        for _ in range(10):
            added = recorded_between(rng, last + 1, last + rng.choice([1, 200]))
            late.insert(rng.randint(0, len(late)), added)
        for first in (each for each in early if each["resourceType"] == "Observation"):
            issued = written(rng, last + 1, last + 40)
            late += [first | score(7) | {"status": "corrected", "issued": issued}] * rng.randint(
                0, 1
            )
        before, after = (unpack(bundle(*lists, *contents)) for contents in (early, late))
        past, end = Past(sources, after, Identity(after)), START + timedelta(days=last)
        known = Past(sources, before, Identity(before)).days
        assert [day for day in past.days if day <= end] == known
        for day in sorted({*known, end, *(end - timedelta(rng.randint(0, last)) for _ in "abc")}):
            reading, fresh = past.on(day), Past(sources, before, Identity(before))
            # A new Past has remembered nothing of the days before.
            assert reading == fresh.on(day)
            assert past.changes(date.min, day) == fresh.changes(date.min, day)
            assert past.history(day, reading.findings) == fresh.history(day, reading.findings)
            seen |= {(f.column.name, f.value) for f in reading.findings}
            seen |= {objection.ground for objection in reading.objections}
        shown = [chart_reading(model, c, Identity(c), Moment.past(end)) for c in (before, after)]
        assert shown[0] == shown[1]
        served = read_chart(model, after, Identity(after), Moment.past(end))
        on_that_day = Past(model.sources, before, Identity(before)).on(end)
        assert served.objections == on_that_day.objections
        assert unexplained(served.findings) in ([], unexplained(on_that_day.findings))
    assert seen >= {(name, value) for name in LISTED for value in (0, 1, None)}
    assert seen >= {"excluded_condition", "required_condition", "incomplete_data", "unusable_value"}
