"""The page, in Chromium. Every test also fails on a console error or a call to another host."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from reticent.persistence.storage import load_model
from reticent.records import Permission
from reticent.records.access.credentials import create_key
from reticent.records.db.store import Store
from reticent.schemas.validation import figures_at
from reticent.wording.numbers import rounded_down, share
from tests.api.browsing import (
    ILL,
    UNCLEAR,
    answer,
    box,
    check_now,
    give_key,
    go,
    predict,
    press,
    send_table,
    visit,
    visit_ward,
)
from tests.support import (
    OPERATOR,
    QUICK_FITS,
    as_csv,
    eventually,
    make_records,
    newcomers,
    parse_csv,
    record,
    serving,
    train,
)

MARKUP = {
    part: f"<img src=x onerror=alert(1)><b>{part}</b>"
    for part in ("id", "label", "name", "description", "unit", "category", "about")
}


@pytest.fixture(scope="module")
def ward(tmp_path_factory, clinic):
    """A server that needs a key, with unusual models. Gives it, the keys and its folder."""
    folder = tmp_path_factory.mktemp("ward")
    models = folder / "models"
    for name in ("clinic", "changing", "alarming"):
        clinic.save(models / name)
    train(make_records(120), rule="dcp").save(models / "dcp")
    train(make_records(600), rule="certified", horizon=4, **QUICK_FITS).save(models / "certified")
    marked = [
        {"id": p["id"], "outcome": p["outcome"], MARKUP["name"]: p["mmse"], "age": p["age"]}
        | {"constructor": MARKUP["category"] if p["outcome"] != "stable" else "plain"}
        for p in make_records(120, labels=("stable", MARKUP["label"]))
    ]
    features = {
        MARKUP["name"]: {"unit": MARKUP["unit"]},
        "age": {"description": MARKUP["description"], "required": True},
        "constructor": {},
    }
    about = {"description": MARKUP["about"], "positive": MARKUP["label"]}
    train(marked, features=features, **about).save(models / "markup")
    store = Store(str(folder / "records.db"))
    keys = {
        "all": create_key(store, "all", list(Permission), OPERATOR),
        "predict": create_key(store, "predict", [Permission.PREDICT], OPERATOR),
    }
    strangers = newcomers(150, seed=5, labels=("converter", "stable"))
    record(store, load_model(models / "alarming"), [p | {"age": p["age"] + 9} for p in strangers])
    store.close()
    with serving(folder, "serve", "--models", models, "--records", "records.db") as running:
        yield running, keys, models


def test_the_shell_is_open_and_strict_and_holds_no_model(ward):
    client = ward[0].client
    shell = client.get("/")
    assert shell.status_code == 200
    assert "certified" not in shell.text
    policy = shell.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert client.get("/page/..%2Fapp.py").status_code == 404
    assert client.get("/page/lib/..%2F..%2Fapp.py").status_code == 404
    assert client.get("/page/missing.js").status_code == 404
    assert client.get("/models/clinic/validation").status_code == 401
    assert client.post("/predict/table?model=clinic", content="age").status_code == 401


def test_every_example_has_the_required_features(ward):
    detail = ward[0].client.get("/models/markup", headers={"X-API-Key": ward[1]["all"]}).json()
    assert detail["examples"]
    assert None not in [example["age"] for example in detail["examples"]]


def test_a_filled_form_gets_the_answer_that_was_recorded(page, server, models):
    visit(page, server)
    page.get_by_label("sex").select_option("male")
    predict(page, ILL | {"Patient id": "page-1", "Threshold": "0,835"})
    expect(answer(page).get_by_role("heading").first).to_have_text(
        re.compile(r"% risk of converter$")
    )
    expect(page.locator(".call")).to_have_text("Predicted: converter")
    expect(page.get_by_text("Where the risk comes from")).to_be_hidden()
    stored = server.client.get(f"/predictions/{answer(page).locator('code').inner_text()}").json()
    assert (stored["patient"], stored["threshold"]) == ("page-1", 0.835)
    assert stored["features"] == {"age": 80, "mmse": 18, "tau": 4.5, "sex": "male"}
    validation = load_model(models / "clinic").model.metadata.validation
    counts = figures_at(validation, 0.835).classes["converter"]
    for text in (
        "at 0.83, the nearest threshold below, converter answers were "
        f"right {counts.correct} times in {counts.answered}",
        stored["version"],
        "which reaches its threshold of 0.835",
        "(90% range)",
        "Where the risk comes from",
        "Method: Shapley values",
    ):
        expect(answer(page)).to_contain_text(text)
    expect(page.locator(".factors tbody tr").first).to_contain_text(re.compile(r"mmse.*\+"))
    expect(page.locator("#simulated")).to_be_hidden()


def test_unpredictable_is_no_failure_and_a_blank_is_missing(page, server):
    visit(page, server)
    with page.expect_request("**/predict") as sent:
        predict(page, UNCLEAR | {"tau": " "})
    features = sent.value.post_data_json["patients"][0]["features"]
    assert features == {"age": 71, "mmse": 24, "tau": None, "sex": None}
    for text in ("Unpredictable: not sure enough", "does not mean low risk", "that: sex; tau"):
        expect(answer(page)).to_contain_text(text)
    expect(page.get_by_role("alert")).to_have_count(0)

    predict(page, {"tau": "4000"})
    expect(answer(page)).to_contain_text("Unpredictable: unlike the training patients")
    expect(answer(page).locator(".risk, .pairs, .factors")).to_have_count(0)


def test_each_pair_is_drawn_on_its_side_of_the_threshold(page, server):
    visit(page, server)
    page.get_by_label("Model", exact=True).select_option("paper")
    expect(page.locator("#simulated")).to_be_visible()
    with page.expect_response("**/predict") as reply:
        predict(page, ILL | {"Threshold": "0.8"})
    votes = reply.value.json()["predictions"][0]["details"]
    estimates = sorted((vote["uncertainty_estimate"] for vote in votes), reverse=True)
    page.get_by_text("How this was worked out").click()
    expect(page.locator(".mark")).to_have_count(36)
    offsets = page.locator(".track").evaluate_all("""tracks => tracks.map(track =>
        track.firstChild.offsetLeft - parseFloat(getComputedStyle(track, "::before").left))""")
    clear = [(e > 0.8, at > 0) for e, at in zip(estimates, offsets, strict=True) if abs(at) > 2]
    assert set(clear) == {(True, True), (False, False)}
    expect(page.locator(".reached")).to_have_count(sum(v["reaches_threshold"] for v in votes))


def test_no_number_is_rounded_to_more_than_it_is(page, server):
    visit(page, server, "paper")
    with page.expect_response("**/predict") as reply:
        predict(page, ILL)
    votes = reply.value.json()["predictions"][0]["details"]
    estimates = sorted((vote["uncertainty_estimate"] for vote in votes), reverse=True)
    expect(page.locator(".pairs td.number")).to_have_text(list(map(rounded_down, estimates)))
    shares = [0, 0.007, 0.0149, 0.29, 0.993, 1]
    drawn = page.evaluate(
        "async (all) => all.map((await import('./page/lib/format.js')).percent)", shares
    )
    assert drawn == list(map(share, shares))


def test_errors_stand_beside_their_fields_and_nothing_is_sent(page, server):
    visit(page, server)
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request))
    errors = {
        "Threshold": ("90", "Enter 0 to 1, such as 0.90."),
        "age": ("", "years (30 to 110) The model needs this."),
        "mmse": ("31", "Enter 0 to 30."),
        "tau": ("1,234", "This can be read two ways. Write 1234 or 1.234."),
    }
    predict(page, {name: text for name, (text, _) in errors.items()})
    for name, (_, error) in errors.items():
        expect(box(page, name)).to_have_accessible_description(re.compile(re.escape(error)))
    expect(box(page, "Threshold")).to_be_focused()
    predict(page, {"Threshold": "0.9", "age": "70", "mmse": "-9", "tau": "0x10"})
    expect(page.locator(".error:not(:empty)")).to_have_text(["Enter a number, without a unit."])
    assert sent == []


def test_the_services_own_objection_stands_beside_its_field(page, server):
    def without_limits(route):
        detail = route.fetch().json()
        detail["features"] = [feature | {"max": None} for feature in detail["features"]]
        route.fulfill(json=detail)

    page.route(re.compile(r"/models/clinic\?"), without_limits)
    visit(page, server)
    predict(page, ILL | {"mmse": "31"})
    expect(box(page, "mmse")).to_have_accessible_description(
        "0 or more Expected a number from 0 to 30."
    )
    expect(box(page, "mmse")).to_be_focused()


def test_an_answer_goes_when_the_inputs_or_the_model_change(page, server):
    visit(page, server)
    for change in (
        lambda: box(page, "mmse").press("1"),
        lambda: page.get_by_label("sex").select_option("male"),
        lambda: box(page, "Threshold").fill("0.8"),
        lambda: (press(page, "Fill in an example"), press(page, "Discard")),
        lambda: (press(page, "Clear"), press(page, "Discard")),
        lambda: (
            page.get_by_label("Model", exact=True).select_option("paper"),
            press(page, "Discard"),
        ),
    ):
        predict(page, ILL)
        expect(page.locator(".verdict")).to_be_visible()
        change()
        expect(page.locator(".verdict")).to_have_count(0)


def test_a_late_reply_to_old_inputs_is_dropped(page, server):
    held = []
    page.route("**/predict", lambda route: held.append(route))
    visit(page, server)
    for count, values in enumerate((ILL, UNCLEAR), start=1):
        predict(page, values)
        eventually(lambda count=count: page.title() and len(held) == count)
    held[1].continue_()
    expect(answer(page)).to_contain_text("Unpredictable")
    with page.expect_request_finished():
        held[0].continue_()
    with page.expect_response("**/models"):  # by when the page has dealt with that reply
        check_now(page)
    assert "Unpredictable" in answer(page).inner_text()


def test_a_new_version_takes_the_answer_away_and_keeps_the_values(page, ward, clinic):
    server, keys, models = ward
    visit_ward(page, ward, "changing")
    predict(page, ILL)
    expect(page.locator(".verdict")).to_be_visible()
    clinic.save(models / "changing")
    headers = {"X-API-Key": keys["all"]}
    eventually(lambda: '"0002-' in server.client.get("/models/changing", headers=headers).text)
    check_now(page)
    expect(page.get_by_role("status")).to_contain_text("The model has changed to version 0002")
    expect(page.locator(".verdict")).to_have_count(0)
    expect(box(page, "tau")).to_have_value("4,5")
    go(page, "Safety")
    with page.expect_request(re.compile(r"monitoring\?version=0001")):
        page.get_by_role("combobox", name="Version").select_option(index=1)


def test_an_example_is_never_recorded_under_a_patients_id(page, server):
    visit(page, server)
    box(page, "Patient id").fill("real-patient")
    press(page, "Fill in an example")
    press(page, "Discard")
    with page.expect_request("**/predict") as sent:
        press(page, "Predict")
    assert sent.value.post_data_json["patients"][0]["id"] is None
    expect(answer(page)).to_contain_text("Made-up example")


@pytest.mark.parametrize(
    ("model", "texts"),
    [
        ("dcp", ["a distance, not a chance", "gives no risk", "These are not risks"]),
        ("certified", ["Guarantee. With 90% confidence", "risk of converter within 4 years"]),
    ],
)
def test_each_rule_says_what_its_numbers_mean(page, ward, model, texts):
    visit_ward(page, ward, model)
    predict(page, ILL | {"Threshold": "0.5" if model == "dcp" else "0.8"})
    for text in texts:
        expect(answer(page)).to_contain_text(text)


def test_trouble_is_told_in_words_and_trying_again_records_once(page, server):
    def lose_the_reply(route):
        route.fetch()
        route.abort()

    visit(page, server)
    for trouble, words in (
        (lambda r: r.fulfill(status=429, headers={"Retry-After": "7"}), "again in 7 seconds"),
        (lambda r: r.fulfill(status=503, body="<h1>Proxy</h1>"), "cannot answer just now"),
        (lose_the_reply, "could not be reached"),
    ):
        page.route("**/predict", trouble, times=1)
        predict(page, ILL | {"Patient id": "page-retry"})
        expect(page.get_by_role("alert")).to_contain_text(words)
    press(page, "Try again")
    expect(answer(page)).to_contain_text("Predicted: converter")
    assert len(server.client.get("/predictions?patient=page-retry").json()["predictions"]) == 1


def test_a_table_is_uploaded_and_its_predictions_downloaded(page, server):
    patients = [patient | {"ward": "B"} for patient in newcomers(12, seed=72)]
    visit(page, server)
    send_table(page, as_csv([patients[0] | {"mmse": 99}]))
    expect(page.get_by_role("alert")).to_contain_text("Row 2, column 'mmse'")
    with page.expect_request(re.compile("predict/table")) as sent:
        send_table(page, as_csv(patients))
    assert "Smith" not in sent.value.url
    result = page.get_by_role("region", name="Predictions for 12 rows")
    expect(result).to_contain_text("ignores them: 'ward'")
    with page.expect_download() as download:
        press(page, "Download as CSV")
    rows = parse_csv(Path(download.value.path()).read_text("utf-8-sig"))
    assert [row["id"] for row in rows] == [patient["id"] for patient in patients]
    assert server.client.get(f"/predictions/{rows[-1]['prediction_id']}").status_code == 200


def test_a_key_is_asked_for_kept_for_the_tab_and_forgotten(page, ward):
    visit(page, ward[0])
    press(page, "Cancel")
    press(page, "Enter a key")
    give_key(page, "rtc_wrong")
    expect(page.get_by_role("dialog")).to_contain_text("That key was not accepted")
    give_key(page, ward[1]["all"])
    expect(box(page, "mmse")).to_be_visible()
    page.reload()
    expect(box(page, "mmse")).to_be_visible()
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    press(page, "Forget key")
    expect(page.get_by_role("dialog")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_a_key_that_only_predicts_is_told_what_it_lacks(page, ward):
    visit_ward(page, ward, "alarming", key="predict")
    predict(page, ILL)
    expect(answer(page)).to_contain_text("Predicted: converter")
    go(page, "The model")
    expect(page.get_by_role("region", name="Versions")).to_contain_text("in use")
    go(page, "Safety")
    monitoring = page.get_by_role("region", name="Monitoring")
    expect(monitoring).to_contain_text("needs a key with the right monitor or records")
    press(page, "Use another key")
    give_key(page, ward[1]["all"])
    expect(monitoring).to_contain_text(re.compile("the patients have changed.*Look first at: age"))
    expect(monitoring).to_contain_text("Alarm: answers are wrong too often")


def test_the_keyboard_alone_will_do(page, server):
    def tab_to(target, key="Tab"):
        expect(target).to_be_visible()
        for _ in range(20):
            page.keyboard.press(key)
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail("the keyboard does not reach it")

    visit(page, server)
    for name, text in ILL.items():
        tab_to(box(page, name))
        page.keyboard.type(text)
    tab_to(page.get_by_role("button", name="Predict", exact=True))
    page.keyboard.press("Enter")
    expect(answer(page)).to_contain_text("Predicted: converter")
    expect(answer(page)).to_be_focused()
    tab_to(page.get_by_role("link", name="The model"), "Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("region", name="Validation")).to_be_visible()


def test_markup_shows_as_text(page, ward):
    visit_ward(page, ward, "markup")
    page.get_by_label("constructor").select_option(label=MARKUP["category"])
    predict(page, {"Patient id": MARKUP["id"], MARKUP["name"]: "21", MARKUP["description"]: "77"})
    for part in ("id", "label", "name", "description", "unit", "category"):
        expect(answer(page)).to_contain_text(MARKUP[part])
    go(page, "Look up")
    box(page, "Id to look up").fill(MARKUP["id"])
    press(page, "Find")
    expect(page.get_by_text(f"1 prediction for {MARKUP['id']}")).to_be_visible()
    go(page, "Safety")
    expect(page.get_by_role("region", name="Monitoring")).to_contain_text(MARKUP["label"])
    go(page, "The model")
    expect(page.get_by_role("region", name="Features")).to_contain_text(MARKUP["category"])
    expect(page.locator(".title")).to_contain_text(MARKUP["about"])
    expect(page.locator("main img, main b")).to_have_count(0)


def test_it_works_behind_a_path_prefix_and_fits_a_tablet(page, server):
    def proxy(route):
        assert "/cds/reticent/" in route.request.url
        route.fulfill(response=route.fetch(url=route.request.url.replace("/cds/reticent", "")))

    page.route(re.compile(f"127.0.0.1:{server.port}"), proxy)
    page.set_viewport_size({"width": 768, "height": 1024})
    page.goto(f"http://127.0.0.1:{server.port}/cds/reticent/?model=paper")
    predict(page, ILL)
    expect(page.locator(".verdict h2")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 768


def test_a_link_to_an_unknown_model_opens_no_other(page, server):
    visit(page, server, "gone")
    expect(page.get_by_role("alert")).to_contain_text("That model is not served")
    expect(page.get_by_role("form")).to_have_count(0)
