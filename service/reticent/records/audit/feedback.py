"""What clinicians did with the cards that showed predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from sqlalchemy import select

from reticent.records.db.ids import as_id, digest_of
from reticent.records.db.inserts import insert_new
from reticent.records.db.store import Store
from reticent.records.db.tables import feedback, predictions
from reticent.schemas.times import now


def add_feedback(
    store: Store, model: str, items: Sequence[tuple[str, Mapping[str, Any]]], caller: str
) -> list[bool]:
    """Store what was said of each prediction, once. Return whether the model made each."""
    ids = [as_id(prediction_id) or "" for prediction_id, _ in items]
    own = select(predictions.c.id).where(predictions.c.id.in_(ids), predictions.c.model == model)
    with store.writing() as connection:
        known = set(connection.scalars(own.order_by(predictions.c.id).with_for_update()))
        for prediction_id, (_, said) in zip(ids, items, strict=True):
            if prediction_id in known:
                content = orjson.dumps(said, option=orjson.OPT_SORT_KEYS).decode()
                row = {"prediction_id": prediction_id, "digest": digest_of(content), "time": now()}
                insert_new(connection, feedback, row | {"caller": caller, "content": content})
    return [prediction_id in known for prediction_id in ids]
