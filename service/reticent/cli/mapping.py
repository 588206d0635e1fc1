"""``reticent mapping``."""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated

import orjson
import tomli_w
import typer
from pydantic import ValidationError

from reticent.cli.console import print_json, print_table
from reticent.cli.options import Json, ModelFolder
from reticent.errors import DataError, ModelError, listed, quoted
from reticent.persistence import mappings
from reticent.persistence.storage import SavedModel, load_model
from reticent.schemas.fhir import ChartReading, FeatureReading, HistoryReading
from reticent.schemas.times import read_time, zoned
from reticent.study.files import open_mapping
from reticent.study.schema import explain
from reticent.tables.files import read_bytes
from reticent.text import as_text, visible

mapping = typer.Typer(
    name="mapping", help="Try and change where a chart holds each feature.", no_args_is_help=True
)

_MOST_BYTES = 2**28
_MOST_LISTED = 10
_UNMAPPED = "This model has no mapping. Give it one with `reticent mapping set`."


@mapping.command()
def show(
    folder: ModelFolder,
    name: Annotated[
        str | None, typer.Option(metavar="MAPPING", help="As listed, or study. [default: the last]")
    ] = None,
) -> None:
    """Print the mapping in use, or an earlier one, as TOML to edit."""
    names = [mappings.FROM_THE_STUDY, *mappings.mapping_names(folder)]
    if (name := name or names[-1]) not in names:
        raise ModelError(f"This model has no mapping {quoted(name)}. It has {listed(names)}.")
    # Even one that no longer fits the model, since that is the one to mend.
    found = None if name == names[0] else mappings.read_mapping(folder, name).mapping
    if found is None:
        name, found = names[0], load_model(folder).model.metadata.study.fhir
    if found is None:
        raise ModelError(_UNMAPPED)
    settings = found.model_dump(mode="json", exclude_defaults=True)
    print(f"# Mapping {name}.\n{tomli_w.dumps({'fhir': settings})}", end="")


@mapping.command("set")
def set_mapping(
    folder: ModelFolder,
    file: Annotated[Path, typer.Argument(metavar="FILE.toml", help="With a [fhir] table.")],
) -> None:
    """Use this mapping in place of the study's. Running servers take it up by themselves."""
    mappings.check_fit(new := open_mapping(file), load_model(folder).model.metadata)
    print(f"Mapping {mappings.publish_mapping(folder, new)} is now in use.")
    print("An EHR in which the prefetch templates were typed needs those of /cds-services again.")


@mapping.command()
def reset(folder: ModelFolder) -> None:
    """Go back to the study's mapping. The others are kept."""
    mappings.publish_mapping(folder, None)
    print("The study's mapping, if it has one, is now in use.")


@mapping.command("list")
def list_mappings(folder: ModelFolder) -> None:
    """List the site's mappings, oldest first. The last is in use."""
    rows = [["Mapping", "Created", ""]]
    for name in mappings.mapping_names(folder):
        stored = mappings.read_mapping(folder, name)
        remark = "" if stored.mapping else "the study's"
        rows.append([name, f"{stored.created:%Y-%m-%d %H:%M}Z", remark])
    print_table(rows, left=3)


@mapping.command()
def read(
    folder: ModelFolder,
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE.json", help="Or a hook's request.")],
    trial: Annotated[
        Path | None,
        typer.Option("--mapping", metavar="FILE.toml", help="[default: the one in use]"),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="DATE",
            help="Read the chart as it stood at the end of this day, or at a time in ISO 8601.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what is read from a chart, and what is passed over. Nothing is recorded."""
    from reticent.ehr.fhir.assessment import chart_reading
    from reticent.ehr.fhir.mapped import Mapped
    from reticent.ehr.fhir.resources.bundles import unpack
    from reticent.ehr.fhir.resources.identity import Identity, NoPatientError
    from reticent.ehr.fhir.resources.moments import Moment
    from reticent.ehr.hooks.prefetch import read_prefetch
    from reticent.schemas.hooks import HookRequest

    when = datetime.now(UTC) if at is None else Moment.past(_day_or_time(at))
    saved = load_model(folder)
    name, used = (trial.name, open_mapping(trial)) if trial else _in_use(folder, saved)
    mappings.check_fit(used, saved.model.metadata)
    model = Mapped(saved, used, name)
    try:
        content = orjson.loads(read_bytes(bundle, _MOST_BYTES).removeprefix(b"\xef\xbb\xbf"))
        if isinstance(content, dict) and "hook" in content:
            chart, identity = read_prefetch(model, HookRequest.model_validate(content))
            chart.by_status.add("MedicationRequest")  # as the template asks for them
        else:
            identity = Identity(chart := unpack(content))
    except orjson.JSONDecodeError as error:
        raise DataError(f"{bundle.name} is not a chart in JSON: {error}.") from None
    except ValidationError as error:
        raise DataError(f"{bundle.name} is not a hook's request. {explain(error)}.") from None
    except NoPatientError as error:
        raise DataError(f"{bundle.name}: {error}.") from None
    reading = chart_reading(model, chart, identity, when)
    if as_json:
        print_json(reading)
    else:
        _print_reading(reading)


def _day_or_time(text: str) -> date | datetime:
    try:
        time = zoned(read_time(text))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="'--at'") from None
    with suppress(ValueError):
        return date.fromisoformat(text.strip())
    return time.astimezone(datetime.fromisoformat(text.strip()).tzinfo or UTC)


def _in_use(folder: Path, saved: SavedModel) -> mappings.NamedMapping:
    if (found := mappings.current_mapping(folder, saved.model.metadata)) is None:
        raise ModelError(_UNMAPPED)
    return found


def _print_reading(reading: ChartReading) -> None:
    lines = [f"Patient {reading.patient}, by mapping {reading.mapping} of {reading.model}.", ""]
    for feature in reading.features:
        lines.append(f"{feature.feature}: {_found(feature)}")
        passed = [
            f"    passed over, {p.why}: {p.reference or ''}".rstrip(": ")
            for p in feature.passed_over
        ]
        lines += _shortened(passed)
    if reading.history:
        lines += ["", *_history(reading.history)]
    if reading.unmapped:
        lines += ["", "Observations that no feature reads:"]
        lines += _shortened([f"    {count} of {code}" for code, count in reading.unmapped.items()])
    lines += ["", *(f"Caution: {caution}" for caution in reading.cautions)]
    declined = [f"Declined: {reason}." for reason in reading.declined]
    lines += declined or ["The model would be asked."]
    print(*map(visible, lines), sep="\n")


def _history(history: HistoryReading) -> list[str]:
    if history.unknown:
        return ["The history is unknown:", *_shortened([f"    {why}" for why in history.unknown])]
    if not history.earlier:
        return [f"The visit of {history.date} is a first visit."]
    days: dict[str | None, list[str]] = defaultdict(list)
    for result in reversed(history.earlier):
        about = "; ".join(filter(None, (result.reference, result.remark)))
        value = f"{result.feature} {as_text(result.value)}"
        days[result.date].insert(0, f"{value} ({about})" if about else value)
    lines = [f"Visits before that of {history.date}, latest first:"]
    lines += _shortened([f"    {day}: {', '.join(values)}" for day, values in days.items()])
    if history.carried:
        lines.append(f"Carried forward from an earlier visit: {', '.join(history.carried)}.")
    return lines


def _found(feature: FeatureReading) -> str:
    value = "missing" if feature.value is None else as_text(feature.value)
    said = f"unusable, since it {feature.unusable}" if feature.unusable else value
    about = "; ".join(filter(None, (feature.date, feature.reference, feature.remark)))
    return f"{said} ({about})" if about else said


def _shortened(lines: list[str]) -> list[str]:
    if (more := len(lines) - _MOST_LISTED) > 0:
        return [*lines[:_MOST_LISTED], f"    and {more} more, which --json lists"]
    return lines
