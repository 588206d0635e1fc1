"""What a helper process keeps between calls, so that each reads only the records since the last."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from reticent.monitoring.report import VersionMonitor
from reticent.monitoring.shadow import ShadowMonitor
from reticent.persistence.storage import SavedModel, load_model
from reticent.records.db.store import Store
from reticent.schemas.monitoring import Monitoring, ShadowComparison

Tracker = TypeVar("Tracker", VersionMonitor, ShadowMonitor)

_PATIENCE_SECONDS = 60
_VERSIONS_PER_MODEL = 3  # the served one, the one with outcomes, and one that somebody asks for


_versions: defaultdict[str, dict[object, VersionMonitor]] = defaultdict(dict)
_shadows: defaultdict[str, dict[object, ShadowMonitor]] = defaultdict(dict)


def monitor_version(location: str, saved: SavedModel) -> Monitoring:
    trackers = _versions[saved.name]
    tracker = _take(trackers, saved.version) or VersionMonitor(_store(location), saved)
    report = tracker.report()
    trackers[saved.version] = tracker
    if len(trackers) > _VERSIONS_PER_MODEL:
        del trackers[next(iter(trackers))]
    return report


def compare_shadow(location: str, served: SavedModel, shadow: Path) -> ShadowComparison:
    key = served.version, shadow
    tracker = _take(_shadows[served.name], key) or ShadowMonitor(
        _store(location), served, replace(load_model(shadow), name=served.name)
    )
    report = tracker.report()
    _shadows[served.name] = {key: tracker}
    return report


def _take(trackers: dict[object, Tracker], key: object) -> Tracker | None:
    """Put it back only after it succeeds, since a failure leaves it half updated."""
    tracker = trackers.pop(key, None)
    return tracker if tracker and tracker.feed.is_intact() else None


@cache
def _store(location: str) -> Store:
    return Store(location, create=False, patience=_PATIENCE_SECONDS)
