"""Versions that were replaced before anyone had looked at their last records."""

from collections.abc import Mapping
from pathlib import Path

from sqlalchemy import func, select

from reticent.persistence.storage import SavedModel
from reticent.persistence.versions import versions
from reticent.records.db.ids import first_id_at
from reticent.records.db.store import Store
from reticent.records.db.tables import predictions
from reticent.records.monitoring import KeptReport


def unreported_versions(
    store: Store, folder: Path, served: SavedModel, kept: Mapping[tuple[str, str], KeptReport]
) -> list[str]:
    """Each needs one more report, or retraining could hide an alarm that its records raise."""
    p, found = predictions.c, []
    others = [v for v in (versions(folder) if folder.is_dir() else []) if v != served.version]
    with store.reading() as connection:
        for version in others:
            last = connection.scalar(
                select(func.max(p.id)).where(p.model == served.name, p.version == version)
            )
            report = kept.get((served.name, version))
            if last and (report is None or last >= first_id_at(report.time)):
                found.append(version)
    return found
