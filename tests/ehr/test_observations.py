from datetime import UTC, date, datetime

import pytest

from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.resources.moments import Moment
from reticent.persistence.storage import load_model
from tests.ehr.charts import (
    FEATURES,
    LOCAL,
    LOINC,
    ORIGINS,
    SNOMED,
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


BILIRUBIN = {"codes": "loinc|1975-2", "units": {"mg/dL": 1, "umol/L": 0.0585}}
DRAWN = ago(30)


def bilirubin(value, unit, **changes):
    fields = {"code": concept(LOINC, "1975-2"), "effectiveDateTime": DRAWN}
    return mmse(value, **fields | quantity(value=value, code=unit) | changes)


def as_tau(remapped, origin, *results, now=None):
    """Return the value, and the grounds for declining."""
    found = read(remapped(features=ORIGINS | {"tau": origin}), patient(), *results, now=now)
    return found.features["tau"], grounds(found)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("direct", "converted", "expected"),
    [(1.0, 17, 1), (1, 17.1, 1), (0.3, 5.8, 0.3), (1.0, 20, None), (1, 24, None)],
)
def test_one_draw_in_two_units_must_agree_as_far_as_its_rounding_can_tell(
    remapped, direct, converted, expected, step
):
    results = [bilirubin(direct, "mg/dL"), bilirubin(converted, "\u00b5mol/L")][::step]
    declined = [] if expected else ["unusable_value"]
    assert as_tau(remapped, BILIRUBIN, *results) == (expected, declined)


NUMBERED = {"identifier": [{"system": LOCAL, "value": "A17"}]}
CORRECTED = {"status": "corrected"}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({}, CORRECTED, 22),
        ({"issued": ago(29)}, {"status": "amended"}, 22),
        ({}, CORRECTED | {"effectiveDateTime": ago(50)}, 22),
        (quantity(value=210), CORRECTED, 22),
        (CORRECTED | {"issued": ago(9)}, CORRECTED | {"issued": ago(8)}, 22),
        ({"meta": {"versionId": "9"}}, {"meta": {"versionId": "10"}}, 22),
        (NUMBERED, NUMBERED | CORRECTED | {"id": "new"}, 22),
        ({}, {}, None),
        ({}, CORRECTED | {"id": "new"}, None),
        (NUMBERED, NUMBERED | {"id": "new"}, None),
    ],
)
def test_the_latest_version_counts_if_the_chart_tells_which(model, first, second, expected, step):
    same = {"id": "m", "effectiveDateTime": DRAWN}
    found = read(model, patient(), *[mmse(21, **same | first), mmse(22, **same | second)][::step])
    declined = [] if expected else ["unusable_value"]
    assert (found.features["mmse"], grounds(found)) == (expected, declined)


def ranged(unit):
    return {"referenceRange": [{"low": {"value": 0.1, "unit": unit}}]}


@pytest.mark.parametrize(
    ("words", "more", "expected", "declined"),
    [
        ("0.7 mg/dL", {}, 0.7, False),
        (" 0,7mg/dL", {}, 0.7, False),
        ("10 umol/L", {}, 0.585, False),
        ("0.7", ranged("mg/dL"), 0.7, False),
        ("10", ranged("umol/L"), 0.585, False),
        ("0.7", {}, None, False),
        ("0.7 g/L", {}, None, True),
        ("<0.2 mg/dL", {}, None, True),
        ("1,200 umol/L", {}, None, True),
        ("0.7-0.9", {}, None, True),
        ("too high", {}, None, True),
    ],
)
def test_a_number_in_text_is_read_if_its_unit_is_known(remapped, words, more, expected, declined):
    older = bilirubin(3, "mg/dL", effectiveDateTime=ago(90))
    written = bilirubin(0, "", valueString=words, **NO_QUANTITY | more)
    assert as_tau(remapped, BILIRUBIN, older, written) == (expected, ["unusable_value"] * declined)


@pytest.mark.parametrize("units", ["{score}", ["mg/dL", ""]])
def test_text_needs_no_unit_for_a_score_or_where_the_mapping_says_so(remapped, units):
    written = bilirubin(0, "", valueString="0.7", **NO_QUANTITY)
    assert as_tau(remapped, BILIRUBIN | {"units": units}, written) == (0.7, [])


SMOKING = {"codes": "loinc|72166-2", "values": {"snomed|449868002": "1", "snomed|8517006": "0"}}
SMOKES, GAVE_UP = concept(SNOMED, "449868002"), concept(SNOMED, "8517006")
NULL_FLAVOR = "http://terminology.hl7.org/CodeSystem/v3-NullFlavor"


def smoking(value, **changes):
    fields = {"id": None, "code": concept(LOINC, "72166-2"), "valueCodeableConcept": value}
    return mmse(**fields | NO_QUANTITY | changes)


@pytest.mark.parametrize(
    ("value", "declined"),
    [
        (concept(SNOMED, "266927001"), False),
        (concept(SNOMED, "261665006"), False),
        (concept(NULL_FLAVOR, "ASKU"), False),
        ({"text": "Unknown"}, False),
        (concept(NULL_FLAVOR, "MSK"), True),
        (concept(NULL_FLAVOR, "OTH"), True),
        (concept(SNOMED, "428071000124103"), True),
    ],
)
def test_an_answer_that_is_coded_as_unknown_is_a_gap(remapped, value, declined):
    assert as_tau(remapped, SMOKING, smoking(value)) == (None, ["unusable_value"] * declined)


def test_the_mapping_may_give_unknown_a_value(remapped):
    origin = SMOKING | {"values": SMOKING["values"] | {"snomed|266927001": "2"}}
    assert as_tau(remapped, origin, smoking(concept(SNOMED, "266927001"))) == (2, [])


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        ({"issued": "2024-03-01T10:00:00Z"}, 1),
        ({"issued": "2019-03-01T10:00:00Z"}, None),
        ({"issued": "2024-09-01T10:00:00Z"}, None),
        ({"effectivePeriod": {"start": "2001"}}, 1),
        ({"effectivePeriod": {"start": "2001", "end": "2024-09-01"}}, 1),
        ({"effectivePeriod": {"start": "2001", "end": "2010"}}, None),
        ({"effectivePeriod": {"start": "2001"}, "issued": "2024-09-01T10:00:00Z"}, None),
        ({}, None),
    ],
)
def test_a_smoking_status_is_dated_by_its_release_or_lasts_for_its_period(
    remapped, dates, expected
):
    for now in (datetime(2024, 8, 1, tzinfo=UTC), Moment.past(date(2024, 8, 1))):
        status = smoking(SMOKES, **UNDATED | dates)
        assert as_tau(remapped, SMOKING, status, now=now) == (expected, [])


def test_a_later_status_ends_an_open_period_even_once_it_is_stale(remapped):
    lasting = smoking(SMOKES, effectivePeriod={"start": "2001"}, **UNDATED)
    found = [as_tau(remapped, SMOKING, lasting, smoking(GAVE_UP, days=n))[0] for n in (30, 900)]
    assert found == [0, None]
