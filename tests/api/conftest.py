import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture
def page():
    """A page in Chromium that may fetch from loopback alone."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on the PATH")
    foreign = []

    def watch(route):
        if route.request.url.startswith(("http://127.0.0.1:", "file:")):
            route.continue_()
        else:
            foreign.append(route.request.url)
            route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page()
        page.route("**/*", watch)
        yield page
        browser.close()
    assert foreign == []
