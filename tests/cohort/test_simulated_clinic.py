import pandas as pd
import pytest

from reticent.cohort.assembly import cohort_from_table
from reticent.cohort.simulated_clinic import CLINIC_STUDY, simulate_clinic
from reticent.cohort.simulation import MCI_STUDY
from reticent.tables import table_from_records


@pytest.fixture(scope="module")
def records():
    return simulate_clinic()


@pytest.fixture(scope="module")
def rows(records):
    rows = pd.DataFrame(records)
    rows["years"] = (pd.to_datetime(rows.date) - pd.Timestamp("2012")).dt.days / 365.25
    return rows


def test_patients_come_every_year_until_dementia_death_or_leaving(rows):
    last = ~rows.id.duplicated(keep="last")
    assert set(rows.diagnosis[~last]) == {"MCI"}
    assert set(rows.diagnosis[last]) == {"MCI", "dementia", "death"}
    gaps, died = rows.groupby("id").years.diff(), rows.diagnosis == "death"
    assert gaps[~died].dropna().between(0.79, 1.21).all()
    assert gaps[died].between(0, 1.21, inclusive="right").all()
    assert rows[died].mmse.isna().all()


def test_a_fall_in_the_mmse_foretells_dementia_among_those_with_one_score(rows):
    patients = rows.groupby("id")
    fall, converts = -patients.mmse.diff(), patients.diagnosis.transform("last") == "dementia"
    alike = (rows.diagnosis == "MCI") & rows.mmse.between(24, 26)
    assert converts[alike & (fall >= 2)].mean() > converts[alike & (fall <= 0)].mean() + 0.4


def test_its_study_reads_the_classes_and_features_of_the_plain_simulation(records):
    cohort = cohort_from_table(table_from_records(records), CLINIC_STUDY)
    assert cohort.classes == ("sMCI", "cMCI")
    assert cohort.horizons == (4, 2, 3, 5)
    assert {column.name for column in cohort.columns} == set(MCI_STUDY.features)
    assert len(cohort.values) == sum(row["diagnosis"] == "MCI" for row in records)
