"""Warnings about erasing, backing up, restoring, monitoring, shadows and refreshing."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from pathlib import Path

from reticent.errors import listed, quoted
from reticent.schemas.groups import MISSING
from reticent.schemas.monitoring import FailedGroup, GroupMeasure
from reticent.schemas.notices import Notice
from reticent.text import counted
from reticent.wording.notices import coded


def _moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


@coded
def patient_not_found() -> str:
    return (
        "No record has this patient's id, so nothing was erased. Unless the patient was erased "
        "before, check the id: it must be exactly as it was sent, with the same capitals, spaces "
        "and leading zeros."
    )


@coded
def erasure_pending() -> str:
    return (
        "The erasure is not complete. No query finds the patient, but another program is reading "
        "the records, so their bytes are still in the database's files. A running server clears "
        "them once that reader has finished; without one, erase again."
    )


@coded
def kept_by_postgres() -> str:
    return (
        "No query finds the patient, but PostgreSQL keeps deleted rows in its files until VACUUM "
        "FULL rewrites the tables, and in its write-ahead log, archives and replicas after that."
    )


@coded
def fitted_on_patient(versions: Sequence[str]) -> str:
    return (
        f"These versions were fitted on the patient, and may hold their values: "
        f"{', '.join(versions)}. Take the patient out of the table, train again, and delete them."
    )


@coded
def versions_unchecked(versions: Sequence[str]) -> str:
    return (
        "These versions may have been fitted on the patient, but were trained without ids or "
        f"cannot be read: {', '.join(versions)}."
    )


@coded
def secret_missing(consequence: str, files: Sequence[str]) -> str:
    return (
        f"{consequence}, because a secret is missing here. Copy {', '.join(files)} from the site "
        "that trained the model, or from a backup's secrets, into the folder that RETICENT_SECRETS "
        "names, by default ~/.reticent-secrets."
    )


def overlap_unchecked(files: Sequence[str]) -> Notice:
    consequence = "Patients whom the model was trained on may be among these, and flatter it"
    return secret_missing(f"{consequence}. They cannot be recognised", files)


def models_lack_secrets(files: Sequence[str]) -> Notice:
    return secret_missing("Some of the models cannot recognise their patients", files)


def backup_lacks_secrets(files: Sequence[str]) -> Notice:
    consequence = "With this backup alone, some of the models cannot recognise their patients"
    return secret_missing(consequence, files)


def erasure_unchecked(versions: Sequence[str], files: Sequence[str]) -> Notice:
    consequence = f"The erasure must be repeated. {', '.join(versions)} may hold the patient"
    return secret_missing(f"{consequence} and cannot be checked", files)


@coded
def models_unchecked(folder: Path) -> str:
    return f"No model was checked for the patient, since {folder} cannot be read."


@coded
def damaged_version(version: str) -> str:
    return f"{version} cannot be loaded. Restore it from an earlier backup, or delete it."


@coded
def damaged_mapping(model: str, mapping: str) -> str:
    return (
        f"Mapping {mapping} of {quoted(model)} cannot be read. Restore it from an earlier backup."
    )


@coded
def no_current_version(model: str) -> str:
    return f"{model} holds no version, or is rolled back to one that it does not hold."


@coded
def folder_unread(folder: str) -> str:
    return f"{folder} could not be read, so the backup lacks it. Back up as the server's user."


@coded
def no_models() -> str:
    return "The backup holds no model. The folder of models was empty, missing or unreadable."


@coded
def version_missing(version: str) -> str:
    return (
        f"{version} was answering in the day before the backup, but was not in the folder of "
        "models. Restore it from an earlier backup, or check that the folder is the server's. If "
        "you meant to delete it, backups are sound again a day after its last answer."
    )


@coded
def other_models(models: Sequence[str]) -> str:
    return (
        f"The records are of {listed(models)}, and the folder of models had none of those. Check "
        "that the records and the folder are the server's."
    )


@coded
def records_emptied() -> str:
    return (
        "The records hold no prediction, although an earlier backup in the same folder does. Check "
        "that they are the server's. If they are meant to be empty, back up to another folder."
    )


@coded
def no_predictions() -> str:
    return "The records hold no prediction. If the server has made any, they are kept elsewhere."


@coded
def backups_not_rotated(names: Sequence[str]) -> str:
    return (
        "These backups are of other records or an earlier release, or hold files that were added, "
        f"so they stay until you delete them: {listed(names)}."
    )


@coded
def backup_damaged(name: str) -> str:
    return (
        f"The earlier backup {name} has changed since it was made, or cannot be read, so it does "
        "not count among those that are kept. Check the disk, and delete that backup."
    )


@coded
def backup_not_removed(name: str, cause: str) -> str:
    return f"The old backup {name} could not be removed: {cause}."


@coded
def later_changes_unknown(made: datetime, keys: Sequence[str]) -> str:
    check = f" Check that these keys should still be in use: {', '.join(keys)}." if keys else ""
    return (
        f"These records are not the ones that were backed up at {_moment(made)}, or are an older "
        "copy of them, so they cannot know every erasure and revocation since. Erase those "
        f"patients again before anyone reads the records.{check}"
    )


@coded
def no_keys() -> str:
    return (
        "The records hold no key, so a server may answer anyone. Create a key, or start it with "
        "--require-auth."
    )


@coded
def version_withheld(version: str) -> str:
    return f"{version} was not brought back, since it was fitted on a patient who has been erased."


@coded
def version_holds_erased(version: str) -> str:
    return f"{version} was fitted on a patient who has been erased. Train again, and delete it."


@coded
def report_not_current(made: datetime) -> str:
    return f"This report was made at {_moment(made)}. The records since then are being read."


@coded
def version_not_monitored(version: str, cause: str) -> str:
    return f"Version {version} has new records, which could not be judged. {cause}"


@coded
def groups_not_monitored(columns: Sequence[str]) -> str:
    return (
        f"The study's subgroups by {listed(columns)} are not monitored. Only features are sent "
        "with a patient, so the records do not say who is in them."
    )


@coded
def no_export(waiting: int) -> str:
    return (
        "No outcome from a chart counts yet, since there has been no export of the whole "
        f"population (patients waiting: {waiting}). Charts are opened more often for the ill, so "
        "those alone would overstate the risk. A whole export must be scored. Run `reticent charts "
        "score` on one."
    )


@coded
def export_overdue(day: date, waiting: int) -> str:
    return (
        f"Outcomes from charts count only up to {day}, the date of the latest whole export "
        f"(patients waiting: {waiting}). A newer export must be scored. Run `reticent charts "
        "score` on one."
    )


def failed_group(
    column: str, name: str, faults: Mapping[GroupMeasure, Sequence[str]]
) -> FailedGroup:
    """Each fault has the classes that it is about, if it is not about all."""
    title = f"{column} is {'missing' if name == MISSING else name}"
    said = "; ".join(_fault(measure, classes) for measure, classes in faults.items())
    return FailedGroup(column, name, title, tuple(faults), f"Where {title}, {said}.")


def _fault(measure: GroupMeasure, classes: Sequence[str]) -> str:
    which = f" for {' and '.join(map(quoted, classes))}" if classes else ""
    if measure == "accuracy":
        return f"answers{which} are right less often than was promised"
    if measure == "possible_classes":
        return "the possible classes hold the truth less often than was promised"
    if measure == "risk":
        outcomes = " or ".join(map(quoted, classes))
        return f"some patients turn out {outcomes} far more often than their risks say"
    return f"the {measure}{which} is below its target"


@coded
def shadow_unscored(count: int) -> str:
    return (
        f"The shadow could not score {counted(count, 'patient')}. It failed, or has other "
        "classes, horizons or limits on values, so such requests may fail once it is promoted."
    )


@coded
def shadow_features_differ(dropped: Sequence[str], added: Sequence[str]) -> str:
    words = "The shadow has other features."
    if dropped:
        words += f" Once it is promoted, it will refuse requests with {listed(dropped)}."
    if added:
        words += f" No request has {listed(added)} yet, so it scores without."
    return words


@coded
def visits_without_outcome(patients: int, due: int) -> str:
    return (
        f"{patients} of the {due} patients whose outcome is due have a visit without one. If that "
        "depends on what happened to them, the new version is biased. Report each patient's "
        "event or latest contact with its date, which then counts for all their visits before it."
    )
