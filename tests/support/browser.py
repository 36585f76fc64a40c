"""A real browser that can reach this machine alone."""

import shutil
from contextlib import contextmanager

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_browser = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")


@contextmanager
def new_page(width=1280):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=offline)
        yield browser.new_page(viewport={"width": width, "height": 900})
        browser.close()


@contextmanager
def drawn_report(path):
    """Once all its plots are drawn, with no error and no request."""
    with new_page() as page:
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        yield page
        assert not faults
