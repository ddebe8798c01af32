"""The system's Chromium, for the report's tests and the dashboard's."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.programs import require

# Markup, the end of each element that might hold it, and the templates' own syntax.
HOSTILE = "</script></pre></option><img src=x onerror=alert(1)><!--<script>{{ 7*7 }}${7*7} 税🙂"
PATIENCE = 60_000  # milliseconds


@contextmanager
def chromium():
    """Playwright runs an event loop in this thread, so hold it no longer than one module."""
    # The whole browser draws a toolbar for each page, which takes longer than the page.
    program = shutil.which("chromium-headless-shell") or require("chromium")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def watched_page(browser, origin):
    """Fails on a script error, an alert, a blocked resource or a request outside `origin`."""
    faults = []

    def on_console(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def on_dialog(dialog):
        if dialog.type != "confirm":
            faults.append(f"a dialog: {dialog.message}")
        dialog.accept()

    def on_request(request):
        if not request.url.removeprefix("blob:").startswith(origin):
            faults.append(request.url)

    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", on_console)
        page.on("dialog", on_dialog)
        page.on("request", on_request)
        yield page
        assert page.locator("img").count() == 0
    assert not faults, faults


def open_turn(page, number):
    turn = page.locator(".compare details").nth(number)
    if turn.get_attribute("open") is None:
        turn.locator("summary").click()
    expect(turn.locator(".pair").first).to_be_visible()
    return turn


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
