"""``reticent monitor`` and ``reticent acknowledge``."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from reticent.cli import options
from reticent.cli.console import print_json, print_table, warn
from reticent.cli.figures import print_accuracy, print_sets, print_zones
from reticent.cli.monitored_groups import print_groups
from reticent.cli.options import Json, ModelFolder, Records, Version
from reticent.cli.records import open_store, operator
from reticent.errors import ModelError, StoreError, listed
from reticent.persistence.storage import SavedModel, load_model
from reticent.persistence.versions import current_version, find_version
from reticent.schemas.monitoring import Alarm, Monitoring, RaisedAlarm, RiskGroup
from reticent.text import counted, visible
from reticent.wording.notices import operations
from reticent.wording.numbers import span_of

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
    horizon: Annotated[
        float | None,
        typer.Option(metavar="YEARS", help="Give the figures of this one. Alarms are of them all."),
    ] = None,
) -> None:
    """Show how a version is doing in service: share answered, accuracy and alarms."""
    from reticent.monitoring import report as monitoring
    from reticent.records.alarms import list_alarms
    from reticent.records.audit.charts import count_declines

    saved = load_model(model_path / find_version(model_path, version) if version else model_path)
    horizon = monitoring.one_of_several(saved, horizon)
    with open_store(records) as store:
        report = _judge(store, saved)
        earlier = _earlier_reports(store, model_path, report)
        if horizon:
            report = monitoring.with_alarms_of(report, monitoring.monitor(store, saved, horizon))
        raised = list_alarms(store, saved.name)
        declined = count_declines(store, saved.name)
    shown = [
        other
        for name, other in sorted(earlier.items())
        if not version and (name == report.outcomes_in or _needs_attention(other, raised))
    ]
    if as_json:
        print_json(report)
    else:
        _print_report(report, horizon)
        for other in shown:
            state = _state(other.alarms.accuracy, _accuracy_words(other)[1])
            print(f"The same for version {other.version}: {state}", flush=True)
        if declined.patients:
            rows = [
                [name, str(c.patients), str(c.never_predicted)]
                for name, c in (*declined.reasons.items(), ("(any)", declined))
            ]
            print()
            print_table([["Charts declined", "Patients", "Never predicted"], *rows], left=1)
        _print_open(raised)
        warn([*report.alarms.shortfalls, *report.warnings])
    alarms = [report.alarms.drift, *(each.alarms.accuracy for each in (report, *shown))]
    if fail_on_alarm and any(alarm.raised for alarm in alarms):
        raise typer.Exit(_ALARM_STATUS)


def _judge(store: "Store", saved: SavedModel) -> Monitoring:
    from reticent.monitoring.outdated import begin_report
    from reticent.monitoring.report import monitor
    from reticent.records.monitoring import keep_report

    basis = begin_report(store, saved)
    report = monitor(store, saved)
    with suppress(StoreError):  # records that cannot be written can still be monitored
        keep_report(store, report, basis)
    return report


def _earlier_reports(store: "Store", folder: Path, report: Monitoring) -> dict[str, Monitoring]:
    """By version, for the model's others. Only those whose records have changed are read again."""
    from reticent.monitoring.outdated import EarlierVersions
    from reticent.records.monitoring import kept_reports

    found = {
        version: kept.report
        for (model, version), kept in kept_reports(store).items()
        if model == report.model and version != report.version and (folder / version).is_dir()
    }
    for version in EarlierVersions(store, folder, report.model).outdated(report.version):
        try:
            found[version] = _judge(store, load_model(folder / version))
        except ModelError as error:
            warn([operations.version_not_monitored(version, str(error))])
    return found


def _needs_attention(report: Monitoring, raised: list[RaisedAlarm]) -> bool:
    """Whether its accuracy alarm is raised, and has not been acknowledged."""
    own = [a for a in raised if (a.version, a.alarm) == (report.version, "accuracy")]
    return report.alarms.accuracy.raised and not (own and all(a.acknowledged for a in own))


def _print_open(raised: list[RaisedAlarm]) -> None:
    for alarm in (each for each in raised if not each.acknowledged):
        cleared = f" and cleared on {alarm.cleared:%Y-%m-%d}" if alarm.cleared else ""
        print(
            f"Not acknowledged: the {alarm.alarm} alarm of version {alarm.version}, raised on "
            f"{alarm.raised:%Y-%m-%d}{cleared}, for {listed(alarm.leading)}. Its id is {alarm.id}.",
            flush=True,
        )


def acknowledge(
    folder: ModelFolder,
    alarm: Annotated[Literal["drift", "accuracy"], typer.Option()],
    version: Version = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What was found or done.")
    ] = None,
    records: Records = None,
    alarm_id: Annotated[
        str | None,
        typer.Option(
            "--id",
            metavar="ID",
            help="As `reticent monitor` gave it. By default, the version's first of that kind.",
        ),
    ] = None,
) -> None:
    """Say that someone has dealt with an alarm. Until then, it outlasts any retraining."""
    from reticent.records.alarms import acknowledge_alarm, list_alarms

    model = folder.absolute().name
    named = find_version(folder, version) if version else current_version(folder)
    with open_store(records) as store:
        if alarm_id and not version:
            named = next((a.version for a in list_alarms(store, model) if a.id == alarm_id), named)
        first = acknowledge_alarm(store, model, named, alarm, note, operator(), alarm_id)
        raised = list_alarms(store, model)
    state = "is acknowledged" if first else "was acknowledged already, and keeps its note"
    print(f"The {alarm} alarm of version {named} {state}.")
    _print_open(raised)


def _print_report(report: Monitoring, horizon: float | None) -> None:
    only = f" within {span_of(horizon)}. The alarms are of every horizon" if horizon else ""
    print(
        f"Model {visible(report.model)}, version {report.version}: "
        f"{counted(report.predictions, 'prediction')} for {counted(report.patients, 'patient')}"
        f"{only}.\n"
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
