"""How long ``reticent train`` takes on 402 patients by 20 features, from start to exit."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

COHORT = Path(__file__).parents[1] / "examples" / "simulated-cohort.csv"


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    baseline = seconds("-c", "import sklearn.ensemble")
    print(f"Starting Python and importing scikit-learn: {baseline:.1f} s")
    with tempfile.TemporaryDirectory() as folder:
        for rule in ("blend", "calibrated", "r1", "r2"):
            flags = ["--target", "outcome", "--id", "id", "--rule", rule, "--out", folder]
            taken = seconds("-m", "reticent", "train", COHORT, *flags)
            print(f"{rule}: {taken:.1f} s, {taken / baseline:.1f} times that")


if __name__ == "__main__":
    main()
