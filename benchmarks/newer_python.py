"""Train on this Python, and compare the answers on another, with its own newest libraries.

micromamba create -y -p /tmp/newest -c conda-forge python
python -m benchmarks.newer_python /tmp/newest/bin/python
"""

import argparse
import csv
import io
import sys
import tempfile
from pathlib import Path

from benchmarks.installation import STUDY, Installation, clone, passed, require

_TOLERANCE = 1e-9
_NUMBERS = ("uncertainty_estimate", "risk", "risk_low", "risk_high")
_MODELS = {
    "default": (),
    "r1": ("--rule", "r1"),
    "transductive": ("--rule", "r4", "--framework", "transductive"),
}
_PATIENTS = "simulated-cohort.csv"


def answers(installed: Installation, model: Path) -> list[dict[str, str]]:
    table, _ = installed.reticent("predict", model, _PATIENTS, "--threshold", 0.8)
    return list(csv.DictReader(io.StringIO(table)))


def compare(name: str, before: list[dict[str, str]], after: list[dict[str, str]]) -> None:
    gap = 0.0
    for old, new in zip(before, after, strict=True):
        for column in old:
            if column in _NUMBERS and old[column] and new[column]:
                gap = max(gap, abs(float(old[column]) - float(new[column])))
            else:
                require(old[column] == new[column], f"{name}: {old} became {new}")
    answered = sum(not row["reason"] for row in before)
    require(answered, f"{name} answers nobody, which shows nothing")
    require(gap <= _TOLERANCE, f"{name}: numbers differ by {gap:.1e}")
    passed(f"{name}: {len(before)} patients alike, {answered} answered, numbers within {gap:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path)
    other = parser.parse_args().python
    with tempfile.TemporaryDirectory(prefix="reticent-pythons-") as scratch:
        folder = Path(scratch)
        url = f"git+{clone(folder).as_uri()}"
        old = Installation.with_uv(folder / "old", sys.executable, url)
        new = Installation.with_pip(folder / "new", other, url)
        for installed in (old, new):
            passed(installed.versions("scikit-learn", "numpy", "scipy"))
        for name, flags in _MODELS.items():
            model = old.folder / "models" / name
            old.reticent("train", STUDY, *flags, "--out", model)
            compare(name, answers(old, model), answers(new, model))
            new.reticent("train", STUDY, *flags, "--out", old.folder / "models" / f"new-{name}")
        with new.serving("serve", "--models", old.folder / "models") as http:
            ready = http.get("/health/ready").json()
        require(ready["models"] == 2 * len(_MODELS), f"not all are served: {ready}")
        passed("the other Python trains all three too, and serves them beside this one's")
        new.check_demo()
        new.check_report()


if __name__ == "__main__":
    main()
