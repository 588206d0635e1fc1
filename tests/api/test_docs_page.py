import pytest
from playwright.sync_api import expect

from reticent.records import Permission
from reticent.records.access.credentials import create_key
from reticent.records.db.store import Store
from tests.support import OPERATOR, serving


@pytest.mark.parametrize(
    ("operation", "expected"),
    [("predict", "uncertainty_estimate"), ("describe_model", "validation")],
)
def test_pressing_execute_succeeds_without_the_internet(server, page, operation, expected):
    page.goto(f"http://127.0.0.1:{server.port}/docs")
    block = page.locator(f".opblock[id$='-{operation}']")
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Execute").click()
    response = block.locator(".live-responses-table tbody")
    expect(response.locator(".response-col_status")).to_have_text("200", timeout=30_000)
    expect(response).to_contain_text(expected)


def test_with_keys_on_the_examples_come_with_authorize_and_go_with_it(tmp_path, models, page):
    with Store(tmp_path / "records/records.db") as store:
        key = create_key(store, "ward", [Permission.PREDICT], OPERATOR, models=["paper"])
    with serving(tmp_path, "serve", "--models", models) as server:
        page.goto(f"http://127.0.0.1:{server.port}/docs")
        block = page.locator(".opblock[id$='-predict']")
        block.locator(".opblock-summary-control").click()
        expect(block.locator("textarea")).not_to_contain_text("paper")
        dialog = page.locator(".modal-ux")
        page.locator("button.authorize").click()
        dialog.get_by_role("textbox").fill(key)
        dialog.locator("button.authorize").click()
        expect(block).to_contain_text("Made-up patients for paper")
        expect(block).not_to_contain_text("Made-up patients for clinic")
        block.get_by_role("button", name="Execute").click()
        expect(block.locator(".live-responses-table tbody")).to_contain_text("uncertainty_estimate")
        page.locator("button.authorize.locked").click()
        dialog.get_by_text("Logout").click()
        expect(page.locator("button.authorize.unlocked")).to_be_visible()
        expect(block).not_to_contain_text("Made-up patients")
