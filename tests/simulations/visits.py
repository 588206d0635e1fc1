"""Simulated patients who come every year, and whose true risks are known.

They differ much in their usual score, so one visit says little about who is declining.
"""

from datetime import date, timedelta

import numpy as np

STUDY = {
    "id": "id",
    "visits": {
        "window": 3,
        "time": "date",
        "unit": "dates",
        "take": "all",
        "diagnosis": "dx",
        "eligible": "MCI",
        "onset": "dementia",
    },
    "features": {
        "age": {"min": 40, "max": 120, "unit": "years"},
        "mmse": {"min": 0, "max": 30, "unit": "points", "description": "MMSE"},
        "fluency": {"min": 0, "max": 60, "unit": "words"},
        "sex": {},
    },
}


def visit_records(patients=400, seed=0, *, foretells=True, accumulates=False, most_visits=8):
    """Return a row for each visit. Unless decline ``foretells`` onset, history adds nothing.

    If it ``accumulates``, the hazard also grows with how far the score has fallen.
    """
    random, records = np.random.default_rng(seed), []
    for patient in range(patients):
        age, usual, sex = random.uniform(62, 82), random.normal(25, 2.2), random.choice(["f", "m"])
        fluency, decline = random.normal(20, 5), random.exponential(0.7)
        start, year = date(2008, 1, 1) + timedelta(days=int(random.integers(1800))), 0.0
        diagnosis = "MCI"
        for visit in range(most_visits):
            if foretells:
                mmse = usual - decline * year + random.normal(0, 0.7)
                effect = decline * (0.8 + 0.4 * year) if accumulates else 1.7 * min(decline, 2.2)
                hazard = 0.025 * np.exp(effect + 0.04 * (age + year - 72))
            else:
                mmse = usual = 25 + 0.7 * (usual - 25) + random.normal(0, 1.6)
                hazard = 0.09 * np.exp(-0.35 * (np.round(mmse) - 25) + 0.04 * (age + year - 72))
            records.append(
                {
                    "id": f"p{patient:05d}",
                    "date": (start + timedelta(days=round(year * 365.25))).isoformat(),
                    "age": round(age + year, 1),
                    "mmse": int(np.clip(np.round(mmse), 0, 30)),
                    "fluency": int(np.clip(np.round(fluency + random.normal(0, 2)), 0, 60)),
                    "sex": str(sex),
                    "dx": diagnosis,
                }
            )
            if diagnosis != "MCI" or random.random() < 0.06:
                break
            following = visit + 1 + random.uniform(-0.1, 0.1)
            if random.exponential(1 / hazard) < following - year:
                diagnosis = "dementia"
            year = following
    return records
