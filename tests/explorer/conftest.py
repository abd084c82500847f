"""The explorer in a real Chromium. Any console message, error or request fails a test."""

import pytest
from playwright.sync_api import expect

from benchmarks.browser import chromium
from tests import needs

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    needs.require("browser")
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    problems, pages, path = [], [], tmp_path / "page.html"

    def visit(html, width=1280, height=1200, **settings):
        path.write_text(html, "utf-8")
        page = browser.new_page(viewport={"width": width, "height": height}, **settings)
        pages.append(page)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda found: problems.append(found))
        page.on("request", lambda r: r.url == path.as_uri() or problems.append(r.url))
        page.goto(path.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert problems == []
