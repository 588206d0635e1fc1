"""The commands that judge a model: ``reticent evaluate``, ``validate`` and ``replay``."""

import json
import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from reticent.classifiers import REGISTRY
from reticent.cli import options
from reticent.cli.console import say, warn
from reticent.cli.figures import print_flow
from reticent.cli.progress import progress_bar
from reticent.cohort.assembly import study_table
from reticent.cohort.timeline import timeline_from_table
from reticent.errors import StudyError
from reticent.evaluation import report
from reticent.evaluation.class_findings import AnyFindings
from reticent.evaluation.designs.calendar import read_calendar
from reticent.evaluation.replay import windows as replaying
from reticent.evaluation.runs import Design, plan_evaluation, validate_model
from reticent.model.rules import parse_rule
from reticent.output import replacing
from reticent.persistence.storage import load_model
from reticent.study.durations import Refresh
from reticent.study.files import open_study
from reticent.study.keywords import ValidationSettings
from reticent.study.schema import Flag, ModelKeys, Study
from reticent.text import visible
from reticent.training.parallel import Workers
from reticent.training.tuning import with_settings
from reticent.wording.notices.model_notices import SIMULATED

_design = partial(typer.Option, rich_help_panel="Further validation")
_OUT = typer.Option(metavar="DIR", help="The folder for report.html and the CSV tables.")
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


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
    """Test the study's model in nested validation, and compare every rule in an appendix."""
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


def _report(findings: AnyFindings, out: Path | None) -> None:
    if findings.study.simulated:
        print(SIMULATED.message)
    print_flow(findings.cohort.flow)
    print(*map(visible, findings.lines), sep="\n", flush=True)
    warn(findings.notices)
    if out is not None:
        files = report.render(findings)
        warn(report.write(files, out))
        say(f"Wrote {out / report.PAGE}")
        if report.APPENDIX in files:
            say(f"The other rules are compared in {out / report.APPENDIX}")


@options.checked_by
def _positive(cost: float) -> None:
    if not 0 < cost < math.inf:
        raise ValueError("use a number above 0")


@options.checked_by
def _image(path: Path) -> None:
    if path.suffix.lower() not in _PLOT_SUFFIXES:
        raise ValueError(f"use a name that ends in {' or '.join(_PLOT_SUFFIXES)}")


# Its own --start and --date-format are about the replay, not the follow-up.
@options.study_flags(
    options.keys_of(
        *options.COHORT, ModelKeys, without=["start", "date_format", "subgroups", "score"]
    ),
    horizon=Flag("YEARS", "Predict the event within this time.", float),
    rule=Flag("NAME", "As in train. [default: the study's, or dcp]"),
)
def replay(
    source: options.Source,
    start: Annotated[int, typer.Option(min=1, metavar="N", help="Rows of history.")],
    step: Annotated[int, typer.Option(min=1, metavar="N", help="Rows between refreshes.")],
    time: Annotated[
        str | None, typer.Option(metavar="COL", help="The dates or numbers that order the rows.")
    ] = None,
    window: Annotated[
        str | None,
        typer.Option(
            metavar="N|AGE",
            help="Rows to fit on, or their age, such as 2y. [default: the study's, or all]",
        ),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Rows to test. [default: all the rest]")
    ] = None,
    svm_c: Annotated[
        float | None, typer.Option(metavar="C", callback=_positive, help="The SVMs' C.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", callback=_image, help="Plot accuracy over time.")
    ] = None,
    date_format: options.DateFormat = None,
    jobs: options.Jobs = None,
    **settings: Any,
) -> None:
    """Run a moving training window over a past table, beside a model that is never refreshed."""
    if settings.get("tune") and svm_c is not None:
        raise StudyError("Give either --svm-c or --tune, not both.")
    study = open_study(source, settings)
    study = _with_cost(_for_replay(study, options.given(time=time, window=window)), svm_c)
    table = study_table(study)
    timeline = timeline_from_table(table, study, date_format)
    column = study.refresh.time or study.clock.column or ""
    calendar = read_calendar(table, study, column, date_format)
    if study.simulated:
        say(SIMULATED.message)
    warn([*timeline.cohort.notices, *timeline.cohort.censoring_notices])
    with progress_bar("Replaying") as progress:
        workers = Workers(jobs, progress)
        result = replaying.replay(
            timeline, study, workers, start=start, step=step, limit=limit, calendar=calendar
        )
    print(json.dumps(result.summary()), flush=True)
    warn(result.notices)
    if plot is not None:
        from reticent.evaluation.replay.plot import render

        with replacing(plot, private=False) as file:
            file.buffer.write(render(result, plot.suffix.lower().removeprefix(".")))
        say(f"Wrote {plot}")


def _for_replay(study: Study, flags: dict[str, Any]) -> Study:
    try:
        refresh = Refresh.model_validate(study.refresh.model_dump() | flags)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ")
        raise StudyError(f"--{problem['loc'][0]}: {cause}.") from None
    rule = study.rule if "rule" in study.model_fields_set else "dcp"
    return study.model_copy(update={"refresh": refresh, "rule": rule})


def _with_cost(study: Study, cost: float | None) -> Study:
    svms = [name for name in parse_rule(study.rule).classifiers if REGISTRY[name].is_svm]
    if cost is None:
        return study
    if not svms:
        raise StudyError("The rule has no SVM for --svm-c to set.")
    return with_settings(study, {name: {"C": cost} for name in svms})
