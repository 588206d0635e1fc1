"""How the time and memory of ``reticent train`` and ``reticent predict`` grow with the table.

Rows are a seeded sample of the MIT-BIH beats, and each model is then tested on beats outside it.
Memory is the peak, over samples ten times a second, of all the command's processes added up.
"""

import argparse
import csv
import resource
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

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
PREDICTIONS = (  # rows, format
    (100_000, "csv"),
    (1_000_000, "csv"),
    (1_000_000, "csv.gz"),
    (100_000, "parquet"),
    (1_000_000, "parquet"),
)
PREDICTED_FEATURES, PREDICTING_MODEL_ROWS = 30, 4_000
MOST_TRAINING_SECONDS, MOST_TRAINING_MB, MOST_PREDICTING_MB = 600, 4_000, 500


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.0f} | {self.cpu_seconds:.0f} | {self.megabytes:,.0f}"


def measure(*arguments: object) -> Cost:
    """Run a command of Reticent's to its end."""
    command = [sys.executable, "-m", "reticent", *map(str, arguments)]
    began, before, peak = time.perf_counter(), _cpu_seconds(), 0
    with (
        tempfile.TemporaryFile("w+") as log,
        psutil.Popen(command, stdout=log, stderr=log) as process,
    ):
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.1)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
    return Cost(time.perf_counter() - began, _cpu_seconds() - before, peak / 1e6)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def widened(beats: pd.DataFrame, features: int) -> pd.DataFrame:
    """Add random mixtures of the real features, half noise, until there are this many."""
    real = beats.drop(columns="label").to_numpy()
    real = (real - real.mean(axis=0)) / real.std(axis=0)
    random = np.random.default_rng(0)
    mixed = real @ random.normal(size=(real.shape[1], features - real.shape[1]))
    mixed = mixed / mixed.std(axis=0) + random.normal(size=mixed.shape)
    return beats.join(pd.DataFrame(mixed.round(4), index=beats.index).add_prefix("mixture_"))


def write(table: pd.DataFrame, path: Path) -> Path:
    if path.suffix == ".parquet":
        table.to_parquet(path, index=False)
    else:
        packing = {"method": "gzip", "compresslevel": 1} if path.suffix == ".gz" else None
        table.to_csv(path, index=False, compression=packing)
    return path


def train(table: pd.DataFrame, rule: str, model: Path) -> Cost:
    data = write(table, model.with_suffix(".csv"))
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


def predicting(beats: pd.DataFrame, most_rows: int, folder: Path) -> bool:
    print("| Rows | Format | File MB | Seconds | CPU seconds | Peak MB |\n" + "|---" * 6 + "|")
    table, model, out = widened(beats, PREDICTED_FEATURES), folder / "model", folder / "out.csv"
    train(table.iloc[:PREDICTING_MODEL_ROWS], "blend", model)
    met = True
    for rows, kind in (case for case in PREDICTIONS if case[0] <= most_rows):
        data = write(table.sample(rows, replace=True, random_state=0), folder / f"new.{kind}")
        cost = measure("predict", model, data, "--out", out)
        print(f"| {rows:,} | {kind} | {data.stat().st_size / 1e6:.0f} | {cost} |", flush=True)
        with out.open(encoding="utf-8", newline="") as file:
            answers = sum(1 for _ in csv.reader(file)) - 1
        met &= answers == rows and cost.megabytes < MOST_PREDICTING_MB
    print(f"\nEvery row, in under {MOST_PREDICTING_MB} MB:", "met" if met else "MISSED")
    return met


def inspecting(beats: pd.DataFrame, most_rows: int, folder: Path) -> bool:
    rows = min(most_rows, 100_000)
    data = write(widened(beats, 49).iloc[:rows], folder / "wide.csv")
    cost = measure("inspect", data, "--target", "label")
    began = time.perf_counter()
    with data.open(newline="") as file:
        cells = [list(map(float, row)) for row in islice(csv.reader(file), 1, None)]
    plain = time.perf_counter() - began
    print(
        f"\ninspect on {len(cells):,} rows by 50: {cost.seconds:.1f} s and {cost.megabytes:,.0f} "
        f"MB, which is {cost.seconds / plain:.1f} times a plain read of its numbers"
    )
    return len(cells) == rows


def main() -> int:
    parts = {"train": training, "predict": predicting, "inspect": inspecting}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--most-rows", type=int, default=sys.maxsize, help="skip larger tables")
    options = parser.parse_args()
    beats = pd.read_csv(MITBIH.data).drop(columns=list(MITBIH.drop)).sample(frac=1, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        chosen = [part for name, part in parts.items() if options.only in (None, name)]
        met = [part(beats, options.most_rows, Path(folder)) for part in chosen]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
