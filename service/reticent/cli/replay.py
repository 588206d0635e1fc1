"""``reticent replay``."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from reticent.classifiers import REGISTRY
from reticent.cli import options
from reticent.cli.console import progress_bar, say, warn
from reticent.cohort.timeline import read_timeline
from reticent.errors import StudyError
from reticent.evaluation.replay import windows as replaying
from reticent.model.rules import parse_rule
from reticent.output import replacing
from reticent.study.durations import Refresh
from reticent.study.files import open_study
from reticent.study.schema import Flag, ModelKeys, Study
from reticent.training.parallel import Workers
from reticent.training.tuning import with_settings
from reticent.wording.notices.model_notices import SIMULATED

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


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
    timeline = read_timeline(study, date_format)
    if study.simulated:
        say(SIMULATED.message)
    warn([*timeline.cohort.notices, *timeline.cohort.censoring_notices])
    with progress_bar("Replaying") as progress:
        workers = Workers(jobs, progress)
        result = replaying.replay(timeline, study, workers, start=start, step=step, limit=limit)
    print(json.dumps(result.summary()), flush=True)
    warn(result.notices)
    if plot is not None:
        from reticent.evaluation.replay.plot import render

        with replacing(plot) as file:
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
