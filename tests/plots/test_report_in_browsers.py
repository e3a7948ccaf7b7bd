"""The report's own file, used with a mouse, keys and fingers."""

import re

import pytest

import eidola_lite as el
from eidola_lite.profiles import Collective, Compute, Profile, Wait, Write
from tests.plots import browsers

HOSTILE = "</script><img src=x onerror=alert(1)><!--\u2028$x_1$"
BLUE, ORANGE, GREEN = [0x00, 0x72, 0xB2, 255], [0xE6, 0x9F, 0x00, 255], [0x00, 0x9E, 0x73, 255]


@pytest.fixture(scope="module")
def result():
    """100 us. GPU 0 is busy until its write lands at 51. GPU 1 consumes until 70, and two steps of 15 follow."""
    reduction = Collective("all_reduce", "2.8MB", algorithm="ring", name="sum")
    producer = [Compute("30us", name="produce"), Compute("10us", name=HOSTILE), Write(1, "1MB", flag="ready")]
    producer.append(Compute("11us", name="tidy"))
    consumer = [Wait("ready"), Compute("18.999us", name="consume"), Compute("1ns", name="tiny_kernel")]
    work = Profile({0: {HOSTILE: [*producer, reduction]}, 1: {HOSTILE: [*consumer, reduction]}}, name=HOSTILE)
    return el.simulate(work, "pair", "ideal")


@pytest.fixture(scope="module")
def file(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "run.html"
    result.save_report(path)
    return path


@pytest.fixture(scope="module", params=[browsers.chromium, browsers.firefox], ids=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("browser")) as running:
        yield running


def opened(browser, file, width=1200):
    browser.open(file, width)
    browser.wait_for("$('.range')?.textContent")
    return browser


@pytest.fixture
def page(browser, file):
    yield opened(browser, file)
    assert browser.problems == []


def in_view(page):
    """The first and the last microsecond."""
    return [float(number) for number in re.fullmatch(r"(\S+) µs to (\S+) µs", page.text(".range")).groups()]


def colour_at(page, lane, share):
    return page.value(f"""(bars => [...$('canvas').getContext('2d').getImageData(
        bars.offsetLeft + {share} * bars.offsetWidth, bars.offsetTop + 2, 1, 1).data])($$('.bars')[{lane}])""")


def test_pointing_at_a_bar_says_what_it_is_and_what_it_waited_for(page):
    assert [colour_at(page, 0, 0.2), colour_at(page, 1, 0.2), colour_at(page, 0, 0.6)] == [BLUE, ORANGE, ORANGE]
    page.point(page.place(".bars", 0.2, 0.3, number=1))
    cause = "waited 40 µs for GPU 0 to send flag ready, which landed 11 µs later"
    assert page.text(".tip").splitlines()[2:] == ["51 µs, from 0 µs to 51 µs", cause]
    assert [colour_at(page, 1, 0.45), colour_at(page, 1, 0.9)] == [[0x8F, 0xD4, 0xC1, 255], GREEN]
    page.point(page.place(".bars", 0.8, 0.3))
    assert page.text(".tip").startswith("sum\n")
    assert "waited 19 µs for GPU 1" in page.text(".tip")


def test_the_wheel_with_ctrl_zooms_at_the_pointer_and_a_drag_pans(page):
    page.turn_wheel(page.place(".bars", 0.5), -300, holding="Ctrl")
    page.wait_for("!$('.range').textContent.startsWith('0 ')")
    first, last = in_view(page)
    assert (first + last) / 2 == pytest.approx(50, abs=0.5)
    page.drag(page.place(".bars", 0.6), page.place(".bars", 0.35))
    assert in_view(page)[0] == pytest.approx(first + (last - first) / 4, abs=0.5)
    page.click(page.place("[data-key='0']"))
    assert in_view(page) == [0, 100]


def test_a_search_finds_a_kernel_too_small_to_see(page):
    page.click(page.place("input"))
    page.press(*"TINY")
    assert page.text(".found") == "1 found"
    assert colour_at(page, 0, 0.2)[3] < 100  # the others fade
    page.press("Enter")
    assert in_view(page) == [69.998, 70.001]
    assert page.text(".chosen").startswith("tiny_kernel\n")
    assert colour_at(page, 1, 0.5) == BLUE


def test_the_keyboard_alone_does_it_all(page):
    for _ in range(20):
        if not page.value("document.activeElement.matches('.lanes')"):
            page.press("Tab")
    page.press("+")
    assert in_view(page) == [18.75, 81.25]
    page.press("Right")
    assert in_view(page) == [31.25, 93.75]
    page.press("0", "n", "n", "n", "n")
    assert page.text(".chosen").startswith("sum\n")
    page.press("Down", "Down", "p", "p", "p", "p")
    assert page.text(".chosen").startswith("wait for ready\n")


def test_a_table_sorts_by_value_and_its_names_lead_to_the_timeline(page):
    def totals():
        return page.value("[...$('.scrolls tbody').rows].map(row => row.cells[2].textContent)")

    by_time = ["78 us", "51 us", "30 us", "19 us", "11 us", "10 us", "1 ns"]
    page.click(page.place(".scrolls th button", number=2))
    assert totals() == by_time
    page.press("Enter")
    assert totals() == by_time[::-1]
    assert "-1" not in page.value("$$('td').map(cell => cell.textContent)")
    page.click(page.place(".scrolls td button"))
    assert (page.value("$('input').value"), page.text(".found")) == ("tiny_kernel", "1 found")


def test_names_stay_text(page):
    page.point(page.place(".bars", 0.35, 0.3))
    assert page.text(".tip").startswith(HOSTILE)
    assert page.text("h1").startswith(HOSTILE)
    assert page.value("$$('img').length") == 0


def test_it_reads_on_a_phone(browser, file):
    page = opened(browser, file, width=375)
    page.value("$$('details').forEach(each => each.open = true)")
    assert page.value("document.documentElement.scrollWidth") <= 375
    sizes = """$$('svg text, .label, .axis span, td').map(each =>
        parseFloat(getComputedStyle(each).fontSize) * (each.ownerSVGElement?.getScreenCTM().a ?? 1))"""
    assert min(page.value(sizes)) >= 10
    assert page.value("$('.bars').offsetWidth") > 320
    page.touch([page.place(".bars", 0.15, 0.3)] * 2)
    assert page.text(".chosen").startswith("produce\n")
    page.touch(*([page.place(".bars", share) for share in stroke] for stroke in ((0.4, 0.2), (0.6, 0.8))))
    first, last = in_view(page)
    assert last - first == pytest.approx(100 / 3, rel=0.1)


def test_the_timeline_works_in_a_notebooks_frame(browser, result, tmp_path):
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{result.plot.interactive()._repr_html_()}", "utf-8")
    browser.open(tmp_path / "notebook.html")
    browser.enter_frame()
    browser.wait_for("$('.range')?.textContent")
    assert in_view(browser) == [0, 100]
    assert colour_at(browser, 0, 0.2) == BLUE


def test_the_frame_follows_jupyterlabs_theme_as_it_changes(browser, result, tmp_path):
    shown = f"<meta charset=utf-8><body data-jp-theme-light=false>{result.plot.interactive()._repr_html_()}"
    (tmp_path / "notebook.html").write_text(shown, "utf-8")
    browser.open(tmp_path / "notebook.html")
    browser.enter_frame()
    browser.wait_for("getComputedStyle(document.body).backgroundColor == 'rgb(17, 17, 17)'")
    browser.leave_frame()
    browser.value("document.body.dataset.jpThemeLight = true")
    browser.enter_frame()
    browser.wait_for("getComputedStyle(document.body).backgroundColor == 'rgb(255, 255, 255)'")


@pytest.mark.parametrize("browser", [browsers.chromium], indirect=True, ids=["chromium"])
def test_legends_and_pictures_show_in_the_dark_and_under_forced_colours(page):
    def look(query, feature):
        return page.value(f"getComputedStyle($({query!r})).{feature}")

    page.prefer(prefers_color_scheme="dark")
    assert look("body", "backgroundColor") == "rgb(17, 17, 17)"
    assert look("svg text", "fill") == look("body", "color") == "rgb(232, 232, 232)"
    page.prefer(prefers_color_scheme="dark", forced_colors="active")
    assert look(".legend i", "backgroundColor") == "rgb(0, 114, 178)"
    assert look(".legend span:last-child i", "backgroundColor") == look("body", "color") == "rgb(255, 255, 255)"
    page.prefer()


@pytest.fixture(scope="module")
def step_file(tmp_path_factory):
    """Eight stages of four GPUs, each with a main stream and one for its data-parallel collectives."""
    path = tmp_path_factory.mktemp("report") / "step.html"
    spec = "transformer_step:layers=8,tensor=2,pipeline=8,batch=4,sequence=512,stragglers=13@1.5"
    el.simulate(spec, "switch:gpus=32").save_report(path, what_if=False)
    return path


@pytest.fixture(params=[(1200, 700), (375, 667)], ids=["desktop", "phone"])
def step(browser, step_file, request):
    browser.open(step_file, *request.param)
    browser.wait_for("$('.range')?.textContent")
    yield browser
    assert browser.problems == []


def shows(page, query):
    """Whether all of an element is in the window, with nothing over its middle."""
    return page.value(f"""((each, box = each.getBoundingClientRect()) => box.top >= 0 && box.bottom <= innerHeight + 1
        && each.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)))($({query!r}))""")


def bar_shows(page):
    """Whether the chosen bar's row is in the window, and above its details."""
    bar, rows, foot = (page.value(f"$({query!r}).getBoundingClientRect()") for query in (".marker", ".lanes", ".foot"))
    return max(rows["top"], 0) <= bar["top"] < bar["bottom"] <= foot["top"]


def search_for(page, words):
    page.value(f"($('input').value = {words!r}, $('input').dispatchEvent(new Event('input')))")
    return page.text(".found")


def test_a_step_is_searched_by_gpu_stage_and_kind_and_shows_what_is_chosen(step):
    assert re.fullmatch(r"▼ \d+ more rows below", step.text(".below"))
    assert step.value("$('.above').hidden")
    assert re.fullmatch(r"[1-9]\d* found in the row of .*", search_for(step, "GPU 17"))
    assert step.text(".asked small") == "stage 5 of 8, main"
    assert not step.value("$('.above').hidden")
    assert search_for(step, "GPU 32") == "0 found: no row here has it"
    assert search_for(step, "all_reduce") == search_for(step, "All-Reduce") != "0 found"
    search_for(step, "stage 8 all_reduce")
    step.click(step.place(".next"))
    assert re.search(r"all_reduce on GPUs? .*, stage 8 of 8", step.text(".chosen"))
    assert shows(step, ".chosen") and bar_shows(step)

    search_for(step, "")
    step.click(step.place("[data-key='0']"))
    step.value("$('.lanes').scrollTo(0, 0)")
    step.value("scrollBy(0, $('.bars').getBoundingClientRect().bottom - innerHeight + 10)")
    box = step.value("$('.bars').getBoundingClientRect()")
    step.click({"x": round(box["x"] + box["width"] / 2), "y": round(box["y"] + 8)})
    assert "stage 1 of 8" in step.text(".chosen")
    assert shows(step, ".chosen") and bar_shows(step)


def test_a_collectives_row_leads_to_that_one_bar(browser, step_file):
    page, row = opened(browser, step_file), "[aria-label=Collectives] tbody tr:nth-child(9)"
    page.click(page.place(f"{row} button"))
    start, late, time = page.value(f"[3, 5, 6].map(n => $({row!r}).cells[n].dataset.value * 1e3)")
    end_ms = float(re.search(r"to (\S+) ms", page.text(".chosen"))[1])
    assert end_ms == pytest.approx(start + late + time, abs=0.005)
    assert page.text(".found") == ""
    assert shows(page, ".chosen")


def test_a_culprit_leads_to_its_row(browser, step_file):
    page = opened(browser, step_file)
    page.click(page.place("[aria-label=Culprits] td button"))
    assert page.text(".asked .label") == "GPU 13stage 4 of 8, main"


def test_the_wheel_alone_scrolls(page):
    page.click(page.place("[data-key='+']"))
    place = page.place(".bars", 0.5)
    before = page.value("scrollY")
    page.turn_wheel(place, -100)
    page.wait_for(f"scrollY < {before}")
    assert in_view(page) == [18.75, 81.25]


def test_three_tabs_pass_a_table_and_arrows_move_within_it(page):
    page.value("$('details:has(.scrolls) summary').focus()")
    page.press("Tab", "Right", "Right")
    assert page.value("document.activeElement.textContent") == "time in all"
    page.press("Tab", "Down")
    assert page.value("document.activeElement.closest('tr').rowIndex") > 1
    page.press("Tab")
    assert page.value("document.activeElement.textContent").startswith("Collectives")
