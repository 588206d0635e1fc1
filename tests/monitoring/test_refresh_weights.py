"""Refreshing a model whose training table was a weighted sample."""

import numpy as np
import pytest

import reticent
from reticent.arrays import effective, join
from reticent.metrics.survival import FollowUp
from reticent.monitoring.sampling import ready_to_join, weighted
from reticent.monitoring.window import Rows
from reticent.outcomes import outcome_of
from reticent.persistence.storage import load_model
from reticent.records.db.store import Store
from reticent.study.schema import Study
from tests.simulations.populations import CLASSES, case_control, population
from tests.support import QUICK_FITS, record, run, train, write_csv

OUTCOME = outcome_of(Study(), CLASSES)


def rows_of(labels, weights=None):
    count = len(labels)
    follow_up = OUTCOME.complete(FollowUp(np.full(count, np.nan), labels, weights=weights))
    return Rows(np.zeros((count, 1)), follow_up, np.arange(count), np.zeros(count), None)


def test_the_tables_cases_count_as_much_as_recorded_ones():
    sampled, plain = np.repeat([0, 1], 150), np.repeat([0, 1], [90, 10])
    table = rows_of(sampled, np.where(sampled, 0.1, 1.9))
    rows = join(ready_to_join([table, rows_of(plain)]))
    follow_up = weighted(rows, OUTCOME).follow_up
    weights, ill = follow_up.weights, follow_up.endings == 1
    assert np.average(ill, weights=weights) == pytest.approx((15 + 10) / 400)
    assert effective(weights[ill]).sum() == pytest.approx(160)


@pytest.fixture
def served(tmp_path):
    """A case-control model for 5%, with the records of 700 patients as they came."""
    table = write_csv(tmp_path / "cohort.csv", case_control(200, 200, 0).records())
    settings = {"positive": "ill", "prevalence": 0.05, "sensitivity": 0.9, "subgroups": "age"}
    model = train(
        table, rule="blend", refresh={"check": 200}, **settings, **QUICK_FITS | {"folds": 3}
    )
    model.save(tmp_path / "m")
    with Store(tmp_path / "records.db") as store:
        record(store, load_model(tmp_path / "m"), population(700, 1).records(prefix="r"))

    def refresh(*flags, status=0):
        records = tmp_path / "records.db"
        return run("refresh", tmp_path / "m", "--records", records, *flags, status=status)

    return model, tmp_path / "m", refresh


def test_the_successor_keeps_the_population_and_the_groups_and_then_a_sites_too(served):
    first, folder, refresh = served
    assert refresh().stdout.startswith("published")
    assert refresh().stdout.startswith("up_to_date")
    model, later = reticent.load(folder), population(2000, 2)
    made = model.predict(later.patients())
    risks = np.array([each.risk.probability if each.risk else np.nan for each in made])
    assert np.nanmean(abs(risks - later.risks)) < 0.02
    recorded = population(700, 1).ill[:500].sum()
    assert model.prevalence.prevalence == pytest.approx((20 + recorded) / 900)
    assert model.prevalence.basis == "weights"
    assert model._metadata.groupings == first._metadata.groupings
    assert len(model.group_cutoffs) == len(first.group_cutoffs) == 4
    assert model.group_cutoffs != first.group_cutoffs

    site = write_csv(folder.parent / "site.csv", later.patients())
    run("recalibrate", folder, site, "--prevalence", 0.06)
    assert "It replaces the recalibration" in refresh("--records-only", "--check", 100).stdout
    assert reticent.load(folder).prevalence.basis == "cohort"
    assert "is not known" in refresh(status=1).stderr
