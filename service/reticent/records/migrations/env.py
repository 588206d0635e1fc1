"""Run by Alembic, inside the transaction that ``migrate`` has opened."""

from alembic import context

# The attributes are the connection and the name of the table of versions.
context.configure(**context.config.attributes, transactional_ddl=True)
context.run_migrations()
