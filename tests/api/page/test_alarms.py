"""Alarms reach whoever has the page open, and their notes are safe while they are typed."""

import re

import pytest
from playwright.sync_api import expect

import reticent
from reticent.persistence.storage import load_model
from reticent.records.audit.outcomes import Report, attach
from reticent.records.db.store import Store
from tests.api.browsing import assert_accessible, box, check_now, go, visit
from tests.support import newcomers, record, serving

NOTE = "What was found or done"


@pytest.fixture
def site(tmp_path, clinic):
    """A server, and what reports one class for all the patients of a version that it replaced."""
    old = load_model(clinic.save(tmp_path / "models/clinic"))
    served = load_model(clinic.save(tmp_path / "models/clinic"))
    with Store(tmp_path / "records/records.db") as store:
        patients = newcomers(160, 1)
        entries = record(store, old, patients, report=False)

        def report(**recoded):
            outcomes = (recoded.get(p["outcome"], p["outcome"]) for p in patients)
            pairs = zip(entries, outcomes, strict=True)
            attach(store, [Report(e.id, outcome, correction=True) for e, outcome in pairs], "test")

        def drift():
            record(store, served, [p | {"age": 95} for p in newcomers(150, 2)], report=False)

        with serving(tmp_path, "serve") as server:
            yield server, report, drift


def test_alarms_come_to_an_open_page_and_leave_its_notes_alone(page, site):
    server, report, drift = site
    page.clock.install()
    with page.expect_response(re.compile("/alarms")):
        visit(page, server)
    badge, news = page.locator("#open-alarms"), page.locator("#alarm-news[aria-live]")
    expect(badge).to_be_hidden()

    # Wrong outcomes come for the replaced version, while a clinician has the form open.
    report(converter="stable")
    server.client.get("/models/clinic/alarms")  # as the server's own round would, within a minute
    page.clock.fast_forward(10_000)
    expect(badge).to_have_text("1 alarm")
    expect(news).to_have_text("The model clinic has 1 open alarm. See the Safety view.")

    go(page, "Safety")
    accuracy = page.get_by_role("form", name=re.compile("Alarm of 0001.*accuracy"))
    drifted = page.get_by_role("form", name=re.compile("Alarm of 0002.*drift"))
    box(accuracy, NOTE).fill("The codes")
    drift()
    check_now(page)
    expect(badge).to_have_text("2 alarms")
    page.keyboard.type(" were wrong.")  # the focus has stayed too
    box(drifted, NOTE).fill("A geriatric ward joined.")
    page.keyboard.press("Enter")
    expect(badge).to_have_text("1 alarm")
    expect(box(accuracy, NOTE)).to_have_value("The codes were wrong.")

    # More goes wrong, unseen, so the acknowledgement leaves an alarm open.
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 1)
    report(converter="stable", stable="converter")
    with reticent.Client(str(server.client.base_url)) as client:
        (grown,) = (each for each in client.alarms("clinic") if not each.acknowledged)
        accuracy.get_by_role("button", name="Acknowledge").click()
        expect(accuracy.get_by_role("alert")).to_contain_text("has found more")
        accuracy.get_by_role("button", name="Acknowledge").hover()
        page.mouse.down(click_count=2)  # the rest of a double click acknowledges nothing
        page.mouse.up(click_count=2)
        expect(page.get_by_role("row", name="The codes were wrong.")).to_be_visible()
        page.clock.resume()
        assert_accessible(page)

        # A second person is quicker.
        client.acknowledge("clinic", grown.version, "accuracy", "Both were swapped.", grown.id)
        check_now(page)
        expect(badge).to_be_hidden()
        expect(accuracy.get_by_role("alert")).to_contain_text("your note was not saved")
        expect(box(accuracy, NOTE)).to_have_value("The codes were wrong.")
        accuracy.get_by_role("button", name="Discard my note").click()
        expect(accuracy).to_have_count(0)

        report()
        assert next(each for each in client.alarms("clinic") if each.id == grown.id).cleared
    report(converter="stable", stable="converter")
    page.reload()
    expect(accuracy).to_contain_text("Not acknowledged")
    expect(page.get_by_role("row", name=re.compile("Cleared.*Both were swapped"))).to_be_visible()
    page.set_viewport_size({"width": 375, "height": 740})
    assert_accessible(page)
