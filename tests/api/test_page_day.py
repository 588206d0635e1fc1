"""A clinic's day on the page: after the answer, the worklist, outcomes and safety."""

import io
import re
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pytest
from playwright.sync_api import expect

from reticent.persistence.storage import load_model
from reticent.records import Permission
from reticent.records.access.credentials import create_key, revoke_key
from reticent.records.audit.charts import Decline, add_decline
from reticent.records.db.store import Store
from reticent.schemas.times import now
from tests.api.browsing import (
    ILL,
    UNCLEAR,
    answer,
    assert_accessible,
    box,
    check_now,
    give_key,
    go,
    predict,
    press,
    send_table,
    visit,
)
from tests.support import (
    OPERATOR,
    QUICK_FITS,
    as_csv,
    bearer,
    eventually,
    features_of,
    make_records,
    newcomers,
    record,
    serving,
    train,
)

FEATURES = {
    "age": {"unit": "years", "description": "Age now"},
    "mmse": {"min": 0, "max": 30, "unit": "points"},
    "tau": {},
    "sex": {},
}


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """A server with keys, and a model for four years under several names, to keep tests apart."""
    folder = tmp_path_factory.mktemp("day")
    model = train(make_records(300), rule="blend", features=FEATURES, horizon=4, **QUICK_FITS)
    for name in ("a-first", "mci", "listed", "due", "short", "drifting"):
        model.save(folder / "models" / name)
    with Store(folder / "records/records.db") as store:
        keys = {"all": list(Permission), "predict": [Permission.PREDICT]}
        keys = {name: create_key(store, name, rights, OPERATOR) for name, rights in keys.items()}
        with serving(folder, "serve") as server:
            server.client.headers.update(bearer(keys["all"]))

            def add(name, patients, **options):
                return record(store, load_model(folder / "models" / name), patients, **options)

            def stored(**query):
                return server.client.get("/predictions", params=query).json()["predictions"]

            def enter(page, name="mci", key="all"):
                visit(page, server, name)
                give_key(page, keys.get(key, key))

            yield SimpleNamespace(**locals())


def posts(page):
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request))
    return sent


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return openpyxl.load_workbook(io.BytesIO(Path(download.value.path()).read_bytes()))


def test_it_opens_on_the_dementia_model_and_an_answer_is_read_printed_and_copied(page, day):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    day.enter(page, "")
    expect(page.get_by_role("heading", level=1)).to_have_text("mci")
    predict(
        page, {"age": "73", "mmse": "22", "tau": "3,7", "Patient id": "read-1", "Threshold": "0.6"}
    )
    title = answer(page).get_by_role("heading").first
    expect(title).to_have_text(re.compile(r"^\d+% risk of converter within 4 years$"))
    (stored,) = day.stored(patient="read-1")
    risk = round(100 * stored["result"]["risk"]["probability"])
    expect(page.locator(".people path")).to_have_count(100)
    expect(page.locator(".people path.event")).to_have_count(risk)
    press(page, "Copy for the notes")
    expect(answer(page)).to_contain_text("Copied.")
    note = page.evaluate("navigator.clipboard.readText()")
    for part in (
        "patient read-1",
        f"{risk}% risk of converter within 4 years",
        stored["prediction_id"],
    ):
        assert part in note
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1
    page.emulate_media(media="print")
    expect(page.get_by_role("region", name="Values used")).to_contain_text("Age now73 years")
    expect(page.get_by_role("form")).to_have_count(0)


def test_unpredictable_says_what_to_do_and_no_risk_stands_out(page, day):
    day.enter(page)
    predict(page, UNCLEAR)
    expect(page.locator(".verdict")).to_contain_text(re.compile("What to do next.*own assessment"))
    expect(page.locator(".figure, .people")).to_have_count(0)
    expect(page.get_by_role("region", name="Main factors")).to_be_hidden()


def test_an_example_and_a_patient_never_mix(page, day):
    day.enter(page, "a-first")
    press(page, "Fill in an example")
    press(page, "Predict")
    expect(answer(page)).to_contain_text("Made-up example")
    assert [(r["patient"], r["example"]) for r in day.stored(model="a-first")] == [(None, True)]
    assert day.server.client.get("/models/a-first/monitoring").json()["predictions"] == 0
    box(page, "Patient id").fill("real")
    expect(box(page, "mmse")).to_have_value("")
    press(page, "Predict")
    expect(page.get_by_text("Enter at least one value.")).to_be_visible()
    assert day.stored(patient="real") == []

    press(page, "Clear")
    press(page, "Discard")
    press(page, "Fill in an example")
    page.get_by_label("sex").select_option("")
    predict(page, ILL)
    expect(page.locator(".verdict")).to_be_visible()
    expect(answer(page)).not_to_contain_text("Made-up")
    assert day.server.client.get("/models/a-first/monitoring").json()["predictions"] == 1


def test_enter_records_nothing_half_filled_and_twice_is_once(page, day):
    day.enter(page)
    sent = posts(page)
    box(page, "Patient id").fill("twice")
    box(page, "age").fill("80")
    page.keyboard.press("Enter")
    expect(box(page, "mmse")).to_be_focused()
    predict(page, {"mmse": "1,1"})
    expect(page.get_by_text("Enter a whole number.")).to_be_visible()
    assert sent == []
    box(page, "mmse").fill("18")
    for _ in range(2):
        with page.expect_response("**/predict"):
            press(page, "Predict")
        expect(page.locator(".verdict")).to_be_visible()
    assert len(day.stored(patient="twice")) == 1
    for mmse, text in (("1", "1 point"), ("2", "2 points")):
        predict(page, {"Patient id": "units", "age": "80", "mmse": mmse})
        expect(page.locator(".values li", has_text="mmse").locator("strong")).to_have_text(text)


def test_typed_values_go_only_after_a_question_and_clear_resets_the_threshold(page, day):
    day.enter(page)
    box(page, "mmse").fill("22")
    box(page, "Threshold").fill("0.7")
    chooser = page.get_by_label("Model", exact=True)
    for change in (
        lambda: chooser.select_option("due"),
        lambda: press(page, "Fill in an example"),
        lambda: press(page, "Clear"),
    ):
        change()
        press(page, "Keep them")
        expect(chooser).to_have_value("mci")
        expect(box(page, "mmse")).to_have_value("22")
    leaving = "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert page.evaluate(leaving)
    press(page, "Clear")
    press(page, "Discard")
    expect(box(page, "Threshold")).to_have_value("0.90")
    assert not page.evaluate(leaving)


def test_a_revoked_key_takes_the_patient_off_the_screen(page, day):
    key = create_key(day.store, "leaver", [Permission.PREDICT], OPERATOR)
    eventually(lambda: day.server.client.get("/me", headers=bearer(key)).is_success)
    day.enter(page, key=key)
    predict(page, ILL | {"Patient id": "SECRET"})
    expect(answer(page)).to_contain_text("SECRET")
    revoke_key(day.store, "leaver", OPERATOR)
    eventually(lambda: day.server.client.get("/me", headers=bearer(key)).status_code == 401)
    check_now(page)
    expect(page.get_by_role("dialog")).to_contain_text("not accepted")
    assert "SECRET" not in page.content()
    expect(page.locator("main input")).to_have_count(0)


def test_a_worklist_is_sorted_filtered_opened_and_outlasts_its_version(page, day):
    patients = newcomers(12, 4)
    patients[0]["id"], patients[1]["id"], patients[2]["id"] = "007", "=1+1", "Zoë"
    day.enter(page, "listed", key="predict")
    for _ in range(2):
        with page.expect_response(re.compile("predict/table")):
            send_table(page, as_csv(patients))
        expect(page.get_by_role("region", name="Predictions for 12 rows")).to_be_visible()
    stored = sorted(day.stored(model="listed"), key=lambda r: -r["result"]["risk"]["probability"])
    listed = page.get_by_role("region", name="Patients", exact=True)
    expect(listed.get_by_role("button")).to_have_text([r["patient"] for r in stored])
    listed.get_by_label("Show").select_option("stable")
    listed.get_by_label("Order").select_option("Lowest risk first")
    stable = [r["patient"] for r in reversed(stored) if r["result"]["predicted_class"] == "stable"]
    expect(listed.get_by_role("button")).to_have_text(stable)

    day.model.save(day.folder / "models/listed")
    eventually(lambda: '"0002-' in day.server.client.get("/models/listed").text)
    check_now(page)
    expect(page.get_by_role("status")).to_contain_text("changed to version 0002")
    press(page, stable[0])
    opened = page.get_by_role("region", name="Prediction", exact=True)
    expect(opened).to_contain_text(
        re.compile(f"Patient {re.escape(stable[0])}.*Main factors.*version 0001")
    )
    header, *rows = downloaded(page, "Download for Excel").active.iter_rows()
    assert [(row[0].value, row[0].data_type) for row in rows[:3]] == [
        (p["id"], "s") for p in patients[:3]
    ]
    assert (header[6].value, rows[0][6].data_type) == ("risk", "n")
    assert len(day.stored(model="listed")) == 12


def test_a_patient_is_found_again_and_an_outcome_recorded_and_corrected(page, day):
    for years, mmse in ((2, 29), (1, 17)):
        day.add(
            "mci",
            [{"id": "again", "age": 72, "mmse": mmse, "tau": 3.4}],
            years_ago=years,
            report=False,
        )
    day.enter(page)
    go(page, "Look up")
    box(page, "Id to look up").fill(" again ")
    press(page, "Find")
    history = page.get_by_role("region", name="mci: risk of converter within 4 years")
    expect(history).to_contain_text(
        re.compile(r"The risk was (under 1|\d)% on .*, and (over 99|9\d)% on")
    )
    history.get_by_role("button").first.click()
    page.get_by_text("Record the outcome for patient again").click()
    for kind, ago, said in (
        ("event", 900, "on or after the day"),
        ("event", 30, "The outcome is recorded."),
        ("competing", 20, "The outcome is corrected."),
    ):
        page.get_by_label("What happened").select_option(kind)
        page.get_by_label("Date", exact=True).fill(str(now().date() - timedelta(days=ago)))
        press(page, "Save the outcome")
        expect(page.get_by_role("form", name="Outcome")).to_contain_text(said)
    expect(history).to_contain_text("Competing event")
    expect(page.get_by_text("Outcome for patient again: Competing event")).to_be_visible()
    latest = day.stored(patient="again")[-1]
    assert [report["outcome"] for report in latest["outcome_history"]] == ["event", "competing"]
    page.goto(
        f"{page.url.partition('#')[0]}#history/{day.stored(patient='again')[0]['prediction_id']}"
    )
    expect(page.locator(".verdict:visible")).to_contain_text("Predicted: stable")


def test_another_day_makes_another_record_but_a_late_download_makes_none(page, day):
    day.enter(page)
    send_table(page, as_csv([newcomers(1, 1)[0] | {"id": "overnight"}]))
    expect(page.get_by_role("region", name="Predictions for 1 row")).to_be_visible()
    go(page, "One patient")
    for days in (0, 1):
        page.clock.set_fixed_time(now() + timedelta(days=days))
        with page.expect_response("**/predict"):
            predict(page, ILL | {"Patient id": "daily"})
    assert len(day.stored(patient="daily")) == 2
    go(page, "A table")
    with page.expect_download():
        press(page, "Download for Excel")
    assert len(day.stored(patient="overnight")) == 1


def test_a_long_worklist_is_searched_and_printed_with_its_ids(page, day):
    day.enter(page)
    send_table(page, as_csv(newcomers(60, 7)))
    listed = page.get_by_role("region", name="Patients", exact=True)
    page.emulate_media(media="print")
    expect(listed.get_by_role("button")).to_have_count(50)
    expect(listed.get_by_text("the first 50 of 60")).to_be_visible()
    page.emulate_media(media="screen")
    press(page, "Show more")
    expect(listed.get_by_role("button").nth(50)).to_be_focused()
    box(page, "Id contains").fill("-059")
    expect(listed.get_by_role("button")).to_have_text(["7-059"])


def test_a_link_says_whose_model_it_is_and_leaves_no_other_patient_beside_it(page, day):
    visits = [{"id": "linked", "age": 72, "mmse": mmse, "tau": 3.4} for mmse in (29, 17)]
    day.add("mci", visits, report=False)
    day.enter(page, f"due#history/{day.stored(patient='linked')[0]['prediction_id']}")
    opened = page.get_by_role("region", name="Prediction", exact=True)
    expect(opened).to_contain_text("by the model mci, not due")
    expect(box(page, "Id to look up")).to_have_value("linked")
    found = page.get_by_text("2 predictions for linked")
    expect(found).to_be_visible()
    expect(page.get_by_text("The risk was")).to_have_count(0)  # both are of one day
    page.route("**/gone/review", lambda route: route.abort())
    page.evaluate("location.hash = 'history/gone'")
    expect(opened.get_by_role("alert")).to_be_visible()
    expect(found).to_have_count(0)
    box(page, "Id to look up").fill("another")
    press(page, "Find")
    expect(page).to_have_url(re.compile("#history$"))


def test_a_key_that_only_predicts_is_offered_no_more(page, day):
    day.enter(page, key="predict")
    predict(page, ILL)
    expect(page.locator(".verdict")).to_be_visible()
    expect(page.get_by_text("Record the outcome")).to_have_count(0)
    for view, task in (("Look up", "Looking up patients"), ("Outcomes", "Reporting outcomes")):
        go(page, view)
        expect(page.get_by_text(f"{task} needs a key with the right")).to_be_visible()
    page.get_by_role("button", name="Use another key").first.click()
    give_key(page, day.keys["all"])
    expect(page.get_by_label("Table of outcomes")).to_be_visible()
    go(page, "One patient")
    expect(box(page, "mmse")).to_have_value(ILL["mmse"])


def test_the_safety_sentence_agrees_with_its_figures_and_the_view_refreshes(page, day):
    """Wrong answers that are spread out and come early raise no alarm, if they were barely sure."""
    rising = [{"age": 72, "mmse": 23, "tau": n / 20} for n in range(60, 120)]
    made = zip(rising, day.model.predict(rising), strict=True)
    sure = next(patient for patient, each in made if each.predicted_class == "converter")
    outcomes = ["stable" if n % 4 == 3 else "converter" for n in range(30)]
    day.add(
        "short", [sure | {"id": f"s{n}", "outcome": o} for n, o in enumerate(outcomes)], years_ago=6
    )
    day.enter(page, "short")
    go(page, "Safety")
    monitoring = page.get_by_role("region", name="Monitoring")
    expect(monitoring.locator(".alarm.short")).to_contain_text(
        re.compile(r"Results fall short.*76\.7% \(23 of 30\)")
    )
    expect(monitoring).not_to_contain_text("no clear sign that accuracy")
    for title in ("Calibration within 4 years", "Calibration over time", "Volume"):
        expect(page.get_by_role("region", name=title).locator("svg")).to_be_visible()
    day.add("short", newcomers(2, 1))
    add_decline(day.store, Decline("short", "0001", "study", "young", "ehr"), ["age"])
    check_now(page)
    expect(page.get_by_role("row", name="Outside the model's ages 1 1")).to_be_visible()
    expect(monitoring).to_contain_text("Of those not yet due, 2 have been reported already")


def test_an_alarm_outlasts_retraining_until_it_is_acknowledged(page, day):
    day.add("drifting", [p | {"age": 95} for p in newcomers(150, 1)], report=False)
    day.model.save(day.folder / "models/drifting")
    eventually(lambda: '"0002-' in day.server.client.get("/models/drifting").text)
    day.enter(page, "drifting")
    expect(page.get_by_role("link", name="Safety")).to_contain_text("1 alarm")
    go(page, "Safety")
    alarms = page.get_by_role("region", name="Alarms")
    expect(alarms).to_contain_text(re.compile("Not acknowledged.*replaced, 0001.*Age now"))
    box(page, "What was found or done").fill("A geriatric ward joined.")
    press(page, "Acknowledge")
    expect(alarms).to_contain_text(re.compile("0001.*all, .*A geriatric ward joined"))
    expect(page.locator("#open-alarms")).to_be_hidden()


@pytest.mark.parametrize(("scheme", "width"), [("light", 360), ("dark", 1280)])
def test_no_screen_has_a_serious_violation_or_overflows(page, day, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})

    def check(shown):
        expect(shown).to_be_visible()
        assert_accessible(page)

    name = f"axe-{scheme}"
    day.model.save(day.folder / "models" / name)
    eventually(lambda: day.server.client.get(f"/models/{name}").is_success)
    day.add(name, [p | {"age": 92} for p in newcomers(120, 1)], years_ago=6)
    day.add(name, newcomers(2, 1), years_ago=7, report=False)
    visit(page, day.server, name)
    check(page.get_by_role("dialog"))
    give_key(page, day.keys["all"])
    press(page, "Fill in an example")
    for values in (UNCLEAR, ILL):
        predict(page, values)
        check(page.locator(".verdict"))
    send_table(page, as_csv([features_of(p) for p in newcomers(6, 2)]))
    press(page, "1")
    check(page.locator(".browse .verdict"))
    go(page, "Look up")
    box(page, "Id to look up").fill("1-000")
    press(page, "Find")
    check(page.get_by_text("The risk was").last)
    go(page, "Outcomes")
    press(page, "1-001")
    check(page.get_by_role("form", name="Outcome", exact=True))
    go(page, "Safety")
    expect(page.get_by_role("region", name="Volume")).to_be_visible()
    check(page.get_by_role("region", name="Alarms"))
    go(page, "The model")
    check(page.get_by_text("in use").last)
    ground = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
    assert (int(re.findall(r"\d+", ground)[0]) < 128) == (scheme == "dark")
