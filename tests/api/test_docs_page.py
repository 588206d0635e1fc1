import pytest
from playwright.sync_api import expect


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
