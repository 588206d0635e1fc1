"""How the time and memory of ``reticent train`` grow with the table.

Rows are a seeded sample of the MIT-BIH beats, and each model is then tested on beats outside it.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cost import Cost, measure
from reticent.persistence.storage import load_model
from tests.simulations.cohorts import MITBIH

TESTED = 9_000
THRESHOLD = 0.9
TRAININGS = (  # rows, features, rule
    (400, 17, "blend"),
    (4_000, 17, "blend"),
    (40_000, 17, "blend"),
    (100_000, 17, "blend"),
    (400, 500, "blend"),
    (4_000, 500, "blend"),
    (4_000, 17, "r1"),
)
MOST_TRAINING_SECONDS, MOST_TRAINING_MB = 600, 4_000


def widened(beats: pd.DataFrame, features: int) -> pd.DataFrame:
    """Add random mixtures of the real features, half noise, until there are this many."""
    real = beats.drop(columns="label").to_numpy()
    real = (real - real.mean(axis=0)) / real.std(axis=0)
    random = np.random.default_rng(0)
    mixed = real @ random.normal(size=(real.shape[1], features - real.shape[1]))
    mixed = mixed / mixed.std(axis=0) + random.normal(size=mixed.shape)
    return beats.join(pd.DataFrame(mixed.round(4), index=beats.index).add_prefix("mixture_"))


def train(table: pd.DataFrame, rule: str, model: Path) -> Cost:
    table.to_csv(data := model.with_suffix(".csv"), index=False)
    return measure("train", data, "--target", "label", "--rule", rule, "--out", model)


def describe(folder: Path, unseen: pd.DataFrame) -> str:
    """Return a saved model's size, its time to load and to score, and how it does on new beats."""
    began = time.process_time()
    saved = load_model(folder)
    loading, model = time.process_time() - began, saved.model
    size = sum(file.stat().st_size for file in (folder / saved.version).iterdir())
    values = unseen[[column.name for column in model.metadata.columns]].to_numpy()
    began = time.process_time()
    for row in range(200):
        model.predict(values[[row]], [""])
    scoring = (time.process_time() - began) / 200
    predictions = model.predict(values, [""] * len(values), THRESHOLD)
    calls = np.array([prediction.predicted_class for prediction in predictions])
    truth = unseen["label"].astype(str).to_numpy()
    right = " / ".join(f"{np.mean(truth[calls == c] == c):.3f}" for c in model.metadata.classes)
    share = np.isin(calls, model.metadata.classes).mean()
    return f"{size / 1e6:.1f} | {loading:.2f} | {1000 * scoring:.1f} | {share:.0%} | {right}"


def training(beats: pd.DataFrame, most_rows: int, folder: Path) -> bool:
    print(
        "| Rows | Features | Rule | Seconds | CPU seconds | Peak MB | Saved MB | Load, s "
        f"| One patient, ms | Answered at {THRESHOLD} | Right, by class |\n" + "|---" * 11 + "|"
    )
    met = True
    for rows, features, rule in (case for case in TRAININGS if case[0] <= most_rows):
        table = widened(beats.iloc[: TESTED + rows], features)
        model = folder / f"{rule}-{rows}-{features}"
        cost = train(table.iloc[TESTED:], rule, model)
        found = describe(model, table.iloc[:TESTED])
        print(f"| {rows:,} | {features} | `{rule}` | {cost} | {found} |", flush=True)
        met &= cost.cpu_seconds < MOST_TRAINING_SECONDS and cost.megabytes < MOST_TRAINING_MB
    print(
        f"\nUnder {MOST_TRAINING_SECONDS} CPU seconds and {MOST_TRAINING_MB:,} MB:",
        "met\n" if met else "MISSED\n",
    )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most-rows", type=int, default=sys.maxsize, help="skip larger tables")
    options = parser.parse_args()
    beats = pd.read_csv(MITBIH.data).drop(columns=list(MITBIH.drop)).sample(frac=1, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        return 0 if training(beats, options.most_rows, Path(folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
