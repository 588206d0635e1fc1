"""Help in panels by task.

Typer draws panels only with Rich, which would also box and wrap every usage error, and take the
brackets of "[default: 0]" for markup. These print the same panels as plain text.
"""

from typing import Any

from typer.core import TyperCommand, TyperGroup

_WHOLE_SENTENCE = 200


class PanelledCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                panels.setdefault(panel_of(parameter), []).append(row)
        _write(panels, formatter)


class PanelledGroup(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            row = name, command.get_short_help_str(_WHOLE_SENTENCE)
            panels.setdefault(command.rich_help_panel, []).append(row)  # type: ignore[attr-defined]
        _write(panels, formatter)


def panel_of(parameter: Any) -> str:
    return getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"


def _write(panels: dict[str, list[tuple[str, str]]], formatter: Any) -> None:
    for title, rows in panels.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)
