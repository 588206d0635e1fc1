"""One worker makes a long report for all, and another takes over when it stops."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from pydantic import TypeAdapter

from reticent.errors import StoreError
from reticent.persistence.storage import load_model
from reticent.records import leases
from reticent.records.db.store import Store
from reticent.serving.background import monitoring, sharing
from reticent.serving.background.sharing import SharedWork, Task
from tests.support import in_process, newcomers, record


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(sharing, "POLL_SECONDS", 0.02)


class Worker:
    """Its result is its name, and the state of the world when it began."""

    def __init__(self, store, name, world):
        self.shared, self.name, self.world, self.fault = SharedWork(store), name, world, None
        self.began, self.may_end = asyncio.Event(), asyncio.Event()
        self.may_end.set()

    async def make(self):
        state = self.world[0]
        self.began.set()
        await self.may_end.wait()
        if self.fault:
            raise self.fault
        return self.name, state

    def ask(self):
        task = Task("report", self.make, TypeAdapter(tuple[str, int]), self.ask)
        run = asyncio.create_task(asyncio.wait_for(self.shared.result(task), 30))
        run.add_done_callback(lambda done: done.cancelled() or done.exception())
        return run

    async def serve(self):
        while True:
            await self.shared.serve_others()
            await asyncio.sleep(0.02)


@asynccontextmanager
async def two_workers(store):
    world = [0]
    first, second = Worker(store, "first", world), Worker(store, "second", world)
    first.serving = asyncio.create_task(first.serve())
    assert await first.ask() == ("first", 0)
    yield first, second, world
    first.serving.cancel()


def test_the_holder_answers_with_a_result_begun_after_the_question(store):
    async def story():
        async with two_workers(store) as (first, second, world):
            first.began.clear()
            first.may_end.clear()
            early = second.ask()
            await first.began.wait()
            world[0] = 1
            late = second.ask()
            await asyncio.sleep(0.1)
            first.may_end.set()
            assert (await early)[0] == "first"
            assert await late == ("first", 1)
            assert (first.shared.held, second.shared.held) == ({"report"}, set())

    asyncio.run(story())


@pytest.mark.parametrize("ending", ["stops", "dies", "fails"])
def test_another_takes_over_when_the_holder(store, monkeypatch, ending):
    if ending == "dies":
        monkeypatch.setattr(leases, "SECONDS", 1)

    async def story():
        async with two_workers(store) as (first, second, _):
            first.fault = ValueError()
            if ending != "fails":
                first.serving.cancel()
            if ending == "stops":
                first.shared.close()
            assert await asyncio.wait_for(second.ask(), 10) == ("second", 0)
            await first.shared.serve_others()
            assert ending == "dies" or not first.shared.held

    asyncio.run(story())


def test_a_lease_is_renewed_until_nobody_asks(store, monkeypatch):
    async def story():
        worker = Worker(store, "first", [0])
        await worker.ask()
        leases.extend_leases(store, ["report"], worker.shared._worker, 8)
        await worker.shared.serve_others()
        assert leases.read_leases(store, ["report"])["report"].seconds_left > 10
        monkeypatch.setattr(sharing, "_IDLE_SECONDS", 0)
        await worker.shared.serve_others()
        assert not worker.shared.held

    asyncio.run(story())


def test_a_worker_that_cannot_write_makes_its_own(store, monkeypatch):
    def refuse(*_):
        raise StoreError("The records are read-only.")

    async def story():
        async with two_workers(store) as (_, second, _):
            monkeypatch.setattr(leases, "ask_holder", refuse)
            assert await second.ask() == ("second", 0)

    asyncio.run(story())


def test_two_servers_give_one_current_report_from_one_helper(tmp_path, models, monkeypatch):
    monkeypatch.setattr(monitoring, "_FEW_RECORDS", 10)
    with Store(tmp_path / "records.db") as store:
        entries = record(store, load_model(models / "clinic"), newcomers(40, 1))
    with in_process(tmp_path, models=models) as one, in_process(tmp_path, models=models) as other:

        def reports():
            return [client.get("/models/clinic/monitoring").json() for client in (other, one)]

        first, second = reports()
        assert (first, first["patients"]) == (second, 40)
        other.delete("/predictions", params={"patient": entries[3].patient}).raise_for_status()
        first, second = reports()
        assert (first, first["patients"]) == (second, 39)
        helpers = [client.app.state.service.monitoring.process._helper for client in (one, other)]
        assert helpers.count(None) == 1
