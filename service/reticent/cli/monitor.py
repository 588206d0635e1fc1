"""``reticent monitor`` and ``reticent acknowledge``."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from reticent.cli import options
from reticent.cli.console import (
    print_accuracy,
    print_json,
    print_sets,
    print_table,
    print_zones,
    warn,
)
from reticent.cli.monitored_groups import print_groups
from reticent.cli.options import Json, ModelFolder, Records, Version
from reticent.cli.records import open_store, operator
from reticent.errors import ModelError, StoreError, listed
from reticent.persistence.storage import SavedModel, load_model
from reticent.persistence.versions import current_version, find_version
from reticent.schemas.monitoring import Alarm, Monitoring, RaisedAlarm, RiskGroup
from reticent.schemas.times import now
from reticent.text import counted, visible

if TYPE_CHECKING:
    from reticent.records.db.store import Store

_ALARM_STATUS = 3


def monitor(
    model_path: options.SavedModel,
    version: Version = None,
    as_json: Json = False,
    fail_on_alarm: Annotated[
        bool, typer.Option("--fail-on-alarm", help=f"Exit with {_ALARM_STATUS} if one is raised.")
    ] = False,
    records: Records = None,
) -> None:
    """Show how a version is doing in service: share answered, accuracy and alarms."""
    from reticent.monitoring import report as monitoring
    from reticent.records.audit.charts import count_declines

    saved = load_model(model_path / find_version(model_path, version) if version else model_path)
    with open_store(records) as store:
        report = monitoring.monitor(store, saved)
        alarms = [report.alarms.drift, report.alarms.accuracy]
        earlier = None
        if report.outcomes_in and not version and (model_path / report.outcomes_in).is_dir():
            earlier = monitoring.monitor(store, load_model(model_path / report.outcomes_in))
            alarms.append(earlier.alarms.accuracy)
        raised = _raised_alarms(store, model_path, saved, [report, *filter(None, [earlier])])
        declined = count_declines(store, saved.name)
    if as_json:
        print_json(report)
    else:
        _print_report(report)
        if earlier:
            state = _state(earlier.alarms.accuracy, _accuracy_words(earlier)[1])
            print(f"The same for version {earlier.version}: {state}", flush=True)
        if declined.patients:
            rows = [
                [name, str(c.patients), str(c.never_predicted)]
                for name, c in (*declined.reasons.items(), ("(any)", declined))
            ]
            print()
            print_table([["Charts declined", "Patients", "Never predicted"], *rows], left=1)
        for alarm in (each for each in raised if not each.acknowledged):
            print(
                f"Not acknowledged: the {alarm.alarm} alarm of version {alarm.version}, "
                f"raised on {alarm.raised:%Y-%m-%d}.",
                flush=True,
            )
        warn([*report.alarms.shortfalls, *report.warnings])
    if fail_on_alarm and any(alarm.raised for alarm in alarms):
        raise typer.Exit(_ALARM_STATUS)


def _raised_alarms(
    store: "Store", folder: Path, saved: SavedModel, reports: list[Monitoring]
) -> list[RaisedAlarm]:
    from reticent.monitoring.report import monitor, unreported_versions
    from reticent.records import monitoring

    with suppress(StoreError):  # records that cannot be written can still be monitored
        for report in reports:
            monitoring.note_alarms(store, report)
        for version in unreported_versions(store, folder, saved, monitoring.kept_reports(store)):
            with suppress(ModelError):
                kept = monitoring.KeptReport(now(), monitor(store, load_model(folder / version)))
                monitoring.keep_report(store, kept)
    return monitoring.list_alarms(store, saved.name)


def acknowledge(
    folder: ModelFolder,
    alarm: Annotated[Literal["drift", "accuracy"], typer.Option()],
    version: Version = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What was found or done.")
    ] = None,
    records: Records = None,
) -> None:
    """Say that someone has dealt with an alarm. Until then, it outlasts any retraining."""
    from reticent.records.monitoring import acknowledge_alarm

    named = find_version(folder, version) if version else current_version(folder)
    with open_store(records) as store:
        acknowledge_alarm(store, folder.absolute().name, named, alarm, note, operator())
    print(f"The {alarm} alarm of version {named} is acknowledged.")


def _print_report(report: Monitoring) -> None:
    print(
        f"Model {visible(report.model)}, version {report.version}: "
        f"{counted(report.predictions, 'prediction')} for {counted(report.patients, 'patient')}.\n"
    )
    if report.patients:
        results = [*report.answered.items(), *report.unanswered.items()]
        rows = [[visible(name), str(n), f"{n / report.patients:.0%}"] for name, n in results]
        answered = sum(report.answered.values())
        rows.insert(
            len(report.answered), ["(answered)", str(answered), f"{report.share_answered:.0%}"]
        )
        print_table([["Result", "Patients", "Share"], *rows], left=1)
    counts = report.outcomes
    censored = f" ({counts.censored} censored)" if counts.censored else ""
    early = f" ({counts.early} reported already)" if counts.early else ""
    print(
        f"\nOutcomes: {counts.counted} counted{censored}, {counts.waiting} not yet due{early}, "
        f"{counts.missing} due and missing."
    )
    if charts := report.charts:
        until = f"counted up to {charts.counted_until}" if charts.counted_until else "none counted"
        waiting = counted(charts.waiting, "patient")
        print(f"Outcomes from charts: {until}, {waiting} waiting for an export.")
    print()
    print_accuracy(report.accuracy)
    if report.zones:
        print("At the model's own thresholds:\n")
        print_zones(report.zones, list(report.answered), None, weighted=bool(counts.censored))
    if report.sets and report.sets.coverage.total:
        print("The possible classes, at the model's own thresholds:\n")
        print_sets(report.sets)
    if any(report.class_calibration.values()):
        rows = [[visible(name), *_in_all(g)] for name, g in report.class_calibration.items()]
        print_table([["Class", "Mean chance", "Observed"], *rows], left=1)
        print()
    print_groups(report.groups)
    print(f"Drift in inputs: {_state(report.alarms.drift, 'patient')}")
    title, unit = _accuracy_words(report)
    print(f"{title}: {_state(report.alarms.accuracy, unit)}", flush=True)


def _in_all(groups: list[RiskGroup]) -> list[str]:
    patients = sum(group.patients for group in groups)
    expected = sum(group.risk * group.patients for group in groups)
    observed = sum(group.observed.count for group in groups)
    return [f"{expected / patients:.1%}", f"{observed / patients:.1%}"]


def _accuracy_words(report: Monitoring) -> tuple[str, str]:
    """Return what the accuracy alarm tests, and what it counts."""
    if report.class_calibration:
        return "Answers or possible classes below their promise", "patient"
    if report.promised:
        return "Sensitivity or specificity below its target", "patient"
    return "Accuracy below the threshold", "answer"


def _state(alarm: Alarm, unit: str) -> str:
    evidence = f"log10 evidence {alarm.log10_evidence:.2f}, limit {alarm.log10_limit:.2f}"
    seen = counted(alarm.observations, unit)
    if not alarm.raised:
        return f"no alarm in {seen} ({evidence})."
    said = f"ALARM after {alarm.raised_at} of {seen} ({evidence}). Look at {listed(alarm.leading)}."
    return "\n  ".join([said, *(visible(group.message) for group in alarm.groups)])
