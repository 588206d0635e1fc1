from datetime import UTC, datetime

import pytest

from reticent.ehr.fhir.mapped import Mapped
from reticent.persistence.storage import load_model
from tests.ehr.charts import (
    FEATURES,
    LOCAL,
    LOINC,
    ORIGINS,
    STUDY,
    ago,
    concept,
    finding,
    grounds,
    mmse,
    patient,
    read,
    tau,
)
from tests.support import make_records, train

UNDATED = {"effectiveDateTime": None}
NO_QUANTITY = {"valueQuantity": None}
ABSENT = {"dataAbsentReason": concept(LOCAL, "not-performed")}
MRN = {"system": "urn:oid:1.2", "value": "7"}


def about(reference):
    return {"subject": {"reference": reference}}


def quantity(**fields):
    return {"valueQuantity": {"value": 21, "code": "{score}"} | fields}


@pytest.mark.parametrize(
    "changes",
    [
        {"status": "amended"},
        {"status": "corrected"},
        NO_QUANTITY | {"valueInteger": 21},
        quantity(unit="points"),
        {"code": concept(LOCAL, "mmse")},
        {"code": concept("urn:oid:2.16.840.1.113883.6.1", "72106-8")},
        {
            "code": {
                "coding": [{"system": LOCAL, "code": "x"}, {"system": LOINC, "code": "72106-8"}]
            }
        },
        {"effectiveDateTime": ago(40)[:7]},
        {"effectiveDateTime": ago(-0.5)[:10]},
        {"effectiveDateTime": ago(3)[:19]},
        UNDATED | {"effectiveInstant": ago(3)[:19] + ".123456789Z"},
        UNDATED | {"effectivePeriod": {"start": ago(4), "end": ago(3)}},
        UNDATED | {"effectivePeriod": {"start": ago(4)}},
        UNDATED | {"effectiveTiming": {"event": [ago(4)]}},
        UNDATED | {"effectiveTiming": {"repeat": {"boundsPeriod": {"end": ago(4)}}}},
        about("https://ehr.example.org/R4/Patient/p1"),
        about("Patient/p1/_history/2"),
        about("urn:uuid:p1"),
        {"subject": {"identifier": MRN}},
        {"id": "e" * 90, "extension": [{"url": "x"}], "vendorField": [None]},
    ],
)
def test_every_spelling_of_a_result_is_read(model, changes):
    found = finding(read(model, patient(identifier=[MRN]), mmse(**changes)), "mmse")
    assert (found.value, found.passed_over) == (21, ())


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"status": "entered-in-error"}, "entered in error"),
        ({"status": "preliminary"}, "not final"),
        ({"status": None}, "not final"),
        (about("Patient/p2"), "of another patient"),
        (about("Patient/xp1"), "of another patient"),
        (about("Group/p1"), "not tied to this patient"),
        ({"subject": None}, "not tied to this patient"),
        ({"subject": {"identifier": MRN}}, "not tied to this patient"),
        ({"focus": [{"reference": "RelatedPerson/1"}]}, "about someone or something else (focus)"),
        ({"modifierExtension": [{"url": "x"}]}, "with a modifier extension"),
        (UNDATED | {"issued": ago(1)}, "without a readable date"),
        ({"effectiveDateTime": "2024-02-30"}, "without a readable date"),
        ({"effectiveDateTime": ago(367)}, "older than 1y"),
        (UNDATED | {"effectivePeriod": {"start": ago(900), "end": ago(1)}}, "older than 1y"),
        ({"effectiveDateTime": ago(-1)}, "dated in the future"),
        (NO_QUANTITY | ABSENT, "without a value"),
        (quantity(value=0) | ABSENT, "without a value"),
        (quantity(value=None), "without a value"),
        (quantity(value=-9), "without a value"),
    ],
)
def test_what_is_no_current_result_is_passed_over_with_the_reason(model, changes, why):
    alone = read(model, patient(), mmse(**changes))
    assert (finding(alone, "mmse").passed_over, grounds(alone)) == ((f"1 {why}",), [])
    assert alone.features["mmse"] is None
    assert read(model, patient(), mmse(**changes), mmse(28, 90)).features["mmse"] == 28


@pytest.mark.parametrize(
    ("changes", "flaw"),
    [
        (quantity(comparator="<"), "is a bound, not an exact value"),
        (quantity(code="%"), "has the unit '%' (accepted: '{score}', '')"),
        (quantity(value=31), "is out of range (expected a number from 0 to 30)"),
        (quantity(value="21"), "is not a number"),
        (quantity(value=True), "is not a number"),
        (quantity(value=10**400), "is not a number"),
        (quantity(value=float("nan")), "is not a number"),
        (NO_QUANTITY | {"valueBoolean": True}, "is not of a type that the mapping reads"),
        ({"valueInteger": 3}, "has several values"),
    ],
)
def test_a_flawed_result_is_replaced_by_neither_an_older_nor_a_typical_one(
    model, remapped, changes, flaw
):
    chart = (patient(), mmse(28, 90), mmse(**changes))
    declined, lenient = read(model, *chart), read(remapped(unusable="impute"), *chart)
    assert (finding(declined, "mmse").flaw, grounds(declined)) == (flaw, ["unusable_value"])
    assert (lenient.features["mmse"], grounds(lenient)) == (None, [])


def test_a_bound_is_its_limit_only_for_a_feature_that_says_so(tmp_path):
    features = FEATURES | {"mmse": FEATURES["mmse"] | {"bounds": "limit"}}
    saved = load_model(train(make_records(), **STUDY | {"features": features}).save(tmp_path / "m"))
    bounded = Mapped(saved, saved.model.metadata.study.fhir)
    level = tau()
    level["component"][0]["valueQuantity"]["comparator"] = "<"
    found = read(bounded, patient(), mmse(**quantity(comparator="<=")), level)
    assert (finding(found, "mmse").value, finding(found, "mmse").flaw) == (21, None)
    assert finding(found, "tau").flaw == "is a bound, not an exact value"


@pytest.mark.parametrize("step", [1, -1])
def test_the_newest_wins_in_any_order_and_zero_is_a_value(model, step):
    results = [mmse(25, 200), mmse(0, 5), mmse(0, 5), mmse(days=90, **quantity(comparator=">"))]
    found = finding(read(model, patient(), *results[::step]), "mmse")
    assert (found.value, found.day, found.reference) == (0, ago(5)[:10], "Observation/mmse-5-0")


@pytest.mark.parametrize(
    ("first", "second", "value"),
    [
        ("2024-05-03T09:00:00Z", "2024-05-03T10:00:00Z", 22),
        ("2024-05-03T09:00:00Z", "2024-05-03T10:00:00+02:00", 21),
        ("2024-05-03T09:00:00Z", "2024-05-03T11:00:00+02:00", None),
        ("2024-05-03", "2024-05-03T10:00:00Z", None),
        ("2024-05", "2024-05-31", None),
        ("2024-04", "2024-05-01", 22),
    ],
)
def test_results_that_cannot_be_put_in_order_must_agree(model, first, second, value):
    results = [mmse(21, effectiveDateTime=first), mmse(22, effectiveDateTime=second)]
    found = read(model, patient(), *results, now=datetime(2024, 8, 1, tzinfo=UTC))
    assert (found.features["mmse"], grounds(found)) == (value, [] if value else ["unusable_value"])


def test_a_withdrawal_covers_the_earlier_copy(model):
    found = read(model, patient(), mmse(), mmse(status="entered-in-error"))
    assert finding(found, "mmse").passed_over == ("2 entered in error",)


def test_the_same_id_on_another_server_is_someone_else(model):
    home = {"fullUrl": "https://a.example/Patient/p1", "resource": patient()}
    results = [
        mmse(21, 30, **about("http://A.example/Patient/p1")),
        mmse(5, 2, **about("https://b.example/Patient/p1")),
        {"fullUrl": "https://b.example/Observation/1", "resource": mmse(6, 1)},
    ]
    found = finding(read(model, home, *results), "mmse")
    assert (found.value, found.passed_over) == (21, ("2 not tied to this patient",))


def test_components_are_converted_and_keep_to_their_panel_and_age(model):
    def level(observation):
        return finding(read(model, patient(), observation), "tau")

    converted = level(tau(4100, "ng/L"))
    assert (converted.value, converted.remark) == (4.1, "converted from 4100 ng/L")
    assert level(tau(unit="")).flaw == "has no unit (accepted: 'ug/L', 'ng/L')"
    assert level(tau(days=800)).passed_over == ("1 older than 2y",)
    assert level(tau(panel="plasma")).value is None
    muddled = mmse(code=concept(LOCAL, "tau"), **quantity(code="ug/L", unit="ng/L"))
    assert level(muddled).flaw == "has a unit that contradicts its code"


@pytest.mark.parametrize(
    ("value", "expected", "flaw"),
    [
        ({"valueCodeableConcept": concept(LOCAL, "F")}, "female", None),
        ({"valueString": "M"}, "male", None),
        ({"valueBoolean": False}, "female", None),
        ({"valueCodeableConcept": concept(LOINC, "F")}, None, "has an unmapped coded value"),
        (
            {"valueCodeableConcept": {"coding": [{"system": LOCAL, "code": c} for c in "FM"]}},
            None,
            "has contradictory codes",
        ),
    ],
)
def test_coded_values_become_categories(remapped, value, expected, flaw):
    values = {f"{LOCAL}|F": "Female", f"{LOCAL}|M": "male", "M": "male", "false": "female"}
    model = remapped(features=ORIGINS | {"sex": {"codes": f"{LOCAL}|sex", "values": values}})
    result = mmse(code=concept(LOCAL, "sex"), **NO_QUANTITY, **value)
    found = finding(read(model, patient(), result), "sex")
    assert (found.value, found.flaw) == (expected, flaw)
