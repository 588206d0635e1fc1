import fcntl
import gc
import os
import pickle
import shutil
import tempfile

import joblib
import pytest
from playwright.sync_api import sync_playwright

from reticent.records.db.store import Store
from tests.ehr.charts import STUDY
from tests.postgres import DATABASES, running_postgres
from tests.simulations import diagnoses, visits
from tests.simulations.cohorts import DATA
from tests.support import QUICK_FITS, lacking, make_records, rare_records, serving, train

CLINIC_FEATURES = {
    "age": {"min": 30, "max": 110, "unit": "years", "required": True},
    "mmse": {"min": 0, "max": 30, "missing": [-9]},
    "tau": {"unit": "µg/L"},
    "sex": {},
}


@pytest.fixture
def public_cohorts():
    if not DATA.is_dir():
        lacking(f"the public cohorts are not in {DATA}")


@pytest.fixture(scope="session")
def train_once(tmp_path_factory, worker_id):
    """Like ``train``, with a name. In each run one worker trains, and the others wait and load.

    The model is pickled, since some tests compare one that was never saved with a saved one.
    """
    base = tmp_path_factory.getbasetemp()
    folder = base if worker_id == "master" else base.parent

    def model_named(name, data, /, **settings):
        path = folder / f"{name}.pickle"
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                path.write_bytes(pickle.dumps(train(data, **settings)))
        return pickle.loads(path.read_bytes())

    return model_named


@pytest.fixture(scope="session")
def clinic(train_once):
    """A model with the default rule."""
    return train_once("clinic", make_records(300), rule="blend", features=CLINIC_FEATURES)


@pytest.fixture(scope="session")
def four_years(train_once):
    """A blend for the classes at a horizon, whose outcomes are reported with dates."""
    return train_once("four_years", make_records(120), rule="blend", horizon=4, **QUICK_FITS)


@pytest.fixture(scope="session")
def zoned(train_once):
    """A blend for a rare outcome, with a rule-out and a rule-in zone."""
    targets = {"sensitivity": 0.95, "specificity": 0.9}
    return train_once("zoned", rare_records(600), rule="blend", **targets, **QUICK_FITS, **STUDY)


@pytest.fixture(scope="session")
def followed(train_once):
    """A blend of yearly visits, in which the history of the MMSE matters."""
    return train_once(
        "followed", visits.visit_records(), rule="blend", **QUICK_FITS, **visits.STUDY
    )


@pytest.fixture(scope="session")
def differential(train_once):
    """A blend of the three classes AD, FTD and LBD, from the features x0 to x5."""
    return train_once("differential", diagnoses.records(400), rule="blend", **QUICK_FITS)


@pytest.fixture(scope="session")
def ten_stages(train_once):
    """A blend of ten ordered classes, each of which stays possible for 90% of its patients."""
    world = diagnoses.World(10, ordered=True)
    settings = {"order": world.names, "sensitivity": 0.9}
    return train_once("ten", world.records(600), rule="blend", **settings, **QUICK_FITS)


@pytest.fixture(scope="session")
def models(tmp_path_factory, train_once, clinic):
    """A folder with ``clinic``, and a simulated model with the paper's 36 pairs."""
    folder = tmp_path_factory.mktemp("served") / "models"
    clinic.save(folder / "clinic")
    paper = train_once("paper", make_records(120, signal=0.4), rule="r1", simulated=True)
    paper.save(folder / "paper")
    return folder


@pytest.fixture(scope="session")
def server(models):
    with serving(models.parent, "serve", "--models", models) as running:
        yield running


@pytest.fixture(scope="session")
def zoned_server(tmp_path_factory, zoned):
    folder = tmp_path_factory.mktemp("zoned")
    zoned.save(folder / "models/zoned")
    train(make_records(60)).save(folder / "models/voting")
    with serving(folder, "serve") as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    """Chromium, which can reach loopback alone. Its headless shell is much the quicker."""
    names = ("chromium-headless-shell", "chromium", "chromium-browser")
    chromium = next(filter(None, map(shutil.which, names)), None)
    if chromium is None:
        lacking("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        closed = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
        yield playwright.chromium.launch(executable_path=chromium, args=[closed])


@pytest.fixture
def page(browser):
    """A page in Chromium, with storage of its own, that must ask no other host for anything."""
    asked = []
    with browser.new_page() as page:
        page.on("request", lambda request: asked.append(request.url))
        yield page
    own = ("http://127.0.0.1:", "file:", "data:", "blob:")
    assert [url for url in asked if not url.startswith(own)] == []


@pytest.fixture(params=DATABASES)
def store(request, tmp_path):
    location = tmp_path / "records.db"
    if request.param == "postgres":
        location = request.getfixturevalue("postgres").new_database()
    with Store(location) as opened:
        yield opened


def pytest_configure(config):
    """Keep the secrets that tests make, and those of their commands, out of the home folder."""
    folder = tempfile.TemporaryDirectory(prefix="reticent-secrets-")
    config.add_cleanup(folder.cleanup)
    os.environ["RETICENT_SECRETS"] = folder.name


def pytest_itemcollected(item):
    for fixture, marker in {"browser": "browser", "postgres": "database"}.items():
        if fixture in item.fixturenames:
            item.add_marker(marker)


def pytest_sessionstart():
    """A server's helpers have a low priority, and tests at a higher one would starve them."""
    os.nice(19)


def pytest_collection_finish():
    """Spare the collector the modules and thousands of tests, which it would search in vain."""
    gc.freeze()
    gc.set_threshold(10_000, 10, 10)


def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait on a server, a browser or a time-out."""
    return min(joblib.cpu_count(), 8) + 1
