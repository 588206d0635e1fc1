"""Prometheus metrics. Counts are summed over workers; the gauges come from the records."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from reticent.records.audit.entries import Entry
from reticent.records.maintenance.health import Status
from reticent.records.monitoring import KeptReport
from reticent.schemas.monitoring import ShadowComparison
from reticent.schemas.times import zoned
from reticent.serving.registry.models import LoadedModels

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

_Sample = tuple[str, list[str], float | None]
_CAUSES = (
    *("ended_session", "bad_sign_in", "stale_sign_in", "no_rights"),
    *("no_credential", "unknown_key", "revoked_key", "expired_key", "bad_token", "expired_token"),
    *("replayed_token", "forbidden", "foreign_host", "foreign_origin"),
)
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_MOST_ACCURACIES = 200
_GAUGES = {
    "records_up": ("Whether the records can be written.", []),
    "model_info": ("The version that is served.", ["model", "version", "rule"]),
    "models_refused": ("Models whose current version failed its checks or is gone.", []),
    "backup_timestamp_seconds": ("When the last backup was verified, or 0.", []),
    "key_expiry_timestamp_seconds": ("When a key in use expires.", ["key"]),
    "erasures_pending": ("Erasures whose bytes a reader keeps in SQLite's log.", []),
    "monitoring_timestamp_seconds": ("When the report was made, or 0.", ["model", "version"]),
    "shadow_patients": ("Patients whom a shadow version has scored.", ["model", "version"]),
    "shadow_unscored": ("Patients whom it could not score.", ["model", "version"]),
    "shadow_agreement": ("The share with the served answer.", ["model", "version"]),
    "patients": ("Distinct patients in the records.", ["model", "version"]),
    "share_answered": ("Of those patients.", ["model", "version"]),
    "accuracy": ("Of answers whose outcome counts.", ["model", "version", "threshold", "class"]),
    "sensitivity": ("At the model's own thresholds.", ["model", "version"]),
    "specificity": ("At the model's own thresholds.", ["model", "version"]),
    "alarms_unacknowledged": ("Of any version of the model.", ["model"]),
    "alarm": ("Whether an alarm is raised.", ["model", "version", "alarm"]),
    "alarm_evidence_log10": ("An alarm is raised at 1.3.", ["model", "version", "alarm"]),
}


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        counter = partial(Counter, namespace="reticent", registry=self._registry)
        histogram = partial(Histogram, namespace="reticent", registry=self._registry)
        requests = counter("requests", "Requests.", ["route", "status"])
        seconds = histogram("request_seconds", "Time to answer.", ["route"], buckets=_SECONDS)
        self.outcomes = counter("outcomes", "Outcome reports.", ["status"])
        self.refusals = counter("refusals", "Refused credentials.", ["cause"])
        self.declines = counter("declines", "Charts that were declined.", ["model", "reason"])
        for cause in _CAUSES:  # or a rate would miss the first burst
            self.refusals.labels(cause)
        predictions = counter(
            "predictions",
            "Predictions, by `answered` or the reason for abstaining.",
            ["model", "version", "result"],
        )
        # Finding a series by its labels takes longer than counting in it.
        self.requests, self.seconds = cache(requests.labels), cache(seconds.labels)
        self._predictions = cache(predictions.labels)

    def count_predictions(self, entries: Sequence[Entry]) -> None:
        reasons = [entry.reason for entry in entries]
        for reason in set(reasons):
            labels = (entries[0].model, entries[0].version, reason or "answered")
            self._predictions(*labels).inc(reasons.count(reason))

    def exposition(self, state: "State") -> bytes:
        registry = CollectorRegistry()
        registry.register(state)
        if SHARED_FOLDER in os.environ:
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        else:
            registry.register(self._registry)
        return generate_latest(registry)


@dataclass(frozen=True, eq=False)
class State(Collector):
    """What is true now, whichever worker is asked."""

    loaded: LoadedModels
    records_up: bool
    status: Status | None
    reports: Sequence[KeptReport]
    shadows: Sequence[ShadowComparison]

    def collect(self) -> Iterable[Metric]:
        gauges = {
            name: GaugeMetricFamily(f"reticent_{name}", meaning, labels=labels)
            for name, (meaning, labels) in _GAUGES.items()
        }
        for name, labels, value in self._samples():
            if value is not None:
                gauges[name].add_metric(labels, value)
        return gauges.values()

    def _samples(self) -> Iterator[_Sample]:
        yield "records_up", [], self.records_up
        yield "models_refused", [], len(self.loaded.refused)
        for name, saved in self.loaded.models.items():
            yield "model_info", [name, saved.version, saved.model.metadata.rule.name], 1
            if not any(kept.report.model == name for kept in self.reports):
                yield "monitoring_timestamp_seconds", [name, saved.version], 0
        if status := self.status:
            backup = status.last_backup
            yield "backup_timestamp_seconds", [], backup.timestamp() if backup else 0
            yield "erasures_pending", [], status.pending_erasures
            for name in self.loaded.models:
                yield "alarms_unacknowledged", [name], status.open_alarms.get(name, 0)
            for name, expires in status.expiries.items():
                yield "key_expiry_timestamp_seconds", [name], expires.timestamp()
        for compared in self.shadows:
            whose = [compared.model, compared.shadow.version]
            yield "shadow_patients", whose, compared.patients
            yield "shadow_unscored", whose, compared.unscored
            yield "shadow_agreement", whose, compared.agreement
        yield from self._of_reports()

    def _of_reports(self) -> Iterator[_Sample]:
        for made, report in self.reports:
            whose = [report.model, report.version]
            yield "monitoring_timestamp_seconds", whose, zoned(made).timestamp()
            yield "patients", whose, report.patients
            yield "share_answered", whose, report.share_answered
            # Callers choose the thresholds, so only the most used get series.
            used = sorted(report.accuracy, key=lambda figures: -figures.overall.answered)
            for place, figures in enumerate(used, start=1):
                if place * len(figures.classes) > _MOST_ACCURACIES:
                    break
                for label, answers in figures.classes.items():
                    level = f"{figures.thresholds[label]:g}"
                    if figures.threshold is None:  # with the other's, to keep each series apart
                        level = "/".join(f"{each:g}" for each in figures.thresholds.values())
                    if figures.horizon != report.horizon:
                        level += f" at {figures.horizon:g}y"
                    yield "accuracy", [*whose, level, label], answers.accuracy
            if report.zones:
                yield "sensitivity", whose, report.zones.sensitivity.value
                yield "specificity", whose, report.zones.specificity.value
            alarms = {"accuracy": report.alarms.accuracy}
            served = self.loaded.models.get(report.model)
            if served and served.version == report.version:  # else its drift is in the past
                alarms["drift"] = report.alarms.drift
            for kind, alarm in alarms.items():
                yield "alarm", [*whose, kind], alarm.raised
                yield "alarm_evidence_log10", [*whose, kind], alarm.log10_evidence
