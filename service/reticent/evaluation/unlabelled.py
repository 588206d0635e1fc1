"""Another site's patients, where their table has no outcomes."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from reticent.cohort.columns.cells import ParsedColumn
from reticent.cohort.external import External, label_external, site_study
from reticent.errors import DataError, ModelError, StudyError, listed, quoted
from reticent.evaluation.runs import Source
from reticent.model.metadata import Metadata
from reticent.model.trained import TrainedModel
from reticent.study.schema import Study
from reticent.tables import Table, read_table
from reticent.text import fold


def read_unlabelled(
    model: TrainedModel, source: Source, flags: Mapping[str, Any], ignore_include: Collection[str]
) -> External | None:
    """Return the eligible patients, whose labels mean nothing, or None if the table has outcomes.

    They are read as labelled ones are, so the same criteria, codes and weights apply.
    """
    metadata, path = model.metadata, source if isinstance(source, Path) else None
    if "follow_up" in flags or ("prevalence" not in flags and _why_not(metadata)):
        return None
    study = site_study(metadata.study, path, {k: v for k, v in flags.items() if k != "prevalence"})
    names = [*model.inputs.tables.names, *study.named_columns]
    if isinstance(source, Path):
        source = read_table(source, names, study.sheet, study.encoding)
    target = study.target or source.outcome or "outcome"
    source.require([target] if "target" in flags else [])
    if any(_has_values(source, name, study) for name in (target, *study.outcome_columns)):
        return None
    if "prevalence" not in flags:
        raise DataError(
            f"{source.source} has no outcomes in a column {quoted(target)}. Name their column with "
            "--target. If none is known, state how common the outcome is with --prevalence."
        )
    if why := _why_not(metadata):
        raise ModelError(f"{source.source} has no outcomes, and {why}")
    stated = site_study(metadata.study, path, flags).prevalence
    table = replace(model.inputs.tables, study=study).one_row_each(source)
    stand_in = {target: [metadata.classes[0]] * len(table)}
    changes = {"target": target, "include": _criteria(study, ignore_include), "subgroups": ()}
    other = label_external(
        table.with_columns(stand_in),
        study.model_copy(update=changes | {"baseline_event": None, "outcome_event": None}),
        metadata.columns,
        metadata.classes,
        unused=metadata.unused,
        insist=[flags[key] for key in ("id", "sample_weight") if flags.get(key)],
    )
    return other._replace(study=other.study.model_copy(update={"prevalence": stated}))


def _has_values(table: Table, name: str, study: Study) -> bool:
    if table.find(name) is None:
        return False
    return not ParsedColumn(table, name, study.missing_in(name)).is_gap.all()


def _criteria(study: Study, ignored: Collection[str]) -> dict[str, Any]:
    if unknown := [name for name in ignored if fold(name) not in map(fold, study.include)]:
        raise StudyError(f"The model's study has no [include] on {listed(unknown)}.")
    return {n: each for n, each in study.include.items() if fold(n) not in map(fold, ignored)}


def _why_not(metadata: Metadata) -> str | None:
    """Why a prevalence alone cannot recalibrate this model, and what can."""
    policy, instead = metadata.rule.policy, "Recalibrate on patients whose outcomes are known"
    if metadata.outcome.positive_class is None:
        return f"one prevalence cannot describe {len(metadata.classes)} classes. {instead}."
    if metadata.study.follow_up or metadata.study.visits:
        return f"a prevalence cannot describe an outcome with follow-up. {instead}."
    if policy.proof:
        return f"the certified rule proves nothing without them. {instead}, or use --rule blend."
    if policy.decides_by == "votes":
        return (
            f"the pairs of the rule {metadata.rule.name} vote, so it has no one risk to shift. "
            f"{instead}, or train with --rule blend."
        )
    return None
