"""The group that the commands on an export join, and the argument that they share."""

from pathlib import Path
from typing import Annotated

import typer

charts = typer.Typer(
    name="charts", help="Work on every chart of a FHIR Bulk Data export.", no_args_is_help=True
)

ExportFolder = Annotated[
    Path, typer.Argument(metavar="EXPORT", help="A folder of *.ndjson files, gzipped or not.")
]
