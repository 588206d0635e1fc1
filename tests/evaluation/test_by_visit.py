"""Reports on a table of visits: by visit, with and without history, and counting people."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

import reticent
from reticent.cohort.cohort import Cohort
from reticent.cohort.inputs.histories import Histories
from reticent.evaluation.measures.baseline import describe_attendance, describe_cohort
from reticent.evaluation.measures.performance import HeldOut, predict_fold
from reticent.evaluation.measures.risks import check_sample_size
from reticent.evaluation.measures.visits import measure_visits
from reticent.evaluation.verdicts.visits import visit_cautions, visit_findings
from reticent.model.predictor import Blended, RawPredictions
from reticent.model.rules import RULES
from reticent.outcomes import Outcome
from reticent.schemas.features import Column
from tests.simulations.visits import STUDY, visit_records
from tests.support import make_cohort, train

COLUMNS = (Column(name="x", type="numeric"),)


class Given:
    """A predictor whose risks are stated."""

    def __init__(self, with_history, without):
        self.risks = with_history, without

    def predict_raw(self, values, histories=None):
        risks, nobody = self.risks[histories is None], np.zeros(len(values), dtype=bool)
        sources = np.zeros((len(values), 2), dtype=np.intp)
        blended = Blended.of_risk(np.tile(risks[:, None], 3), values, sources)
        return RawPredictions({}, nobody, nobody, blended)


def measured(labels, with_history, without, visits=4):
    patients, times = np.divmod(np.arange(len(labels)), visits)
    values = np.zeros((len(labels), 1))
    histories = Histories.of_table(patients, times.astype(float), values)
    cohort = Cohort(COLUMNS, Outcome(("no", "yes")), values, labels, patients, histories=histories)
    fold = predict_fold(Given(with_history, without), values, histories, RULES["blend"])
    return measure_visits(HeldOut(cohort, {"blend": [fold]}, 0), "blend")


def simulated(count):
    random = np.random.default_rng(0)
    now, past = random.normal(size=(2, count))
    truth = expit(now + 1.5 * past - 1)
    marginal = expit(now[:, None] + 1.5 * random.normal(size=500) - 1).mean(axis=1)
    return random.random(count) < truth, truth.round(6), marginal.round(6)


def scaled_brier(labels, risks):
    return 1 - brier_score_loss(labels, risks) / labels.var()


def test_each_groups_figures_and_the_gain_agree_with_scikit_learn():
    labels, truth, marginal = simulated(800)
    found, number = measured(labels, truth, marginal), np.arange(800) % 4
    members = {"first": number == 0, "third and later": number > 1, "later": number > 0}
    for name, rows in members.items():
        group, y, p = found.groups[name], labels[rows], truth[rows]
        risks = group.risks
        assert (group.rows, group.patients) == (rows.sum(), 200)
        assert (risks.ratio.value, risks.auc.value, risks.scaled_brier.value) == pytest.approx(
            (y.mean() / p.mean(), roc_auc_score(y, p), scaled_brier(y, p))
        )
    gain, q = group.gain, marginal[rows]
    assert gain.auc.value == pytest.approx(roc_auc_score(y, p) - roc_auc_score(y, q))
    assert gain.scaled_brier.value == pytest.approx(scaled_brier(y, p) - scaled_brier(y, q))
    assert gain.scaled_brier.low > 0
    assert visit_cautions(found) == []


def test_the_gain_is_paired_and_copies_of_a_visit_do_not_narrow_it():
    labels, truth, _ = simulated(400)
    near = (0.98 * truth + 0.01).round(6)
    once = measured(labels, truth, near, visits=2).groups["all"]
    often = measured(*(each.repeat(3) for each in (labels, truth, near)), visits=6).groups["all"]
    gain, alone = once.gain.scaled_brier, once.risks.scaled_brier
    assert gain.high - gain.low < (alone.high - alone.low) / 10
    assert vars(often.gain.scaled_brier) == pytest.approx(vars(gain))


def test_risks_that_are_too_low_at_later_visits_are_a_caution_said_once():
    labels, truth, _ = simulated(1200)
    odds = truth / (1 - truth) * np.where(np.arange(1200) % 4, 0.3, 1)
    found = measured(labels, *[odds / (1 + odds)] * 2)
    (caution,) = visit_cautions(found)
    assert caution.startswith("At later visits, the risks were")
    assert caution.endswith("too low.")
    assert visit_findings(found)[1].startswith("History: blend used none")
    assert found.groups["all"].gain is None


def test_risks_that_are_wrong_without_a_history_are_a_caution():
    labels, truth, marginal = simulated(1200)
    caution = visit_cautions(measured(labels, truth, marginal / 2))[-1]
    assert caution.startswith("With history withheld, the risks were")
    assert "too low" in caution


def test_a_slope_is_no_fault_where_the_risks_hardly_vary_but_is_where_they_mislead():
    labels = simulated(400)[0]
    noise = np.random.default_rng(2).normal(size=400)
    flat, wild = (expit(np.log(labels.mean() / (~labels).mean()) + s * noise) for s in (0.2, 1.5))
    assert measured(labels, flat, flat).groups["later"].risks.slope.high < 1
    assert visit_cautions(measured(labels, flat, flat)) == []
    assert "too extreme" in visit_cautions(measured(labels, wild, wild))[-1]


def test_a_group_of_one_class_has_no_auc_and_says_why():
    labels, truth, marginal = simulated(200)
    first = measured(labels & (np.arange(200) % 4 > 0), truth, marginal).groups["first"]
    assert (first.risks.auc, first.note) == (None, "A class has too few patients.")


def test_table_one_and_the_sample_size_count_each_patient_at_their_first_visit():
    records = visit_records(120)
    cohort, _ = make_cohort(records[::-1], target=None, **STUDY)
    included = pd.DataFrame(records).query("dx == 'MCI'").groupby("id")
    age = describe_cohort(cohort)[0].lines[0].figures[0]
    assert age.mean == pytest.approx(included["age"].first().mean())
    visits = describe_attendance(cohort)["visits per patient"][0]
    assert visits.mean == pytest.approx(included.size().mean())
    risks, first = expit((20 - cohort.values[:, 1]) / 5), cohort.histories.counts == 0
    alone = replace(cohort.take(first), histories=None)
    assert check_sample_size(cohort, risks) == check_sample_size(alone, risks[first])


def elsewhere(patients):
    return pd.DataFrame([r | {"id": f"other-{r['id']}-x"} for r in visit_records(patients, seed=7)])


@pytest.fixture(scope="module")
def report(followed):
    return reticent.validate(followed, elsewhere(150))


def test_a_site_is_predicted_with_its_histories_and_its_report_says_what_they_add(report):
    later = report.visits.set_index("visits").loc["later"]
    assert later["auc_gain"] > 0.03
    assert later["auc"] - later["withheld_auc"] == pytest.approx(later["auc_gain"], abs=0.01)
    assert f"at later visits {later['scaled_brier_gain']:+.3f}" in repr(report)
    assert "What history adds." in report.html
    assert "Each patient counts once, at their first included visit." in report.html


def test_a_table_without_visits_has_unknown_histories(followed):
    site = elsewhere(80)
    ill = site["id"].isin(site.query("dx != 'MCI'")["id"])
    site = site.assign(dx=np.where(ill, "converter", "stable")).drop_duplicates("id")
    report = reticent.validate(followed, site.drop(columns="date"), target="dx")
    assert report.visits.empty
    assert "whose history is unknown" in repr(report)


def test_recalibrating_judges_and_keeps_the_use_of_history(followed, report):
    figures = followed.recalibrate(elsewhere(150))._trained.metadata.recalibration
    overall = report.visits.iloc[-1]
    assert figures.before.auc == pytest.approx(overall["auc"])
    assert figures.after.auc > overall["withheld_auc"] + 0.02


@pytest.mark.slow
def test_a_model_of_first_visits_is_judged_at_later_ones_too():
    study = STUDY | {"visits": STUDY["visits"] | {"take": "baseline"}}
    model = train(visit_records(100), target=None, rule="ridge:platt", folds=4, **study)
    site = elsewhere(80)
    report = reticent.validate(model, site)
    rows = report.visits.set_index("visits")["rows"]
    assert (rows["first"], rows["all"]) == (80, (site["dx"] == "MCI").sum())
    assert report.tables["flow"]["rows"].iloc[-1] == 80
    assert "This section alone has the same patients" in report.html
    site.loc[site.query("dx == 'MCI'").duplicated("id").idxmax(), "mmse"] = 99
    report = reticent.validate(model, site)
    assert report.visits.empty
    assert any(line.startswith("Later visits were not assessed.") for line in report.verdict)
