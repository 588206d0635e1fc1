"""Flags that several commands share."""

from typing import Annotated, Any

import typer

Target = Annotated[str | None, typer.Option(metavar="COL", help="The outcome's column.")]
Positive = Annotated[
    str | None, typer.Option(metavar="VALUE", help="The class that risks are the chance of.")
]
Id = Annotated[
    str | None, typer.Option("--id", metavar="COL", help="The column that names the patient.")
]
Drop = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="A column to leave out. May be repeated.")
]
Categorical = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="A column whose numbers are categories. May be repeated."),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(metavar="CODE", help="A code for a missing value, such as -9. May be repeated."),
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")]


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
