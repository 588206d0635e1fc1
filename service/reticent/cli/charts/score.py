"""``reticent charts score``."""

from pathlib import Path
from typing import Annotated

import typer

from reticent.cli.charts.group import ExportFolder, charts
from reticent.cli.console import print_table, warn
from reticent.cli.options import Jobs, ModelFolder, Moment, Records
from reticent.cli.records import operator
from reticent.records import DEFAULT_RECORDS
from reticent.schemas.charts import Scoring
from reticent.text import visible


@charts.command()
def score(
    folder: ModelFolder,
    export: ExportFolder,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.ndjson", help="For every eligible patient's RiskAssessment."),
    ] = None,
    records: Records = None,
    at: Moment = None,
    jobs: Jobs = None,
) -> None:
    """Score each eligible patient whose chart has changed, and record everyone's outcome."""
    from reticent.ehr.bulk.scoring import score_charts

    records, caller = records or DEFAULT_RECORDS, operator().name
    done = score_charts(folder, export, records=records, out=out, at=at, caller=caller, jobs=jobs)
    _print_counts(done)
    if out:
        print(f"Wrote {done.scored.total() + done.unchanged:,} RiskAssessments to {out}.")
    warn(done.warnings)


def _print_counts(done: Scoring) -> None:
    print(f"Read as of {done.at:%Y-%m-%d %H:%M} UTC, for {done.model}, version {done.version}.\n")
    counts = [
        ("Patients", done.patients),
        ("Scored", done.scored.total()),
        *((f"  {visible(answer)}", count) for answer, count in sorted(done.scored.items())),
        ("Unchanged", done.unchanged),
        ("Assessed since the export", done.assessed_since),
        ("Declined", done.declined.total()),
        *((f"  {reason}", count) for reason, count in sorted(done.declined.items())),
        ("Outcomes", done.outcomes.total()),
        *((f"  {status}", count) for status, count in sorted(done.outcomes.items())),
    ]
    print_table([[name, f"{count:,}"] for name, count in counts], left=1)
    print()
    if done.counted_until:
        print(f"Monitoring counts the charts' outcomes up to {done.counted_until}.")
