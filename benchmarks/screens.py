"""Pictures of every screen of the page, for a look after a change, with simulated patients.

python -m benchmarks.screens FOLDER [--models DIR]

The manual's pictures are cut from desktop-answer.png and desktop-worklist.png.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from datetime import timedelta
from itertools import groupby
from pathlib import Path

import httpx
from playwright.sync_api import Page, sync_playwright

from benchmarks.load import running
from reticent.cohort.simulated_clinic import CLINIC_STUDY, simulate_clinic
from reticent.persistence.storage import save_model
from reticent.schemas.times import now
from reticent.training.demo import demo_cohorts
from reticent.training.parallel import Workers
from reticent.training.train import train_model
from tests.api.hospital import running_hospital
from tests.support import as_csv

SIZES = {"desktop": (1366, 900), "tablet": (820, 1100), "phone": (375, 740), "dark": (1366, 900)}
ENDINGS = {"dementia": "event", "death": "competing", "MCI": "last_contact"}


def features(patient: dict) -> dict:
    return {name: patient[name] for name in CLINIC_STUDY.features}


def patients(count: int, seed: int) -> list[list[dict]]:
    """Each simulated patient's rows, oldest first."""
    return [list(rows) for _, rows in groupby(simulate_clinic(count, seed), lambda row: row["id"])]


def add_history(client: httpx.Client) -> None:
    """Patients of long ago, some with outcomes, and one who has been seen three times."""
    past = sorted(patients(330, seed=3), key=lambda rows: rows[0]["date"])
    sent = [
        {"id": f"S-{n}", "as_of": rows[0]["date"], "features": features(rows[0]), "history": []}
        for n, rows in enumerate(past)
    ]
    given = client.post("/predict", json={"model": "mci", "patients": sent}).json()["predictions"]
    outcomes = [
        {"prediction_id": answer["prediction_id"], "outcome": ENDINGS[rows[-1]["diagnosis"]]}
        | {"date": rows[-1]["date"]}
        for answer, rows in list(zip(given, past, strict=True))[8:]
    ]
    client.post("/outcomes", json={"outcomes": outcomes}).raise_for_status()
    converters = (rows for rows in past if len(rows) == 4 and rows[3]["diagnosis"] == "dementia")
    declining = max(converters, key=lambda rows: rows[0]["story_delayed"] or 0)
    visits = [
        {"as_of": str(now().date() - timedelta(days=ago)), "features": features(row)}
        for row, ago in zip(declining[:3], (760, 400, 20), strict=True)
    ]
    seen = [visit | {"id": "S-2041", "history": visits[:n]} for n, visit in enumerate(visits)]
    client.post("/predict", json={"model": "mci", "patients": seen}).raise_for_status()


def screens(page: Page) -> Iterator[str]:
    def press(name: str, role: str = "button") -> None:
        page.get_by_role(role, name=name).first.click()

    def predict() -> str:
        page.get_by_role("button", name="Predict", exact=True).click()
        return page.locator(".verdict").get_attribute("class") or ""

    def examples(wanted: dict[str, str]) -> Iterator[str]:
        while wanted:
            press("Fill in an example")
            if name := wanted.pop(predict().split()[-1], None):
                yield name

    yield from examples({"positive": "answer", "undecided": "unpredictable"})
    page.get_by_label("Patient id").fill("S-1")
    page.locator(".features input").first.fill("70")
    page.get_by_label("Patient id").fill("S-2")
    yield "next-patient"
    press("A table", "link")
    ward = [
        {"id": f"W-{n}", "as_of": f"{1 + n % 12:02}/02/2025"} | features(rows[0])
        for n, rows in enumerate(patients(14, seed=5))
    ]
    file = {"name": "ward.csv", "mimeType": "text/csv", "buffer": as_csv(ward).encode()}
    page.get_by_label("Table of patients").set_input_files(file)
    press("Predict for all rows")
    page.get_by_label("How are the dates written").select_option(index=1)
    yield "table-question"
    press("Predict for all rows")
    press("W-")
    page.locator(".browse .verdict").wait_for()
    yield "worklist"
    press("Look up", "link")
    page.get_by_label("Id to look up").fill("S-2041")
    press("Find")
    page.locator("button.link:visible").first.click()
    yield "history"
    page.locator("summary:visible", has_text="Made in error?").click()
    page.get_by_role("textbox", name="What was wrong").fill("These were another patient's values.")
    yield "withdrawal"
    page.get_by_role("button", name="Withdraw", exact=True).click()
    press("Withdraw it")
    yield "withdrawn"
    press("Undo the withdrawal")
    press("Undo it")
    press("Outcomes", "link")
    press("S-3")
    yield "outcomes"
    table = "patient,outcome,outcome_date\n" + "".join(
        f"S-{n},{outcome},{now().date()}\n"
        for n, outcome in enumerate(["event", "last_contact"] * 3, start=6)
    )
    file = {"name": "outcomes.csv", "mimeType": "text/csv", "buffer": table.encode()}
    page.get_by_label("Table of outcomes").set_input_files(file)
    press("Check the file")
    page.get_by_text("Nothing is saved yet.").wait_for()
    yield "outcomes-preview"
    press("Safety", "link")
    page.get_by_role("region", name="Volume").wait_for()
    yield "safety"
    press("The model", "link")
    yield "model"
    page.goto(f"{page.url.partition('#')[0]}?model=differential")
    yield from examples({"named": "class", "undecided": "classes"})
    press("The model", "link")
    yield "classes-model"


def signing_in(page: Page) -> Iterator[str]:
    sign_in = page.get_by_role("button", name="Sign in")
    sign_in.wait_for()
    yield "sign-in"
    sign_in.click()
    page.get_by_label("User").fill("b.lee")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Predict", exact=True).wait_for()
    yield "signed-in"
    page.context.clear_cookies()
    sign_in.wait_for()
    yield "session-ended"


def photograph(url: str, folder: Path, walk: Callable[[Page], Iterator[str]]) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for size, (width, height) in SIZES.items():
            scheme = "dark" if size == "dark" else "light"
            page = browser.new_page(
                viewport={"width": width, "height": height}, color_scheme=scheme
            )
            page.on("pageerror", lambda error: print("Error:", error))
            page.on("dialog", lambda dialog: dialog.accept())  # on leaving a worklist
            page.goto(url)
            for name in walk(page):
                page.wait_for_timeout(500)
                page.evaluate("scrollTo(0, 0)")
                page.screenshot(path=folder / f"{size}-{name}.png", full_page=True)
                if size == "desktop":
                    page.pdf(path=folder / f"print-{name}.pdf", format="A4")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", type=Path, help="the demo's, if they are trained already")
    flags = parser.parse_args()
    flags.folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        models = flags.models or Path(scratch, "models")
        for name, cohort, study in () if flags.models else demo_cohorts():
            save_model(train_model(cohort, study, Workers()), models / name)
        places = "--models", str(models), "--records", f"{scratch}/records.db"
        with running(Path(scratch), "reticent", "serve", *places) as server:
            with httpx.Client(base_url=server.url, trust_env=False) as client:
                add_history(client)
            photograph(server.url, flags.folder, screens)
        with running_hospital(Path(scratch), models.resolve()) as hospital:
            photograph(hospital.url, flags.folder, signing_in)


if __name__ == "__main__":
    main()
