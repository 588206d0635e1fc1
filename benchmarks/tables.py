"""The time and memory of ``reticent inspect`` and ``reticent predict`` on large simulated tables.

python -m benchmarks.tables [--beside FOLDER] [--scale SHARE] [--rounds N]

With --beside, the checkout in that folder trains the model, so that both can read it. The two then
take turns, and must give the same answers. Each figure is the median of the rounds.
"""

import argparse
import csv
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.beside import Figures, checkouts, print_figures, using
from benchmarks.cost import measure

INSPECTED, PREDICTED = (100_000, 50), (500_000, 30)  # rows, features
TRAINING_ROWS = 1_000
GAPS = 0.1  # of the patients, who each lack one result


def simulated(rows: int, features: int, seed: int) -> pd.DataFrame:
    """Related tests, a third of them skewed, a site, and an outcome that is not linear in them."""
    random, tests = np.random.default_rng(seed), features - 1
    causes = random.normal(size=(rows, 4))
    values = causes @ np.random.default_rng(0).normal(size=(4, tests))
    values = values / 2 + random.normal(size=values.shape)
    log_odds = 2 * causes[:, 0] + 2 * causes[:, 1] * causes[:, 2] + np.abs(values[:, 0]) - 1
    values[:, ::3] = np.exp(values[:, ::3] / 2)
    lacking = np.flatnonzero(random.random(rows) < GAPS)
    values[lacking, random.integers(tests, size=len(lacking))] = np.nan
    table = pd.DataFrame((150 + 10 * values).round(2)).add_prefix("test_")
    table.insert(0, "id", [f"p{number}" for number in range(rows)])
    table["site"] = random.choice(["north", "south", "east"], rows)
    table["outcome"] = np.where(random.logistic(size=rows) < log_odds, "ill", "well")
    return table


def differences(theirs: Path, ours: Path) -> Iterator[str]:
    """Compare two files of predictions, in the columns that both have."""
    with theirs.open(encoding="utf-8") as first, ours.open(encoding="utf-8") as second:
        for then, now in zip_longest(csv.DictReader(first), csv.DictReader(second)):
            if then is None or now is None:
                yield "the number of rows"
                return
            for name, cell in then.items():
                if cell != now[name]:
                    yield f"{name} of {then['id']}: {cell!r} and {now[name]!r}"


def run(codes: list[Path], scale: float, rounds: int, folder: Path) -> bool:
    wide, new, old, model = (folder / name for name in ("wide.csv", "new.csv", "old.csv", "model"))
    inspected, predicted = round(INSPECTED[0] * scale), round(PREDICTED[0] * scale)
    simulated(inspected, INSPECTED[1], 1).to_csv(wide, index=False)
    simulated(predicted, PREDICTED[1], 2).drop(columns="outcome").to_csv(new, index=False)
    simulated(TRAINING_ROWS, PREDICTED[1], 3).to_csv(old, index=False)
    study = "--target", "outcome", "--positive", "ill", "--id", "id"
    with using(codes[0]):
        measure("train", old, *study, "--out", model)
    samples = [defaultdict(list) for _ in codes]
    printed, written = [""] * len(codes), [folder / f"{n}.csv" for n in range(len(codes))]
    for _ in range(rounds):
        for n, code in enumerate(codes):
            with using(code):
                inspecting = measure("inspect", wide, *study)
                predicting = measure("predict", model, new, "--out", written[n])
            printed[n] = inspecting.printed
            for title, cost in (
                (f"`inspect`, {inspected:,} by {INSPECTED[1]}", inspecting),
                (f"`predict`, {predicted:,} by {PREDICTED[1]}", predicting),
            ):
                samples[n][f"{title}, in seconds"].append(cost.seconds)
                samples[n][f"{title}, in CPU seconds"].append(cost.cpu_seconds)
                samples[n][f"{title}, in MB"].append(cost.megabytes)
    found: list[Figures] = [{title: median(s) for title, s in each.items()} for each in samples]
    print_figures(found)
    with written[-1].open(encoding="utf-8") as file:
        complete = sum(1 for _ in csv.DictReader(file)) == predicted
    print("\n`predict` has a row for every patient:", "yes" if complete else "NO")
    if len(codes) == 1:
        return complete
    lines = zip_longest(*map(str.splitlines, printed))
    first = {
        "inspect": next((pair for pair in lines if pair[0] != pair[1]), None),
        "predict": next(differences(*written), None),
    }
    for name, difference in first.items():
        print(f"`{name}` gives the same answers:", f"NO, {difference}" if difference else "yes")
    return complete and not any(first.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, metavar="FOLDER")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the numbers of rows")
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return 0 if run(checkouts(flags.beside), flags.scale, flags.rounds, Path(folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
