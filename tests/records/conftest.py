import pytest

from reticent.records.store import Store


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    location = tmp_path / "records.db"
    if request.param == "postgres":
        location = request.getfixturevalue("postgres").new_database()
    with Store(location) as opened:
        yield opened
