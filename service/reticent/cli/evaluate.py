"""``reticent evaluate`` and ``reticent validate``."""

from pathlib import Path
from typing import Annotated

import typer

from reticent.cli import options
from reticent.cli.console import print_flow, progress_bar, say, warn
from reticent.evaluation import report
from reticent.evaluation.findings import Findings
from reticent.evaluation.runs import Design, plan_evaluation, validate_model
from reticent.persistence.storage import load_model
from reticent.text import visible
from reticent.training.parallel import Workers
from reticent.wording.notices.models import SIMULATED

_OUT = typer.Option(metavar="DIR", help="The folder for report.html and the CSV tables.")


def evaluate(
    context: typer.Context,
    source: options.Source,
    out: Annotated[Path, _OUT],
    target: options.Target = None,
    positive: options.Positive = None,
    follow_up: options.FollowUp = None,
    start: options.Start = None,
    time_unit: options.TimeUnit = None,
    date_format: options.DateFormat = None,
    competing: options.Competing = None,
    horizon: options.Horizons = None,
    id_column: options.Id = None,
    drop: options.Drop = None,
    categorical: options.Categorical = None,
    keep: options.Keep = None,
    missing: options.Missing = None,
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    bounds: options.Bounds = None,
    dictionary: options.Dictionary = None,
    baseline_event: options.BaselineEvent = None,
    outcome_event: options.OutcomeEvent = None,
    repeats: options.Repeats = None,
    data: options.Data = None,
    score: options.Score = None,
    rule: options.Rule = None,
    framework: options.Framework = None,
    mondrian: options.Mondrian = None,
    select_features: options.SelectFeatures = None,
    tune: options.Tune = None,
    threshold: options.DefaultThreshold = None,
    sensitivity: options.Sensitivity = None,
    specificity: options.Specificity = None,
    seed: options.Seed = None,
    subgroups: options.Subgroups = None,
    external: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A second cohort to test every rule on.")
    ] = None,
    by_site: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Also leave out each site of this column in turn."),
    ] = None,
    by_time: Annotated[
        str | None,
        typer.Option(
            metavar="COL", help="Also train on the past and test on the later, by dates or years."
        ),
    ] = None,
    test_from: Annotated[
        str | None,
        typer.Option(
            metavar="DATE|YEAR", help="Where --by-time splits. [default: before the last third]"
        ),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="One inner repeat, not ten.")] = False,
    jobs: options.Jobs = None,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", envvar="RETICENT_SCHEDULER", help="Fit on this Dask cluster."
        ),
    ] = None,
) -> None:
    """Compare every rule in nested validation, and report which to use."""
    design = Design(external, by_site, by_time, test_from, quick)
    plan = plan_evaluation(source, options.study_flags(context), design)
    report.check_folder(out, [plan.study.data, external])
    with progress_bar("Validating") as progress:
        findings = plan.run(Workers(jobs, progress, scheduler))
    _report(findings, out)


def validate(
    context: typer.Context,
    model_path: options.SavedModel,
    table: Annotated[
        Path, typer.Argument(metavar="DATA", help="A table of other patients, with outcomes.")
    ],
    out: Annotated[Path | None, _OUT] = None,
    target: options.Target = None,
    positive: options.OwnPositive = None,
    follow_up: options.FollowUp = None,
    start: options.Start = None,
    time_unit: options.TimeUnit = None,
    date_format: options.DateFormat = None,
    competing: options.Competing = None,
    horizon: options.Horizon = None,
    id_column: options.Id = None,
    keep: options.Keep = None,
    missing: options.Missing = None,
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    bounds: options.Bounds = None,
    baseline_event: options.BaselineEvent = None,
    outcome_event: options.OutcomeEvent = None,
    repeats: options.Repeats = None,
    threshold: options.Threshold = None,
    subgroups: options.Subgroups = None,
    ignore_include: options.IgnoreInclude = None,
) -> None:
    """Test a saved model on another site's labelled patients."""
    saved, flags = load_model(model_path), options.study_flags(context)
    if out is not None:
        report.check_folder(out, [table])
    findings = validate_model(
        saved.model,
        table,
        flags,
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
