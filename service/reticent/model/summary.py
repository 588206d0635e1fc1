"""A model at a glance, as text for a terminal and as HTML for a notebook."""

from html import escape

from reticent.model.metadata import Metadata
from reticent.model.trained import TrainedModel
from reticent.text import counted, visible
from reticent.wording.notices.model_notices import SIMULATED
from reticent.wording.numbers import within

_MOST_NAMED = 12
_HEADER = ("Threshold", "Answered", "Accuracy", "90% interval")


def as_plain_text(model: TrainedModel) -> str:
    facts = [f"{name + ':':<14}{visible(text)}" for name, text in _facts(model)]
    table = ["".join(f"{cell:>14}" for cell in row) for row in (_HEADER, *_figures(model))]
    warnings = [f"Warning: {visible(message)}" for message in _warnings(model)]
    parts = (facts, [_caption(model), *table], warnings)
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def as_html(model: TrainedModel) -> str:
    left = ' style="text-align: left"'
    facts = "".join(
        f"<tr><th{left}>{name}</th><td{left}>{escape(text)}</td></tr>"
        for name, text in _facts(model)
    )
    table = "".join(
        "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in row) + "</tr>"
        for tag, row in [("th", _HEADER), *(("td", row) for row in _figures(model))]
    )
    warnings = "".join(f"<li>{escape(message)}</li>" for message in _warnings(model))
    return (
        f"<table>{facts}</table><p>{_caption(model)}</p><table>{table}</table><ul>{warnings}</ul>"
    )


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
    return f"Cross-validated in {model.metadata.study.folds} folds, by patient:"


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
