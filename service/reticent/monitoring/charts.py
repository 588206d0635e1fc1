"""How far the outcomes from charts count. The records hold back those that no export reached."""

from datetime import timedelta

from reticent.records.audit.chart_outcomes import count_waiting, latest_export
from reticent.records.db.store import Store
from reticent.schemas.monitoring import ChartOutcomes
from reticent.schemas.notices import Notice
from reticent.schemas.times import now
from reticent.wording.notices import operations

_OVERDUE = timedelta(days=90)


def chart_outcomes(store: Store, model: str, *, expected: bool = False) -> ChartOutcomes | None:
    """None if no chart has reported an outcome, and none is ``expected`` to."""
    with store.reading() as connection:
        found = ChartOutcomes(latest_export(connection, model), count_waiting(connection, model))
    return found if expected or found.counted_until or found.waiting else None


def export_notices(charts: ChartOutcomes | None) -> list[Notice]:
    if charts is None:
        return []
    if charts.counted_until is None:
        return [operations.no_export(charts.waiting)]
    if charts.waiting and now().date() - charts.counted_until > _OVERDUE:
        return [operations.export_overdue(charts.counted_until, charts.waiting)]
    return []
