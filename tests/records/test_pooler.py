"""Behind PgBouncer in transaction mode, everything works and leaves nothing in a session."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg

from reticent.records.db.store import Store
from tests.postgres import execute, pooled
from tests.support import ask, in_process, run

LEFT_IN_THE_SESSION = """
    SELECT name FROM pg_prepared_statements
    UNION SELECT name FROM pg_cursors WHERE name != ''
    UNION SELECT name FROM pg_settings WHERE source = 'session'
        AND name NOT IN ('application_name', 'client_encoding')  -- which PgBouncer sets itself
    UNION SELECT relname FROM pg_class WHERE relpersistence = 't'
    UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
"""


def test_migrating_predicting_erasing_and_restoring_through_a_pooler(tmp_path, models, postgres):
    direct, empty = postgres.new_database(), postgres.new_database()
    with pooled(postgres, direct) as location, ThreadPoolExecutor(6) as threads:
        for store in threads.map(Store, [location] * 3):  # replicas that start together
            store.close()
        with in_process(tmp_path, models=models, records=location) as client:

            def predict(number):
                key = {"Idempotency-Key": str(number)} if number % 2 else {}
                return ask(client, f"p{number}", headers=key).status_code

            assert set(threads.map(predict, range(240))) == {200}
            many = [{"features": {"age": 70}}] * 1100
            assert client.post("/predict", json={"model": "clinic", "patients": many}).is_success
        places = "--records", location, "--models", tmp_path / "none"
        run("backup", tmp_path / "backup", "--records", location, "--models", models)
        run("records", "erase", "--patient", "p7", *places)
        run("restore", tmp_path / "backup", *places)
        elsewhere = f"{location.rpartition('/')[0]}/{empty.rpartition('/')[2]}"
        run("restore", tmp_path / "backup", "--records", elsewhere, "--models", tmp_path / "new")
        counts = [execute(at, "SELECT count(*) FROM predictions") for at in (direct, empty)]
        assert counts == [[(1339,)], [(1340,)]]

        with ExitStack() as held:  # an open transaction keeps its session, so each gets another
            for _ in range(10):
                session = held.enter_context(psycopg.connect(location))
                assert session.execute(LEFT_IN_THE_SESSION).fetchall() == []
