"""A model at a glance, as text for a terminal and as HTML for a notebook."""

from collections.abc import Sequence
from html import escape

from reticent.errors import quoted
from reticent.model.metadata import Metadata
from reticent.model.trained import TrainedModel
from reticent.text import aligned, counted, visible
from reticent.wording import group_figures
from reticent.wording.notices.model_notices import SIMULATED
from reticent.wording.numbers import within
from reticent.wording.population import assumed

_MOST_NAMED = 12
_HEADER = ("Threshold", "Answered", "Accuracy", "90% interval")


def as_plain_text(model: TrainedModel) -> str:
    metadata = model.metadata
    facts = [f"{name + ':':<14}{visible(text)}" for name, text in _facts(model)]
    table = ["".join(f"{cell:>14}" for cell in row) for row in (_HEADER, *_figures(model))]
    warnings = [f"Warning: {visible(message)}" for message in _warnings(model)]
    parts = (
        facts,
        list(map(visible, assumptions(metadata))),
        [_caption(model), *table],
        *groups_as_text(metadata),
        list(map(visible, _on_groups(metadata))),
        warnings,
    )
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def as_html(model: TrainedModel) -> str:
    metadata, left = model.metadata, ' style="text-align: left"'
    facts = "".join(
        f"<tr><th{left}>{name}</th><td{left}>{escape(text)}</td></tr>"
        for name, text in _facts(model)
    )
    parts = [f"<table>{facts}</table>", *map(_paragraph, assumptions(metadata))]
    parts += [_paragraph(_caption(model)), _html_table([_HEADER, *_figures(model)])]
    if metadata.groups:
        parts.append(_paragraph(group_figures.CAPTION))
        parts += map(_html_table, group_figures.tables(metadata.groups, metadata.classes))
    parts += map(_paragraph, _on_groups(metadata))
    warnings = "".join(f"<li>{escape(message)}</li>" for message in _warnings(model))
    return f"{''.join(parts)}<ul>{warnings}</ul>"


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _html_table(rows: Sequence[Sequence[str]]) -> str:
    lines = (
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for tag, row in [("th", rows[0]), *(("td", row) for row in rows[1:])]
    )
    return f"<table>{''.join(lines)}</table>"


def groups_as_text(metadata: Metadata) -> list[list[str]]:
    """The caption and each table of the figures by group, as lines."""
    if not metadata.groups:
        return []
    tables = group_figures.tables(metadata.groups, metadata.classes)
    shown = ([list(map(visible, row)) for row in table] for table in tables)
    return [[group_figures.CAPTION], *(aligned(table, left=2) for table in shown)]


def assumptions(metadata: Metadata) -> list[str]:
    """The prevalence that the risks assume, and each group that has cut-offs of its own."""
    found = []
    if metadata.population and metadata.rule.risk_pairs:
        found.append(assumed(metadata.population, outcome_words(metadata)))
    for each in metadata.rule.groups.features if metadata.rule.groups else ():
        for name, levels in zip(each.grouping.names, each.levels, strict=True):
            if own := _own_cutoffs(metadata, levels):
                found.append(f"Where {each.grouping.column} is {name}, it {own}.")
    return found


def _own_cutoffs(metadata: Metadata, levels: Sequence[float]) -> str:
    if len(levels) > 2:
        kept = [
            f"{quoted(name)} possible above a chance of {100 * (1 - level):.3g}%"
            for name, level in zip(metadata.classes, levels, strict=True)
            if level
        ]
        return f"keeps {group_figures.joined(kept)}" if kept else ""
    (out, into), pooled, found = levels, metadata.thresholds, []
    if out > pooled.negative:
        found.append(f"rules out only up to a risk of {100 * (1 - out):.3g}%")
    if into > pooled.positive:
        found.append(f"rules in only from a risk of {100 * into:.3g}%")
    return " and ".join(found)


def _on_groups(metadata: Metadata) -> list[str]:
    """A group that is failed is among the warnings."""
    return [notice.message for notice in metadata.notices if notice.code == "groups_checked"]


def named_pairs(model: TrainedModel) -> str:
    """With their weights in a blend."""
    pairs = model.metadata.rule.pairs
    if weights := model.predictor.current.weights:
        return ", ".join(f"{pair} {weight:.0%}" for pair, weight in weights.items())
    return ", ".join(map(str, pairs)) if len(pairs) <= 8 else f"{len(pairs)} pairs"


def outcome_words(metadata: Metadata) -> str:
    """Such as "dementia within 4 years", or "AD, FTD or LBD"."""
    outcome = metadata.outcome
    if outcome.positive_class is not None:
        return outcome.event_name + within(outcome.horizon)
    *others, last = outcome.names
    return f"{', '.join(others)} or {last}{within(outcome.horizon)}"


def _predicts(metadata: Metadata) -> str:
    outcome = metadata.outcome
    if outcome.positive_class is not None:
        return f"{outcome_words(metadata)}, or else {outcome.other_name}"
    return outcome_words(metadata) + (", in that order" if outcome.ordered else "")


def _possible(metadata: Metadata) -> list[tuple[str, str]]:
    sets = metadata.sets
    if sets is None or sets.size is None:
        return []
    kept = [f"{name} {rate.value:.0%}" for name, rate in sets.classes.items() if rate.total]
    held = f"holding the true one for {sets.coverage.value:.0%} of patients"
    return [
        ("Possible", f"{sets.size:.2f} classes on average, {held}"),
        ("By class", ", ".join(kept)),
    ]


def _facts(model: TrainedModel) -> list[tuple[str, str]]:
    metadata = model.metadata
    names = [column.name for column in metadata.columns if column.name not in metadata.unused]
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    local = metadata.recalibration
    moved = f", and recalibrated on {local.patients:,} others" if local else ""
    history = [("History of", ", ".join(metadata.history.features))] if metadata.history else []
    return [
        ("Predicts", _predicts(metadata)),
        ("Trained on", counted(metadata.patients, "patient") + moved),
        ("Features", ", ".join(names[:_MOST_NAMED]) + more),
        *history,
        ("Rule", f"{metadata.rule.name} ({named_pairs(model)})"),
        ("Answers at", metadata.thresholds.words(metadata.classes)),
        *_possible(metadata),
    ]


def _caption(model: TrainedModel) -> str:
    before = ", before the risks were moved to this site" if model.metadata.is_shifted else ""
    return f"Cross-validated in {model.metadata.study.folds} folds, by patient{before}:"


def _figures(model: TrainedModel) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for figures in model.metadata.headline:
        level, counts = figures.threshold, figures.overall
        right = ("-", "-")
        if counts.accuracy is not None:
            right = f"{counts.accuracy:.3f}", f"{counts.low:.2f} to {counts.high:.2f}"
        rows.append(("by class" if level is None else f"{level:g}", f"{counts.share:.0%}", *right))
    return rows


def _warnings(model: TrainedModel) -> list[str]:
    notices = model.metadata.notices
    if model.metadata.study.simulated:
        notices = (SIMULATED, *notices)
    return [notice.message for notice in notices if notice.severity != "note"]
