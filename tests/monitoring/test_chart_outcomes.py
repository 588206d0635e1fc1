"""The observed risk, from simulated charts that are opened only for the ill.

benchmarks/chart_outcomes.py measures the excess that remains when patients stop coming.
"""

import pytest

from reticent.persistence.storage import load_model
from reticent.records.db.store import Store
from tests.ehr.charts import STUDY
from tests.simulations.endings import Site, monitored
from tests.support import make_records


@pytest.fixture(scope="module")
def saved(train_once, tmp_path_factory):
    folder = tmp_path_factory.mktemp("charts") / "memory"
    train_once("ehr-memory", make_records(300), **STUDY).save(folder)
    return load_model(folder)


@pytest.mark.parametrize(
    "site",
    [Site(False), Site(True, deaths_complete=True, loss=0.1), Site(True)],
    ids=["diagnosis", "complete deaths", "deaths"],
)
def test_the_observed_risk_is_the_true_one(tmp_path, saved, site, monkeypatch):
    monkeypatch.setattr(Store, "give_way", lambda _: None)
    with Store(tmp_path / "records.db") as store:
        found = monitored(store, saved, site, 1000)
    assert found.monitored == pytest.approx(found.true, abs=0.02)
    assert found.with_hooks > found.monitored + 0.01
