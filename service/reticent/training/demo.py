"""The demonstration models."""

from collections.abc import Iterator

from reticent.cohort.assembly import cohort_from_table
from reticent.cohort.cohort import Cohort
from reticent.cohort.simulated_clinic import CLINIC_STUDY, simulate_clinic
from reticent.cohort.simulated_differential import DIFFERENTIAL_STUDY, simulate_differential
from reticent.cohort.simulation import DEMO_FITS
from reticent.schemas.features import Feature
from reticent.study.schema import Study
from reticent.tables import table_from_records


def demo_cohorts() -> Iterator[tuple[str, Cohort, Study]]:
    """Yield the name, cohort and study of each demonstration model."""
    from sklearn.datasets import load_breast_cancer

    table = table_from_records(simulate_clinic())
    yield "mci", cohort_from_table(table, CLINIC_STUDY), CLINIC_STUDY

    table = table_from_records(simulate_differential())
    yield "differential", cohort_from_table(table, DIFFERENTIAL_STUDY), DIFFERENTIAL_STUDY

    data = load_breast_cancer()
    names = [name.replace(" ", "_") for name in data.feature_names]
    study = Study(
        description="Whether a breast mass is malignant, from cell nuclei in a fine-needle "
        "aspirate. Real data: Wolberg, Street and Mangasarian's Wisconsin Diagnostic set, as "
        "shipped with scikit-learn. For demonstration only.",
        target="diagnosis",
        positive="malignant",
        features={name: Feature(min=0) for name in names},
        **DEMO_FITS,
    )
    records = [
        dict(zip(names, row, strict=True), diagnosis=str(data.target_names[label]))
        for row, label in zip(data.data.tolist(), data.target, strict=True)
    ]
    yield "breast-cancer", cohort_from_table(table_from_records(records), study), study
