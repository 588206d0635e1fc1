import pytest

from reticent.cohort.simulation import MCI_STUDY, simulate_mci
from reticent.ehr.fhir.mapped import Mapped
from reticent.persistence.storage import load_model
from reticent.study.fhir import FhirMapping
from tests.ehr.charts import MAPPING, STUDY
from tests.support import QUICK_RULE, ROOT, make_records, serving


@pytest.fixture(scope="session")
def ehr_models(tmp_path_factory, train_once):
    """The first by name is not mapped, and ``words`` has no risk."""
    folder = tmp_path_factory.mktemp("ehr") / "models"
    records = make_records(300)
    for name, (data, settings) in {
        "bare": (records, {}),
        "memory": (records, STUDY),
        "words": (records, STUDY | {"rule": "ridge:dpe"}),
        "mci": (simulate_mci().records, dict(MCI_STUDY) | {"rule": QUICK_RULE}),
        "example": (ROOT / "examples/simulated-study.toml", {}),
    }.items():
        train_once(f"ehr-{name}", data, **settings).save(folder / name)
    return folder


@pytest.fixture(scope="session")
def ehr(ehr_models):
    with serving(ehr_models.parent, "serve", "--models", ehr_models) as running:
        yield running


@pytest.fixture(scope="session")
def remapped(ehr_models):
    saved = load_model(ehr_models / "memory")
    return lambda **changes: Mapped(saved, FhirMapping.model_validate(MAPPING | changes))


@pytest.fixture(scope="session")
def model(remapped):
    return remapped()
