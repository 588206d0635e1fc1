import pytest
from sqlalchemy import create_engine

from reticent.records.db.inserts import insert_many


@pytest.mark.parametrize("count", [1, 100, 1150])
def test_each_row_keeps_its_values_whichever_it_shares(count):
    columns = ["same", "own", "blank", "last_differs", "equal", "by_statement"]
    rows = [
        ("a", n, None, "z" if n == count - 1 else None, (1, 1.0)[n % 2], n // 500)
        for n in range(count)
    ]
    engine = create_engine("sqlite://")
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE TABLE t (same, own, blank DEFAULT 7, last_differs, equal, by_statement)"
        )
        insert_many(connection, "t", columns, rows)
        assert repr(connection.exec_driver_sql("SELECT * FROM t").all()) == repr(rows)
    engine.dispose()
