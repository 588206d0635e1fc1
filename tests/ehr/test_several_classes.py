from uuid import uuid4

import pytest

from reticent.cohort.simulated_differential import DIFFERENTIAL_STUDY, simulate_differential
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.risk_assessment import risk_assessment
from reticent.ehr.hooks.calls import cards
from reticent.errors import StudyError
from reticent.persistence.mappings import check_fit
from reticent.persistence.storage import load_model
from reticent.study.fhir import FhirMapping
from reticent.study.files import open_mapping
from tests.ehr.charts import LOCAL, LOINC, bundle, call, concept, mmse, patient, predicted, read
from tests.ehr.conformance import assessment_from, card_from, checked_assessment, checked_card, tags
from tests.support import ROOT, run, serving

EXAMPLE = ROOT / "examples/simulated-diagnoses-study.toml"
SCORES = {"word_delayed": 2, "letter_fluency": 10, "figure_copy": 23, "behaviour": 14}
SCORES |= {"parkinsonism": 11, "ischaemic_score": 2, "white_matter": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, train_once):
    folder = tmp_path_factory.mktemp("several") / "models/dx"
    train_once("demo-differential", simulate_differential(), **dict(DIFFERENTIAL_STUDY)).save(
        folder
    )
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder.parent.parent, "serve", "--models", folder.parent) as running:
        yield running


def chart(*, hallucinations=True, **changes):
    """By default, of a patient who may have Lewy body or Alzheimer's disease."""

    def result(name, value=None, **fields):
        return mmse(value, id=name, code=concept("http://example.org/simulated", name), **fields)

    signs = {"hallucinations": hallucinations, "dream_enactment": False}
    return [
        patient(76, gender="male"),
        mmse(22, code=concept(LOINC, "72106-8")),
        *(result(n, valueQuantity={"value": value}) for n, value in (SCORES | changes).items()),
        *(result(n, valueQuantity=None, valueBoolean=value) for n, value in signs.items()),
    ]


def test_the_demo_trains_without_a_warning_and_the_example_maps_it(folder):
    model = load_model(folder).model
    assert [notice.code for notice in model.notices(suggest=False)] == ["simulated"]
    check_fit(open_mapping(EXAMPLE), model.metadata)


def test_a_risk_assessment_has_each_class_with_the_possible_ones_marked(server):
    features = SCORES | {"age": 76, "sex": "male", "mmse": 22}
    features |= {"hallucinations": "yes", "dream_enactment": "no"}
    body = {"model": "dx", "patients": [{"features": features}]}
    (direct,) = server.client.post("/predict", json=body).json()["predictions"]
    resource = assessment_from(server, bundle(*chart()), "dx")
    found = {p["outcome"]["coding"][0]["code"]: p for p in resource["prediction"]}
    chances = {label: p["probabilityDecimal"] / 100 for label, p in found.items()}
    assert chances == pytest.approx(direct["probabilities"], abs=1e-6)
    assert list(found)[:2] == direct["possible_classes"] == ["LBD", "AD"]
    standings = [p["qualitativeRisk"]["coding"][0]["code"] for p in found.values()]
    assert standings == ["possible", "possible", "less-likely", "less-likely"]
    assert found["LBD"]["outcome"]["text"] == "Lewy body"
    assert resource["code"]["text"] == "Type of dementia"
    assert tags(resource, "result") == ["below_threshold"]


def test_a_card_names_the_possible_classes_is_reused_and_takes_feedback(server):
    first, again = (
        card_from(server, call(*chart()) | {"hookInstance": str(uuid4())}, "dx") for _ in range(2)
    )
    assert first["summary"].startswith("SIMULATED. Lewy body or Alzheimer's: ")
    assert first["indicator"] == "info"
    assert first["detail"].count("(less likely)") == first["detail"].count("(possible)") == 2
    assert again == first
    said = {"outcome": "accepted", "outcomeTimestamp": "2024-05-03T09:00:00Z"}
    feedback = {"feedback": [{"card": first["uuid"]} | said]}
    assert server.client.post("/cds-services/dx/feedback", json=feedback).status_code == 200
    changed = card_from(server, call(*chart(hallucinations=False)), "dx")
    assert changed["uuid"] != first["uuid"]
    assert changed["summary"].startswith("SIMULATED. Alzheimer's: ")


def test_discovery_and_the_examples_work(server):
    (service,) = server.client.get("/cds-services").json()["services"]
    assert service["title"] == "SIMULATED. Type of dementia"
    assert "uuid" in card_from(server, server.client.get("/cds-services/dx/example").json(), "dx")
    resource = assessment_from(server, server.client.get("/fhir/dx/example").json(), "dx")
    assert tags(resource, "class") == [resource["prediction"][0]["outcome"]["coding"][0]["code"]]


@pytest.mark.parametrize("contents", [[patient(30)], chart(figure_copy=99), chart()[:2]])
def test_a_patient_who_is_declined_or_refused_gets_no_chances(server, contents):
    assert "prediction" not in assessment_from(server, bundle(*contents), "dx")
    card = card_from(server, call(*contents), "dx")
    assert "type of dementia" in card["summary"].lower()
    assert "%" not in card["summary"]
    assert "low risk" not in card["summary"] + card["detail"]


def test_the_mapping_commands_work(folder, tmp_path):
    assert 'LBD = "Lewy body"' in run("mapping", "show", folder).stdout
    twice = tmp_path / "twice.toml"
    twice.write_text(EXAMPLE.read_text().replace('"Lewy body"', '"vascular."'))
    refused = run("mapping", "set", folder, twice, status=1)
    assert "classes: give each class a name of its own." in refused.stderr


def test_words_are_needed_for_every_class(folder):
    mapping = open_mapping(EXAMPLE).model_copy(update={"classes": {"AD": "A", "LBD": "L"}})
    with pytest.raises(StudyError, match="classes: give words for"):
        check_fit(mapping, load_model(folder).model.metadata)


@pytest.mark.parametrize("words", ["long words " * 17, "🧠" * 190], ids=len)
@pytest.mark.parametrize("ordered", [True, False])
def test_a_summary_of_long_names_fits_and_still_names_a_set(
    folder, ten_stages, tmp_path, words, ordered
):
    if ordered:
        ten_stages.save(folder := tmp_path / "ten")
    saved = load_model(folder)
    metadata, contents = saved.model.metadata, chart()
    fields = DIFFERENTIAL_STUDY.fhir.model_dump(exclude_defaults=True)
    if ordered:
        names = [column.name for column in metadata.columns]
        fields["features"] = {n: {"codes": f"{LOCAL}|{n}", "units": "{score}"} for n in names}
        contents = [patient(), *(mmse(0, id=n, code=concept(LOCAL, n)) for n in names)]
    fields |= {"outcome": words, "classes": {c: f"{c} {words}" for c in metadata.classes}}
    assessment = predicted(read(Mapped(saved, FhirMapping.model_validate(fields)), *contents))
    (card,) = cards(assessment)
    assert ("… to " if ordered else "… or AD ") in checked_card(card)["summary"]
    assert "%. The model cannot tell which." in card["summary"]
    chances = checked_assessment(risk_assessment(assessment))["prediction"]
    assert len(chances) == len(metadata.classes)
    assert sum(p["probabilityDecimal"] for p in chances) == pytest.approx(100, abs=0.01)
