"""What monitoring makes of simulated charts that are opened only for the ill, beside the truth.

python -m benchmarks.chart_outcomes [--patients N]
"""

import argparse
import tempfile
from pathlib import Path

from reticent.persistence.storage import load_model
from reticent.records.db.store import Store
from tests.simulations.endings import Site, monitored
from tests.support import QUICK_FITS, make_records, train

SITES = {
    "Diagnosis": Site(False),
    "Diagnosis, 10% a year lost": Site(False, loss=0.1),
    "Death, deaths_complete": Site(True, True),
    "Death, deaths_complete, 10% a year lost": Site(True, True, loss=0.1),
    "Death": Site(True),
    "Death, 10% a year lost": Site(True, loss=0.1),
    "Death, 10% a year lost and not heard of": Site(True, loss=0.1, heard=0),
    "Diagnosis, visits at random": Site(False, regular=False),
    "Diagnosis, visits at random, exported today": Site(False, regular=False, export_age=0),
    "Death, visits at random": Site(True, regular=False),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=4000)
    count = parser.parse_args().patients
    print("| Site | True | Every chart | Every death up to the export | Monitoring |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train(make_records(300), horizon=5, **QUICK_FITS).save(folder / "m")
        saved = load_model(folder / "m")
        for n, (title, site) in enumerate(SITES.items()):
            with Store(folder / f"{n}.db") as store, Store(folder / f"{n}-plain.db") as other:
                found = monitored(store, saved, site, count)
                plain = monitored(other, saved, site, count, every_death=True)
            shares = found.true, plain.with_hooks, plain.monitored, found.monitored
            print(f"| {title} |", *(f"{share:.1%} |" for share in shares), flush=True)


if __name__ == "__main__":
    main()
