"""Small files that would take a reader minutes or gigabytes."""

import asyncio
import time
from contextlib import closing

import psutil
import pytest

from reticent.serving.settings import Settings
from reticent.serving.uploads.readers import Readers
from tests import hostile
from tests.support import as_csv, ask, eventually, in_process, newcomers, run, serving

(PATIENT,) = newcomers(1, seed=3)
STYLES = (
    "has over 500,000 styles, names and other entries beside its cells. If it is sound, save it as "
    "plain CSV."
)


@pytest.fixture(scope="module")
def tight(tmp_path_factory, models):
    limits = {"RETICENT_MAX_UPLOAD_MEMORY": str(2**28)}
    with serving(
        tmp_path_factory.mktemp("tight"), "serve", "--models", models, environment=limits
    ) as server:
        yield server


def upload(server, content, path="/predict/table", name="a.xlsx"):
    return server.client.post(path, content=content, params={"model": "clinic", "filename": name})


@pytest.mark.parametrize("path", ["/predict/table", "/outcomes/table", "/outcomes/table/preview"])
def test_millions_of_styles_are_refused_unread(tight, path):
    reply = upload(tight, hostile.many_styles(PATIENT), path)
    assert (reply.status_code, reply.json()["error"]["message"]) == (422, f"The table {STYLES}")


def test_the_command_line_refuses_them_too_and_any_other_part(tmp_path, models):
    names = hostile.workbook(PATIENT, "xl/workbook.xml", b"</sheets>", b"<sheet/>" * 500_000)
    for content in (hostile.many_styles(PATIENT), names):
        (path := tmp_path / "a.xlsx").write_bytes(content)
        for words in (("predict", models / "clinic", path), ("inspect", path, "--target", "sex")):
            done = run(*words, status=1)
            assert f"a.xlsx {STYLES}" in done.stdout + done.stderr


def test_a_reader_is_kept_until_its_caller_leaves(tight):
    worker = psutil.Process(tight.process.pid)
    assert upload(tight, hostile.workbook(PATIENT)).is_success
    (reader,) = worker.children()
    assert upload(tight, as_csv([PATIENT]), name="a.csv").is_success
    assert worker.children() == [reader]
    reader.suspend()  # so that the next file would take until the deadline
    content = as_csv([PATIENT]).encode()
    with hostile.begin(tight.port, "/predict/table?model=clinic", len(content), content):
        time.sleep(0.5)
        assert ask(tight.client).is_success
    eventually(lambda: not reader.is_running(), 30)
    assert upload(tight, content, name="a.csv").is_success


@pytest.mark.slow
def test_a_file_that_needs_too_much_memory_costs_the_worker_none(tight):
    worker = psutil.Process(tight.process.pid)
    before = worker.memory_info().rss
    reply = upload(tight, hostile.endless_row(PATIENT))
    assert (reply.status_code, reply.json()["error"]["message"]) == (
        422,
        "The table could not be read, because it needed over 256 MiB of memory. It may be damaged, "
        "or far larger inside than it looks. If it is sound, send it in parts, as CSV.",
    )
    assert worker.memory_info().rss - before < 20 * 2**20
    assert "Traceback" not in tight.log.read_text()


class Stuck(float):
    """Stands for a file, and for the seconds that ``time.sleep`` takes to read it."""

    may_corrupt_memory = False

    def __reduce__(self):
        return float, (float(self),)


def test_one_callers_endless_files_hold_up_no_other_caller():
    async def uploads():
        with closing(Readers(Settings())) as readers:
            stuck = [asyncio.create_task(readers.read("a", time.sleep, Stuck(600))) for _ in "123"]
            await asyncio.sleep(0.01)
            assert await asyncio.wait_for(readers.read("b", abs, Stuck(-1)), 50) == 1
            assert all(task.cancel() for task in stuck)
            await asyncio.wait(stuck)

    asyncio.run(uploads())


def test_a_file_is_given_up_at_the_deadline(tmp_path, models):
    with in_process(tmp_path, models=models, max_upload_seconds=0.01) as client:
        reply = client.post("/predict/table?model=clinic", content=as_csv([PATIENT]))
    assert reply.status_code == 422
    assert "could not be read, because it took over 0.01 s." in reply.text
