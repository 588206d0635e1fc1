"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from reticent.errors import ThresholdError
from reticent.model.rules import RULES
from reticent.schemas.features import known_encoding
from reticent.schemas.thresholds import parse_threshold
from reticent.study.schema import Study


def _known_encoding(name: str | None) -> str | None:
    try:
        return name and known_encoding(name)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


Source = Annotated[Path, typer.Argument(metavar="DATA|STUDY.toml", help="A table or a study.")]
SavedModel = Annotated[
    Path, typer.Argument(metavar="MODEL", help="models/NAME, or one version inside it.")
]
Target = Annotated[str | None, typer.Option(metavar="COL", help="The outcome's column.")]
Positive = Annotated[
    str | None, typer.Option(metavar="VALUE", help="The class that risks are the chance of.")
]
OwnPositive = Annotated[
    str | None,
    typer.Option(metavar="VALUE", help="This table's name for the model's positive class."),
]
IgnoreInclude = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="A column whose [include] does not apply. May be repeated."),
]
FollowUp = Annotated[
    str | None,
    typer.Option(metavar="COL", help="The time to each row's status, which --target then holds."),
]
Start = Annotated[
    str | None,
    typer.Option("--start", metavar="COL", help="When follow-up began, if --follow-up is its end."),
]
TimeUnit = Annotated[
    str | None,
    typer.Option(
        metavar="UNIT", help="years, months, weeks, days, hours or dates. [default: years]"
    ),
]
DateFormat = Annotated[
    str | None, typer.Option(metavar="FORMAT", help="Where it is unclear, such as %d/%m/%Y.")
]
Competing = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE", help="A status that rules the event out. May be repeated."),
]
Horizons = Annotated[
    list[float] | None,
    typer.Option(metavar="YEARS", help="Predict the event within this time. May be repeated."),
]
Horizon = Annotated[
    float | None,
    typer.Option(metavar="YEARS", help="One of the model's horizons. [default: its first]"),
]
Id = Annotated[
    str | None, typer.Option("--id", metavar="COL", help="The column that names the patient.")
]
Drop = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="A column to leave out. May be repeated.")
]
Keep = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="A doubted column to use as it is. May be repeated."),
]
Categorical = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="A column whose numbers are categories. May be repeated."),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[COL=]CODE",
        help="A code for a missing value, such as -9, or bmi=0 in one column. May be repeated.",
    ),
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")]

Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", callback=_known_encoding, help="Of the text, such as cp1251."),
]
Bounds = Annotated[
    str | None, typer.Option(metavar="limit", help='Read a bound such as "<0.6" as its limit.')
]
Dictionary = Annotated[Path | None, typer.Option(metavar="FILE", help="REDCap's data dictionary.")]
BaselineEvent = Annotated[
    str | None, typer.Option(metavar="EVENT", help="The REDCap event that holds the features.")
]
OutcomeEvent = Annotated[
    str | None, typer.Option(metavar="EVENT", help="The REDCap event that holds the outcome.")
]
Repeats = Annotated[
    str | None,
    typer.Option(metavar="first|last", help="The instance of REDCap's repeating forms to use."),
]


def _decimal_mark(mark: str | None) -> str | None:
    if mark not in (None, ".", ","):
        raise typer.BadParameter("use . or ,")
    return mark


Decimal = Annotated[
    str | None,
    typer.Option(
        metavar="MARK", callback=_decimal_mark, help="The decimal mark, where it is unclear: . or ,"
    ),
]
Data = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A table to use in place of the study's.")
]
Rule = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help=f"{', '.join(RULES)}, or pairs such as ridge:venn_abers,nb:cp_pr. [default: blend]",
    ),
]
Score = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="A column that holds an existing score, as a classifier."),
]
Framework = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="cross, inductive or transductive. [default: cross]"),
]
Mondrian = Annotated[
    bool | None, typer.Option(help="Compute conformal p-values within each class.")
]
SelectFeatures = Annotated[bool | None, typer.Option(help="Select features inside every fit.")]
Tune = Annotated[
    bool | None, typer.Option(help="Choose the SVMs' settings by ten-fold validation.")
]


def _threshold_syntax(texts: list[str] | None) -> list[str] | None:
    try:
        parse_threshold(texts or ())
    except ThresholdError as error:
        raise typer.BadParameter(str(error)) from None
    return texts


def _threshold_option(default: str) -> Any:
    return typer.Option(
        metavar="T|CLASS=T",
        callback=_threshold_syntax,
        help=f"The least estimate to accept. Repeat CLASS=T for each class. [default: {default}]",
    )


DefaultThreshold = Annotated[list[str] | None, _threshold_option("0.9")]
Threshold = Annotated[list[str] | None, _threshold_option("the model's")]
Sensitivity = Annotated[
    float | None,
    typer.Option(metavar="S", help="Rule out so few that this share of positives is kept."),
]
Specificity = Annotated[
    float | None,
    typer.Option(metavar="S", help="Rule in so few that this share of negatives is spared."),
]
Seed = Annotated[int | None, typer.Option(metavar="N", help="[default: 0]")]
Subgroups = Annotated[
    list[str] | None,
    typer.Option("--subgroup", metavar="COL", help="A column to report by. May be repeated."),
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
        help="Processes to fit in. [default: one per CPU]",
    ),
]


def given(**flags: Any) -> dict[str, Any]:
    """Keep the flags that the user gave."""
    return {name: value for name, value in flags.items() if value is not None}


def study_flags(context: typer.Context) -> dict[str, Any]:
    """Return the given flags that stand for a study's keys."""
    flags = {name.removesuffix("_column"): value for name, value in context.params.items()}
    flags["threshold"] = parse_threshold(flags.get("threshold") or ())
    return given(**{k: v for k, v in flags.items() if k in Study.model_fields and v != ()})
