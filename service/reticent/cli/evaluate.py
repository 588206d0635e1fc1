"""``reticent evaluate`` and ``reticent validate``."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from reticent.cli import options
from reticent.cli.console import print_flow, progress_bar, say, warn
from reticent.cohort.external import read_external, site_study
from reticent.cohort.reading import read_cohort
from reticent.errors import ReticentError, quoted
from reticent.evaluation import nested
from reticent.evaluation.findings import Findings, site_findings, study_findings
from reticent.messages import notice
from reticent.messages.answers import span_of
from reticent.messages.notice import SIMULATED
from reticent.model.rules import parse_rule
from reticent.output import replace_together
from reticent.persistence.storage import load_model
from reticent.schemas.thresholds import parse_threshold
from reticent.study.files import open_study
from reticent.text import visible
from reticent.training.parallel import Workers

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
    study = open_study(source, options.study_flags(context))
    parse_rule(study.rule)
    _check_folder(out, [study.data, external])
    cohort = read_cohort(study)
    other = read_external(external, study, cohort.columns, cohort.classes) if external else None
    inner = nested.QUICK_REPEATS if quick else nested.REPEATS
    with progress_bar("Validating") as progress:
        workers = Workers(jobs, progress, scheduler)
        evaluation = nested.evaluate(cohort, study, workers, inner, other)
    _report(study_findings(evaluation, study), out)


def validate(
    context: typer.Context,
    model_path: options.SavedModel,
    table: Annotated[
        Path, typer.Argument(metavar="DATA", help="A table of other patients, with outcomes.")
    ],
    out: Annotated[Path | None, _OUT] = None,
    target: options.Target = None,
    positive: Annotated[
        str | None,
        typer.Option(metavar="VALUE", help="This table's name for the model's positive class."),
    ] = None,
    follow_up: options.FollowUp = None,
    start: options.Start = None,
    time_unit: options.TimeUnit = None,
    date_format: options.DateFormat = None,
    competing: options.Competing = None,
    horizon: options.Horizon = None,
    id_column: options.Id = None,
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
) -> None:
    """Test a saved model on another site's labelled patients."""
    saved, flags = load_model(model_path), options.study_flags(context)
    if saved.model.metadata.study.horizons or not follow_up:  # else the flag says what it was for
        saved = saved.at(flags.pop("horizon", None))
    metadata, thresholds = (
        saved.model.metadata,
        saved.model.thresholds(parse_threshold(threshold or ())),
    )
    study = site_study(metadata.study, table, flags)
    if out is not None:
        _check_folder(out, [table])
    event = quoted(metadata.classes[1])
    cohort = read_external(
        table,
        study,
        metadata.columns,
        metadata.classes,
        unused=metadata.unused,
        positive=positive,
        remedy=f"Say with --positive which of the table's stands for {event}.",
        insist=[*filter(None, [id_column]), *(subgroups or ())],
    )
    _report(site_findings(saved, cohort, study, thresholds), out)


def _check_folder(out: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse now, not after minutes of fitting."""
    from reticent.evaluation.report import FILES

    existing = next(p for p in (out, *out.absolute().parents) if os.path.lexists(p))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise ReticentError(f"Cannot write a report in {out}: {existing} is no writable folder.")
    for path in filter(None, inputs):
        if path.resolve() in {(out / name).resolve() for name in FILES}:
            raise ReticentError(f"The report would replace {path}. Choose another --out.")


def _report(findings: Findings, out: Path | None) -> None:
    if findings.study.simulated:
        print(SIMULATED.message)
    print_flow(findings.cohort.flow)
    lines = [*findings.summary, *findings.cautions, *findings.limits]
    if years := findings.study.years_ahead:
        lines.insert(1, f"Horizon: {span_of(years)}.")
    for rule, breaches in findings.breaches.items():
        lines.append(f"Threshold broken by {rule}: {'; '.join(breaches)}.")
    print(*map(visible, lines), sep="\n", flush=True)
    warn(findings.notices)
    if out is not None:
        from reticent.evaluation.report import FILES, PAGE, render

        files = render(findings)
        replace_together({out / name: text for name, text in files.items()})
        if stale := [name for name in FILES if name not in files and (out / name).exists()]:
            warn([notice.stale_files(out, stale)])
        say(f"Wrote {out / PAGE}")
