"""A pytest plugin that provides headless Chromium, and records a page's requests and errors."""

import os
import shutil
from contextlib import contextmanager
from typing import NamedTuple

import pytest
from playwright.sync_api import Page, sync_playwright

CHROMIUM_COMMAND = "chromium"


class BrowserTab(NamedTuple):
    """A page, and the lists to which its requests and errors are appended."""

    page: Page
    request_urls: list[str]
    errors: list[str]
    """The messages of uncaught exceptions and of console errors."""


def pytest_addoption(parser):
    parser.addoption(
        "--require-browser",
        action="store_true",
        help="Fail the browser tests, instead of skipping them, if Chromium is not installed. "
        "A non-empty environment variable CI has the same effect.",
    )


def require_chromium(config):
    """Skip the current test if Chromium is missing, or fail it if `config` or `CI` requires it."""
    if shutil.which(CHROMIUM_COMMAND):
        return
    message = f"`{CHROMIUM_COMMAND}` is not on the PATH. Install it to run the browser tests."
    if config.getoption("--require-browser") or os.environ.get("CI"):
        pytest.fail(f"{message} They are required by --require-browser or CI.", pytrace=False)
    pytest.skip(message)


@contextmanager
def start_chromium():
    """Yield a headless instance of the Chromium on the PATH."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which(CHROMIUM_COMMAND))


@pytest.fixture(scope="module")
def browser(pytestconfig):
    """Headless Chromium.

    It is not session-scoped, because Playwright's event loop would block those of other tests.
    """
    require_chromium(pytestconfig)
    with start_chromium() as chromium:
        yield chromium


@contextmanager
def open_tab(browser, **page_options):
    """Yield a `BrowserTab` in a new context of `browser`, with Playwright's `page_options`."""
    with browser.new_page(**page_options) as page:
        tab = BrowserTab(page, request_urls=[], errors=[])

        def record_console_error(message):
            if message.type == "error":
                tab.errors.append(message.text)

        page.on("request", lambda request: tab.request_urls.append(request.url))
        page.on("pageerror", lambda error: tab.errors.append(str(error)))
        page.on("console", record_console_error)
        yield tab


@pytest.fixture
def tab(browser):
    """A blank desktop `BrowserTab`. The test makes its own assertions on requests and errors."""
    with open_tab(browser) as tab:
        yield tab
