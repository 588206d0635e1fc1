"""How another site's patients differ from those whom a model learnt from, in plain words."""

import numpy as np

from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.errors import listed, quoted
from reticent.evaluation.measures.risks import RiskAssessment

_FAR = 1.0  # in the training patients' standard deviations; case mix alone seldom moves a mean so
_MOST_NAMED = 5


def feature_shifts(encoder: Encoder, site: Cohort) -> list[str]:
    """Name the features that are empty there, or whose mean has moved far beyond chance."""
    names = [column.name for column in site.columns]
    empty = np.flatnonzero(np.isnan(site.values).all(axis=0) & encoder.used)
    found = (
        [f"No patient has a value for {listed([names[i] for i in empty])}."] if len(empty) else []
    )
    means = encoder.encode(site.values)[0].mean(axis=0).tolist()
    far = _FAR + 3 / np.sqrt(site.patient_count)
    moved = {
        source: mean
        for source, mean in sorted(
            zip(encoder.sources[encoder.varies].tolist(), means, strict=False),
            key=lambda shift: -abs(shift[1]),
        )
        if abs(mean) > far and site.columns[source].type == "numeric" and source not in empty
    }
    if moved:
        shifts = [
            f"{quoted(names[source])} {abs(mean):,.1f} {'higher' if mean > 0 else 'lower'}"
            for source, mean in moved.items()
        ]
        more = f", and {len(shifts) - _MOST_NAMED} more" if len(shifts) > _MOST_NAMED else ""
        found.append(
            "Means lie far from the training patients', in standard deviations: "
            f"{', '.join(shifts[:_MOST_NAMED])}{more}. Check the units and the codes for missing "
            "values."
        )
    return found


def site_remarks(risks: RiskAssessment | None, encoder: Encoder, site: Cohort) -> list[str]:
    """Say how these patients differ, where that may be a fault in the data."""
    found = []
    if risks and risks.judged.auc and risks.judged.auc.against(0.5) == "refuted":
        found.append(f"The risks rank these patients backwards. {reversed_classes(site)}")
    found += feature_shifts(encoder, site)
    return found + [
        f"No patient is {quoted(name)}, so that answer can only be wrong and the other only right."
        for name, rows in site.class_rows.items()
        if not rows
    ]


def reversed_classes(site: Cohort) -> str:
    return (
        f"Check that the table codes {quoted(site.outcome.positive)} as the training table did, "
        "and that its scores run the same way. Another code for that class is named with "
        "--positive."
    )
