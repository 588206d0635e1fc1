"""A shadow version beside the served one, on live traffic.

The shadow scores each request from its record, after the caller has had their answer. Nothing that
it does can therefore reach a caller, and nothing that it finds needs to be stored or erased.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import permutations
from types import SimpleNamespace
from typing import Any

import numpy as np
import orjson

from reticent.arrays import take
from reticent.errors import HorizonError, PatientError
from reticent.monitoring.accuracy import accuracy, judge
from reticent.monitoring.charts import chart_outcomes, export_notices
from reticent.monitoring.contacts import Contacts
from reticent.monitoring.feed import RecordFeed, Rows
from reticent.monitoring.reported import UNNAMED, OutcomeTable, chances_of, stored_histories
from reticent.persistence.sealing import missing_secrets
from reticent.persistence.storage import SavedModel
from reticent.records.audit.classes import class_columns, stored_classes
from reticent.records.db.ids import first_id_at
from reticent.records.db.store import Store
from reticent.schemas.monitoring import ComparedVersion, ShadowComparison
from reticent.schemas.predictions import UNPREDICTABLE
from reticent.schemas.thresholds import Thresholds
from reticent.wording.notices import operations

_Pair = tuple[Any, Any]
"""A record, and the same as it would be had the shadow answered."""


class ShadowMonitor:
    """Remembers what it has scored, so that each comparison scores only the records since."""

    def __init__(self, store: Store, served: SavedModel, shadow: SavedModel) -> None:
        self._store, self._served, self._shadow = store, served, shadow
        self._since = datetime.fromisoformat(shadow.created)
        start = first_id_at(self._since)
        more = ["result", "context"]
        if shadow.model.metadata.history:
            more.append("history")
        self.feed = RecordFeed(store, served.name, served.version, start, more)
        self._contacts = Contacts(store, served.name)
        self._outcomes = OutcomeTable(served), OutcomeTable(shadow)
        self._numbers: dict[str, int] = {}
        self._answers: Counter[tuple[str, str]] = Counter()
        self._unscored = self._risks = 0
        self._distance = 0.0

    def report(self) -> ShadowComparison:
        for rows, new in self.feed.read():
            firsts = self._firsts(rows) if new else set()
            pairs = list(self._scored([r for r in rows if r.id in firsts or r.outcome is not None]))
            self._count([pair for pair in pairs if pair[0].id in firsts], len(firsts))
            pairs += [(row, row) for row in rows if not new and row.outcome is None]  # withdrawn
            numbers = [self._numbers.get(row.patient, UNNAMED) for row, _ in pairs]
            for side, table in enumerate(self._outcomes):
                (table.add if new else table.change)([pair[side] for pair in pairs], numbers)
        return self._comparison()

    def _firsts(self, rows: Rows) -> set[str]:
        firsts = set()
        for row in rows:
            if row.patient not in self._numbers:
                firsts.add(row.id)
                if row.patient is not None:
                    self._numbers[row.patient] = len(self._numbers)
        return firsts

    def _scored(self, rows: Rows) -> Iterator[_Pair]:
        old, new = (saved.model.metadata.outcome for saved in (self._served, self._shadow))
        if set(old.classes) != set(new.classes) or old.positive_class != new.positive_class:
            return
        alike = defaultdict(list)
        for row in rows:
            alike[row.horizon, stored_classes(row).thresholds].append(row)
        for (horizon, thresholds), group in alike.items():
            with suppress(HorizonError, ArithmeticError, ValueError):  # these count as unscored
                yield from self._score(group, horizon, thresholds)

    def _score(self, rows: Rows, horizon: float | None, thresholds: Thresholds) -> list[_Pair]:
        model = self._shadow.model.at(horizon)
        served = self._served.model.at(horizon).metadata
        if thresholds == served.thresholds:
            thresholds = model.metadata.thresholds  # the caller left it to the model
        else:  # the shadow may have put the classes in another order
            levels = thresholds.by_class(served.classes)
            thresholds = Thresholds(*(levels[name] for name in model.metadata.classes))
        names = [column.name for column in model.metadata.columns]
        readable, values = [], [model.inputs.read([])]
        for row in rows:
            with suppress(PatientError):
                given = orjson.loads(row.features)
                fields = {name: given.get(name) for name in names}
                values.append(model.inputs.read_one(fields, orjson.loads(row.context or "{}")))
                readable.append(row)
        matrix, pairs = np.concatenate(values), []
        if not readable:
            return []
        histories = None
        if self._shadow.model.metadata.history:
            histories = stored_histories(model, readable, matrix)
        answers = model.predict(matrix, [""] * len(matrix), thresholds, histories=histories)
        recorded = model.inputs.to_records(matrix)
        classes = class_columns(model.metadata.outcome, thresholds)._asdict()
        for row, answer, features in zip(readable, answers, recorded, strict=True):
            changed = {
                "predicted_class": answer.predicted_class,
                "reason": answer.reason,
                "result": orjson.dumps(answer),
                "horizon": answer.horizon,
                "features": orjson.dumps(features),
            }
            pairs.append((row, SimpleNamespace(**row._asdict() | classes | changed)))
        return pairs

    def _count(self, pairs: list[_Pair], patients: int) -> None:
        self._unscored += patients - len(pairs)
        classes = self._served.model.metadata.classes
        for served, shadow in pairs:
            self._answers[served.predicted_class, shadow.predicted_class] += 1
            old, new = (chances_of(orjson.loads(row.result), classes) for row in (served, shadow))
            # Every chance that one class gains, another loses.
            moved = sum(max(b - a, 0.0) for a, b in zip(old, new, strict=True))
            if not math.isnan(old[0] + new[0]):
                self._distance += moved
                self._risks += 1

    def _comparison(self) -> ShadowComparison:
        classes = self._served.model.metadata.classes
        labels, patients, moment = (*classes, UNPREDICTABLE), self._answers.total(), time.time()
        answers = {a: {b: self._answers[a, b] for b in labels} for a in labels}
        self._contacts.update()
        counted = [table.counted(moment, self._contacts) for table in self._outcomes]
        # The same patients for both, and none whose outcome either has been shown.
        unseen = [each.ids[~each.fitted] for each in counted]
        fair = np.intersect1d(unseen[0], unseen[1])
        versions = []
        warnings = [operations.shadow_unscored(self._unscored)] if self._unscored else []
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
            totals = {
                label: sum(n for pair, n in self._answers.items() if pair[side] == label)
                for label in labels
            }
            versions.append(
                ComparedVersion(saved.version, totals, list(accuracy(saved.model, judged)))
            )
            warnings += notices
        return ShadowComparison(
            model=self._served.name,
            since=self._since,
            patients=patients,
            unscored=self._unscored,
            served=versions[0],
            shadow=versions[1],
            answers=answers,
            agreement=sum(answers[each][each] for each in labels) / patients if patients else None,
            opposed=sum(answers[old][new] for old, new in permutations(classes, 2)),
            risk_difference=self._distance / self._risks if self._risks else None,
            outcomes=len(fair),
            warnings=list(dict.fromkeys(warnings)),
        )
