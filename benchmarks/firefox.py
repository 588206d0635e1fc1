"""The page's main journey in Firefox. Needs firefox, geckodriver and `pip install selenium`.

python -m benchmarks.firefox [--picture FILE]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from benchmarks.load import running
from tests.support import QUICK_FITS, eventually, make_records, newcomers, train, write_csv


def journey(browser: webdriver.Firefox, table: Path) -> None:
    def find(path: str):
        return eventually(
            lambda: next(
                (e for e in browser.find_elements(By.XPATH, path) if e.is_displayed()), None
            ),
            20,
        )

    def press(name: str) -> None:
        element = find(f"//*[self::a or self::button or self::summary][starts-with(., '{name}')]")
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()

    def control(label: str):
        return browser.find_element(
            By.ID, find(f"//label[starts-with(., '{label}')]").get_attribute("for")
        )

    def sees(text: str) -> None:
        eventually(lambda: text in browser.find_element(By.TAG_NAME, "main").text, 20)
        print("met   ", text)

    for label, text in {"Patient id": "F-1", "age": "80", "mmse": "18", "tau": "4,5"}.items():
        control(label).send_keys(text)
    press("Predict")
    sees("risk of converter")
    press("Copy for the notes")
    sees("Copied.")
    press("Record the outcome")
    Select(control("What happened")).select_by_value("converter")
    press("Save the outcome")
    sees("The outcome is recorded.")
    press("A table")
    control("Table of patients").send_keys(str(table))
    press("Predict for all rows")
    press("1-003")
    sees("Patient 1-003")
    press("Look up")
    control("Id to look up").send_keys("F-1")
    press("Find")
    sees("1 prediction for F-1.")
    press("Outcomes")
    sees("8 predictions to follow up.")
    press("Safety")
    sees("Outcomes: 1 counted")
    press("One patient")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", help="of the answer")
    flags, options = parser.parse_args(), webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.binary_location = str(Path(shutil.which("firefox") or "firefox").resolve())
    driver = webdriver.FirefoxService(shutil.which("geckodriver"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        train(make_records(300), rule="blend", **QUICK_FITS).save(folder / "models/clinic")
        places = "--models", str(folder / "models"), "--records", str(folder / "records.db")
        with (
            running(folder, "reticent", "serve", *places) as server,
            webdriver.Firefox(options, driver) as browser,
        ):
            browser.get(server.url)
            journey(browser, write_csv(folder / "ward.csv", newcomers(8, 1)))
            if flags.picture:
                browser.save_full_page_screenshot(flags.picture)


if __name__ == "__main__":
    main()
