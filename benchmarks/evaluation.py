"""How long ``reticent evaluate`` takes on the simulated 402 by 20, and its main figures."""

import argparse
import csv
import tempfile
from pathlib import Path

from benchmarks.training_time import COHORT, seconds
from reticent.cohort.simulation import simulate_mci
from reticent.model.rules import PAPER_CLASSIFIERS, PAPER_METHODS
from tests.support import write_csv

STUDY = """
description = "Conversion from mild cognitive impairment to Alzheimer's disease within four years."
simulated = true
target = "outcome"
id = "id"
"""


def read(path: Path, *keys: str) -> dict[tuple[str, ...], str]:
    """Return each row's AUC and share answered, as the paper prints them."""
    with path.open(encoding="utf-8") as file:
        return {
            tuple(row[key] for key in keys): f"{float(row['auc'] or 'nan'):.2f} "
            f"({float(row['share']):.0%})"
            for row in csv.DictReader(file)
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="keep the report in this folder")
    with tempfile.TemporaryDirectory() as scratch:
        study, out = Path(scratch) / "study.toml", parser.parse_args().out or Path(scratch)
        study.write_text(STUDY)
        flags = [study, "--data", COHORT, "--out"]
        training = seconds("-m", "reticent", "train", *flags, Path(scratch) / "model")
        print(f"train: {training:.1f} s")
        for options in (["--quick"], []):
            taken = seconds("-m", "reticent", "evaluate", *options, *flags, out)
            print(f"evaluate {' '.join(options)}: {taken:.0f} s, {taken / training:.0f} times that")
        larger = write_csv(Path(scratch) / "larger.csv", simulate_mci(3_000).records)
        flags = [study, "--data", larger, "--quick", "--out", Path(scratch) / "larger"]
        taken = seconds("-m", "reticent", "evaluate", *flags)
        print(f"evaluate --quick, 3,000 patients: {taken:.0f} s, {taken / training:.0f} times that")
        pairs = read(out / "pairs.csv", "classifier", "method", "threshold")
        rules = read(out / "rules.csv", "rule", "threshold")
    print("\nAUC (share answered) at 0.9", *PAPER_METHODS, sep=" | ")
    for name in PAPER_CLASSIFIERS:
        print(name, *(pairs[name, method, "0.9"] for method in PAPER_METHODS), sep=" | ")
    print("\nRule | 0.8 | 0.9 | 0.95")
    for name in ("r1", "r2", "r3", "r4", "calibrated", "blend"):
        print(name, *(rules[name, level] for level in ("0.8", "0.9", "0.95")), sep=" | ")


if __name__ == "__main__":
    main()
