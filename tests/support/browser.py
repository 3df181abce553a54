from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support import needs


@contextmanager
def chromium_page():
    executable = needs.program("chromium", "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(90_000)
        yield page
        browser.close()
