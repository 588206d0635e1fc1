"""What a helper process keeps between calls, so that each reads only the records since the last."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from sqlalchemy import select

from reticent.monitoring.report import VersionMonitor
from reticent.monitoring.shadow import ShadowMonitor
from reticent.persistence.storage import SavedModel, load_model
from reticent.records.db.store import Store
from reticent.schemas.monitoring import Monitoring, ShadowComparison

Tracker = TypeVar("Tracker", VersionMonitor, ShadowMonitor)

_STATEMENT_SECONDS = 60
_OTHERS_PER_MODEL = 3  # trackers beside the served version's: of earlier ones, and of one horizon

# By model, and then by task. One is put back only after it succeeds, or it would be half updated.
_versions: defaultdict[str, dict[str, VersionMonitor]] = defaultdict(dict)
_shadows: defaultdict[str, dict[str, ShadowMonitor]] = defaultdict(dict)


def monitor_version(
    location: str, task: str, saved: SavedModel, horizon: float | None, served: str
) -> Monitoring:
    """``served`` is the task of the served version."""
    store, trackers = _reachable(location), _versions[saved.name]
    tracker = trackers.pop(task, None) or VersionMonitor(store, saved, horizon)
    report = tracker.report()
    trackers[task] = tracker
    others = [each for each in trackers if each != served]
    for each in others[:-_OTHERS_PER_MODEL]:
        del trackers[each]
    return report


def compare_shadow(location: str, task: str, served: SavedModel, shadow: Path) -> ShadowComparison:
    store = _reachable(location)
    tracker = _shadows.pop(served.name, {}).get(task) or ShadowMonitor(
        store, served, replace(load_model(shadow), name=served.name)
    )
    report = tracker.report()
    _shadows[served.name] = {task: tracker}
    return report


def revise(location: str, tasks: Collection[str]) -> bool:
    """Keep only these tasks, and nothing of removed records. Return whether any is left."""
    _reachable(location)
    for versions in _versions.values():
        _revise(versions, tasks)
    for shadows in _shadows.values():
        _revise(shadows, tasks)
    return any(_versions.values()) or any(_shadows.values())


def _revise(trackers: dict[str, Tracker], tasks: Collection[str]) -> None:
    for task in list(trackers):
        tracker = trackers.pop(task)
        if task in tasks:
            tracker.revise()
            trackers[task] = tracker


def _reachable(location: str) -> Store:
    """If the records are down, fail before that costs a tracker."""
    with _store(location).reading() as connection:
        connection.execute(select(1))
    return _store(location)


@cache
def _store(location: str) -> Store:
    return Store(location, create=False, patience=_STATEMENT_SECONDS)
