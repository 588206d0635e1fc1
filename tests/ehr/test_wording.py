import pytest

from reticent.wording.numbers import rounded_down
from tests.ehr.charts import STUDY, bundle, person
from tests.ehr.conformance import notes
from tests.support import make_records, serving, train


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wording")
    for rule in ("dcp", "r4", "calibrated"):
        train(make_records(300), **STUDY, rule=rule, folds=4).save(folder / "models" / rule)
    with serving(folder, "serve") as server:
        chart = bundle(*person(78, 21, 4.4))
        yield lambda rule, threshold: notes(
            server.client.post(f"/fhir/{rule}?threshold={threshold}", json=chart).json()
        )


@pytest.mark.parametrize("rule", ["dcp", "r4", "calibrated"])
def test_an_estimate_that_is_no_chance_says_so(told, rule):
    said = told(rule, 0.3)
    assert "The surest estimate" in said
    assert ("a distance, not a chance" in said) == (rule == "dcp")
    assert ("not the chance of being right" in said) == (rule == "r4")


def test_a_model_that_never_answers_says_so(told):
    either = '"Likely to stay stable" or "Likely to convert"'
    assert f"no answer at this threshold was {either}" in told("dcp", 0.95)


def test_an_estimate_is_never_rounded_up_or_certain():
    texts = map(rounded_down, (0.99876, 0.9, 0.57, 1))
    assert list(texts) == ["0.998", "0.9", "0.57", "over 0.999"]
