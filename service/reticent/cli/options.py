"""Flags that several commands share. Those of a study's keys are made from ``study.schema``."""

from collections.abc import Callable, Collection
from datetime import datetime
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from reticent.errors import ThresholdError
from reticent.model.rules import RULES
from reticent.records import DEFAULT_RECORDS, location_from_file
from reticent.schemas.features import known_encoding
from reticent.schemas.thresholds import parse_threshold
from reticent.schemas.times import read_time
from reticent.study import schema
from reticent.study.durations import seconds_in
from reticent.study.schema import Flag

Command = Callable[..., None]

COHORT = (
    schema.OutcomeKeys,
    schema.ColumnKeys,
    schema.PopulationKeys,
    schema.TableKeys,
    schema.RedcapKeys,
)
TRAINING = (*COHORT, schema.ModelKeys, schema.ThresholdKeys)
_PANELS: dict[type[schema.Keys], str] = {
    schema.OutcomeKeys: "The outcome",
    schema.ColumnKeys: "The other columns",
    schema.PopulationKeys: "The population",
    schema.TableKeys: "Reading the table",
    schema.RedcapKeys: "Reading a REDCap export",
    schema.ModelKeys: "The model",
    schema.ThresholdKeys: "When to answer",
}
_FLAGS = {
    key: (flag, panel)
    for group, panel in _PANELS.items()
    for key, field in group.model_fields.items()
    for flag in field.metadata
    if isinstance(flag, Flag)
}

# What these keys mean to a model that is trained already.
SITE_POSITIVE = Flag("VALUE", "This table's name for the model's positive class.")
MODEL_HORIZON = Flag("YEARS", "One of the model's horizons. [default: its first]", float)
MODEL_THRESHOLD = Flag(
    "T|CLASS=T",
    "The least estimate to accept. Repeat for each class. [default: the model's]",
    list[str],
)


def checked_by(check: Callable[[Any], object]) -> Callable[[Any], Any]:
    """Make a callback that reports what ``check`` raises as a misuse of the flag."""

    def callback(value: Any) -> Any:
        try:
            if value is not None:
                check(value)
        except (ValueError, ThresholdError) as error:
            raise typer.BadParameter(str(error)) from None
        return value

    return callback


@checked_by
def length_of_time(text: str) -> None:
    if not seconds_in(text):
        raise ValueError("expected more than no time")


@checked_by
def _has_versions(folder: Path) -> None:
    from reticent.persistence.history import versions_in  # slow, and few commands need it

    versions_in(folder)


def _time(text: str) -> datetime:
    return read_time(checked_by(read_time)(text))


def _location(context: typer.Context, given: str | None) -> str | None:
    """A flag overrides the file of secrets, which overrides the variable."""
    source = context.get_parameter_source("records")
    return given if source and source.name == "COMMANDLINE" else location_from_file() or given


_CHECKS = {
    "encoding": checked_by(lambda name: name and known_encoding(name)),
    "threshold": checked_by(parse_threshold),
}


def _option(key: str, flag: Flag | None = None, panel: str | None = None) -> Any:
    flag = flag or _FLAGS[key][0]
    name = (flag.name or key).replace("_", "-")
    return typer.Option(
        f"--{name}/--no-{name}" if flag.kind is bool else f"--{name}",
        metavar=flag.metavar,
        help=flag.help.format(rules=", ".join(RULES)),
        callback=_CHECKS.get(key),
        rich_help_panel=panel,
    )


def keys_of(*groups: type[schema.Keys], without: Collection[str] = ()) -> list[str]:
    return [key for group in groups for key in group.model_fields if key not in without]


def study_flags(wanted: Collection[str], **reworded: Flag) -> Callable[[Command], Command]:
    """Give a command the flags of these keys. Its ``**settings`` get those that the user gave."""
    added = [
        Parameter(
            key,
            Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[flag.kind | None, _option(key, flag, panel)],
        )
        for key, (usual, panel) in _FLAGS.items()
        if key in wanted and (flag := reworded.get(key, usual))
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_flags(**values: Any) -> None:
            flags = {flag.name: values.pop(flag.name) for flag in added}
            flags["threshold"] = parse_threshold(flags.get("threshold") or ())
            command(**values, **given(**flags))

        *declared, _settings = (whole := signature(command)).parameters.values()
        with_flags.__signature__ = whole.replace(parameters=[*declared, *added])  # type: ignore[attr-defined]
        return with_flags

    return decorate


def given(**flags: Any) -> dict[str, Any]:
    """Keep the flags that the user gave."""
    return {name: value for name, value in flags.items() if value not in (None, [])}


Sheet = Annotated[str | None, _option("sheet")]
Encoding = Annotated[str | None, _option("encoding")]
DateFormat = Annotated[str | None, _option("date_format")]
Tune = Annotated[bool | None, _option("tune")]
Horizon = Annotated[float | None, _option("horizon", MODEL_HORIZON)]

Source = Annotated[Path, typer.Argument(metavar="DATA|STUDY.toml", help="A table or a study.")]
SavedModel = Annotated[
    Path, typer.Argument(metavar="MODEL", help="models/NAME, or one version inside it.")
]
ModelFolder = Annotated[
    Path, typer.Argument(metavar="MODEL", callback=_has_versions, help="models/NAME")
]
Version = Annotated[str | None, typer.Option(metavar="V", help="A version of the model.")]
Models = Annotated[
    Path, typer.Option(metavar="DIR", envvar="RETICENT_MODELS", help="The folder of models.")
]
Records = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|URL",
        envvar="RETICENT_RECORDS",
        callback=_location,
        help=f"A SQLite file, or postgresql://... [default: {DEFAULT_RECORDS}]",
    ),
]
Moment = Annotated[datetime | None, typer.Option(metavar="TIME", parser=_time, help="In ISO 8601.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="[default: standard output]")]
IgnoreInclude = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="A column whose [include] does not apply. May be repeated."),
]
Shadow = Annotated[
    bool, typer.Option("--shadow", help="Let it score unseen until `reticent shadow promote`.")
]
Jobs = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        envvar="RETICENT_JOBS",
        help="Cores to work on. [default: all]",
    ),
]
