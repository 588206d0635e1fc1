"""How another site's patients differ from those whom a model learnt from, in plain words."""

from collections.abc import Iterable

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.errors import listed, quoted

_FAR = 1.0  # in the training patients' standard deviations; case mix alone seldom moves a mean so
_MOST_NAMED = 5
_CHANCE_MATCHES = 0.01


def feature_shifts(encoder: Encoder, site: Cohort) -> list[str]:
    """Name the features that are empty there, or whose mean has moved far beyond chance."""
    names = [column.name for column in site.columns]
    empty = np.flatnonzero(np.isnan(site.values).all(axis=0) & encoder.used)
    found = [f"No patient has a value for {listed([names[i] for i in empty])}."] * bool(len(empty))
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


def shared_rows(home: Cohort, site: Cohort) -> list[str]:
    """Say if the site repeats training rows, where those are too varied to match by chance."""
    known = set(_keys(home.values))
    repeats = sum(key in known for key in _keys(site.values)) / len(site.labels)
    by_chance = 1 - len(known) / len(home.labels)
    if repeats <= 5 * max(by_chance, _CHANCE_MATCHES):
        return []
    return [
        f"{repeats:.0%} of its rows are exact copies of training rows. If they are the same "
        "patients, this is no external validation."
    ]


def _keys(values: Floats) -> Iterable[tuple[float, ...]]:
    return map(tuple, np.nan_to_num(values, nan=np.inf).tolist())
