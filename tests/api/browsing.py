"""Using the page as a person does."""

from playwright.sync_api import expect

from tests.support import ROOT, lacking

expect.set_options(timeout=30_000)

AXE = ROOT / ".venv-axe/node_modules/axe-core/axe.min.js"
ILL = {"age": "80", "mmse": "18", "tau": "4,5"}
UNCLEAR = {"age": "71", "mmse": "24", "tau": "3.5"}


def visit(page, server, model="clinic"):
    page.goto(f"http://127.0.0.1:{server.port}/?model={model}")


def give_key(page, key):
    page.get_by_role("textbox", name="API key").fill(key)
    page.keyboard.press("Enter")


def visit_ward(page, ward, model, key="all"):
    visit(page, ward[0], model)
    give_key(page, ward[1][key])


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def box(page, name):
    return page.get_by_role("textbox", name=name)


def predict(page, values):
    for name, text in values.items():
        box(page, name).fill(text)
    press(page, "Predict")


def answer(page):
    return page.get_by_role("region", name="Answer")


def send_table(page, text, name="Ann Smith.csv"):
    page.get_by_role("link", name="A table").click()
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label("Table of patients").set_input_files(file)
    press(page, "Predict for all rows")


def check_now(page):
    """Have the page look at the service, as it does every ten seconds."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def go(page, view):
    page.get_by_role("link", name=view).click()


def assert_accessible(page):
    """With everything unfolded, axe-core finds nothing serious, and nothing overflows."""
    if not AXE.exists():
        lacking("axe-core is not installed; .ci/run shows how")
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    serious = [v for v in found if v["impact"] in ("serious", "critical")]
    assert [(v["id"], v["nodes"][0]["html"]) for v in serious] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
