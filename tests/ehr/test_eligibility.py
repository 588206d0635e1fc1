from datetime import UTC, datetime

import pytest

from tests.ehr.charts import (
    ICD10CM,
    LOCAL,
    ORIGINS,
    SNOMED,
    bundle,
    concept,
    condition,
    finding,
    grounds,
    mmse,
    outcome,
    patient,
    read,
)


def verified(code):
    return {"verificationStatus": concept(LOCAL, code)}


def worded(words):
    return condition() | {"code": {"text": words}}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"deceasedBoolean": False, "active": True}, []),
        ({"deceasedBoolean": True}, ["deceased"]),
        ({"deceasedDateTime": "2020"}, ["deceased"]),
        ({"active": False}, ["inactive_record"]),
        ({"link": [{"type": "replaced-by"}]}, ["inactive_record"]),
        ({"age": 49}, ["age"]),
        ({"age": 50}, []),
        ({"age": 100}, []),
        ({"age": 101}, ["age"]),
        ({"birthDate": None}, ["age"]),
    ],
)
def test_who_is_declined(model, changes, expected):
    assert grounds(read(model, patient(**changes))) == expected


@pytest.mark.parametrize(
    ("born", "age", "exact", "approximate"),
    [
        ("1950-08-01", 74, 74.0, False),
        ("1950-08-02", 73, 74.0, False),
        ("1950-02", 74, 74.46, True),
        ("1950", 74, 74.08, True),
    ],
)
def test_age_comes_from_the_birth_date(model, remapped, born, age, exact, approximate):
    when, who = datetime(2024, 8, 1, tzinfo=UTC), patient(birthDate=born)
    found = finding(read(model, who, now=when), "age")
    assert (found.value, "approximate" in found.remark) == (age, approximate)
    fractional = remapped(features=ORIGINS | {"age": {"patient": "exact_age"}})
    assert read(fractional, who, now=when).features["age"] == exact


@pytest.mark.parametrize(("gender", "sex"), [("male", "male"), ("other", None), (None, None)])
def test_an_unmapped_gender_is_missing(model, gender, sex):
    assert read(model, patient(gender=gender)).features["sex"] == sex


@pytest.mark.parametrize(
    ("listed", "excluded"),
    [
        (condition(), True),
        (condition(ICD10CM, "F03.90"), True),
        (condition("urn:oid:2.16.840.1.113883.6.90", "G309"), True),
        (condition(clinicalStatus=concept(LOCAL, "resolved"), **verified("provisional")), True),
        (worded("Vascular DEMENTIA"), True),
        (condition(subject=None), True),
        (condition(subject={"reference": "Patient/merged"}), True),
        (condition(subject={"reference": "urn:uuid:unresolved"}), True),
        (condition(subject={"reference": "Patient/p2"}), False),
        (condition(**verified("refuted")), False),
        (condition(**verified("entered-in-error")), False),
        (condition(ICD10CM, "G31.84"), False),
        (worded("Family history of dementia"), False),
    ],
)
def test_which_conditions_exclude(model, listed, excluded):
    who = patient(link=[{"type": "replaces", "other": {"reference": "Patient/merged"}}])
    assert grounds(read(model, who, listed)) == ["excluded_condition"] * excluded


@pytest.mark.parametrize(
    ("changes", "met"),
    [
        ({}, True),
        ({"clinicalStatus": concept(LOCAL, "active"), **verified("confirmed")}, True),
        ({"clinicalStatus": concept(LOCAL, "resolved")}, False),
        ({"abatementDateTime": "2020"}, False),
        (verified("differential"), False),
        ({"subject": None}, False),
        ({"code": "1"}, False),
    ],
)
def test_a_required_condition_must_be_current_and_certain(remapped, changes, met):
    model = remapped(eligibility={"require": {"MCI": "snomed|386805003"}})
    found = read(model, patient(), condition(SNOMED, **{"code": "386805003"} | changes))
    assert grounds(found) == ([] if met else ["required_condition"])


def test_what_could_not_be_checked_is_said(model):
    assert read(model, patient(), condition(SNOMED, "1")).cautions == []
    assert "sent no conditions" in read(model, patient()).cautions[0]
    assert read(model, patient(), condition(LOCAL, "1")).cautions == [
        "Conditions with no code that could be checked for dementia: 1."
    ]
    assert "sent a warning" in read(model, patient(), outcome("warning")).cautions[-1]
    assert len(read(model, patient(), outcome("warning", detail="4101")).cautions) == 1


@pytest.mark.parametrize(
    ("search", "complete"),
    [
        (bundle(mmse(), total=1, link=[{"relation": "self"}]), True),
        (bundle(outcome("warning", detail="4101"), total=0), True),
        (bundle(mmse(), link=[{"relation": "next"}]), False),
        (bundle(mmse(), outcome("information"), total=2), False),
        (bundle(outcome("error")), False),
        (bundle(outcome("fatal")), False),
        (bundle(outcome("warning", "too-costly")), False),
        ({"response": {"status": "403 Forbidden"}}, False),
        ({"fullUrl": "https://ehr.example.org/Condition/1"}, False),
    ],
)
def test_part_of_a_chart_is_not_assessed(model, search, complete):
    found = read(model, patient(), search, type="batch-response")
    assert grounds(found) == ([] if complete else ["incomplete_data"])
