"""The report in real Chromium. Any request or script error fails the test."""

import shutil

import pytest

import sweep

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")

MARKUP = "</script><!-- <b id=made>$x$</b> %{y} &amp; $title"


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    page = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)
    page.set_default_timeout(90_000)
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith(("file:", "blob:")) or faults.append(sent))

    def opened(ds):
        page.goto(sweep.report(ds, tmp_path / "é report.html").as_uri())
        return page

    yield opened
    page.close()
    assert not faults


def fronts(page):
    traces = page.evaluate("document.getElementById('chart').data")
    return {trace["name"]: trace["x"] for trace in traces if trace["mode"] == "lines+markers"}


def column(page, name):
    place = page.locator("#points th button").all_text_contents().index(name) + 1
    return page.locator(f"#points td:nth-child({place})").all_text_contents()


def hover_text(page):
    page.locator(".scatterlayer .point").last.hover(force=True)
    return page.locator(".hovertext").text_content()


def test_the_controls_redraw_the_fronts(visit, small):
    page = visit(small)
    assert fronts(page) == {"h100-sxm": [100, 80, 40], "b200": [200, 150]}
    page.uncheck("#within-limits")
    assert fronts(page)["b200"] == [200, 150, 90]
    page.select_option("#per", "")
    assert fronts(page) == {"all points": [200, 150, 90, 40]}
    page.get_by_label("b200").uncheck()
    assert fronts(page) == {"all points": [100, 80, 40]}
    page.click("#filter-ttft summary")
    page.get_by_label("max ttft").fill("0.2")
    assert fronts(page) == {"all points": [100, 70]}
    page.get_by_label("max ttft").fill("0")
    assert "No point passes" in page.text_content("#chart")
    page.click("#reset")
    page.select_option("#x", "batch")
    assert fronts(page) == {"all points": [1, 2, 4, 8]}


def test_points_can_be_sorted_inspected_and_saved(visit, small):
    page = visit(small)
    assert "quality: 62.5%" in hover_text(page)
    with page.expect_download() as download:
        page.locator(".modebar-btn").first.click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")
    assert column(page, "speed") == ["200", "150", "100", "80", "70", "40"]
    page.click("#points th:has-text('cost')")
    assert column(page, "cost") == ["1", "4", "5", "6", "8", "9"]
    page.locator("#points tbody tr").first.click()
    assert page.text_content("#detail").startswith("Limited by compute.")
    page.click("#points th:has-text('cost')")
    assert column(page, "cost")[0] == "9"
    bars = page.locator(".bar span").all_text_contents()
    assert bars == ["weights 67%", "compute 33%", "weights 100%"]
    page.set_viewport_size({"width": 400, "height": 800})
    playwright.expect(page.locator("html")).to_have_js_property("scrollWidth", 400, timeout=30_000)


def test_labels_stay_text(visit, small):
    page = visit(small.assign_coords(hardware=["h100-sxm", MARKUP]).assign_attrs(title=MARKUP))
    assert page.title() == page.text_content("h1") == MARKUP
    assert page.locator(".legendtext").all_text_contents() == ["h100-sxm", MARKUP]
    assert MARKUP in hover_text(page)
    assert MARKUP in column(page, "hardware")
    assert MARKUP in page.text_content("#notes")
    assert page.locator("#made").count() == 0


def test_the_page_says_when_its_fronts_may_not_be_the_best(visit, large):
    page = visit(large)
    page.get_by_label("b200").uncheck()
    assert "best over batch, cached_tokens. These fronts are exact" in page.text_content("#caption")
    page.select_option("#y", "ttft")
    assert "may have better ones" in page.text_content("#caption")


def test_results_with_nothing_to_draw_still_explain_themselves(visit, small):
    page = visit(small.sel(hardware="b200", batch=8))
    assert page.is_hidden("#explorer")
    assert "Cache does not fit" in page.text_content("#notes")

    with pytest.warns(sweep.SweepWarning):
        empty = sweep.pareto(small, maximize="speed", subject_to="speed > 999")
    assert "speed > 999" in visit(empty).text_content("#notes")

    page = visit(small[["cost"]].sel(batch=1))
    assert page.is_hidden("#chart")
    assert column(page, "cost") == ["8", "9"]
