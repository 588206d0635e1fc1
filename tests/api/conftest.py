import pytest

from tests.api.issuers import running_issuer


@pytest.fixture
def issuer(tmp_path):
    with running_issuer(tmp_path) as server:
        yield server


@pytest.fixture
def page(page):
    """It also fails its test on an error in the console."""
    complaints = []

    def note(message):
        # Chromium itself logs each refusal by the API, which some tests ask for.
        refusal = message.text.startswith("Failed to load") and "404" not in message.text
        if message.type == "error" and not refusal:
            complaints.append(message.text)

    page.on("console", note)
    page.on("pageerror", lambda error: complaints.append(str(error)))
    yield page
    assert complaints == []
