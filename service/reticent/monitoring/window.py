"""The patients that a refresh can draw on: the cohort's table, then the records."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import orjson

from reticent.arrays import Floats, Ints, join, take
from reticent.cohort.assembly import read_cohort
from reticent.cohort.cohort import Cohort
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.keys import are_among, keys_of_ids, keys_of_values
from reticent.cohort.timeline import read_timeline
from reticent.errors import DataError, DoubtError, PatientError, StudyError, listed, quoted
from reticent.evaluation.measures.differences import exchanged_classes, ranking_of
from reticent.metrics.survival import FollowUp
from reticent.model.trained import TrainedModel
from reticent.monitoring.assessments import Assessment, choose_assessments
from reticent.monitoring.contacts import Contacts
from reticent.monitoring.reported import endings_of
from reticent.outcomes import Outcome, reported_outcome
from reticent.persistence.storage import SavedModel
from reticent.records.db.store import Store
from reticent.schemas.notices import Notice
from reticent.schemas.times import now, zoned
from reticent.study.durations import DAY
from reticent.study.schema import Study
from reticent.tables.dates import as_years
from reticent.text import fold_value
from reticent.wording.notices import model_notices, operations

_MOST_UNREPORTED = 0.2
_LEAST_DISTINCT = 0.99
Tell = Callable[[Notice], None]


@dataclass(frozen=True)
class Rows:
    values: Floats
    follow_up: FollowUp
    keys: Ints
    times: Floats
    """Seconds since 1970, or minus infinity for rows that have no date, which come first."""
    histories: Histories | None
    """If every visit is a row."""

    def as_cohort(self, saved: SavedModel, study: Study) -> Cohort:
        metadata = saved.model.metadata
        outcome = reported_outcome(study, metadata.classes)
        patients = np.unique(self.keys, return_inverse=True)[1]
        cohort = Cohort.of(metadata.columns, outcome, self.values, self.follow_up, patients)
        return replace(
            cohort, other_columns=metadata.other_columns, keys=self.keys, histories=self.histories
        )


def unreported(missing: int, due: int) -> Notice | None:
    return (
        model_notices.outcomes_missing(missing, due) if missing > _MOST_UNREPORTED * due else None
    )


def merge(parts: list[Rows], fitted_on: str) -> tuple[Rows, Ints]:
    """Join the parts, less the rows that repeat an earlier part's, and return who was fitted on.

    An assessment can be in both the table and the records, under one id, two, or none. Equal values
    prove that across ids only if the first part shows that patients hardly ever share theirs. Where
    every visit is a row, a patient's day counts once, and their equal values on two days twice.
    """
    rows, first = join(parts), len(parts[0].keys)
    marks = keys_of_values(rows.values)
    distinct = len(np.unique(marks[:first])) >= _LEAST_DISTINCT * first
    if not distinct:
        marks = marks ^ rows.keys
    known = np.isin(marks, marks[are_among(rows.keys, fitted_on)])
    kept = np.arange(len(marks)) < first
    kept[np.unique(marks, return_index=True)[1]] = True
    if rows.histories is not None:
        if not distinct:  # or the patients whose scores stay the same would lose visits
            undated = np.isinf(rows.times)
            kept |= ~np.isin(marks, marks[undated])
        days = rows.keys ^ keys_of_values(np.floor(rows.times / DAY)[:, None])
        kept[first:] &= ~np.isin(days[first:], days[:first])
    return take(rows, kept), rows.keys[known]


def table_rows(saved: SavedModel, study: Study, table: Path, tell: Tell) -> Rows:
    """Read the cohort as the model's own features, in order of time where it has one."""
    metadata = saved.model.metadata
    features = {column.name: column.changed(decimal=None) for column in metadata.columns}
    fixed = {"data": table, "features": features, "drop": (), "subgroups": ()}
    fixed["keep"] = (*study.keep, *features)
    study = study.model_copy(update=fixed | {"positive": metadata.outcome.positive_class})
    try:
        if study.refresh.time or study.start or study.clock.dated:
            timeline = read_timeline(study)
            cohort, dated = timeline.cohort, timeline.dated
        else:
            cohort, dated = read_cohort(study), False
    except DoubtError as error:
        raise DoubtError(f"{error}\nA refresh cannot take that flag, so train again.") from None
    _refuse_other_labels(metadata.outcome, cohort.outcome, study, table.name)
    if isinstance(study.refresh.window, str) and not dated:
        raise StudyError(
            f"A window by age needs dates for the rows of {table.name}. Name their column with "
            "--time, or leave the table out with --records-only."
        )
    times = timeline.times if dated else np.full(len(cohort.labels), -np.inf)
    kept = np.ones(len(times), dtype=bool)
    if dated:
        kept = cohort.outcome.mature_rows(times, cohort.labels, zoned(now()).timestamp())
        if not kept.all():
            tell(model_notices.too_recent(table.name, int((~kept).sum())))
    assert cohort.keys is not None
    fitted = are_among(cohort.keys, metadata.fitted_on)
    for rows in (fitted, ~fitted):  # one export may be coded as before, and the next not
        _refuse_swapped(saved.model, cohort.take(rows & kept), table.name)
    if not (metadata.lineage or metadata.unopened or fitted.any()):
        tell(model_notices.all_new(table.name))
    return take(Rows(cohort.values, cohort.observed, cohort.keys, times, cohort.histories), kept)


def _refuse_other_labels(known: Outcome, found: Outcome, study: Study, source: str) -> None:
    """Nobody watches a refresh, so a new name for the positive class must not join the rest."""
    if list(map(fold_value, found.classes)) != list(map(fold_value, known.classes)):
        raise DataError(
            f"{source} has the classes {listed(found.classes)}, and the model has "
            f"{listed(known.classes)}."
        )
    stated = set(map(fold_value, study.merge))
    labels = (old for old, _ in found.merged if fold_value(old) not in stated)
    if unknown := [label for label in labels if known.label_of(label) is None]:
        raise DataError(
            f"{source} has the outcome {listed(unknown)}, which the model does not know. "
            "Recode it, or train again."
        )


def _refuse_swapped(model: TrainedModel, cohort: Cohort, source: str) -> None:
    """A successor would learn the reversed outcomes, and pass a check that is reversed too."""
    if not len(cohort.labels):
        return
    ranking = ranking_of(model, cohort)
    if ranking and ranking.between:
        raise DataError(
            f"The model ranks some patients of {source} the wrong way round (AUC "
            f"{ranking.found.value:.2f}). {exchanged_classes(ranking)} If the outcomes are right, "
            "train a new model."
        )
    if ranking and ranking.swapped and ranking.looks_swapped:
        raise DataError(
            f"The model does not rank the patients of {source} (AUC {ranking.found.value:.2f}). "
            f"With the outcome's two codes exchanged it does (AUC {ranking.swapped.value:.2f}), "
            f"so they are probably coded the other way. Code the event as "
            f"{quoted(cohort.outcome.positive)}. If the outcomes are right, train a new model."
        )


def recorded_rows(saved: SavedModel, study: Study, store: Store, tell: Tell) -> Rows:
    """Return the assessments that ``choose_assessments`` takes, as this version reads them."""
    model = saved.model
    with store.reading() as connection:
        chosen = choose_assessments(connection, saved.name, study)
    if chosen.early:
        tell(model_notices.outcomes_early(chosen.early))
    if bias := unreported(chosen.missing, chosen.due):
        tell(bias)
    elif unreported(chosen.incomplete, chosen.due):
        tell(operations.visits_without_outcome(chosen.incomplete, chosen.due))
    outcome = reported_outcome(study, model.metadata.classes)
    values, rows = [], []
    for row in chosen.assessments:
        with suppress(PatientError):
            if _can_label(outcome, row):
                context = orjson.loads(row.context or "null")
                values.append(model.inputs.read_one(orjson.loads(row.features), context)[0])
                rows.append(row)
    if misfits := len(chosen.assessments) - len(rows):
        tell(model_notices.records_left_out(misfits))
    subjects = [row.subject for row in rows]
    assessed = np.array([as_years(row.as_of.date()) for row in rows])
    said = np.array([row.outcome for row in rows], dtype=str)
    dates = np.array([row.ending_date for row in rows], dtype="datetime64[D]")
    reported = endings_of(outcome, said, dates, assessed)
    reported = Contacts(store, saved.name).with_previous(study, reported, subjects, assessed)
    horizons = np.array([row.horizon or outcome.horizon for row in rows])
    follow_up = outcome.complete(reported, horizons)
    for warning in outcome.undated_notices(reported):
        tell(warning)
    matrix = np.reshape(values, (len(rows), len(model.metadata.columns)))
    times = np.array([zoned(row.as_of).timestamp() for row in rows])
    histories = None
    if study.takes_every_visit:
        visits = [orjson.loads(row.history or "null") for row in rows]
        contexts = [orjson.loads(row.context or "null") for row in rows]
        histories = model.inputs.histories_from_records(matrix, visits, contexts)
    recorded = Rows(matrix, follow_up, keys_of_ids(subjects), times, histories)
    # A code can be sent the wrong way round, and a word hardly.
    if all(fold_value(label).isdigit() for label in outcome.classes):
        new = take(recorded, ~are_among(recorded.keys, model.metadata.fitted_on))
        _refuse_swapped(model, new.as_cohort(saved, study), "the records")
    return recorded


def _can_label(outcome: Outcome, row: Assessment) -> bool:
    """Whether a record, which may be of a version with other classes, says which of these it is."""
    merged = orjson.loads(row.classes)["labels"] if row.classes else {}
    for old, new in merged.items():
        if outcome.label_of(old) not in (None, outcome.label_of(new)):
            return False  # that version stored as one class what this one tells apart
    if outcome.positive_class is None and row.positive_class:
        # Of one class against the rest, that class's patients alone would be kept.
        labels = map(outcome.label_of, (row.negative_class, row.positive_class))
        if row.ending_date or None in labels:
            return False
    return bool(row.ending_date) or outcome.label_of(row.outcome or "") is not None
