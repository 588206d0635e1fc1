"""``reticent refresh``."""

import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reticent.cli import options
from reticent.cli.console import say, warn
from reticent.cli.options import ModelFolder, Records, length_of_time
from reticent.cli.records import open_store, operator
from reticent.errors import ReticentError, StudyError
from reticent.persistence.history import versions_in
from reticent.persistence.sealing import missing_secrets
from reticent.persistence.storage import check_destination, load_model
from reticent.persistence.versions import SHADOW_FOLDER, remember_table, remembered_table
from reticent.records import DEFAULT_RECORDS
from reticent.schemas.notices import Notice
from reticent.study.durations import seconds_in
from reticent.study.files import is_study_file, open_study
from reticent.study.schema import Study, make_study
from reticent.text import visible
from reticent.training.parallel import Workers
from reticent.wording.notices import model_notices, operations

if TYPE_CHECKING:
    from reticent.monitoring.refresh import Refreshed

_REJECTED_STATUS = 3
_OF_THE_FILE = ("sheet", "decimal", "encoding")
_OF_THE_SAMPLE = ("prevalence", "sample_weight")


def refresh(
    folder: ModelFolder,
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DATA|STUDY.toml]", help="The cohort. [default: the table it was fitted on]"
        ),
    ] = None,
    window: Annotated[
        str | None,
        typer.Option(
            metavar="N|AGE", help="Rows to keep, or an age such as 2y. [default: the study's]"
        ),
    ] = None,
    time_column: Annotated[
        str | None, typer.Option("--time", metavar="COL", help="The column that dates the table.")
    ] = None,
    check: Annotated[
        int | None, typer.Option(metavar="N", help="Recent patients to check on. [default: 100]")
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="AGE", callback=length_of_time, help="Repeat, such as every 7d."),
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Repeat at the study's interval.")] = False,
    records_only: Annotated[
        bool, typer.Option("--records-only", help="Leave the cohort's table out.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Refresh after a rollback.")] = False,
    shadow: options.Shadow = False,
    tune: options.Tune = None,
    encoding: options.Encoding = None,
    jobs: options.Jobs = None,
    records: Records = None,
) -> None:
    """Refit on the moving window, and publish the new version if it passes the check."""
    from reticent.monitoring import refresh as refreshing
    from reticent.monitoring.window import recorded_rows, table_rows
    from reticent.records.access.log import log_access

    flags = options.given(window=window, time=time_column, check=check)
    settings = options.given(tune=tune, encoding=encoding)

    def once(resume: bool) -> "Refreshed":
        newest, current = versions_in(folder)[-1], load_model(folder)
        check_destination(folder)
        if current.version != newest and not resume:
            message = "The model was rolled back. To refresh it again, pass --resume."
            return refreshing.Refreshed("held", message, current.version)
        if missing := missing_secrets(current.model.metadata):
            _tell(operations.overlap_unchecked(missing))
            if not (source or records_only):
                return refreshing.held_for_secret(current)
        recalibrated = current.model.metadata.is_recalibrated
        if recalibrated and not (source or records_only):
            return refreshing.held_for_site(current)
        study, table = _study(current.model.metadata.study, source, flags, settings)
        if recalibrated and records_only:  # or the next refresh would go back to the first table
            study = study.model_copy(update=dict.fromkeys(("data", *_OF_THE_SAMPLE)))
        parts = []
        if not records_only:
            rows = table_rows(current, study, table or _training_table(folder, study), _tell)
            if refreshing.undoes_shift(rows, current, study):
                return refreshing.held_for_site(current)
            parts.append(rows)
        if records_only or records or Path(DEFAULT_RECORDS).exists():
            with open_store(records) as store:
                log_access(store, operator(), "refresh", model=current.name)
                parts.append(recorded_rows(current, study, store, _tell))
        else:
            _tell(model_notices.no_records(DEFAULT_RECORDS))
        result = refreshing.refresh(folder, current, study, parts, Workers(jobs), shadow=shadow)
        if result.status in ("published", "shadowed") and not records_only:
            remember_table(folder / SHADOW_FOLDER if result.status == "shadowed" else folder, table)
        return result

    if watch and not every:
        study, _ = _study(load_model(folder).model.metadata.study, source, flags, settings)
        every = study.refresh.every
        if not every:
            raise StudyError("The study names no interval in [refresh]. Give one with --every.")
    stopped = False

    def stop(*_: object) -> None:
        nonlocal stopped
        stopped = True  # since the exit is lost if it is raised inside a finaliser
        sys.exit(0 if every else 1)

    signal.signal(signal.SIGTERM, stop)
    started = time.monotonic()
    result = _show(once(resume))  # what is wrong the first time is for the operator to mend
    while every and not stopped:
        time.sleep(max(started + seconds_in(every) - time.monotonic(), 0))
        started, resume = time.monotonic(), resume and result.status != "published"
        try:
            result = _show(once(resume))
        except ReticentError as error:
            say(f"Error: {error} Trying again in {every}.")
    if result.status == "rejected" and not stopped:
        raise typer.Exit(_REJECTED_STATUS)


def _study(
    trained: Study, source: Path | None, flags: dict[str, Any], overrides: dict[str, Any]
) -> tuple[Study, Path | None]:
    """The model's own study, but for the window and the timing of outcomes, and the table."""
    settings, table = dict(trained), source
    if source and is_study_file(source):
        edited = open_study(source, {})
        timing = ("refresh", "horizon", "reporting_lag")
        keys = edited.model_fields_set & {*timing, *_OF_THE_FILE, *_OF_THE_SAMPLE}
        if trained.follow_up or trained.visits:  # the horizon is then what was learnt
            keys.discard("horizon")
        settings, table = settings | {key: getattr(edited, key) for key in keys}, edited.data
    settings |= overrides | options.given(data=table)
    return make_study(settings | {"refresh": dict(settings["refresh"]) | flags}), table


def _training_table(folder: Path, study: Study) -> Path:
    table = remembered_table(folder) if study.data else None
    if table is None or not table.exists():
        raise StudyError(
            f"The table that this model was trained on is not {f'at {table}' if table else 'known'}"
            ". Name it or its study after the model, or leave it out with --records-only."
        )
    return table


def _tell(notice: Notice) -> None:
    warn([notice])


def _show(result: "Refreshed") -> "Refreshed":
    print(f"{result.status}: {visible(result.message)} Serving {result.version}.", flush=True)
    return result
