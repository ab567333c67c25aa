import shutil

import pytest
from playwright.sync_api import sync_playwright

from attrveil.report.page import render_inline, render_page

HOSTILE = "<script>alert(1)</script>"
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def phone(browser):
    page = browser.new_page(viewport={"width": 375, "height": 700}, offline=True)
    yield page
    page.close()


def test_a_page_is_inert_and_fits_a_phone_a_desk_and_paper(phone, any_result, tmp_path):
    path, events = tmp_path / "report.html", []
    path.write_text(render_page(any_result), encoding="utf-8")
    phone.on("request", lambda request: events.append(request.url))
    phone.on("console", lambda message: events.append(message.text))  # where blocked loads show
    phone.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    phone.goto(path.as_uri())
    phone.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")

    assert phone.locator("script, [onerror], a, link[href]:not([href='data:,'])").count() == 0
    assert HOSTILE in (text := phone.inner_text("body")) or "Hide 被験者 $x_{ cost$" in text
    assert phone.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    # A chart drawn for a desk would be shrunk until its text could not be read.
    assert phone.evaluate("[...document.images].every(i => i.width > 0.9 * i.naturalWidth)")
    assert phone.evaluate(OVERFLOW) == 0
    phone.set_viewport_size({"width": 1200, "height": 800})
    assert phone.evaluate(OVERFLOW) == 0
    phone.emulate_media(media="print")
    phone.set_viewport_size({"width": 688, "height": 1000})  # A4, less the margins
    assert phone.evaluate(OVERFLOW) == 0
    assert events == [path.as_uri()]


@pytest.mark.parametrize("name", ["fit", "audit", "nothing kept", "release", "diagnose", "demo"])
def test_few_words_are_in_view_and_all_of_them_print(phone, results, name):
    result = results[name]
    result["warnings"] += [f"Warning {n} " + "is long " * 10 for n in range(30)]
    phone.set_content(render_page(result))
    assert len(phone.inner_text("body").split()) <= (700 if name == "release" else 400)
    assert "Warning 29" not in phone.inner_text("body")
    phone.emulate_media(media="print")
    printed = phone.inner_text("body")
    phone.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert "Warning 29" in printed and printed == phone.inner_text("body")


def test_the_policy_would_stop_a_script_that_slipped_through(phone, results):
    planted = "<script>document.title = 'ran'</script></body>"
    phone.set_content(render_page(results["scan"]).replace("</body>", planted))
    assert phone.title().startswith("attrveil scan")


def test_a_notebook_and_the_report_do_not_restyle_each_other(phone, results):
    notebook = "<style>h1 { color: rgb(255, 0, 0) }</style><h2>Notebook</h2>"
    phone.set_content("<!doctype html>" + notebook + render_inline(results["fit"]))
    heading = phone.frame_locator("iframe").locator("h1")
    assert HOSTILE in heading.inner_text()
    assert heading.evaluate("each => getComputedStyle(each).color") != "rgb(255, 0, 0)"
    assert phone.locator("h2").evaluate("each => getComputedStyle(each).fontSize") == "24px"
