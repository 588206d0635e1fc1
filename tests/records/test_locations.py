"""Whatever libpq takes for an address leads to the writable server, and shows no password."""

import pytest

from reticent.errors import StoreError
from reticent.records.db.locations import name_of, read_location
from reticent.records.db.store import Store
from reticent.records.maintenance.health import try_writing
from tests.postgres import PASSWORD, execute, pooled, running_postgres, set_read_only
from tests.support import free_port


@pytest.mark.parametrize(
    ("location", "servers", "password"),
    [
        ("postgresql://u:SECRET@a:1,b:2/d", "a:1,b:2", "SECRET"),
        ("postgres://u:SECRET@a,b:2/d?sslpassword=SECRET", "a,b:2", "SECRET"),
        ("postgresql://u@[::1]:1,b:2/d?password=SECRET@", "[::1]:1,b:2", "SECRET@"),
        ("postgresql+psycopg://u:SE/CR%40E?T%@a:1/d", "a:1", "SE/CR@E?T%"),
        ("postgresql://u:SECRET@/d?host=a,b&port=1", "a:1,b:1", "SECRET"),
        ("postgresql://u:SECRET@%2Frun%2Fpg/d", "%2Frun%2Fpg", "SECRET"),
        ("sslmode=require host=a,b port=1,2 user=u dbname=d password='S T'", "a:1,b:2", "S T"),
    ],
)
def test_each_of_libpqs_forms_is_read_and_named_without_its_password(location, servers, password):
    url = read_location(location)
    assert (name_of(url), url.password) == (f"postgresql://u@{servers}/d", password)


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://clinic:p@SECRET@127.0.0.1/records",
        "postgresql://clinic:p@SECRET/x@127.0.0.1/records",
        "postgresql:/clinic:SECRET@127.0.0.1/records",
        "postgresql://clinic:SECRET/records",
        "postgresql://127.0.0.1/records?SECRET",
        "host=127.0.0.1 password=my SECRET",
        "host=a,b,c port=1,2 password=SECRET",
    ],
)
def test_a_mistyped_address_is_refused_without_its_password(location):
    with pytest.raises(StoreError, match=r"URL|one port") as refusal:
        read_location(location)
    assert "SECRET" not in str(refusal.value)


def test_of_several_hosts_the_writable_one_is_used_and_followed(postgres):
    """The second is behind PgBouncer, which goes on greeting clients as if it were read-only."""
    first = postgres.new_database()
    name = first.rpartition("/")[2]
    with running_postgres() as other:
        second = first.replace(f":{postgres.port}/", f":{other.port}/")
        execute(second.replace(name, "postgres"), f"CREATE DATABASE {name}")
        Store(second).close()
        set_read_only(other, second, "on")
        with pooled(other, second) as pooler:
            hosts = f"127.0.0.1:{free_port()},{pooler.split('@')[1].split('/')[0]}"
            start = f"postgresql://clinic:{PASSWORD}@{hosts}"
            with pytest.raises(StoreError, match=r"can be written.*refused.*read-only") as refusal:
                Store(f"{start}/{name}")
            assert PASSWORD not in str(refusal.value)

            with Store(f"{start},127.0.0.1:{postgres.port}/{name}") as store:
                assert execute(first, "SELECT salt FROM salts") == [(store.salt,)]
                set_read_only(postgres, first, "on")
                set_read_only(other, second, "off")
                execute(
                    first,
                    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                    "WHERE datname = current_database() AND pid != pg_backend_pid()",
                )
                try_writing(store)
                with store.reading() as connection:
                    assert connection.exec_driver_sql("SHOW port").scalar() == str(other.port)
