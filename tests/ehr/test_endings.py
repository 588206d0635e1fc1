"""How follow-up ends in a chart, and what names its patient."""

from datetime import UTC, date, datetime, timedelta

import pytest
from pydantic import ValidationError

from reticent.ehr.fhir.events import ending_of
from reticent.ehr.fhir.mapped import Sources
from reticent.ehr.fhir.past import Past
from reticent.ehr.fhir.resources.bundles import unpack
from reticent.ehr.fhir.resources.identity import Identity
from reticent.errors import StudyError
from reticent.study.fhir import FhirMapping, check_mapping
from tests.ehr.charts import (
    ICD10CM,
    MAPPING,
    SNOMED,
    bundle,
    concept,
    condition,
    mmse,
    patient,
    resource,
)

UNTIL = datetime(2024, 6, 1, tzinfo=UTC)
DEMENTIA = {"event": ["snomed|26929004", "icd10cm|G30*", "text|dementia"], "competing": "death"}
DEATH = {"event": "death"}
NUMBERS = "urn:oid:1.2.3.4"


def mapped(events=DEMENTIA, **changes):
    return FhirMapping.model_validate(MAPPING | {"events": events} | changes)


def visit(day, status="finished", end=None, whose="p1"):
    fields = {"id": f"e-{day}", "status": status, "period": {"start": day, "end": end}}
    return resource("Encounter", fields | {"subject": {"reference": f"Patient/{whose}"}})


def diagnosis(day="2021-03-04", status=None, words=None, **changes):
    code = concept(SNOMED, "26929004") | ({"text": words} if words else {})
    verification = status and concept("urn:status", status)
    return condition(recordedDate=day, verificationStatus=verification, **changes) | {"code": code}


def chart_of(*contents, asked=True, **person):
    chart = unpack(bundle(patient(**person), *contents))
    chart.searched |= {"Condition"} if asked else set()
    return chart


def ending(chart, events=DEMENTIA, **options):
    return ending_of(chart, Identity(chart), mapped(events), UNTIL, **options)


def said(*contents, events=DEMENTIA, **person):
    found = ending(chart_of(*contents, **person), events)
    return found and f"{found.status} {found.day}"


SEEN = visit("2023-02-03")


def test_the_first_diagnosis_is_the_event_though_it_has_resolved():
    resolved = diagnosis(clinicalStatus=concept("urn:status", "resolved"), id="first")
    later = condition(ICD10CM, "G309", recordedDate="2022-01-01")
    found = ending(chart_of(SEEN, later, resolved, deceasedDateTime="2023-05-01"))
    assert found == ("event", date(2021, 3, 4), "Condition/first", False, None)


@pytest.mark.parametrize(
    "entry",
    [
        *(
            diagnosis(status=status)
            for status in ("provisional", "differential", "unconfirmed", "refuted")
        ),
        diagnosis(status="entered-in-error", day=None),
        *(
            diagnosis(words=words)
            for words in (
                "No dementia",
                "Rule out Alzheimer's",
                "Alzheimer's disease, ruled out",
                "Suspected dementia",
                "Alzheimer's?",
                "Family history of Alzheimer's disease",
            )
        ),
        diagnosis() | {"code": {"text": "mother has dementia"}},
        diagnosis(subject={"reference": "Patient/other"}),
        diagnosis("2024-06-02", onsetDateTime="2020-01-01"),
    ],
)
def test_what_is_no_event(entry):
    assert said(SEEN, entry) == "last_contact 2023-02-03"


@pytest.mark.parametrize(
    "words",
    ["Dementia without agitation", "Dementia, not otherwise specified", "Probable Alzheimer's"],
)
def test_words_that_only_qualify_a_coded_diagnosis_leave_it_an_event(words):
    assert said(SEEN, diagnosis(status="confirmed", words=words)) == "event 2021-03-04"


@pytest.mark.parametrize(
    ("recorded", "onset", "day"),
    [
        ("2021-03-04", "2019-01-01", "2021-03-04"),
        (None, "2019-01-01", "2019-01-01"),
        ("2021-03-04T08:00:00+11:00", None, "2021-03-04"),
        ("2021-03-04T23:00:00-08:00", None, "2021-03-04"),
        ("2021-03", None, "2021-03-01"),
        ("2021", None, "2021-01-01"),
    ],
)
def test_an_event_falls_on_the_first_day_that_the_patient_is_not_eligible(recorded, onset, day):
    chart = chart_of(diagnosis(recorded, onsetDateTime=onset))
    past, found = Past(Sources(mapped(), []), chart, Identity(chart)), ending(chart)
    assert str(found.day) == day
    assert not past.on(found.day - timedelta(days=1)).objections
    assert past.on(found.day).objections


@pytest.mark.parametrize(
    ("contents", "person", "expected"),
    [
        ([diagnosis(None)], {}, None),
        ([diagnosis(None)], {"deceasedDateTime": "2023-05-01"}, None),
        ([diagnosis(None), diagnosis()], {}, "event 2021-03-04"),
        ([diagnosis(subject=None)], {}, None),
        ([diagnosis(modifierExtension=[{"url": "urn:x"}])], {}, None),
        ([], {"deceasedBoolean": True}, None),
        ([], {"deceasedDateTime": "last spring"}, None),
        ([], {"link": [{"type": "replaced-by", "other": {"reference": "Patient/p2"}}]}, None),
        ([], {"deceasedBoolean": False}, "last_contact 2023-02-03"),
        ([diagnosis()], {"deceasedBoolean": True}, "event 2021-03-04"),
        ([], {"deceasedDateTime": "2023-05-01", "active": False}, "competing 2023-05-01"),
        ([], {"deceasedDateTime": "2023"}, "competing 2023-07-18"),
        ([], {"deceasedDateTime": "2024-06-02"}, "last_contact 2023-02-03"),
        ([diagnosis("2023-05-01")], {"deceasedDateTime": "2023-05-01"}, "event 2023-05-01"),
        ([diagnosis("2023-06-01")], {"deceasedDateTime": "2023-05-01"}, "competing 2023-05-01"),
        (
            [diagnosis("2023-06-01", onsetDateTime="2023-04-01")],
            {"deceasedDateTime": "2023-05-01"},
            "event 2023-05-01",
        ),
    ],
)
def test_deaths_and_doubts(contents, person, expected):
    assert said(SEEN, *contents, **person) == expected


def test_a_chart_that_could_hide_a_diagnosis_has_no_outcome_but_a_death_needs_only_the_patient():
    unasked = chart_of(SEEN, asked=False, deceasedDateTime="2023-05-01")
    paged, filtered = (chart_of(SEEN, deceasedDateTime="2023-05-01") for _ in range(2))
    paged.gaps.add("paged")
    filtered.partial.add("Condition")
    for chart in (unasked, paged, filtered):
        assert (ending(chart), ending(chart, DEATH).status) == (None, "event")
    merged = [{"type": "replaces", "other": {"reference": "Patient/unseen"}}]
    assert said(SEEN, link=merged) is None


def test_the_last_contact_is_an_encounter_that_took_place_or_else_another_sign():
    never = [visit("2024-01-01", status) for status in ("planned", "cancelled", "entered-in-error")]
    never += [visit("2024-02-01", whose="other"), visit("2024-07-01")]
    never += [mmse(effectiveDateTime="2024-03-01", status="entered-in-error")]
    result = mmse(effectiveDateTime="2023-09-09")
    assert said(*never) is None
    assert said(*never, result) == "last_contact 2023-09-09"
    assert said(*never, result, SEEN) == "last_contact 2023-02-03"
    assert said(visit("2023-02-03", end="2023-02-09")) == "last_contact 2023-02-09"
    assert said(visit("2024-05-20", end="2024-06-09")) == "last_contact 2024-05-20"
    assert said(visit("2023-02-03", "in-progress", "2023-02-09")) == "last_contact 2023-02-03"


def test_only_an_export_with_complete_deaths_says_that_the_unseen_are_alive():
    chart, complete = chart_of(SEEN), {"deaths_complete": True}
    assert ending(chart, DEATH | complete, from_export=True).day == UNTIL.date()
    for events, exported in ((DEATH | complete, False), (DEATH, True), (DEMENTIA | complete, True)):
        assert ending(chart, events, from_export=exported).day == date(2023, 2, 3)


@pytest.mark.parametrize(
    ("days", "died", "censored_on"),
    [
        (["2019-01-01", "2020-01-01"], "2020-11-01", None),
        (["2019-01-01", "2020-01-01"], "2021-03-01", date(2020, 1, 1)),
        (["2018-01-01", "2020-01-01"], "2021-03-01", None),  # comes every other year
        (["2001-01-01", "2009-01-01", "2016-01-01"], "2016-03-01", None),
        (["2023-01-01", "2024-01-01"], "2024-03-01", date(2024, 1, 1)),  # not yet due back
        (["2022-05-01", "2023-05-01", "2024-02-25"], "2024-03-01", None),  # due, and fell ill
        (["2024-02-25"], "2024-03-01", None),
        ([], "2024-03-01", None),
    ],
)
def test_a_death_counts_if_the_patient_would_have_been_seen_alive(days, died, censored_on):
    chart = chart_of(*map(visit, days), deceasedDateTime=died)
    for events in (DEATH, DEMENTIA, DEMENTIA | {"deaths_complete": True}):
        found = ending(chart, events)
        assert (str(found.day), found.is_death, found.censored_on) == (died, True, censored_on)
    assert ending(chart, DEATH | {"deaths_complete": True}).censored_on is None


def number(value, system=NUMBERS, **more):
    return {"system": system, "value": value, **more}


@pytest.mark.parametrize(
    ("identifiers", "name"),
    [
        ([number("7", "urn:other"), number("0042"), number(" 0042 ")], "0042"),
        ([number("1", use="old"), number("2", period={"end": "2020"}), number("3")], "3"),
        (None, "Patient/p1"),
        ([number("1"), number("2")], "Patient/p1"),
        ([number("1", use="old")], "Patient/p1"),
        ([number("Patient/p2")], "Patient/p1"),
        ([number("a\nb")], "Patient/p1"),
        ([number("9" * 300)], "Patient/p1"),
    ],
)
def test_one_record_number_names_the_patient_and_an_id_never_passes_for_one(identifiers, name):
    identity = Identity(chart_of(identifier=identifiers))
    assert (identity.name(mapped(identifier=NUMBERS)), identity.name(mapped())) == (name, "p1")


def test_events_must_fit_the_model(model):
    with pytest.raises(ValidationError, match="events are for a model with a horizon"):
        mapped(diagnosis=True)
    with pytest.raises(ValidationError, match='deaths_complete needs "death" as the event or'):
        mapped({"event": "snomed|26929004", "deaths_complete": True})
    with pytest.raises(StudyError, match="events: a chart can tell two classes apart, and the mo"):
        check_mapping(mapped(classes={}), model.saved.model.metadata.columns, ["a", "b", "c"])
