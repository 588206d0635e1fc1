"""What each patient's answer must be read with."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, compress
from typing import TypeVar

import numpy as np

from reticent.arrays import Bools, Floats, Ints, is_unavailable, take
from reticent.cohort.inputs.histories import Coverage, Histories
from reticent.model.decision import (
    ATYPICAL_PATIENT,
    BELOW_THRESHOLD,
    CLASS_WITHHELD,
    MISSING_DATA,
    REASONS,
    Decisions,
)
from reticent.model.metadata import Metadata
from reticent.model.predictor import Predictor
from reticent.model.wording import facts_of
from reticent.schemas.features import UNSEEN
from reticent.schemas.notices import Notice
from reticent.schemas.predictions import Prediction
from reticent.schemas.thresholds import Thresholds
from reticent.wording.labels import in_words
from reticent.wording.notices import patients
from reticent.wording.notices.patients import PatientWarning
from reticent.wording.notices.validation import (
    doubt_about,
    hardly_called,
    hardly_called_among,
    out_of_reach,
)

Warned = tuple[PatientWarning, list[int]]
"""A warning, and the rows that get it."""
_Key = TypeVar("_Key")


class Warner:
    def __init__(self, metadata: Metadata, predictor: Predictor) -> None:
        self._metadata, self._predictor = metadata, predictor
        self._proved = metadata.rule.policy.proof
        self._indicated = set(predictor.indicated.tolist())
        self._matter = predictor.guards.counted | predictor.guards.required
        self._matter[predictor.indicated] = True
        names = [column.name.casefold() for column in metadata.columns]
        self._by_name = sorted(range(len(names)), key=names.__getitem__)
        self._doubts = lru_cache(maxsize=64)(self._doubts_by_class)

    def out_of_reach(self, thresholds: Thresholds) -> Notice | None:
        highest = self._metadata.highest_estimate
        return out_of_reach(min(thresholds), highest, certified=self._proved)

    def of_a_table(self, thresholds: Thresholds) -> list[Notice]:
        """A class that is never called has no row to carry its warning, and just counts 0."""
        if beyond := self.out_of_reach(thresholds):
            return [beyond]
        found, rare = [], {}
        names = facts_of(self._metadata, thresholds).names.calls.values()
        for label, (name, doubt) in enumerate(zip(names, self._doubts(thresholds), strict=True)):
            given = self._metadata.answers_at(thresholds, label).answered
            if doubt and doubt.code == "threshold_refuted":
                found.append(Notice(doubt.code, doubt.message))
            elif doubt or not given:
                rare[name] = hardly_called(name, thresholds[label], given)
        if rare and self._metadata.rule.policy.sets:
            return [*found, hardly_called_among(rare)]
        return [*found, *rare.values()]

    def warnings(
        self,
        values: Floats,
        histories: Histories | None,
        coverage: Coverage | None,
        decisions: Decisions,
        thresholds: Thresholds,
        states: Floats | None,
    ) -> tuple[list[list[str]], list[list[str]]]:
        """Return each patient's messages, and their codes. Each distinct one is worded once."""
        messages: list[list[str]] = [[] for _ in range(len(values))]
        codes: list[list[str]] = [[] for _ in range(len(values))]
        for warning, rows in chain(
            self._of_gaps(values, decisions.reason),
            self._of_the_atypical(values, decisions.reason, histories),
            self._of_answers(decisions, thresholds, states),
            self._of_histories(histories, coverage),
        ):
            message, code = warning.message, warning.code
            for row in rows:
                messages[row].append(message)
                codes[row].append(code)
        return messages, codes

    def of_a_prediction(self, prediction: Prediction, values: Floats) -> list[PatientWarning]:
        """Its warnings again, with the features that they are about. ``values`` (d,) are its."""
        patient = values[None], np.array([REASONS.index(prediction.reason)])
        given_to = chain(self._of_gaps(*patient), self._of_the_atypical(*patient))
        found = [warning for warning, _ in given_to]
        if "unusual_history" in prediction.warning_codes:
            found += [patients.unusual_history(column.name) for column in self._metadata.columns]
        if use := self._metadata.history:
            lead = f"{patients.history_incomplete(()).words}: "
            for message in filter(lambda each: each.startswith(lead), prediction.warnings):
                named = message.removeprefix(lead).split(", ")
                found.append(patients.history_incomplete([n for n in use.features if n in named]))
        by_message = {warning.message: warning for warning in found}
        given = zip(prediction.warning_codes, prediction.warnings, strict=True)
        return [by_message.get(message, PatientWarning(code, message)) for code, message in given]

    def _of_gaps(self, values: Floats, reasons: Ints) -> Iterator[Warned]:
        missing = np.isnan(values) & self._matter
        if not missing.any():
            return
        refused = reasons == MISSING_DATA
        if rows := _rows(refused):
            for pattern, alike in _grouped(rows, map(tuple, missing[rows].tolist())):
                for warning in self._refusals([n for n in self._by_name if pattern[n]]):
                    yield warning, alike
            missing[rows] = False
        rows, features = (each.tolist() for each in missing.nonzero())
        gaps = dict(_grouped(rows, features))
        for feature in filter(gaps.__contains__, self._by_name):
            name, rows = self._metadata.columns[feature].name, gaps[feature]
            if feature not in self._indicated:
                yield patients.imputed(name), rows
                continue
            for unavailable, alike in _grouped(rows, is_unavailable(values[rows, feature])):
                yield (patients.maybe_done if unavailable else patients.not_done)(name), alike

    def _refusals(self, features: list[int]) -> list[PatientWarning]:
        columns, most = self._metadata.columns, self._predictor.guards.most_missing
        names = [columns[n].name for n in features]
        gaps = [patients.required_missing(columns[n].name) for n in features if columns[n].required]
        if len(names) > most:
            gaps.append(patients.too_many_missing(names, most))
        return gaps or ([patients.too_little_known(names)] if names else [])

    def _of_the_atypical(
        self, values: Floats, reasons: Ints, histories: Histories | None = None
    ) -> Iterator[Warned]:
        if not len(rows := (reasons == ATYPICAL_PATIENT).nonzero()[0]):
            return
        columns = self._metadata.columns
        features = self._predictor.most_unusual(values[rows], take(histories, rows))
        unseen = values[rows, features % len(columns)] == UNSEEN
        causes = zip(features.tolist(), unseen.tolist(), strict=True)
        for (feature, is_unseen), alike in _grouped(rows.tolist(), causes):
            column = columns[feature % len(columns)]
            if feature >= len(columns):
                yield patients.unusual_history(column.name), alike
            else:
                is_new = is_unseen and column.type == "categorical"
                yield patients.most_unusual(column.name, unseen=is_new), alike

    def _of_answers(
        self, decisions: Decisions, thresholds: Thresholds, states: Floats | None
    ) -> Iterator[Warned]:
        reasons = decisions.reason
        if beyond := self.out_of_reach(thresholds):
            yield PatientWarning(beyond.code, beyond.message), _rows(reasons == BELOW_THRESHOLD)
        for label, doubt in enumerate(self._doubts(thresholds)):
            if doubt is not None:
                called = decisions.answered | (reasons == CLASS_WITHHELD)
                yield doubt, _rows(called & (decisions.called == label))
        if states is not None:
            neither, _, competing = states.T
            if rows := _rows((competing > neither) & decisions.answered & ~decisions.positive):
                yield patients.competing_likely(self._metadata.outcome.competing_name), rows

    def _of_histories(
        self, histories: Histories | None, coverage: Coverage | None
    ) -> Iterator[Warned]:
        """A model that uses no history has no ``coverage``."""
        if coverage is None or (use := self._metadata.history) is None:
            if histories:
                yield patients.HISTORY_IGNORED, _rows(histories.counts > 0)
            return
        yield patients.HISTORY_UNKNOWN, _rows(~coverage.usable)
        if rows := _rows((coverage.visits > 1) & ~coverage.measured.all(axis=1)):
            for untold, alike in _grouped(rows, map(tuple, (~coverage.measured[rows]).tolist())):
                yield patients.history_incomplete(list(compress(use.features, untold))), alike

    def _doubts_by_class(self, at: Thresholds) -> list[PatientWarning | None]:
        metadata, proved, weighted = self._metadata, self._proved, self._metadata.is_weighted
        facts = facts_of(metadata, at)
        found: list[PatientWarning | None] = []
        for n, name in enumerate(facts.names.calls.values()):
            if why := metadata.withholding(at, n):
                found.append(PatientWarning(why.code, in_words(why.words, facts)))
            else:
                answers = metadata.answers_at(at, n)
                found.append(doubt_about(name, answers, at[n], proved=proved, weighted=weighted))
        return found


def _rows(chosen: Bools) -> list[int]:
    rows: list[int] = chosen.nonzero()[0].tolist()
    return rows


def _grouped(rows: Iterable[int], keys: Iterable[_Key]) -> Iterable[tuple[_Key, list[int]]]:
    groups = defaultdict(list)
    for row, key in zip(rows, keys, strict=True):
        groups[key].append(row)
    return groups.items()
