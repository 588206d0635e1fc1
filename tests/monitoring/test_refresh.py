import random
from dataclasses import replace

import numpy as np
import pytest

from reticent.cohort.keys import are_among, keys_of_ids
from reticent.errors import DataError, StudyError
from reticent.model.rules import VOTING_CERTIFIED
from reticent.monitoring.refresh import check_successor, refresh
from reticent.monitoring.window import recorded_rows, table_rows
from reticent.persistence.history import roll_back
from reticent.persistence.storage import load_model, save_model
from reticent.persistence.versions import versions
from reticent.records.db.store import Store
from reticent.study.durations import Refresh
from reticent.training.parallel import Workers
from reticent.training.train import train_model
from tests.support import (
    QUICK_FITS,
    codes,
    make_cohort,
    make_records,
    newcomers,
    record,
    run,
    train,
    train_inside,
    write_csv,
)


class Clinic:
    def __init__(self, folder, store, cohort=None, **settings):
        self.cohort = cohort or make_records(200)
        self.table = write_csv(folder / "cohort.csv", self.cohort)
        self.folder, self.store, self.notices = folder / "m", store, []
        train(self.table, **settings).save(self.folder)

    @property
    def current(self):
        return load_model(self.folder)

    def see(self, patients, **how):
        return record(self.store, self.current, patients, **how)

    def refresh(self, **settings):
        saved = self.current
        study = saved.model.metadata.study
        study = study.model_copy(update={"refresh": Refresh(**dict(study.refresh) | settings)})
        parts = [
            table_rows(saved, study, self.table, self.notices.append),
            recorded_rows(saved, study, self.store, self.notices.append),
        ]
        return refresh(self.folder, saved, study, parts, Workers(1))

    def assert_fitted_on(self, patients):
        assert self.fitted_on(patients).all()
        assert self.current.model.metadata.patients == len(patients)

    def fitted_on(self, patients):
        keys = keys_of_ids(patient["id"] for patient in patients)
        return are_among(keys, self.current.model.metadata.fitted_on)


@pytest.fixture
def sqlite(tmp_path):
    with Store(tmp_path / "records.db") as store:
        yield store


def test_new_outcomes_enter_the_oldest_leave_and_the_newest_judge(tmp_path, store):
    clinic = Clinic(tmp_path, store, refresh={"window": 250})
    first, later = clinic.current.version, newcomers(220, 1)
    clinic.see(later[:59])
    clinic.see(later[:59])  # the same people, scored again
    assert clinic.refresh().status == "waiting"
    clinic.see(later[59:])
    result = clinic.refresh()
    assert (result.status, result.version) == ("published", clinic.current.version)
    assert "On 100 recent patients" in result.message
    clinic.assert_fitted_on(clinic.cohort[70:] + later[:120])
    assert clinic.current.model.metadata.lineage.parent == first
    assert clinic.refresh().status == "up_to_date"
    assert len(versions(clinic.folder)) == 2


def test_a_refreshed_model_equals_one_trained_on_the_window(tmp_path, sqlite):
    clinic, later = Clinic(tmp_path, sqlite), newcomers(200, 1)
    clinic.see(later)
    clinic.refresh(window=150)
    direct = train_inside(clinic.cohort[150:] + later[:100])
    assert clinic.current.model.metadata.validation[90].overall.share == pytest.approx(
        direct.metadata.validation[90].overall.share, abs=0.15
    )
    assert clinic.current.model.predictor.fit.scorers["ridge"].weights == pytest.approx(
        direct.predictor.fit.scorers["ridge"].weights, abs=1e-4
    )


def test_a_patient_whom_the_current_version_knows_never_judges(tmp_path, sqlite):
    clinic = Clinic(tmp_path, sqlite)
    clinic.see(
        [p | {"id": old["id"]} for p, old in zip(newcomers(200, 1), clinic.cohort, strict=True)]
    )
    assert clinic.refresh().message.endswith("There are 0.")


def test_rows_added_to_a_table_without_ids_are_new_patients(tmp_path, sqlite):
    clinic = Clinic(tmp_path, sqlite, id=None, drop="id")
    assert clinic.refresh().message.endswith("There are 0.")
    write_csv(clinic.table, [dict(reversed(p.items())) for p in clinic.cohort + newcomers(160, 1)])
    assert "Fitted on 280 rows. On 80 recent patients" in clinic.refresh().message


def test_early_outcomes_do_not_enter_a_refit(tmp_path, sqlite):
    clinic, due = Clinic(tmp_path, sqlite, horizon=4), newcomers(200, 1)
    clinic.see([p for p in newcomers(500, 2) if p["outcome"] == "converter"], years_ago=2)
    clinic.see(due, years_ago=5)
    assert clinic.refresh().status == "published"
    clinic.assert_fitted_on(clinic.cohort + due[:100])
    assert codes(clinic.notices) == ["outcomes_early"]


def test_a_window_by_age_with_a_dated_table(tmp_path, sqlite):
    old = [p | {"seen": f"{2000 + n // 20}-06-15"} for n, p in enumerate(make_records(200))]
    early = [p | {"seen": "2011-01-15", "outcome": "converter"} for p in newcomers(15, 3)]
    clinic = Clinic(tmp_path, sqlite, old + early, horizon=4, refresh={"time": "seen"})
    recent = newcomers(200, 1)
    clinic.see(recent, years_ago=5)
    years = np.datetime64("today", "Y").astype(int) + 1970 - 5 - 2005
    assert clinic.refresh(window=f"{years + 0.5}y").status == "published"
    assert clinic.fitted_on(old[120:] + recent[:100]).all()
    assert not clinic.fitted_on(old[:80] + early).any()
    with pytest.raises(StudyError, match="needs dates"):
        Clinic(tmp_path, sqlite).refresh(window="2y")


def test_a_refresh_can_make_a_shadow_and_does_so_once(tmp_path, sqlite):
    clinic = Clinic(tmp_path, sqlite)
    clinic.see(newcomers(200, 1))
    served, flags = clinic.current.version, ("--shadow", "--records", sqlite.file)
    results = [run("refresh", clinic.folder, clinic.table, *flags).stdout for _ in range(2)]
    assert [text.partition(":")[0] for text in results] == ["shadowed", "up_to_date"]
    assert clinic.current.version == served
    run("shadow", "promote", clinic.folder)
    assert clinic.current.model.metadata.lineage.parent == served


def test_a_version_fitted_on_wrong_outcomes_is_not_published(tmp_path, sqlite):
    clinic = Clinic(tmp_path, sqlite)
    clinic.see(newcomers(200, 1, labels=("converter", "stable")))
    clinic.see(newcomers(100, 2))
    result = clinic.refresh(window=200)
    assert result.status == "rejected"
    assert "no better than chance" in result.message
    assert "answers are refuted" in result.message
    assert len(versions(clinic.folder)) == 1


@pytest.mark.slow
def test_a_real_change_is_followed(tmp_path, sqlite):
    clinic = Clinic(tmp_path, sqlite)
    clinic.see(newcomers(300, 1, signal=-1))
    assert clinic.refresh(window=200).status == "published"


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"rule": "dcp", "tune": True},
        {"rule": "r2"},
        {"rule": "certified"},
        {"rule": "nb:cp_pr", "framework": "transductive"},
    ],
)
def test_any_rule_can_be_refreshed(tmp_path, sqlite, settings):
    quick = QUICK_FITS | {"folds": 4 if settings["rule"] == "r2" else 3}
    clinic = Clinic(tmp_path, sqlite, make_records(120, signal=1.5), **settings, **quick)
    clinic.see(newcomers(200, 1, signal=1.5))
    assert clinic.refresh().status == "published"


def test_a_window_too_small_for_the_sensitivity_waits(tmp_path, sqlite):
    clinic = Clinic(tmp_path, sqlite, rule="blend", sensitivity=0.95, **QUICK_FITS)
    clinic.see(newcomers(200, 1))
    result = clinic.refresh(window=40)
    assert result.status == "waiting"
    assert "takes at least 19 'converter' patients" in result.message


@pytest.mark.slow
def test_a_proof_on_voting_pairs_keeps_them_through_a_refresh(tmp_path, sqlite):
    clinic = Clinic(tmp_path, sqlite, make_records(120, signal=1.5), rule="certified", **QUICK_FITS)
    cohort, study = make_cohort(clinic.cohort, rule="certified", **QUICK_FITS)
    save_model(train_model(cohort, study, Workers(1), VOTING_CERTIFIED), clinic.folder)
    clinic.see(newcomers(200, 1, signal=1.5))
    assert clinic.refresh().status == "published"
    assert clinic.current.model.metadata.rule.pairs == VOTING_CERTIFIED.pairs


@pytest.mark.slow
def test_the_check_passes_equals_and_fails_noise_and_silence():
    current = train_inside(make_records(300))
    passed = 0
    for seed in range(1, 21):
        patients, _ = make_cohort(make_records(100, 100 + seed))
        passed += not check_successor(
            current, train_inside(make_records(300, seed)), patients
        ).failures
    assert passed >= 18
    noise = make_records(300)
    noise = [
        p | {"outcome": q["outcome"]}
        for p, q in zip(noise, random.Random(0).sample(noise, 300), strict=True)
    ]
    assert check_successor(current, train_inside(noise), patients).failures
    guards = replace(current.predictor.guards, most_distant=np.zeros(2))
    calibration = replace(current.predictor.calibration, guards=guards)
    silent = replace(current, predictor=replace(current.predictor, calibration=calibration))
    assert check_successor(current, silent, patients).failures == [
        "it gives fewer than half as many right answers"
    ]


def test_a_patient_enters_by_their_first_assessment_as_last_scored_that_day(tmp_path, sqlite):
    clinic, (patient,) = Clinic(tmp_path, sqlite), newcomers(1, 1)
    clinic.see([patient | {"age": 75, "outcome": "converter"}], years_ago=1)
    clinic.see([patient | {"age": age, "outcome": "stable"} for age in (17, 71)], years_ago=5)
    saved = clinic.current
    rows = recorded_rows(saved, saved.model.metadata.study, sqlite, print)
    assert (rows.values[:, 0].tolist(), rows.follow_up.labels(4).tolist()) == ([71], [False])


def test_the_check_takes_each_patients_first_row(tmp_path, sqlite):
    clinic, later = Clinic(tmp_path, sqlite), newcomers(200, 1)
    last_visits = [p | {"age": p["age"] + 3, "outcome": "converter"} for p in later[100:]]
    write_csv(clinic.table, clinic.cohort + later + last_visits)
    assert clinic.refresh().status == "published"


def test_those_who_left_the_window_are_not_new(tmp_path, sqlite):
    clinic = Clinic(tmp_path, sqlite, refresh={"window": 150})
    clinic.see(newcomers(100, 1))
    assert clinic.refresh().status == "published"
    clinic.see(newcomers(1, 2))
    assert clinic.refresh().message.endswith("There are 51.")


@pytest.mark.parametrize("ids", [{}, {"id": None, "drop": "id"}])
def test_a_cohort_saved_by_a_spreadsheet_has_no_new_patients(tmp_path, sqlite, ids):
    cohort = [p | {"age": p["age"] / 7} for p in make_records(200)]
    clinic = Clinic(tmp_path, sqlite, cohort, **ids)
    write_csv(clinic.table, [p | {"id": int(p["id"]), "age": f"{p['age']:.11g}"} for p in cohort])
    assert clinic.refresh().message.endswith("There are 0.")
    assert not clinic.notices


def test_a_table_of_strangers_is_warned_of(tmp_path, sqlite):
    clinic = Clinic(tmp_path, sqlite)
    write_csv(clinic.table, newcomers(50, 0))
    clinic.refresh()
    assert codes(clinic.notices) == ["all_new"]


def test_a_renumbered_cohort_does_not_pass_for_new_patients(tmp_path, sqlite):
    clinic = Clinic(tmp_path, sqlite)
    write_csv(clinic.table, [p | {"id": f"new-{p['id']}"} for p in clinic.cohort])
    clinic.see(newcomers(20, 1))
    assert clinic.refresh().message.endswith("There are 20.")


def test_codes_that_are_reported_the_wrong_way_round_are_not_learnt(tmp_path, sqlite):
    clinic = Clinic(tmp_path, sqlite, make_records(200, labels=("0", "1")))
    clinic.see(newcomers(300, 1, labels=("1", "0")))
    with pytest.raises(DataError, match=r"does not rank the patients of the records .* as '1'"):
        clinic.refresh(window=200)


def test_the_cohort_scored_without_ids_is_not_new(tmp_path, sqlite):
    clinic = Clinic(tmp_path, sqlite)
    clinic.see([p | {"id": None} for p in clinic.cohort])
    assert clinic.refresh().message.endswith("There are 0.")


@pytest.mark.parametrize("ids", [{}, {"id": None, "drop": "id"}])
def test_an_assessment_in_both_table_and_records_enters_once(tmp_path, sqlite, ids):
    clinic, later = Clinic(tmp_path, sqlite, **ids), newcomers(200, 1)
    clinic.see(later[:100])
    assert clinic.refresh().message.startswith("Fitted on 250 rows.")
    clinic.see(later[100:])
    write_csv(clinic.table, clinic.cohort + later)
    assert clinic.refresh().message.startswith("Fitted on 325 rows. On 75 recent")


def test_patients_with_common_values_are_not_taken_for_repeats(tmp_path, sqlite):
    def coarse(patients):
        return [p | {"age": round(p["age"], -1), "tau": p["mmse"] // 9} for p in patients]

    clinic = Clinic(tmp_path, sqlite, coarse(make_records(200)))
    clinic.see(coarse(clinic.cohort[:20] + newcomers(200, 1)))
    assert clinic.refresh().message.startswith("Fitted on 300 rows. On 100 recent")


def test_a_rollback_passes_over_the_version_that_was_rolled_back_from(tmp_path, sqlite):
    clinic = Clinic(tmp_path, sqlite)
    good = clinic.current.version
    for seed in (1, 2):
        train(make_records(200, seed)).save(clinic.folder)
        assert roll_back(clinic.folder, None) == good
    clinic.see(newcomers(200, 3))
    refreshed = clinic.refresh().version
    roll_back(clinic.folder, refreshed)
    assert roll_back(clinic.folder, None) == good != refreshed
