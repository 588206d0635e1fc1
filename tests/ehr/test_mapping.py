import re

import pytest

from reticent import StudyError
from reticent.cohort.external import site_study
from reticent.study.codes import Code, Pattern
from reticent.study.schema import make_study
from tests.ehr.charts import ICD10CM, MAPPING, ORIGINS, STUDY
from tests.support import make_cohort, make_records


def origins(**changes):
    return {"features": {name: o for name, o in (ORIGINS | changes).items() if o is not None}}


def excluding(pattern):
    return {"eligibility": {"exclude": {"x": pattern}}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (origins(moca={"patient": "age"}), "features: the model has no 'moca'."),
        (origins(tau=None), "features: map 'tau' too, or train without."),
        (origins(MMSE=ORIGINS["mmse"]), "features: one is mapped twice."),
        (origins(tau=ORIGINS["mmse"]), "'mmse', 'tau' both have the code 'loinc|72106-8'"),
        (
            origins(tau={}),
            "fhir.features.tau: give one of patient, codes, conditions, medications, procedures.",
        ),
        (origins(tau={"codes": "loinc|1"}), "fhir.features.tau: list the units to accept"),
        (origins(tau={"codes": "1-8", "units": ""}), "'1-8' is not system|code"),
        (origins(tau={"codes": "lonic|1", "units": ""}), "'lonic|1' is not system|code"),
        (origins(tau={"codes": "loinc|1", "units": {"g": 0}}), "should be greater than 0"),
        (origins(sex={"patient": "age"}), "features.sex: a categorical feature takes values"),
        (origins(sex={"patient": "gender", "values": {"F": "female"}}), "must be among female,"),
        (
            origins(sex={"patient": "gender", "values": {"male": "M"}}),
            "features.sex: values must say what 'male' becomes (expected one of 'female', 'male').",
        ),
        (origins(tau={"patient": "gender"}), "what 'female' becomes (expected a number)"),
        ({"classes": {"converter": "x"}}, "classes: give words for 'stable', 'converter', and no"),
        ({"max_age": None}, 'say how old a value may be, such as max_age = "1y".'),
        ({"diagnosis": True}, "[fhir] needs either the study's horizon, or diagnosis = true"),
        ({"eligibility": {"min_age": 9, "max_age": 8}}, "min_age is above max_age."),
        ({"eligibility": {"require": {"x": "text|mci"}}}, "require needs codes."),
        (excluding([]), "list at least one code."),
        (excluding("snomed|2692*"), "SNOMED CT codes share no prefixes, so list each."),
        (excluding("icd10|F03..F00"), "is neither a prefix such as G30* nor a rising range"),
        (excluding("icd10|*"), "is neither a prefix"),
    ],
)
def test_mistakes_are_named_before_training(changes, message):
    with pytest.raises(StudyError, match=re.escape(message)):
        make_cohort(make_records(80), **STUDY | {"fhir": MAPPING | changes})


def test_a_risk_needs_its_time_window():
    with pytest.raises(StudyError, match="lifelong"):
        make_study({"fhir": MAPPING})
    assert make_study({"fhir": MAPPING | {"diagnosis": True}}).years_ahead is None


def test_a_labelled_table_of_another_site_needs_no_window(tmp_path):
    visits = {"window": 4, "event": "dem", "event_time": "until", "unit": "years"}
    study = make_study({"visits": visits, "fhir": MAPPING})
    assert site_study(study, tmp_path / "site.csv", {"target": "y"}).target == "y"


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("F01..F03", ["F01", "F02.80", "F03.C4", "f0390"], ["F0", "F00", "F04", "G02"]),
        ("G31.0*", ["G31.0", "G31.09", "G3101"], ["G31", "G31.84"]),
        ("G31.83", ["G31.83", "G3183"], ["G31.8", "G31.84", "G31.831"]),
    ],
)
def test_patterns_cover_their_codes_and_no_neighbours(pattern, inside, outside):
    covers = Pattern.parse(f"icd10cm|{pattern}").covers
    assert [code for code in inside + outside if covers(Code(ICD10CM, code))] == inside
    assert not covers(Code("http://example.org", inside[0]))
