import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright
from viewer_support import LAPTOP, PATIENCE_S, strict_page

from kayser.errors import KayserError
from kayser.protocol.client import Client


def pytest_itemcollected(item):
    """A wait that runs out says what was missing, so it must do so before the test's time does."""
    item.add_marker(pytest.mark.timeout(4 * PATIENCE_S))


@pytest.fixture(scope="session")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("KAYSER_REQUIRE_BROWSER") else pytest.skip)(
            "chromium is not on the PATH"
        )
    with sync_playwright() as playwright, ExitStack() as stack:
        expect.set_options(timeout=1000 * PATIENCE_S)
        yield stack.enter_context(
            playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        )


@pytest.fixture(scope="session")
def laptop(browser):
    """Shared, since the page stores nothing in a browser."""
    with browser.new_context(viewport=LAPTOP) as context:
        yield context


@pytest.fixture
def page(laptop):
    with strict_page(laptop) as opened:
        yield opened


@pytest.fixture
def no_questions(monkeypatch):
    """A made-up map has no spectra, and its daemon need not start a process to say so."""

    def refuse(client, question):
        raise KayserError("This map is made up.")

    monkeypatch.setattr(Client, "ask", refuse)
