import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright
from viewer_support import LAPTOP, strict_page

from kayser.errors import KayserError
from kayser.protocol.client import Client


@pytest.fixture(scope="session")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("KAYSER_REQUIRE_BROWSER") else pytest.skip)(
            "chromium is not on the PATH"
        )
    with sync_playwright() as playwright, ExitStack() as stack:
        expect.set_options(timeout=60_000)
        yield stack.enter_context(playwright.chromium.launch(executable_path=chromium))


@pytest.fixture
def page(browser):
    """A laptop's. The test fails if it throws, or logs an error."""
    with strict_page(browser, viewport=LAPTOP) as opened:
        yield opened


@pytest.fixture
def no_questions(monkeypatch):
    """A made-up map has no spectra, and its daemon need not start a process to say so."""

    def refuse(client, question):
        raise KayserError("This map is made up.")

    monkeypatch.setattr(Client, "ask", refuse)
