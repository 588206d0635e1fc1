"""``reticent evaluate`` and ``reticent validate``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from reticent.cli import options
from reticent.cli.console import print_flow, progress_bar, say, warn
from reticent.evaluation import report
from reticent.evaluation.findings import Findings
from reticent.evaluation.runs import Design, plan_evaluation, validate_model
from reticent.persistence.storage import load_model
from reticent.study.keywords import ValidationSettings
from reticent.text import visible
from reticent.training.parallel import Workers
from reticent.wording.notices.model_notices import SIMULATED

_design = partial(typer.Option, rich_help_panel="Further validation")
_OUT = typer.Option(metavar="DIR", help="The folder for report.html and the CSV tables.")


@options.study_flags(options.keys_of(*options.TRAINING))
def evaluate(
    source: options.Source,
    out: Annotated[Path, _OUT],
    external: Annotated[
        Path | None, _design(metavar="FILE", help="A second cohort to test every rule on.")
    ] = None,
    by_site: Annotated[
        str | None, _design(metavar="COL", help="Leave out each site of this column in turn.")
    ] = None,
    by_time: Annotated[
        str | None,
        _design(metavar="COL", help="Train on the past and test on the later, by dates or years."),
    ] = None,
    test_from: Annotated[
        str | None,
        _design(metavar="DATE|YEAR", help="Where --by-time splits. [default: at the last third]"),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="One inner repeat, not ten.")] = False,
    jobs: options.Jobs = None,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", envvar="RETICENT_SCHEDULER", help="Fit on this Dask cluster."
        ),
    ] = None,
    **settings: Any,
) -> None:
    """Compare every rule in nested validation, and report which to use."""
    design = Design(external, by_site, by_time, test_from, quick)
    plan = plan_evaluation(source, settings, design)
    report.check_folder(out, [plan.study.data, external])
    with progress_bar("Validating") as progress:
        findings = plan.run(Workers(jobs, progress, scheduler))
    _report(findings, out)


@options.study_flags(
    ValidationSettings.__annotations__,
    positive=options.SITE_POSITIVE,
    horizon=options.MODEL_HORIZON,
    threshold=options.MODEL_THRESHOLD,
)
def validate(
    model_path: options.SavedModel,
    table: Annotated[
        Path, typer.Argument(metavar="DATA", help="A table of other patients, with outcomes.")
    ],
    out: Annotated[Path | None, _OUT] = None,
    ignore_include: options.IgnoreInclude = None,
    **settings: Any,
) -> None:
    """Test a saved model on another site's labelled patients."""
    saved = load_model(model_path)
    if out is not None:
        report.check_folder(out, [table])
    findings = validate_model(
        saved.model,
        table,
        settings,
        ignore_include=ignore_include or (),
        name=saved.name,
        version=saved.version,
    )
    _report(findings, out)


def _report(findings: Findings, out: Path | None) -> None:
    if findings.study.simulated:
        print(SIMULATED.message)
    print_flow(findings.cohort.flow)
    print(*map(visible, findings.lines), sep="\n", flush=True)
    warn(findings.notices)
    if out is not None:
        warn(report.write(report.render(findings), out))
        say(f"Wrote {out / report.PAGE}")
