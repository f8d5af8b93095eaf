"""The report in real Chromium, used as someone who was sent it would."""

import shlex

import numpy as np
import pytest

import sweep

MARKUP = "</script><!-- <b id=made>$x$</b> %{y} &amp; $title"
SERVED = {"model": "Qwen3-8B", "hardware": ["h100-sxm", "b200"], "shard": "tp1"}


def fronts(page):
    traces = page.evaluate("document.getElementById('chart').data")
    return {trace["name"]: trace["x"] for trace in traces if trace["mode"] == "lines+markers"}


def column(page, name):
    place = page.locator("#points th button").all_text_contents().index(name) + 1
    return page.locator(f"#points td:nth-child({place})").all_text_contents()


def hover_text(page):
    page.locator(".scatterlayer .point").last.hover(force=True)
    return page.locator(".hovertext").text_content()


def tick(page, name, label):
    page.click(f"#filter-{name} summary")
    page.locator(f"#filter-{name}").get_by_label(label).click()
    page.keyboard.press("Escape")


def test_the_controls_redraw_the_fronts(visit, small):
    page = visit(small)
    assert fronts(page) == {"h100-sxm": [100, 80, 40], "b200": [200, 150]}
    page.uncheck("#limits")
    assert fronts(page)["b200"] == [200, 150, 90]
    page.select_option("#per", "")
    assert fronts(page) == {"all points": [200, 150, 90, 40]}
    tick(page, "hardware", "b200")
    assert fronts(page) == {"all points": [100, 80, 40]}
    page.click("#filter-ttft summary")
    page.get_by_label("max ttft").fill("0.2")
    assert fronts(page) == {"all points": [100, 70]}
    page.get_by_label("max ttft").fill("0")
    assert "No point passes" in page.text_content("#chart")
    assert "ttft <= 0" in page.text_content("#by-command")
    page.click("#reset")
    page.select_option("#x", "batch")
    assert fronts(page) == {"h100-sxm": [1, 2, 4, 8], "b200": [1, 2]}


def test_points_can_be_sorted_and_inspected(visit, small):
    page = visit(small)
    assert "quality: 62.5%" in hover_text(page)
    assert column(page, "speed") == ["200", "150", "100", "80", "70", "40"]
    page.click("#points th:has-text('cost')")
    assert column(page, "cost") == ["1", "4", "5", "6", "8", "9"]
    page.locator("#points tbody tr").first.click()
    assert "Limited by compute." in page.text_content("#detail")
    assert "32 to 50" in page.text_content("#detail")  # 40 tokens/s, within 25%
    page.click("#points th:has-text('cost')")
    assert column(page, "cost")[0] == "9"
    bars = page.locator(".bar span").all_text_contents()
    assert bars == ["weights 67%", "compute 33%", "weights 100%"]


def test_a_point_shows_every_figure_and_its_launch_command_until_a_filter_drops_it(visit):
    ds = sweep.run(**SERVED, batch=[1, 8])
    page = visit(ds)
    page.locator("#points tbody tr", has_text="b200").first.click()
    shown = set(page.locator("#detail dt").all_text_contents())
    assert shown == {"hardware", "batch", *ds.data_vars} - {"status"}
    assert page.text_content("#detail pre") == sweep.export(ds.sel(hardware="b200", batch=1))
    tick(page, "hardware", "b200")
    assert page.is_hidden("#detail")


def test_the_export_command_of_a_point_names_that_point(visit, cli):
    sweep.run(**SERVED, batch=range(1, 81), out="many.nc").close()
    page = visit("many.nc")
    command = page.evaluate("exportCommand(everyPoint.length - 1)")
    expected = sweep.export(**SERVED | {"hardware": "b200"}, batch=80)
    assert cli(shlex.join(shlex.split(command)[1:])).out.strip() == expected.strip()


def test_hiding_a_series_hides_its_rows(visit, small):
    page = visit(small)
    page.locator("#legend").get_by_label("b200").uncheck()
    assert list(fronts(page)) == ["h100-sxm"]
    assert set(column(page, "hardware")) == {"h100-sxm"}


def test_the_view_lives_in_the_address(visit, small):
    page = visit(small)
    page.uncheck("#limits")
    page.select_option("#y", "ttft")
    tick(page, "batch", "1")
    page.locator("#legend").get_by_label("h100-sxm").uncheck()
    page.locator("#points tbody tr").last.click()
    before = page.inner_text("#explorer"), fronts(page)
    assert before[1] == {"b200": [150]}
    page.reload()
    page.wait_for_selector("#detail")
    assert (page.inner_text("#explorer"), fronts(page)) == before


def test_a_saved_picture_keeps_its_title_and_filters(visit, small):
    page = visit(small)
    tick(page, "hardware", "b200")
    title = page.evaluate("pictureOf(currentView().shown, currentView().view).layout.title")
    assert title["text"] == "Two chips"
    assert "hardware: h100-sxm" in title["subtitle"]["text"]
    assert "ttft &#60;= 1 s" in title["subtitle"]["text"]
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.path().read_bytes().startswith(b"\x89PNG")


def test_it_opens_on_the_grids_own_goals(visit):
    settings = SERVED | {"batch": [1, 4, 16], "task": "agent", "precision": ["bf16", "int4"]}
    goals = {"maximize": "task_success", "minimize": "task_time"}
    page = visit(sweep.run({"settings": settings, "goals": goals}))
    assert (page.input_value("#x"), page.input_value("#y")) == ("task_success", "task_time")

    goals = {"minimize": "cost", "subject_to": "speed >= 50"}
    ds = sweep.run({"settings": settings, "goals": goals})
    page = visit(ds)
    assert column(page, "cost") == [f"{sweep.pareto(ds).cost.item():.3g}"]


def test_when_nothing_passes_it_gives_the_nearest_miss_and_draws_the_rest(visit):
    ds = sweep.run({"settings": SERVED | {"batch": [1, 8]}, "goals": {"subject_to": "speed > 1e5"}})
    page = visit(ds)
    assert f"Nearest miss: speed = {float(ds.speed.max()):.6g}" in page.text_content("#no-answer")
    assert set(fronts(page)) == {"h100-sxm", "b200"}


def test_fronts_that_differ_look_different(visit):
    ds = sweep.run(
        model=["DeepSeek-R1", "GLM-4.7"],
        hardware=["b200", "mi355x"],
        shard="tp8",
        decoding=["plain", "mtp"],
        batch=[1, 8],
    )
    drawn = visit(ds).evaluate("document.getElementById('chart').data")
    for traces in (drawn, sweep.plot(ds).to_dict()["data"]):
        lines = [trace["line"] for trace in traces if trace["mode"] == "lines+markers"]
        assert len({(line["color"], line["dash"]) for line in lines}) == len(lines) == 8


def test_it_fits_a_phone_with_the_controls_in_sight(visit, small):
    page = visit(small.assign_coords(hardware=["h100-sxm", "a chip with a very long name " * 3]))
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    page.click("#filter-ttft summary")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator(".nsewdrag").bounding_box()["width"] > 250
    assert page.locator("#filters").bounding_box()["y"] < 500


def test_it_works_by_keyboard_alone(visit, small):
    page = visit(small)

    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to("#filter-batch summary")
    for key in ("Enter", "Tab", "Space", "Escape"):
        page.keyboard.press(key)
    assert fronts(page) == {"h100-sxm": [80, 40], "b200": [150]}
    tab_to("#legend label:last-child input")
    page.keyboard.press("Space")
    assert list(fronts(page)) == ["h100-sxm"]
    tab_to("#points tbody tr")
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert "70 tokens/s" in page.text_content("#detail")
    page.keyboard.press("Escape")
    assert page.is_hidden("#detail")


def test_it_follows_a_dark_theme(visit, small):
    page = visit(small)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function("() => document.getElementById('chart').layout.paper_bgcolor < '#8'")

    def brightness(selector, name):
        colour = page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{name}")
        return np.mean([int(part) for part in colour[4:-1].split(",")])

    assert brightness("section", "backgroundColor") < 50
    assert min(brightness("td", "color"), brightness(".xtick text", "fill")) > 150


def test_sources_are_links(visit, small):
    links = visit(small).locator("#notes a").evaluate_all("links => links.map((link) => link.href)")
    assert "https://github.com/stas00/ml-engineering/tree/744d01e" in links


def test_labels_stay_text(visit, small):
    page = visit(small.assign_coords(hardware=["h100-sxm", MARKUP]).assign_attrs(title=MARKUP))
    assert page.title() == page.text_content("h1") == MARKUP
    assert page.locator("#legend span").all_text_contents() == ["h100-sxm", MARKUP]
    assert MARKUP in hover_text(page)
    assert MARKUP in column(page, "hardware")
    assert MARKUP in page.text_content("#notes")
    assert page.locator("#made").count() == 0
    words = shlex.split(page.evaluate("exportCommand(everyPoint.length - 1)"))
    assert f'hardware=["{MARKUP}"]' in words


def test_results_with_nothing_to_draw_still_explain_themselves(visit, small):
    page = visit(small.sel(hardware="b200", batch=8))
    assert page.is_hidden("#explorer")
    assert "Cache does not fit" in page.text_content("#notes")

    with pytest.warns(sweep.SweepWarning):
        empty = sweep.pareto(small, maximize="speed", subject_to="speed > 999")
    assert "speed > 999" in visit(empty).text_content("#no-answer")

    page = visit(small[["cost"]].sel(batch=1))
    assert page.is_hidden("#chart")
    assert column(page, "cost") == ["8", "9"]
