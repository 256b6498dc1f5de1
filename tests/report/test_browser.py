"""The pages in headless Chromium."""

import shutil

import pytest

from tests.report.conftest import MARKUP

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
CLIPPED = """[...document.querySelectorAll('html, .stacked td, .stacked th')]
    .filter(each => each.scrollWidth > each.clientWidth + 4).map(each => each.textContent.slice(0, 40))"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the PATH")
    with api.sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as opened:
        yield opened


@pytest.mark.parametrize("width", [360, 1200])
def test_pages_load_nothing_run_nothing_and_fit_the_window(browser, pages, width, tmp_path):
    tab, complaints, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
    for event in ("console", "pageerror", "dialog"):
        tab.on(event, lambda what: complaints.append(what))
    tab.on("request", lambda request: requests.append(request.url))
    for name, page in pages.items():
        (path := tmp_path / f"{name}.html").write_text(page, "utf-8")
        requests.clear()
        tab.goto(path.as_uri())
        tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")

        assert complaints == [], name
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()], name
        assert tab.locator("script, #injected, [onerror]").count() == 0, name
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)"), name
        assert tab.evaluate(CLIPPED) == [], name
        if name in ("audit", "table"):
            assert set(MARKUP[:5]) <= set(tab.locator("bdi").all_inner_texts())
