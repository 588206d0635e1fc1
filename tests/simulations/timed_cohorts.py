"""Real cohorts with follow-up: two from the public folder, and those that PyPI packages ship."""

from typing import NamedTuple

import pandas as pd

from tests.simulations.cohorts import DATA


class Timed(NamedTuple):
    table: pd.DataFrame
    """With the columns ``time``, in years, and ``status``: 0 censored, 1 event, 2 competing."""
    horizons: tuple[float, ...]

    @property
    def study(self):
        settings = {"target": "status", "positive": 1, "follow_up": "time", "time_unit": "years"}
        competing = [2] if (self.table["status"] == 2).any() else []
        return settings | {"competing": competing, "horizon": self.horizons}


def _timed(table, time, status, per_year, horizons, drop=()):
    features = table.drop(columns=[time, status, *drop])
    ending = {"time": table[time] / per_year, "status": table[status].astype(int)}
    return Timed(features.assign(**ending), horizons)


def timed_cohorts():
    from lifelines import datasets as lifelines
    from sksurv import datasets as sksurv

    def shipped(load, per_year, horizons, drop=()):
        features, outcome = load()
        status, time = outcome.dtype.names
        table = features.assign(**{status: outcome[status], time: outcome[time]})
        return _timed(table, time, status, per_year, horizons, drop)

    pbc = pd.read_csv(DATA / "pbcseq.csv").query("day == 0")
    pbc["status"] = pbc["status"].map({0: 0, 1: 2, 2: 1})  # a transplant competes with death
    lung = lifelines.load_lung()
    return {
        "paquid": _timed(pd.read_csv(DATA / "paquid_survival.csv"), "time", "status", 1, (5, 10)),
        "pbc": _timed(pbc, "futime", "status", 365.25, (5, 10), ["id", "day"]),
        "gbsg2": shipped(sksurv.load_gbsg2, 365.25, (2, 5)),
        "whas500": shipped(sksurv.load_whas500, 365.25, (1, 3)),
        "veterans": shipped(sksurv.load_veterans_lung_cancer, 365.25, (0.25, 0.5)),
        "actg320": shipped(sksurv.load_aids, 365.25, (0.5, 0.75)),
        "flchain": shipped(sksurv.load_flchain, 365.25, (5, 10), ["chapter"]),  # cause of death
        "gse7390": shipped(sksurv.load_breast_cancer, 365.25, (5, 10)),
        "lung": _timed(lung, "time", "status", 365.25, (0.5, 1), ["inst"]),
    }
