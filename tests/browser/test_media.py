"""The Media tab shows what was logged, under the step at which it was."""

import base64
import io
import itertools
import math
from contextlib import contextmanager

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from playwright.sync_api import expect

import torsh_widget as tw

from ..relays import serving_relay
from ..waiting import wait_until

SHOW = "import torsh_widget as tw\nmonitor = tw.Monitor({})\nmonitor"
NUMBERS = itertools.count()
# Notes each pair of a label and a picture that a frame of the screen has had.
RECORD_PAIRS = """(card) => {
    window.pairs = new Map()
    const look = () => {
        const pair = [card.querySelector(".at").textContent, card.querySelector("img")?.alt ?? "no picture"]
        pairs.set(String(pair), pair)
        if (card.isConnected) requestAnimationFrame(look)
    }
    look()
}"""


def pixels_at(step, seed=0):
    return np.random.default_rng([step, seed]).integers(0, 256, (6, 9, 3), dtype=np.uint8)


def text_at(step):
    return f"<b>step</b> **{step}**\n\t  <img src=x onerror=alert(1)> é\n"


def log_step(pub, step, seed=0):
    pub.log(step=step, loss=5.0 if step == 27 else 1 / (1 + step))
    if step % 10 == 0:
        pub.log(
            step=step,
            picture=tw.Image(pixels_at(step, seed), caption=f"step {step}"),
            text=tw.Text(text_at(step)),
            table=tw.Table([{"word": "=1+1", "score": step + 0.5}]),
            weights=tw.Histogram([*[step] * 7, 100, 100, math.nan, math.inf]),
        )


def logged(last=50, seed=0, name=None):
    name = name or f"media-{next(NUMBERS)}"
    with tw.Publisher(name) as pub:
        for step in range(last + 1):
            log_step(pub, step, seed)
    return name


def card(monitor, name, run=None):
    return monitor.locator(f'[data-media="{name}"]' + (f'[data-run="{run}"]' if run else ""))


def slider(monitor):
    return monitor.element.get_by_role("slider", name="Step of the media")


def pixels_of(picture):
    """As the browser has decoded them."""
    url = picture.evaluate(
        """(image) => {
            const size = {width: image.naturalWidth, height: image.naturalHeight}
            const canvas = Object.assign(document.createElement("canvas"), size)
            canvas.getContext("2d").drawImage(image, 0, 0)
            return canvas.toDataURL()
        }"""
    )
    return np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB"))


def cells_of(table, column):
    return table.locator(f"td:nth-child({column})").all_text_contents()


def expect_step(monitor, step, run=None, seed=0):
    picture, text, table, weights = (card(monitor, n, run) for n in ("picture", "text", "table", "weights"))
    for one in (picture, text, table, weights):
        expect(one.locator(".at")).to_have_text(f"step {step}")
    assert np.array_equal(pixels_of(picture.locator("img")), pixels_at(step, seed))
    assert text.locator("pre").text_content() == text_at(step)
    assert text.locator("pre *").count() == 0
    assert table.locator("td").all_text_contents() == ["=1+1", f"{step}.5"]
    expect(weights.locator(".under")).to_contain_text(f"1 NaN, 1 +∞9 values, {step} to 100")


def show(open_notebook, *targets, more=()):
    notebook = open_notebook(SHOW.format(", ".join(map(repr, targets))), *more)
    notebook.run(0)
    return notebook, notebook.monitor()


def click_loss_at(monitor, step, run=None):
    """On a run's curve, or else beside the curves."""
    body = monitor.panel("loss").locator(".body")
    wait_until(lambda: monitor.is_drawn("Overview"))
    script = "({plot: {frame}}, [x, y]) => ({x: frame.x_scale.compute(x), y: frame.y_scale.compute(y)})"
    height = np.mean(monitor.range(axis="y")) if run is None else monitor.curve(index=run)[step]
    body.click(position=body.evaluate(script, [step, height]))


def saved_by(one):
    with one.page.expect_download() as saving:
        one.get_by_role("button", name="Save").click()
    return saving.value


@contextmanager
def route(kind, tmp_path, name):
    """The Monitor's target and the Publisher's options."""
    if kind == "folder":
        yield name, {}
    else:
        with serving_relay("tcp://127.0.0.1:*", tmp_path / "relay") as relay:
            yield f"{relay.address}/{name}", {"relay": relay.address, "dir": tmp_path / "far"}


@pytest.mark.parametrize("kind", ["folder", "relay"])
def test_each_kind_shows_live_as_it_was_logged(open_notebook, tmp_path, kind):
    with route(kind, tmp_path, f"live-{kind}") as (target, options):
        with tw.Publisher(f"live-{kind}", **options) as pub:
            pub.log(step=1, loss=1.0)
            _, monitor = show(open_notebook, target)
            wait_until(monitor.curve)
            expect(monitor.element.get_by_role("tab", name="Media")).to_be_hidden()
            height = monitor.element.bounding_box()["height"]
            log_step(pub, 10)
            monitor.open_tab("Media")
            expect_step(monitor, 10)
            assert monitor.element.bounding_box()["height"] == pytest.approx(height, abs=1)
            log_step(pub, 20)
            expect_step(monitor, 20)

            slider(monitor).press("ArrowLeft")
            expect_step(monitor, 10)
            log_step(pub, 30)
            expect(slider(monitor)).to_have_attribute("max", "30")
            expect_step(monitor, 10)
            monitor.locator(".step-bar .follow").click()
            expect_step(monitor, 30)
        expect(monitor.locator(".status").first).to_contain_text("finished")


def test_the_slider_and_the_loss_plot_share_a_step(open_notebook):
    _, monitor = show(open_notebook, logged())
    click_loss_at(monitor, 27)
    monitor.open_tab("Media")
    expect_step(monitor, 20)
    expect(slider(monitor)).to_have_value("27")
    expect(card(monitor, "picture").locator(".earlier")).to_be_visible()

    card(monitor, "picture").evaluate(RECORD_PAIRS)
    box = card(monitor, "picture").bounding_box()
    for key, step in (("ArrowRight", 30), ("Home", 0), ("End", 50), ("ArrowLeft", 40)):
        slider(monitor).press(key)
        expect_step(monitor, step)
    slider(monitor).fill("13")
    expect_step(monitor, 10)
    expect(card(monitor, "picture").locator(".earlier")).to_be_hidden()
    pairs = monitor.element.page.evaluate("[...pairs.values()]")
    assert len(pairs) > 3
    assert all(label == caption for label, caption in pairs)
    assert card(monitor, "picture").bounding_box() == box
    expect(card(monitor, "picture").locator("img")).to_have_css("image-rendering", "pixelated")

    saved = saved_by(card(monitor, "picture"))
    assert saved.suggested_filename == "picture-step10.png"
    assert np.array_equal(PIL.Image.open(saved.path()), pixels_at(10))
    monitor.open_tab("Overview")
    wait_until(lambda: monitor.source("loss", "moment")["x"] == [10])


def test_runs_stand_side_by_side_and_one_can_be_opened(open_notebook):
    long, short = logged(50, seed=1), logged(20, seed=2)
    _, monitor = show(open_notebook, long, short)
    monitor.open_tab("Media")
    expect_step(monitor, 50, long, seed=1)
    expect_step(monitor, 20, short, seed=2)
    left, right = (card(monitor, "picture", run) for run in (long, short))
    expect(right.locator(".earlier")).to_be_visible()
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    expect(left.locator(".run i")).to_have_css("background-color", "rgb(47, 127, 209)")
    expect(right.locator(".run i")).to_have_css("background-color", "rgb(230, 159, 0)")

    monitor.open_tab("Overview")
    click_loss_at(monitor, 27, run=0)
    expect(monitor.locator(".run-legend")).to_be_hidden()
    monitor.open_tab("Media")
    expect(monitor.locator(".exhibit")).to_have_count(4)
    expect_step(monitor, 20, seed=1)
    expect(slider(monitor)).to_have_value("27")


def test_a_sweep_shows_four_runs_at_a_time(open_notebook):
    for seed in range(5):
        logged(0, seed, f"painters/{seed}")
    _, monitor = show(open_notebook, "painters/*")
    monitor.open_tab("Media")
    expect(monitor.locator(".finder")).to_contain_text("runs 1–4 of 5")
    expect(card(monitor, "picture").locator("img")).to_have_count(4)
    monitor.press("Next runs")
    expect(card(monitor, "picture").locator("img")).to_have_count(1)
    seed = int(card(monitor, "picture").get_attribute("data-run")[-1])
    assert np.array_equal(pixels_of(card(monitor, "picture").locator("img")), pixels_at(0, seed))


def test_ranks_several_items_and_many_names(open_notebook):
    for rank in range(2):
        with tw.Publisher("crowd", rank=rank, world_size=2) as pub:
            pub.log(step=3, grid=[tw.Image(pixels_at(at, rank)) for at in range(3)])
            pub.log({f"note{at}": tw.Text(f"{at} of rank {rank}") for at in range(200)}, step=7)
            pub.log(step=7, essay=tw.Text("word " * 10_000 + "end"))
    _, monitor = show(open_notebook, "crowd")
    monitor.open_tab("Media")
    grid, essay = card(monitor, "grid"), card(monitor, "essay")
    expect(grid.locator("img")).to_have_count(3)
    grid.locator("img").nth(2).click()
    expect(grid.locator(".pager")).to_contain_text("3 of 3")
    grid.get_by_label("Rank").select_option("1")
    wait_until(lambda: np.array_equal(pixels_of(grid.locator("img")), pixels_at(2, 1)))

    expect(essay).to_contain_text("The first 20,000 of 50,003 characters.")
    essay.get_by_role("button", name="Show all").click()
    expect(essay.locator("pre")).to_contain_text("word end")
    monitor.element.page.keyboard.press("Escape")
    slider(monitor).press("Home")
    expect(essay).to_contain_text("None yet: the first is at step 7.")
    expect(essay.locator("pre")).to_have_count(0)

    slider(monitor).press("End")
    monitor.press("Next names")
    expect(monitor.locator(".finder")).to_contain_text("7–12 of 202")
    expect(card(monitor, "note4").locator("pre")).to_have_text("4 of rank 0")
    monitor.element.get_by_label("Search the media").fill("NOTE 199")
    expect(monitor.locator(".exhibit pre")).to_have_text(["199 of rank 0"])


@pytest.mark.parametrize("filler", [0, 30_000])
def test_a_table_sorts_over_all_its_rows(open_notebook, filler):
    """The page sorts the small one, and the kernel the large one."""
    odd = [math.nan, 10, None, 9, 0.9999999, -math.inf, 2**62 + 1]
    scores = [*odd, *np.linspace(2, 3, 60 + filler).tolist()]
    with tw.Publisher(name := f"rows-{filler}") as pub:
        pub.log(table=tw.Table(pd.DataFrame({"score": pd.Series(scores, dtype=object), "word": "=A1"})))
    _, monitor = show(open_notebook, name)
    monitor.open_tab("Media")
    table = card(monitor, "table")
    heading = table.locator("th", has_text="score")
    heading.click()
    expect(heading).to_have_attribute("aria-sort", "ascending")
    assert cells_of(table, 1)[:3] == ["−∞", "0.9999999", "2"]
    heading.click()
    expect(heading).to_have_attribute("aria-sort", "descending")
    assert cells_of(table, 1)[:4] == [str(2**62 + 1), "10", "9", "3"]
    monitor.press("Next rows")
    expect(table.locator(".under")).to_contain_text(f"51–{min(100, len(scores))} of {len(scores):,}")
    if filler:
        assert len(set(cells_of(table, 1))) == 50
    else:
        assert cells_of(table, 1)[-3:] == ["−∞", "NaN", ""]
        lines = saved_by(table).path().read_text(encoding="utf-8-sig").splitlines()
        assert (lines[0], lines[2], lines[7]) == ("score,word", "10,'=A1", f"{2**62 + 1},'=A1")


def test_the_map_of_histograms_survives_an_outlying_step(report):
    with tw.Publisher("spread") as pub:
        for step in range(10):
            low = 1e6 if step == 4 else step
            pub.log(step=step, loss=1.0, weights=tw.Histogram(counts=[5.0], edges=[low, low + 1]))
    monitor = report("spread")
    monitor.open_tab("Media")
    weights = card(monitor, "weights")
    expect(weights.locator(".y-ticks span").last).to_have_text("10")
    shades = weights.locator("canvas").evaluate(
        """(map) => [...map.getContext("2d").getImageData(0, 0, map.width, map.height).data]
            .filter((_, at) => at % 4 === 3)"""
    )
    shades = np.reshape(shades, (48, -1))[::-1]
    for step in {*range(10)} - {4}:
        values = (np.flatnonzero(shades[:, int((step + 0.5) / 10 * shades.shape[1])]) + 0.5) * 10 / 48
        assert (values.min(), values.max()) == pytest.approx((step, step + 1), abs=10 / 48)
    slider(monitor).fill("4")
    expect(weights.locator(".under")).to_contain_text("5 values, 1000000 to 1000001, on its own scale")


def test_the_newest_comes_during_a_cell_and_other_steps_say_that_they_cannot(open_notebook, lab):
    gate = lab.root / "media-gate"
    wait = f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.05)"
    with tw.Publisher("busy") as pub:
        for step in range(21):
            log_step(pub, step)
        notebook, monitor = show(open_notebook, "busy", more=[wait])
        wait_until(monitor.curve)
        notebook.run(1, wait=False)
        wait_until(notebook.is_running_a_cell)
        monitor.open_tab("Media")
        expect_step(monitor, 20)
        log_step(pub, 30)
        expect_step(monitor, 30)
        slider(monitor).press("ArrowLeft")
        expect_step(monitor, 20)
        slider(monitor).press("ArrowLeft")
        picture = card(monitor, "picture")
        expect(picture).to_contain_text("The kernel cannot send step 10 while a cell is running.")
        expect_step(monitor, 0)
        gate.touch()
        expect_step(monitor, 10)
    wait_until(lambda: not notebook.is_running_a_cell())
    assert "Media: picture, text, table, weights" in notebook.evaluate("repr(monitor)")
    assert notebook.evaluate("len(str(monitor.get_state(drop_defaults=True)))") < 30_000


def test_a_report_holds_a_spread_of_steps_and_says_so(report):
    monitor = report(logged(90, name="all"), logged(10, seed=1, name="brief"))
    monitor.open_tab("Media")
    expect_step(monitor, 90, "all")
    expect_step(monitor, 10, "brief", seed=1)
    expect(monitor.locator(".finder")).to_contain_text("holds 8 cards, at every step")

    with tw.Publisher("long") as pub:
        for step in range(65):
            pub.log(step=step, loss=1.0, text=tw.Text(text_at(step)))
    monitor = report("long")
    click_loss_at(monitor, 33)
    monitor.open_tab("Media")
    text = card(monitor, "text")
    expect(text.locator(".at")).to_have_text("step 32")
    expect(text).to_contain_text("This report does not hold the steps in between.")
    expect(monitor.element.page.locator("body > header")).to_contain_text("up to 33 steps each")
    for key, step in (("Home", 0), ("ArrowRight", 2), ("End", 64)):
        slider(monitor).press(key)
        expect(text.locator(".at")).to_have_text(f"step {step}")
        assert text.locator("pre").text_content() == text_at(step)
