"""A page in the system's Chromium. Use it in an `@offline` test: Chromium calls its makers."""

from contextlib import contextmanager

from support.programs import need


@contextmanager
def opened(path, width=1280, height=900, **context):
    """On leaving, checks that the page raised no error and asked for nothing but files."""
    from playwright.sync_api import sync_playwright

    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"))
        page = browser.new_page(viewport={"width": width, "height": height}, **context)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda sent: sent.url.startswith("file:") or faults.append(sent.url))
        page.goto(path.absolute().as_uri())
        yield page
        browser.close()
    assert not faults
