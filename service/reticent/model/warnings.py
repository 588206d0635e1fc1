"""What each patient's answer must be read with."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import compress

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


class Warner:
    def __init__(self, metadata: Metadata, predictor: Predictor) -> None:
        self._metadata, self._predictor = metadata, predictor
        self._proved = metadata.rule.policy.proof
        self._indicated = set(predictor.indicated.tolist())
        self._matter = predictor.guards.counted | predictor.guards.required
        self._matter[predictor.indicated] = True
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
        decisions: Decisions,
        thresholds: Thresholds,
        states: Floats | None,
    ) -> list[list[PatientWarning]]:
        reasons = decisions.reason
        found = self._of_features(values, reasons, histories)
        if beyond := self.out_of_reach(thresholds):
            for row in np.flatnonzero(reasons == BELOW_THRESHOLD):
                found[row].append(PatientWarning(beyond.code, beyond.message))
        called = decisions.answered | (reasons == CLASS_WITHHELD)
        for label, doubt in enumerate(self._doubts(thresholds)):
            if doubt is not None:
                for row in np.flatnonzero(called & (decisions.called == label)):
                    found[row].append(doubt)
        if states is not None:
            neither, _, competing = states.T
            likely = competing > neither
            for row in np.flatnonzero(likely & decisions.answered & ~decisions.positive):
                found[row].append(patients.competing_likely(self._metadata.outcome.competing_name))
        return found

    def of_histories(
        self, histories: Histories | None, coverage: Coverage | None
    ) -> Iterator[tuple[int, PatientWarning]]:
        """Yield rows with their warnings. A model that uses no history has no ``coverage``."""
        if coverage is None or (use := self._metadata.history) is None:
            for row in np.flatnonzero(histories.counts).tolist() if histories else ():
                yield row, patients.HISTORY_IGNORED
            return
        for row in np.flatnonzero(~coverage.usable).tolist():
            yield row, patients.HISTORY_UNKNOWN
        for row in np.flatnonzero((coverage.visits > 1) & ~coverage.measured.all(axis=1)).tolist():
            untold = list(compress(use.features, ~coverage.measured[row]))
            yield row, patients.history_incomplete(untold)

    def of_a_prediction(self, prediction: Prediction, values: Floats) -> list[PatientWarning]:
        """Its warnings again, with the features that they are about. ``values`` (d,) are its."""
        (found,) = self._of_features(values[None], np.array([REASONS.index(prediction.reason)]))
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

    def _of_features(
        self, values: Floats, reasons: Ints, histories: Histories | None = None
    ) -> list[list[PatientWarning]]:
        found: list[list[PatientWarning]] = [[] for _ in range(len(values))]
        missing = np.isnan(values) & self._matter
        for row in np.flatnonzero(missing.any(axis=1)):
            found[row] += self._gaps(values[row], missing[row], reasons[row] == MISSING_DATA)
        if len(atypical := (reasons == ATYPICAL_PATIENT).nonzero()[0]):
            features = self._predictor.most_unusual(values[atypical], take(histories, atypical))
            for row, feature in zip(atypical, features, strict=True):
                found[row].append(self._unusual(values[row], feature))
        return found

    def _unusual(self, values: Floats, feature: int) -> PatientWarning:
        column = self._metadata.columns[feature % len(values)]
        if feature >= len(values):
            return patients.unusual_history(column.name)
        unseen = column.type == "categorical" and values[feature] == UNSEEN
        return patients.most_unusual(column.name, unseen=unseen)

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

    def _gap(self, values: Floats, feature: int) -> PatientWarning:
        name = self._metadata.columns[feature].name
        if feature not in self._indicated:
            return patients.imputed(name)
        if is_unavailable(values)[feature]:
            return patients.maybe_done(name)
        return patients.not_done(name)

    def _gaps(self, values: Floats, missing: Bools, refused: bool) -> list[PatientWarning]:
        columns, most = self._metadata.columns, self._predictor.guards.most_missing
        features = sorted(missing.nonzero()[0].tolist(), key=lambda n: columns[n].name.casefold())
        if not refused:
            return [self._gap(values, feature) for feature in features]
        names = [columns[n].name for n in features]
        gaps = [patients.required_missing(columns[n].name) for n in features if columns[n].required]
        if len(names) > most:
            gaps.append(patients.too_many_missing(names, most))
        return gaps or [patients.too_little_known(names)]
