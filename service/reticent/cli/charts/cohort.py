"""``reticent charts cohort``."""

from pathlib import Path
from typing import Annotated

import typer

from reticent.cli.charts.group import ExportFolder, charts
from reticent.cli.console import print_table, warn
from reticent.cli.options import Jobs
from reticent.schemas.charts import ChartCohort
from reticent.text import counted, visible


@charts.command()
def cohort(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="With [features] and [fhir].")],
    export: ExportFolder,
    out: Annotated[
        Path, typer.Option(metavar="FILE.csv", help="The table. Two more files go beside it.")
    ],
    horizon: Annotated[
        list[float] | None,
        typer.Option(
            metavar="YEARS",
            help="May be repeated. [default: the study's, or one that suits the follow-up]",
        ),
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Turn an export into a table of visits, and a study that trains on it."""
    from reticent.ehr.bulk.cohort import write_cohort

    made = write_cohort(study, export, out, horizon or None, jobs)
    _print_counts(made)
    warn(made.warnings)
    files = [visible(str(path)) for path in (made.table, made.history, made.study) if path]
    print(f"Wrote {', '.join(files[:-1])} and {files[-1]}.")
    if made.study and made.rows:
        print(f"Train with: reticent train {files[-1]} --out models/NAME")


def _print_counts(made: ChartCohort) -> None:
    counts = [(f"Left out: {each.reason}", each.patients, each.days) for each in made.left_out]
    counts.append(("In the cohort", made.patients, made.rows))
    counts.insert(0, ("In the export", sum(c[1] for c in counts), sum(c[2] for c in counts)))
    rows = [[visible(name), f"{patients:,}", f"{days:,}"] for name, patients, days in counts]
    print_table([["", "Patients", "Days"], *rows], left=1)
    print()
    if made.rows and made.study:
        event, competing, last = made.statuses.values()
        print(
            f"Follow-up ended with the event for {counted(event, 'patient')}, with a competing "
            f"event for {competing:,}, and at a last contact for {last:,}.\n"
        )
    if made.gaps:
        gaps = [[visible(name), f"{share:.1%}"] for name, share in made.gaps.items()]
        print_table([["Feature", "Gaps"], *gaps], left=1)
        print(flush=True)
