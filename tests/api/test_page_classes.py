"""Several classes on the page: the bars, the worklist, outcomes, safety and the model."""

import pytest
from playwright.sync_api import expect

from tests.api.browsing import answer, assert_accessible, box, go, predict, press, send_table, visit
from tests.simulations import diagnoses
from tests.support import as_csv, serving

PATIENTS = [
    {name: value for name, value in row.items() if name != "outcome"}
    for row in diagnoses.records(30, seed=9)
]


@pytest.fixture(scope="module")
def site(tmp_path_factory, differential, ten_stages):
    folder = tmp_path_factory.mktemp("classes")
    differential.save(folder / "models/three")
    ten_stages.save(folder / "models/ten")
    with serving(folder, "serve") as server:
        yield server


def enter(page, patient):
    predict(page, {"Patient id" if name == "id" else name: str(x) for name, x in patient.items()})


def test_a_day_with_three_classes(page, site, differential):
    made = differential.predict(PATIENTS, words=True)
    patient, torn = next(
        each for each in zip(PATIENTS, made, strict=True) if len(each[1].possible_classes) == 2
    )
    visit(page, site, "three")
    enter(page, patient)
    expect(answer(page).locator(".verdict h2")).to_have_text(str(torn.wording.headline))
    bars = answer(page).get_by_role("table", name="Chance of each class")
    expect(bars.locator("tr")).to_have_text(["".join(r.cells) for r in torn.wording.chances.rows])
    expect(bars.locator(".possible th")).to_have_text(torn.possible_classes)
    assert_accessible(page)
    page.get_by_label("What happened").select_option("LBD")
    press(page, "Save the outcome")
    expect(answer(page)).to_contain_text("The outcome is recorded.")

    send_table(page, as_csv([*PATIENTS, PATIENTS[0] | {"id": "atypical", "x0": 90}]))
    page.get_by_label("Still possible").select_option("FTD")
    kept = [each.id for each in made if "FTD" in each.possible_classes]
    assert 0 < len(kept) < len(made)
    listed = page.get_by_role("region", name="Patients")
    expect(listed.locator("button.link")).to_have_text([*kept, "atypical"])

    go(page, "Look up")
    box(page, "Id to look up").fill(patient["id"])
    press(page, "Find")
    found = page.get_by_role("region", name="three: outcome")
    expect(found).to_contain_text("; ".join(torn.possible_classes))
    expect(found.locator("[data-heading=Outcome]", has_text="LBD")).to_have_count(1)

    go(page, "Safety")
    expect(page.get_by_role("region", name="Monitoring")).to_contain_text("Held the true class")


def test_ten_stages_stand_in_their_order_on_a_phone(page, site, ten_stages):
    page.set_viewport_size({"width": 375, "height": 740})
    visit(page, site, "ten")
    enter(page, PATIENTS[0])
    (made,) = ten_stages.predict(PATIENTS[:1], words=True)
    bars = answer(page).locator(".chances")
    in_order = sorted(row.cells for row in made.wording.chances.rows)
    expect(bars.locator("tr")).to_have_text(["".join(cells) for cells in in_order])
    expect(bars.locator(".possible th")).to_have_text(sorted(made.possible_classes))

    go(page, "The model")
    validation = page.get_by_role("region", name="Validation")
    expect(validation).to_contain_text("Stayed possible (held to 90.0%)")
    expect(page.get_by_text("Odds ratios")).to_have_count(0)
    page.get_by_text("Each feature's effect").click()
    expect(page.locator(".plots figure").first).to_be_visible()
    assert_accessible(page)
