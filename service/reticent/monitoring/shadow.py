"""A shadow version beside the served one, on live traffic.

The shadow scores each request from its record, after the caller has had their answer. Nothing that
it does can therefore reach a caller, and nothing that it finds of a patient is stored.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import permutations

import numpy as np
import orjson

from reticent.arrays import Floats, Ints, take
from reticent.errors import HorizonError, PatientError
from reticent.monitoring.accuracy import accuracy, judge
from reticent.monitoring.answers import Alike, ById, Records, read_records
from reticent.monitoring.charts import chart_outcomes, export_notices
from reticent.monitoring.columns import Ids, are_in, as_ids, read_results, read_values
from reticent.monitoring.contacts import Contacts
from reticent.monitoring.feed import RecordFeed
from reticent.monitoring.pages import PageReader
from reticent.monitoring.reported import OutcomeTable
from reticent.monitoring.tally import Roster
from reticent.persistence.sealing import missing_secrets
from reticent.persistence.storage import SavedModel
from reticent.records.db.ids import first_id_at
from reticent.records.db.store import Store
from reticent.schemas.monitoring import ComparedVersion, ShadowComparison
from reticent.schemas.predictions import UNPREDICTABLE
from reticent.schemas.thresholds import Thresholds
from reticent.wording.notices import operations

_UNSCORED = -1


@dataclass(frozen=True)
class _Compared:
    """n patients' first predictions."""

    ids: Ids
    answers: Ints
    """(n, 2) The position of the served answer and of the shadow's, or ``_UNSCORED``."""
    moved: Floats
    """The chance that the shadow gives to other classes, or NaN if either gives none."""


class ShadowMonitor:
    """Remembers what it has scored, so that each comparison scores only the records since."""

    def __init__(self, store: Store, served: SavedModel, shadow: SavedModel) -> None:
        self._store, self._served, self._shadow = store, served, shadow
        self._labels = (*served.model.metadata.classes, UNPREDICTABLE)
        self._since = datetime.fromisoformat(shadow.created)
        self._feed = RecordFeed(PageReader(store, served, values=False), first_id_at(self._since))
        self._roster, self._contacts = Roster(), Contacts(store, served.name)
        self._outcomes = OutcomeTable(served), OutcomeTable(shadow)
        self._compared = ById(_unscored(as_ids([])))

    def revise(self) -> None:
        """Forget what has been removed or withdrawn. The rest keeps its scores."""
        if (lost := self._feed.revise()) is not None:
            self._roster = Roster()
            self._compared.drop(lost)
            for table in self._outcomes:
                table.known.drop(lost)
        self._contacts.update()

    def report(self) -> ShadowComparison:
        self.revise()
        is_afresh, known = not len(self._roster.due), self._compared.rows.ids
        found = [page.ids[self._roster.admit(page)] for page in self._feed.read()]
        firsts = np.sort(np.concatenate([as_ids([]), *found]), kind="stable")
        if is_afresh:  # a prediction that is put back comes before its patient's later ones
            self._compared.drop(known[~are_in(known, firsts)])
        firsts, reported = firsts[~are_in(firsts, known)], self._feed.take_reported()
        for table in self._outcomes:
            table.known.drop(reported)
        more = ["context", "history"] if self._shadow.model.metadata.history else ["context"]
        for alike in read_records(self._store, np.union1d(firsts, reported), more):
            self._take(alike, firsts, reported)
        return self._comparison()

    def _take(self, alike: Alike, firsts: Ids, reported: Ids) -> None:
        compared = _unscored(alike.records.ids)
        if scored := self._scored(alike):
            shadow, values = scored
            rows = are_in(alike.records.ids, shadow.records.ids)
            sides = take(alike.records, rows), shadow.records
            compared.answers[rows] = np.column_stack(list(map(self._positions, sides)))
            old, new = (read_results(each.texts["result"], self._labels[:-1])[0] for each in sides)
            # Every chance that one class gains, another loses.
            compared.moved[rows] = np.maximum(new - old, 0.0).sum(axis=1)
            if (wanted := are_in(shadow.records.ids, reported)).any():
                own, theirs = (take(each, wanted) for each in sides)
                recorded = read_values(self._served.model, "\n".join(own.texts["features"]))
                self._outcomes[0].add(alike._replace(records=own), recorded)
                self._outcomes[1].add(shadow._replace(records=theirs), values[wanted])
        self._compared.add(take(compared, are_in(compared.ids, firsts)))

    def _positions(self, records: Records) -> Ints:
        return np.asarray((records.predicted[:, None] == np.array(self._labels)).argmax(axis=1))

    def _scored(self, alike: Alike) -> tuple[Alike, Floats] | None:
        old, new = (saved.model.metadata.outcome for saved in (self._served, self._shadow))
        if set(old.classes) == set(new.classes) and old.positive_class == new.positive_class:
            with suppress(HorizonError, ArithmeticError, ValueError):  # these count as unscored
                return self._score(*alike)
        return None

    def _score(
        self, horizon: float | None, thresholds: Thresholds, records: Records
    ) -> tuple[Alike, Floats] | None:
        """Return the records that the shadow can read, as had it answered, and their values."""
        model = self._shadow.model.at(horizon)
        served = self._served.model.at(horizon).metadata
        if thresholds == served.thresholds:
            thresholds = model.metadata.thresholds  # the caller left it to the model
        else:  # the shadow may have put the classes in another order
            levels = thresholds.by_class(served.classes)
            thresholds = Thresholds(*(levels[name] for name in model.metadata.classes))
        names = [column.name for column in model.metadata.columns]
        contexts = list(map(orjson.loads, records.texts["context"]))
        readable, read = [], []
        for row, given in enumerate(map(orjson.loads, records.texts["features"])):
            with suppress(PatientError):
                fields = {name: given.get(name) for name in names}
                read.append(model.inputs.read_one(fields, contexts[row] or {}))
                readable.append(row)
        if not readable:
            return None
        records, values, histories = take(records, np.array(readable)), np.concatenate(read), None
        if self._shadow.model.metadata.history:
            visits = list(map(orjson.loads, records.texts["history"]))
            contexts = [contexts[row] for row in readable]
            histories = model.inputs.histories_from_records(values, visits, contexts)
        answers = model.predict(values, [""] * len(values), thresholds, histories=histories)
        records = replace(
            records,
            predicted=np.array(answers.predicted_class),
            answered=np.array([reason is None for reason in answers.reason]),
            texts={"result": np.array(answers.as_json(), dtype=object)},
        )
        # A record does not say why a value is missing.
        values = np.where(np.isnan(values), np.nan, values)
        return Alike(answers.horizon[0], thresholds, records), values

    def _comparison(self) -> ShadowComparison:
        labels, compared, moment = self._labels, self._compared.rows, time.time()
        scored = compared.answers[compared.answers[:, 0] != _UNSCORED]
        patients, unscored = len(scored), len(compared.ids) - len(scored)
        counts = np.zeros((len(labels), len(labels)), dtype=np.intp)
        np.add.at(counts, tuple(scored.T), 1)
        answers = dict(zip(labels, map(self._by_label, counts), strict=True))
        moved = compared.moved[~np.isnan(compared.moved)]
        counted = [table.counted(moment, self._contacts) for table in self._outcomes]
        # The same patients for both, and none whose outcome either has been shown.
        unseen = [each.ids[~each.fitted] for each in counted]
        fair = np.intersect1d(unseen[0], unseen[1])
        versions = []
        warnings = [operations.shadow_unscored(unscored)] if unscored else []
        warnings += export_notices(chart_outcomes(self._store, self._served.name))
        if missing := missing_secrets(self._served.model.metadata, self._shadow.model.metadata):
            warnings.append(operations.overlap_unchecked(missing))
        old, new = (
            {c.name for c in s.model.metadata.columns} for s in (self._served, self._shadow)
        )
        if old != new:
            warnings.append(operations.shadow_features_differ(sorted(old - new), sorted(new - old)))
        for side, saved in enumerate((self._served, self._shadow)):
            judged, notices = judge(
                saved.model, take(counted[side], np.isin(counted[side].ids, fair))
            )
            totals = self._by_label(counts.sum(axis=1 - side))
            versions.append(
                ComparedVersion(saved.version, totals, list(accuracy(saved.model, judged)))
            )
            warnings += notices
        return ShadowComparison(
            model=self._served.name,
            since=self._since,
            patients=patients,
            unscored=unscored,
            served=versions[0],
            shadow=versions[1],
            answers=answers,
            agreement=sum(answers[each][each] for each in labels) / patients if patients else None,
            opposed=sum(answers[old][new] for old, new in permutations(labels[:-1], 2)),
            risk_difference=float(moved.mean()) if len(moved) else None,
            outcomes=len(fair),
            warnings=list(dict.fromkeys(warnings)),
        )

    def _by_label(self, counts: Ints) -> dict[str, int]:
        return dict(zip(self._labels, counts.tolist(), strict=True))


def _unscored(ids: Ids) -> _Compared:
    return _Compared(ids, np.full((len(ids), 2), _UNSCORED, np.int16), np.full(len(ids), np.nan))
