"""Headless Chromium. A test module that imports this is skipped without Playwright."""

from contextlib import contextmanager

import pytest

from tests.support import servers
from tests.support.paths import tool

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 740}


@contextmanager
def browser_tab():
    """It fails on a script's error, and on a request to anywhere but the console."""
    program, faults = tool("chromium-headless-shell", "chromium"), []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        tab = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
        tab.on("pageerror", faults.append)
        tab.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield tab
    assert faults == []


def copied_by(tab, label):
    tab.evaluate("navigator.clipboard.writeText('')")
    tab.get_by_role("button", name=label).click()
    return servers.wait_for(lambda: tab.evaluate("navigator.clipboard.readText()"))
