"""From tables and settings to findings: the one path of the commands and the Python interface."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from reticent.cohort.assembly import cohort_from_rows, study_table
from reticent.cohort.cohort import Cohort
from reticent.cohort.external import External, for_later_years, label_external, site_study
from reticent.cohort.keys import keys_of_ids
from reticent.cohort.labelling.labelling import label_rows
from reticent.errors import ReticentError, StudyError, listed, quoted
from reticent.evaluation.class_findings import (
    ClassFindings,
    evaluate_classes,
    validate_classes,
    with_later,
    with_sites,
)
from reticent.evaluation.designs import nested
from reticent.evaluation.designs.by_site import Sites, read_sites, validate_by_site
from reticent.evaluation.designs.by_time import Periods, read_periods, validate_by_time
from reticent.evaluation.designs.overlap import TrainingRecord, without_trained
from reticent.evaluation.findings import ModelFindings, model_findings
from reticent.evaluation.study_findings import StudyFindings, study_findings
from reticent.model.rules import parse_rule
from reticent.model.trained import TrainedModel
from reticent.study.files import open_study, overridden
from reticent.study.schema import Study, make_study
from reticent.tables import Table
from reticent.text import as_text, fold
from reticent.training.custom import check_custom
from reticent.training.parallel import Workers
from reticent.wording.notices import evaluation

Source = Path | Table


@dataclass(frozen=True)
class Design:
    """What is asked for besides the nested validation."""

    external: Source | None = None
    by_site: str | None = None
    by_time: str | None = None
    test_from: str | None = None
    quick: bool = False


@dataclass(frozen=True)
class Plan:
    """An evaluation whose inputs were all read and checked, before anything is fitted."""

    study: Study
    cohort: Cohort
    external: Cohort | None
    sites: Sites | None
    periods: Periods | None
    repeats: int

    def run(self, workers: Workers) -> StudyFindings | ClassFindings:
        cohort, study, sites, periods = self.cohort, self.study, self.sites, self.periods
        counts = [
            nested.OUTER_FOLDS * self.repeats + bool(self.external),
            len(sites.rows) if sites else 0,
            bool(periods),
        ]
        first, second, third = (_part(workers, sum(counts[:n]), sum(counts)) for n in range(3))
        if len(cohort.classes) > 2:
            classes = evaluate_classes(cohort, study, first, self.external)
            classes = with_sites(classes, sites, second) if sites else classes
            return with_later(classes, periods, third) if periods else classes
        found = nested.evaluate(cohort, study, first, self.repeats, self.external)
        by_site = validate_by_site(cohort, study, sites, second) if sites else None
        by_time = validate_by_time(study, periods, third) if periods else None
        return study_findings(found, study, by_site, by_time)


def _part(workers: Workers, before: int, total: int) -> Workers:
    progress = workers.progress
    return replace(workers, progress=progress and (lambda done, _: progress(before + done, total)))


def plan_evaluation(source: Source, settings: Mapping[str, Any], design: Design) -> Plan:
    """``source`` is a table or a study file, and ``settings`` override the study's keys."""
    if design.test_from is not None and not design.by_time:
        raise StudyError("--test-from needs --by-time, the column of dates or years.")

    def opened(keys: Mapping[str, Any]) -> Study:
        if isinstance(source, Table):
            return make_study(overridden({}, keys))
        return open_study(source, keys)

    stated = _with_date_format(opened, settings) if design.by_time else opened(settings)
    parse_rule(stated.rule)
    splitting = [name for name in (design.by_site, design.by_time) if name]
    study = _without_features(stated, splitting)
    table = source if isinstance(source, Table) else study_table(study)
    rows = label_rows(table, study)
    cohort = cohort_from_rows(rows, study)
    listed_features = set(map(fold, stated.features))
    notes = [evaluation.not_a_feature(n) for n in splitting if fold(n) in listed_features]
    cohort = replace(cohort, notices=(*cohort.notices, *notes))
    rule = parse_rule(study.rule).for_outcome(cohort.outcome, study)
    check_custom(study, cohort)
    sites = periods = external = None
    if design.by_site:
        sites = read_sites(rows, study, design.by_site)
    if design.by_time:
        lifted, notices = for_later_years(study, table, "in the validation by time")
        rows = label_rows(table, lifted) if notices else rows
        dated = replace(cohort_from_rows(rows, lifted) if notices else cohort, notices=(*notices,))
        date_format = settings.get("date_format")
        periods = read_periods(
            table, rows, dated, lifted, design.by_time, design.test_from, date_format
        )
    if design.external is not None:
        as_it_is = study.model_copy(update={"prevalence": None})
        other = label_external(
            design.external, as_it_is, cohort.columns, cohort.classes, groupings=cohort.groupings
        )
        external = without_trained(TrainingRecord.of_cohort(cohort, has_ids=bool(study.id)), other)
    repeats = nested.QUICK_REPEATS if design.quick or rule.policy.sets else nested.REPEATS
    return Plan(study, cohort, external, sites, periods, repeats)


def _with_date_format(
    opened: Callable[[Mapping[str, Any]], Study], settings: Mapping[str, Any]
) -> Study:
    """Where the outcome has no dates, a stated format is for the column of times alone."""
    study = opened({name: value for name, value in settings.items() if name != "date_format"})
    return opened(settings) if study.clock.dated else study


def _without_features(study: Study, names: Collection[str]) -> Study:
    """A model cannot have learnt what a new site or a later year means."""
    for name in names:
        if fold(name) in {fold(each) for each in (*study.ending_columns, study.id) if each}:
            raise StudyError(
                f"Column {quoted(name)} holds the id or the outcome, so it cannot be the site or "
                "the time."
            )
    gone = set(map(fold, names))
    features = {name: each for name, each in study.features.items() if fold(name) not in gone}
    if study.features and not features:
        raise StudyError(f"The study has no feature besides {listed(names)}.")
    drop = tuple({fold(name): name for name in (*study.drop, *names)}.values())
    fhir = study.fhir if len(features) == len(study.features) else None  # it maps every feature
    return study.model_copy(update={"features": features, "drop": drop, "fhir": fhir})


def validate_model(
    model: TrainedModel,
    source: Source,
    settings: Mapping[str, Any],
    *,
    ignore_include: Collection[str] = (),
    name: str | None = None,
    version: str | None = None,
) -> ModelFindings | ClassFindings:
    """``settings`` are the study's keys in which the table differs from the training table."""
    flags = dict(settings)
    if model.metadata.study.horizons or "follow_up" not in flags:  # else it says what it was for
        model = model.at(flags.pop("horizon", None))
    thresholds = model.thresholds(flags.get("threshold"))
    other = read_other(model, source, flags, ignore_include)
    if model.metadata.rule.policy.sets:
        return validate_classes(model, other.cohort, other.study, thresholds, name, version)
    every_visit = _with_later_visits(model, source, other)
    return model_findings(model, other.cohort, other.study, thresholds, name, version, every_visit)


def _with_later_visits(
    model: TrainedModel, source: Source, firsts: External
) -> Cohort | str | None:
    """A model of first visits is asked at later ones too, so read those of the same patients."""
    metadata, visits = model.metadata, firsts.study.visits
    if not (visits and visits.time and visits.take == "baseline" and firsts.ids):
        return None
    study = firsts.study.model_copy(update={"visits": visits.model_copy(update={"take": "all"})})
    try:
        cohort, ids, _ = label_external(
            source, study, metadata.columns, metadata.classes, unused=metadata.unused
        )
    except ReticentError as error:
        return str(error)
    return cohort.take(np.isin(keys_of_ids(ids or []), keys_of_ids(firsts.ids)))


def read_other(
    model: TrainedModel, source: Source, flags: Mapping[str, Any], ignore_include: Collection[str]
) -> External:
    """Read labelled patients for a model, without those whom it was trained on."""
    metadata = model.metadata
    study = site_study(metadata.study, source if isinstance(source, Path) else None, flags)
    ignored, criteria = set(map(fold, ignore_include)), metadata.study.include
    if unknown := [column for column in ignore_include if fold(column) not in map(fold, criteria)]:
        has = f"It has one on {listed(criteria)}." if criteria else "It has none."
        raise StudyError(f"The model's study has no [include] on {listed(unknown)}. {has}")
    why = "as was asked" if study.include else "since the table has an outcome of its own"
    include = {
        column: kept for column, kept in study.include.items() if fold(column) not in ignored
    }
    lifted = [column for column in criteria if column not in include]
    positive, remedy = flags.get("positive"), "Give them the same names."
    if event := metadata.outcome.positive_class:
        remedy = f"Say with --positive which of the table's stands for {quoted(event)}."
    other = label_external(
        source,
        study.model_copy(update={"include": include}),
        metadata.columns,
        metadata.classes,
        unused=metadata.unused,
        positive=None if positive is None else as_text(positive),
        remedy=remedy,
        insist=[
            *(flags[key] for key in ("id", "sample_weight") if flags.get(key)),
            *(study.subgroups if "subgroups" in flags else ()),
        ],
        groupings=metadata.groupings,
    )
    names = dict(zip(other.cohort.patients.tolist(), other.ids or (), strict=False))
    cohort = without_trained(TrainingRecord.of_model(model), other)
    notes = [evaluation.criteria_not_applied(lifted, why)] if lifted else []
    ids = [names[patient] for patient in cohort.patients.tolist()] if names else None
    return External(replace(cohort, notices=(*cohort.notices, *notes)), ids, other.study)
