"""Opens and operates the console in a real browser."""

import contextlib
import os
import re

from playwright.sync_api import expect, sync_playwright

from support import open_browser, wait_until

VIEWPORTS = {"laptop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 800}}
# Lets a test close the connection. Chromium cannot be given a gamepad, so this replaces the result
# of the Gamepad API.
_INIT_SCRIPT = """
window.WebSocket = class extends WebSocket {
  constructor(url) { super(url); window.lastSocket = this; }
};
window.gamepad = null;
navigator.getGamepads = () => [window.gamepad];
"""
_GAMEPAD_SCRIPT = """([axes, pressed]) => { window.gamepad = {mapping: "standard", axes,
  buttons: Array.from({length: 17}, (_, index) => pressed.includes(index))
    .map((isPressed) => ({pressed: isPressed, value: Number(isPressed)}))}; }"""
_PIXEL_SCRIPT = "canvas => [...canvas.getContext('2d').getImageData(8, 8, 1, 1).data.slice(0, 3)]"


@contextlib.contextmanager
def open_pages():
    """Yield a function that opens a URL in a new page. No page may raise an error."""
    errors = []
    with sync_playwright() as playwright, open_browser(playwright) as browser:

        def open_page(url):
            page = browser.new_page(viewport=VIEWPORTS["laptop"])
            page.set_default_timeout(60_000)
            page.on("pageerror", errors.append)
            page.add_init_script(_INIT_SCRIPT)
            page.goto(url)
            return page

        try:
            yield open_page
        finally:
            for context in browser.contexts:  # pytest shows this if the test has failed.
                print(errors, *(page.inner_text("body") for page in context.pages))
    assert not errors


def find_console_url(job):
    match = wait_until(lambda: re.search(r"http://127.0.0.1:\S+|error.*", job.stderr))
    assert match[0].startswith("http"), job.stderr
    return match[0]


def take_controls(page):
    page.click("#seat")
    expect(page.locator("#seat")).to_have_text("Leave the controls")


def set_gamepad(page, axes=(0, 0, 0, 0), pressed=()):
    page.evaluate(_GAMEPAD_SCRIPT, [list(axes), list(pressed)])


@contextlib.contextmanager
def hold_keys(page, *keys):
    for key in keys:
        page.keyboard.down(key)
    yield
    for key in keys:
        page.keyboard.up(key)


def expect_text(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text, use_inner_text=True)


def expect_result(page, text):
    """Wait for an acknowledgement or a refusal, and return its element."""
    result = page.locator("#results > div", has_text=text)
    expect(result).to_be_visible()
    return result


def read_colour(page, view_selector):
    """Return a pixel of a view, once it has an image."""
    return page.locator(f"{view_selector}:not(.empty) canvas").evaluate(_PIXEL_SCRIPT)


def check_layout(page, name):
    """Assert that the page fits each width. Save screenshots if $SCREENSHOTS names a directory."""
    for size in ("phone", "laptop"):
        page.set_viewport_size(VIEWPORTS[size])
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        if directory := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{directory}/{name}-{size}.png", full_page=True)
