"""``reticent monitor``."""

from typing import TYPE_CHECKING, Annotated

import typer

from reticent.cli import options
from reticent.cli.console import print_accuracy, print_table, print_zones, warn
from reticent.cli.records import Records, Version, open_store, print_json
from reticent.errors import listed
from reticent.persistence.storage import load_model
from reticent.persistence.versions import find_version
from reticent.text import counted, visible

if TYPE_CHECKING:
    from reticent.schemas.monitoring import Alarm, Monitoring

_ALARM_STATUS = 3


def monitor(
    model_path: options.SavedModel,
    version: Version = None,
    as_json: Annotated[bool, typer.Option("--json", help="As the service gives it.")] = False,
    fail_on_alarm: Annotated[
        bool, typer.Option("--fail-on-alarm", help=f"Exit with {_ALARM_STATUS} if one is raised.")
    ] = False,
    records: Records = None,
) -> None:
    """Show how a version is doing in service: share answered, accuracy and alarms."""
    from reticent.monitoring import report as monitoring

    saved = load_model(model_path / find_version(model_path, version) if version else model_path)
    with open_store(records) as store:
        report = monitoring.monitor(store, saved)
        alarms = [report.alarms.drift, report.alarms.accuracy]
        earlier = None
        if report.outcomes_in and not version and (model_path / report.outcomes_in).is_dir():
            earlier = monitoring.monitor(store, load_model(model_path / report.outcomes_in))
            alarms.append(earlier.alarms.accuracy)
    if as_json:
        print_json(report)
    else:
        _print_report(report)
        if earlier:
            state = _state(earlier.alarms.accuracy, "answer")
            print(f"The same for version {earlier.version}: {state}", flush=True)
        warn(report.warnings)
    if fail_on_alarm and any(alarm.raised for alarm in alarms):
        raise typer.Exit(_ALARM_STATUS)


def _print_report(report: "Monitoring") -> None:
    print(
        f"Model {visible(report.model)}, version {report.version}: "
        f"{counted(report.predictions, 'prediction')} for {counted(report.patients, 'patient')}.\n"
    )
    if report.patients:
        results = [*report.answered.items(), *report.unanswered.items()]
        rows = [[visible(name), str(n), f"{n / report.patients:.0%}"] for name, n in results]
        rows.insert(
            2, ["(answered)", str(sum(report.answered.values())), f"{report.share_answered:.0%}"]
        )
        print_table([["Result", "Patients", "Share"], *rows], left=1)
    counts = report.outcomes
    censored = f" ({counts.censored} censored)" * bool(counts.censored)
    print(
        f"\nOutcomes: {counts.counted} counted{censored}, {counts.waiting} not yet due, "
        f"{counts.missing} due and missing.\n"
    )
    print_accuracy(report.accuracy)
    if report.zones:
        print("At the model's own thresholds:\n")
        print_zones(report.zones, list(report.answered), None)
    print(f"Drift in inputs: {_state(report.alarms.drift, 'patient')}")
    title, unit = "Accuracy below the threshold", "answer"
    if report.promised:
        title, unit = "Sensitivity or specificity below its target", "patient"
    print(f"{title}: {_state(report.alarms.accuracy, unit)}", flush=True)


def _state(alarm: "Alarm", unit: str) -> str:
    evidence = f"log10 evidence {alarm.log10_evidence:.2f}, limit {alarm.log10_limit:.2f}"
    seen = counted(alarm.observations, unit)
    if not alarm.raised:
        return f"no alarm in {seen} ({evidence})."
    return f"ALARM after {alarm.raised_at} of {seen} ({evidence}). Look at {listed(alarm.leading)}."
