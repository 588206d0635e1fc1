"""Records as an earlier release left them, in either database."""

from contextlib import contextmanager

from alembic import command, config
from sqlalchemy import text

from reticent.records.db.tables import metadata


@contextmanager
def writing_in_format(store, revision):
    """Empty the records, and migrate whatever the block writes in that revision's tables."""
    with store.writing() as connection:
        metadata.drop_all(connection)
        connection.execute(text("DROP TABLE alembic_version"))
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "reticent.records:migrations")
        command.upgrade(settings, revision)
        yield connection
        command.upgrade(settings, "head")
