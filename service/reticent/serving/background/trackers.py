"""What a helper process keeps between calls, so that each reads only the records since the last."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from reticent.monitoring.feed import RecordFeed
from reticent.monitoring.report import VersionMonitor
from reticent.monitoring.shadow import ShadowMonitor
from reticent.persistence.storage import SavedModel, load_model
from reticent.records.db.store import Store
from reticent.schemas.monitoring import Monitoring, ShadowComparison

Report = TypeVar("Report", covariant=True)

_PATIENCE_SECONDS = 60
_VERSIONS_PER_MODEL = 3  # the served one, the one with outcomes, and one that somebody asks for


class _Tracker(Protocol[Report]):
    feed: RecordFeed

    def report(self) -> Report: ...


class _Trackers(Generic[Report]):
    def __init__(self, most_per_model: int) -> None:
        self._most = most_per_model
        self._by_model: dict[str, dict[object, _Tracker[Report]]] = {}

    def report(self, model: str, key: object, start: Callable[[], _Tracker[Report]]) -> Report:
        """A tracker is put back only after it succeeds, since a failure leaves it half updated."""
        own = self._by_model.setdefault(model, {})
        tracker = own.pop(key, None)
        if tracker is None or not tracker.feed.is_intact():
            tracker = start()
        report = tracker.report()
        own[key] = tracker
        if len(own) > self._most:
            del own[next(iter(own))]
        return report


_versions: _Trackers[Monitoring] = _Trackers(_VERSIONS_PER_MODEL)
_shadows: _Trackers[ShadowComparison] = _Trackers(1)


def monitor_version(location: str, saved: SavedModel) -> Monitoring:
    return _versions.report(
        saved.name, saved.version, lambda: VersionMonitor(_store(location), saved)
    )


def compare_shadow(location: str, served: SavedModel, shadow: Path) -> ShadowComparison:
    def start() -> ShadowMonitor:
        return ShadowMonitor(
            _store(location), served, replace(load_model(shadow), name=served.name)
        )

    return _shadows.report(served.name, (served.version, shadow), start)


@cache
def _store(location: str) -> Store:
    return Store(location, create=False, patience=_PATIENCE_SECONDS)
