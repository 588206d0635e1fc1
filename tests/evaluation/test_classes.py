"""Reports on several classes, and their recalibration, against simulated truth."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import reticent
from reticent.cohort.cohort import Cohort
from reticent.cohort.timeline import Timeline
from reticent.errors import DataError, StudyError
from reticent.evaluation.measures.classes import ClassResults
from reticent.evaluation.measures.performance import HeldOut
from reticent.evaluation.measures.resampling import Estimate
from reticent.evaluation.replay.windows import replay
from reticent.evaluation.verdicts.classes import Judged
from reticent.model.predictor import Blended, RawPredictions
from reticent.model.rules import RULES
from reticent.outcomes.classes import SeveralClasses
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import make_study
from reticent.training.parallel import Workers
from reticent.training.results import FoldResult
from tests.simulations.diagnoses import World, records
from tests.support import QUICK_FITS

STUDY = make_study({"target": "outcome"})


def judged(world, chances, labels, ridge=None, sensitivity=None):
    """What a report makes of a model that gives these chances, at 0.9."""
    (count, classes), outcome = chances.shape, SeveralClasses(tuple(world.names))
    rows, nobody = np.arange(count), np.zeros(count, dtype=bool)
    blended = Blended(chances, np.full((count, 2), np.nan), chances, np.zeros_like(chances, int))
    raw, rule = RawPredictions({}, nobody, nobody, blended), RULES["blend"]
    fold = FoldResult(rows, raw, rule.for_outcome(outcome, STUDY), Thresholds.of(0.9, classes))
    cohort = Cohort((), outcome, np.empty((count, 0)), labels, rows)
    return Judged(ClassResults(HeldOut(cohort, {"blend": [fold]}, 0), ridge), sensitivity)


def sharpened(chances, power):
    return chances**power / (chances**power).sum(axis=1, keepdims=True)


def test_skill_and_its_paired_gain_agree_with_scikit_learn():
    _, chances, labels = World().draw(300)
    rival = sharpened(chances, 0.7)
    results = judged(World(), chances, labels, rival).results
    guess = log_loss(labels, np.tile(np.bincount(labels) / 300, (300, 1)))
    own, theirs = (1 - log_loss(labels, each) / guess for each in (chances, rival))
    skill, gain = results.quality.skill, results.gains[0]
    assert (skill.value, gain.value) == pytest.approx((own, own - theirs))
    assert gain.high - gain.low < (skill.high - skill.low) / 2
    areas = roc_auc_score(labels, chances, multi_class="ovr", average=None)
    assert [each.auc.value for each in results.quality.classes] == pytest.approx(areas)


def test_a_miss_that_one_class_in_ten_would_have_by_chance_is_no_fault():
    found = judged(World(10), *World(10).draw(50)[1:])
    slight, gross = Estimate(0.84, 0.78, 0.89), Estimate(0.7, 0.63, 0.76)
    assert slight.against(0.9) == "refuted"
    standings = [found.standing(share, 0.9, 200) for share in (slight, gross)]
    assert standings == ["inconclusive", "refuted"]
    assert found.standing(Estimate(1.0, 0.4, 1.0), 0.9, 4) == "too few to tell"


def test_ten_sound_classes_get_no_caution_though_a_plain_interval_misses():
    found = judged(World(10), *World(10).draw(500)[1:])
    plain = [e for own in found.results.quality.classes for e in (own.slope, own.ratio)]
    assert any(not each.low <= 1 <= each.high for each in plain)
    assert found.supported


def test_chances_that_are_too_sure_break_all_three_promises():
    _, chances, labels = World().draw(500)
    found = judged(World(), sharpened(chances, 5), labels, sensitivity=0.95)
    assert set(found.faults) == {"chances", "answers", "sets", "sensitivity"}
    assert "are too extreme for 'AD', 'FTD' and 'LBD'" in found.promises[0].headline
    assert not any(promise.supported for promise in found.promises)


@pytest.mark.slow
def test_a_study_is_evaluated_at_home_and_elsewhere(tmp_path):
    home = pd.DataFrame(records(180)).replace("FTD", "<i>FTD")
    home["site"] = np.where((home.index < 70) & (home["outcome"] != "LBD"), "north", "south")
    home.loc[120:, "site"], home["seen"] = "west", 2010 + home.index // 30
    away = pd.DataFrame(records(60, seed=1)).replace("FTD", "<i>FTD")
    design = {"external": away, "by_site": "site", "by_time": "seen", "jobs": 1}
    report = reticent.evaluate(home, target="outcome", id="id", **design, **QUICK_FITS)
    said = repr(report)
    assert said.startswith("The chances of blend tell the classes apart")
    assert any("'north'" in line and "too few to tell of 'LBD'" in line for line in report.verdict)
    truths = report.confusion.groupby("class")["rows"].sum()
    assert truths.to_dict() == home["outcome"].value_counts().to_dict()
    skills = report.classes[report.classes["class"].isna()].set_index("model")["skill"]
    assert 0.3 < skills["blend"] == pytest.approx(skills["ridge"], abs=0.1)
    sizes = report.tables["set-sizes"].query("threshold == 0.9").set_index("size")["rows"]
    assert sizes[1] == report.confusion.query("answer != 'unpredictable'")["rows"].sum()
    mean = home.query("outcome == 'LBD'")["x0"].mean()
    assert report.baseline["class_LBD_mean"][0] == pytest.approx(mean)
    page = report.save(tmp_path)
    assert {file.stem for file in tmp_path.glob("*.csv")} == set(report.tables)
    assert {"classes-external", "sets-later", "by-site", "by-time"} <= set(report.tables)
    assert "&lt;i&gt;FTD" in report.html
    assert "<i>" not in page.read_text()


def with_other_shares(patients, seed):
    """A site that sees one in six of the AD patients."""
    drawn = enumerate(records(patients, seed))
    return [record for row, record in drawn if record["outcome"] != "AD" or row % 6 == 0]


def test_recalibrating_mends_a_site_with_other_shares(differential):
    local, later = with_other_shares(1000, 5), with_other_shares(700, 6)
    mended = differential.recalibrate(local)
    before, after = (reticent.validate(model, later) for model in (differential, mended))
    assert "too high for 'AD'" in before.verdict[0]
    assert "too high" not in after.verdict[0]
    ratios = after.classes.query("model == 'blend'")["observed_over_expected"].dropna()
    assert ratios.tolist() == pytest.approx([1, 1, 1], abs=0.2)
    with pytest.raises(DataError, match="The model was trained on all"):
        reticent.validate(mended, local)


def test_two_stages_under_each_others_codes_are_refused(ten_stages):
    site = pd.DataFrame(World(10, ordered=True).records(800, seed=3))
    with pytest.raises(DataError, match="It takes 'stage D' for 'stage F' and the reverse"):
        ten_stages.recalibrate(site.replace({"stage D": "stage F", "stage F": "stage D"}))


def test_a_site_that_lacks_a_class_is_validated_but_not_recalibrated(differential):
    site = [record for record in records(200, seed=4) if record["outcome"] != "LBD"]
    report = reticent.validate(differential, site, threshold={"AD": 0.8})
    assert "No patient is 'LBD', so such answers can only be wrong." in report.html.replace(
        "&#39;", "'"
    )
    with pytest.raises(DataError, match="too few patients to recalibrate on: 0 of class 'LBD'"):
        differential.recalibrate(site)


def test_a_replay_names_the_way_on():
    cohort = judged(World(), *World().draw(50)[1:]).results.cohort
    with pytest.raises(StudyError, match="Replay one class against the rest with --positive"):
        replay(Timeline(cohort, np.arange(50.0), False), STUDY, Workers(1), start=20, step=10)
