"""The time and memory of ``reticent charts cohort`` and ``reticent charts score``.

python -m benchmarks.exports

Each runs on a simulated export with a hundred Observations for each patient, and on one a tenth of
the size. Memory is the peak of all the command's processes added up.
"""

import argparse
import sys
import tempfile
from datetime import date
from pathlib import Path

from benchmarks.cost import Cost, measure
from tests.simulations.exports import STUDY, Population, simulate

DAY = date(2018, 1, 1)  # when everyone has come, and most are still eligible
OBSERVATIONS_EACH, TRAINING_PATIENTS, JOBS = 100, 500, 2
MOST_SECONDS, MOST_MB, MOST_GROWTH = 120, 1_000, 12
MAPPED_AT_A_VISIT, YEARS_FOLLOWED = 1.85, 3.0


def population(patients: int, unmapped: int) -> Population:
    """They come as often as gives each about a hundred Observations."""
    visits = OBSERVATIONS_EACH / (MAPPED_AT_A_VISIT + unmapped)
    return simulate(patients, 1, unmapped=unmapped, visits_a_year=visits / YEARS_FOLLOWED)


def train(study: Path, folder: Path) -> Path:
    export = simulate(TRAINING_PATIENTS).write_export(folder / "export")
    measure("charts", "cohort", study, export, "--out", folder / "cohort.csv")
    measure("train", folder / "cohort.toml", "--out", folder / "dementia")
    return folder / "dementia"


def run(people: Population, study: Path, model: Path, folder: Path) -> dict[str, Cost]:
    export, table = people.write_export(folder / "export", DAY), folder / "cohort.csv"
    assessments, jobs = folder / "RiskAssessment.ndjson", ("--jobs", JOBS)
    score = "charts", "score", model, export, "--records", folder / "records.db", *jobs
    commands = {
        "cohort": (("charts", "cohort", study, export, *jobs), table),
        "score": (score, assessments),
        "score again": (score, assessments),
    }
    charts = (person.resources(DAY, people.unmapped) for person in people.people)
    observations = sum(r["resourceType"] == "Observation" for chart in charts for r in chart)
    costs = {}
    for name, (command, out) in commands.items():
        costs[name] = measure(*command, "--out", out)
        with out.open("rb") as file:
            lines = sum(1 for _ in file)
        sizes = f"{len(people.people):,} | {observations:,} | {lines:,}"
        print(f"| {name} | {sizes} | {costs[name]} |", flush=True)
    return costs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=10_000)
    parser.add_argument(
        "--unmapped", type=int, default=6, help="results of each visit that the study does not read"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (study := folder / "study.toml").write_text(STUDY, encoding="utf-8")
        model = train(study, folder / "training")
        print("| Command | Patients | Observations | Lines out | Seconds | CPU seconds | Peak MB |")
        print("|---" * 7 + "|")
        small, large = (
            run(population(size, given.unmapped), study, model, folder / str(size))
            for size in (given.patients // 10, given.patients)
        )
    met = True
    for name, cost in large.items():
        growth = cost.seconds / small[name].seconds
        print(
            f"{name}: ten times the size took {growth:.1f} times as long, "
            f"{cost.cpu_seconds / small[name].cpu_seconds:.1f} times the CPU time and "
            f"{cost.megabytes / small[name].megabytes:.1f} times the memory."
        )
        met &= cost.seconds < MOST_SECONDS and cost.megabytes < MOST_MB and growth < MOST_GROWTH
    print(f"Under {MOST_SECONDS} s and {MOST_MB:,} MB, in proportion:", "met" if met else "MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
