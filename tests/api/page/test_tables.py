"""Uploading a table on the page: its dates, its questions, and recording it once."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.api.browsing import (
    ILL,
    answer,
    assert_accessible,
    box,
    go,
    predict,
    press,
    send_table,
    visit,
)
from tests.support import parse_csv, serving

TABLE = """Sample ID,Seen,age,mmse,fluency,sex
t1,01/02/2021,72,28,20,f
t2,03/04/2021,80,21,12,m
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, clinic, followed):
    folder = tmp_path_factory.mktemp("tables")
    clinic.save(folder / "models/clinic")
    followed.save(folder / "models/followed")
    with serving(folder, "serve") as server:
        yield server


def stored(site, **query):
    return site.client.get("/predictions", params=query).json()["predictions"]


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, name)
    return Path(download.value.path()).read_text("utf-8-sig")


def test_doubts_are_settled_first_and_past_visits_keep_their_dates(page, site):
    zone = {"timezoneId": "America/Los_Angeles"}
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", zone)
    visit(page, site, "followed")
    go(page, "A table")
    assert downloaded(page, "Download an empty table").startswith('"id","as_of",')
    send_table(page, TABLE.replace("fluency", "fluent").replace(",28,", ",x,") + "t3,,1,2,3,4,5\n")
    for fault in ("no column 'fluency'", "Row 2, column 'mmse'", "Row 4"):
        expect(page.get_by_role("alert")).to_contain_text(fault)
    assert_accessible(page)

    send_table(page, TABLE)
    page.get_by_label("Which column names the patients?").select_option(label="Sample ID")
    press(page, "Predict for all rows")
    expect(page.get_by_text("Choose an answer.")).to_be_visible()
    page.get_by_label("Which column dates the assessments?").select_option(label="Seen")
    press(page, "Predict for all rows")
    order = page.get_by_label("How are the dates written")
    order.select_option(label="Day first: 01/02 is 1 February")
    assert stored(site, model="followed") == []
    press(page, "Predict for all rows")
    listed = page.get_by_role("region", name="Patients", exact=True)
    expect(listed).to_contain_text(re.compile("1 Feb 2021|Feb 1, 2021"))
    rows = parse_csv(downloaded(page, "Download as CSV"))
    assert [(r["id"], r["as_of"]) for r in rows] == [("t1", "2021-02-01"), ("t2", "2021-04-03")]
    ended = {"prediction_id": rows[0]["prediction_id"], "outcome": "event", "date": "2022-01-01"}
    site.client.post("/outcomes", json={"outcomes": [ended]}).raise_for_status()

    send_table(page, TABLE.replace("Sample ID,Seen", "id,as_of"))
    expect(order).to_have_value("")  # the answer was about the other file


def test_a_table_is_recorded_once_and_a_phone_finds_its_way_back(page, site):
    rows = ["Patient ID,age,mmse,tau,sex", *(f"r{n},{60 + n},25,3," for n in range(12))]
    page.set_viewport_size({"width": 375, "height": 740})
    page.on("dialog", lambda dialog: dialog.accept())
    visit(page, site)
    send_table(page, "\n".join(rows))
    summary = page.get_by_role("region", name="Predictions for")
    expect(summary).to_contain_text("its rows count as today's")
    page.reload()
    send_table(page, "\r\n".join(rows), "another name.txt")
    expect(summary).to_contain_text("Every row was recorded before")
    assert len(stored(site, patient="r0")) == 1
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0
    press(page, "Record as other assessments")
    with page.expect_response(re.compile("record=all")):
        press(page, "Record them again")
    expect(summary).not_to_contain_text("recorded before")
    assert len(stored(site, patient="r0")) == 2
    send_table(page, "\n".join([*rows, "r0,60,21,3,"]))
    expect(summary).to_contain_text("Recorded before: 12 of the 13 rows")

    press(page, "r7")
    expect(page.locator(".verdict")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Back to the list")).to_be_in_viewport()
    assert_accessible(page)
    press(page, "Back to the list")
    expect(page.get_by_role("button", name="r7")).to_be_focused()
    expect(page.get_by_role("button", name="r7")).to_be_in_viewport()
    go(page, "Look up")
    box(page, "to look up").fill("r7")
    press(page, "Find")
    opener = page.locator("table button.link:visible").first
    opener.click()
    press(page, "Back to the list")
    expect(opener).to_be_in_viewport()


def test_a_patient_is_recorded_once_after_a_reload_unless_assessed_again(page, site):
    page.on("dialog", lambda dialog: dialog.accept())
    for _ in range(2):
        visit(page, site)
        predict(page, {"Patient id": "once"} | ILL)
        expect(page.locator(".verdict")).to_be_visible()
    expect(answer(page)).to_contain_text("Nothing new was recorded")
    assert len(stored(site, patient="once")) == 1
    with page.expect_response("**/predict"):
        press(page, "Record as another assessment")
    expect(page.locator(".verdict")).to_be_visible()
    expect(answer(page)).not_to_contain_text("Nothing new was recorded")
    assert len(stored(site, patient="once")) == 2

    visit(page, site)
    for count in (1, 2):  # two patients without an id, who have the same values
        predict(page, ILL)
        expect(page.locator(".verdict")).to_be_visible()
        assert sum(r["patient"] is None for r in stored(site, model="clinic")) == count
        press(page, "Clear")
        press(page, "Discard")
