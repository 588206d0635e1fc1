"""Keeping a site's records and the demo's apart."""

from sqlalchemy import Column, Integer, MetaData, Table, inspect, literal, select

from reticent.errors import StoreError
from reticent.records.db.store import Store
from reticent.records.db.tables import declines, erasures, patient_outcomes, predictions, removals

# Its presence is the mark. No migration makes it, so a site's records never have it.
_MARK = Table("reticent_demo", MetaData(), Column("unused", Integer))


def has_had_patients(store: Store) -> bool:
    """Also if they have since been erased, or have expired."""
    tables = predictions, declines, patient_outcomes, erasures, removals
    with store.reading() as connection:
        return any(connection.scalar(select(literal(1)).select_from(t).limit(1)) for t in tables)


def belongs_to_demo(store: Store) -> bool:
    with store.reading() as connection:
        return inspect(connection).has_table(_MARK.name)


def give_to_demo(store: Store) -> None:
    if belongs_to_demo(store):
        return
    if has_had_patients(store):
        raise StoreError(
            f"The records at {store.name} have been used for patients, so the demo may not write "
            "to them. Name new ones with --records."
        )
    with store.writing() as connection:
        _MARK.create(connection)


def refuse_demo_records(store: Store) -> None:
    if belongs_to_demo(store):
        raise StoreError(
            f"The records at {store.name} belong to the demo. Name others with --records."
        )
