from types import SimpleNamespace

import pytest
from sqlalchemy import Subquery, event


@pytest.fixture
def reading(store):
    """Call a function, and count the predictions that the database sent it: whole, or their ids."""

    def call(function):
        counts, statements = SimpleNamespace(records=0, ids=0), []

        def note(connection, statement, *_):
            statements.append(statement)

        event.listen(store._engine, "before_execute", note)
        try:
            result = function()
        finally:
            event.remove(store._engine, "before_execute", note)
        with store.reading() as connection:
            for statement in statements:
                names = statement.selected_columns.keys()
                rows = connection.execute(statement).all()
                source, *_ = statement.get_final_froms() or [None]
                if isinstance(source, Subquery):  # as columns, with a count at the end
                    names = source.element.selected_columns.keys()
                    count = sum(row[-1] for row in rows)
                else:
                    count = len(rows)
                if "as_of" in names:
                    counts.records += count
                elif "id" in names:
                    counts.ids += count
        return result, counts

    return call
