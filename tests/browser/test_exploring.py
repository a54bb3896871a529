"""Zooming, smoothing and the rest, each checked against pandas."""

import math

import numpy as np
import pytest
from playwright.sync_api import expect

import torsh_widget as tw

from ..ui.jobs import publish_ranks
from ..waiting import wait_until

STEPS, SPIKE, NAN = 30_000, 12_345, 20_000
SHOW = "import ipywidgets, torsh_widget as tw\nmonitor = tw.Monitor({})\nmonitor"


def publish_long(name):
    noise = np.random.default_rng(0).normal(scale=0.05, size=STEPS)
    with tw.Publisher(name) as pub:
        for step in range(STEPS):
            loss = {SPIKE: 500.0, NAN: math.nan}.get(step, 2 - step / STEPS + noise[step])
            pub.log(loss=loss, epoch=step // 1000, samples=32, batch_time_ms=10 + step // 1000)
    return tw.load(name)


def show(open_notebook, *names, cells=()):
    notebook = open_notebook(SHOW.format(", ".join(map(repr, names))), *cells)
    notebook.run(0)
    wait_until(notebook.monitor().curve)
    return notebook, notebook.monitor()


def settled_window(notebook, monitor, differing_from=None):
    """The kernel's window, once the page shows it in full detail."""

    def settled():
        window = notebook.evaluate("monitor.window")
        shown = window and pytest.approx([window[0] - 0.5, window[1] + 0.5], abs=0.51) == monitor.range()
        is_drawn = "pending" not in monitor.locator(".state").text_content()
        return shown and is_drawn and window != differing_from and tuple(window)

    return wait_until(settled)


def drag(notebook, element, start, end):
    box, mouse = element.bounding_box(), notebook.page.mouse
    mouse.move(box["x"] + start * box["width"], box["y"] + box["height"] / 2)
    mouse.down()
    mouse.move(box["x"] + end * box["width"], box["y"] + box["height"] / 2, steps=5)
    mouse.up()


def turn_wheel(notebook, plot, delta, times=1):
    plot.hover()
    notebook.page.keyboard.down("Control")
    for _ in range(times):
        notebook.page.mouse.wheel(0, delta)
    notebook.page.keyboard.up("Control")


def test_zoom_pan_and_follow(open_notebook):
    run = publish_long("zoomed")
    loss = run.series("loss")
    notebook, monitor = show(open_notebook, "zoomed")
    assert monitor.curve()[SPIKE] == 500
    assert monitor.source("loss", "non_finite")["x"] == [NAN]

    drag(notebook, monitor.locator(".strip"), 0.4, 0.425)
    first, last = window = settled_window(notebook, monitor)
    assert (first, last) == pytest.approx((0.4 * STEPS, 0.425 * STEPS), abs=60)
    assert notebook.evaluate("monitor.follow") is False
    assert monitor.range("throughput") == pytest.approx(monitor.range(), abs=0.51)
    assert monitor.curve()[SPIKE] == 500

    plot = monitor.panel("loss").locator(".body")
    turn_wheel(notebook, plot, -200)
    first, last = window = settled_window(notebook, monitor, list(window))
    assert last - first < 500
    assert monitor.curve() == loss.loc[first:last].to_dict()
    assert notebook.evaluate("len(monitor.run.history(steps=monitor.window))") == last - first + 1

    drag(notebook, plot, 0.8, 0.4)
    panned = settled_window(notebook, monitor, list(window))
    assert panned[0] > first
    assert monitor.curve() == loss.loc[panned[0] : panned[1]].to_dict()
    monitor.locator(".strip").press("ArrowLeft")
    assert settled_window(notebook, monitor, list(panned))[0] < panned[0]

    plot.click()
    step = wait_until(lambda: notebook.evaluate("monitor._step"))
    expect(monitor.locator(".position")).to_have_text(f"as at step {step:,}")
    assert float(monitor.locator(".figure .value").first.text_content()) == pytest.approx(
        loss[step], rel=0.005
    )

    monitor.press("show all")
    wait_until(lambda: notebook.evaluate("[monitor.window, monitor.follow]") == [None, True])
    wait_until(lambda: max(monitor.curve()) == STEPS - 1)
    expect(monitor.locator(".position")).to_contain_text("step 30,000")


def test_a_gesture_with_nowhere_to_go_leaves_the_plots_linked(open_notebook):
    with tw.Publisher("bounded") as pub:
        for step in range(400):
            pub.log(loss=1 / (step + 1), samples=32, batch_time_ms=10)
    notebook, monitor = show(open_notebook, "bounded")
    plot, whole = monitor.panel("loss").locator(".body"), monitor.range()

    def assert_all_show(expected):
        notebook.page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        for panel in ("loss", "throughput", "step_time"):
            wait_until(lambda panel=panel: monitor.range(panel) == pytest.approx(expected, abs=0.51))

    drag(notebook, plot, 0.3, 0.7)
    assert_all_show(whole)
    turn_wheel(notebook, plot, 200)
    assert_all_show(whole)
    expect(monitor.locator(".footer")).to_contain_text("whole run")
    assert notebook.evaluate("monitor.window") is None

    turn_wheel(notebook, plot, -2)  # as little as a touchpad sends
    first, last = settled_window(notebook, monitor)
    assert 380 < last - first < 399
    expect(monitor.locator(".footer")).not_to_contain_text("whole run")

    notebook.evaluate("setattr(monitor, 'window', (0, 99))")
    assert_all_show([-0.5, 99.5])
    drag(notebook, plot, 0.3, 0.7)
    assert_all_show([-0.5, 99.5])

    turn_wheel(notebook, plot, -200, times=12)
    wait_until(lambda: notebook.evaluate("monitor.window[1] - monitor.window[0]") == 2)
    first, last = settled_window(notebook, monitor)
    assert_all_show([first - 0.5, last + 0.5])
    monitor.press("show all")
    assert_all_show(whole)


def test_tooltips_have_six_digits_and_keep_large_numbers_whole(open_notebook):
    with tw.Publisher("rounded") as pub:
        for value in (0.5570433687330378, 123456789.0, 1.23456789e-9):
            for _ in range(100):
                pub.log(loss=value)
    notebook, monitor = show(open_notebook, "rounded")
    plot = monitor.panel("loss").locator(".body")
    width = plot.bounding_box()["width"]
    for share, text in ((0.25, "0.557043"), (0.55, "123456789"), (0.85, "1.23457e-9")):
        plot.hover(position={"x": share * width, "y": 80})
        expect(notebook.page.locator(".bk-tooltip-row-value").get_by_text(text, exact=True)).to_be_visible()


def test_smoothing_scale_and_x_axis(open_notebook):
    run = publish_long("scaled")
    link = "slider = ipywidgets.FloatSlider()\nipywidgets.link((monitor, 'smoothing'), (slider, 'value'))"
    notebook, monitor = show(open_notebook, "scaled", cells=[link])
    notebook.run(1)
    monitor.element.get_by_label("smoothing").fill("0.5")
    weight = wait_until(lambda: notebook.evaluate("slider.value"))
    expected = run.series("loss").dropna().ewm(alpha=1 - weight).mean()

    def is_exact():
        smooth = {step: value for step, value in monitor.curve(source="smooth").items() if step != NAN}
        return smooth and smooth == pytest.approx(expected[list(smooth)].to_dict(), rel=1e-9)

    wait_until(is_exact)
    assert monitor.source("loss", "lines")["alpha"][0] < 0.5
    notebook.evaluate("setattr(monitor, 'window', (12_400, 12_500))")
    wait_until(lambda: len(monitor.curve()) == 101 and is_exact())
    notebook.evaluate("[setattr(slider, 'value', 0), setattr(monitor, 'follow', True)]")
    expect(monitor.locator(".weight")).to_have_text("0")

    wait_until(lambda: monitor.range(axis="y")[1] > 500)
    monitor.press("no outliers")
    wait_until(lambda: monitor.range(axis="y")[1] < 3)
    monitor.press("log")
    wait_until(lambda: monitor.model("loss", "y", "(y) => y.document.roots()[0].y_scale.type") == "LogScale")
    assert notebook.evaluate("monitor.log_y") is True

    times = run.history(["loss"])["timestamp"].map(lambda moment: moment.timestamp())
    spike_at = {
        "samples": pytest.approx(32 * (SPIKE + 1)),
        "epoch": pytest.approx(SPIKE / 1000),
        "elapsed": pytest.approx(times[SPIKE] - run.attempts["started"][0].timestamp(), abs=1e-5),
        "wall": pytest.approx(times[SPIKE], abs=1e-5),
    }
    notebook.evaluate("setattr(monitor, 'window', (12_300, 12_400))")
    for axis, x in spike_at.items():
        monitor.element.get_by_label("x axis").select_option(axis)
        wait_until(lambda x=x: [at for at, value in monitor.curve().items() if value == 500] == [x])


def test_controls_answer_while_a_cell_runs(open_notebook, lab):
    loss = publish_long("busy").series("loss")
    busy = "import pathlib, time\nwhile not pathlib.Path('go on').exists(): time.sleep(0.05)"
    notebook, monitor = show(open_notebook, "busy", cells=[busy])
    notebook.run(1, wait=False)
    expect(notebook.page.locator(".jp-InputPrompt").nth(1)).to_have_text("[*]:")
    drag(notebook, monitor.locator(".strip"), 0.1, 0.11)
    wait_until(lambda: monitor.range()[1] < 3400 and monitor.range(axis="y")[1] < 3)
    monitor.element.get_by_label("smoothing").fill("0.5")
    assert wait_until(lambda: monitor.curve(source="smooth"))
    monitor.press("log")
    wait_until(lambda: monitor.model("loss", "y", "(y) => y.document.roots()[0].y_scale.type") == "LogScale")
    monitor.open_tab("Metrics")
    assert wait_until(lambda: monitor.curve("metric:loss"))
    monitor.open_tab("Overview")
    has_detail = len([step for step in monitor.curve() if 3000 <= step <= 3300]) > 200
    assert has_detail or "pending" in monitor.locator(".state").text_content()

    (lab.root / "go on").touch()
    first, last = settled_window(notebook, monitor)
    wait_until(lambda: monitor.curve() == loss.loc[first:last].to_dict())


def test_the_metrics_tab_with_2000_metrics_and_a_superseded_attempt(open_notebook):
    for start, offset in ((0, 0.5), (3, 0.0)):
        for rank in range(2):
            with tw.Publisher("many", rank=rank, world_size=2, start_step=start) as pub:
                for step in range(start, 6):
                    layers = {f"layer{i // 10}/w{i % 10}": i + rank + step + offset for i in range(2000)}
                    pub.log(layers, loss=step + offset)
    run = tw.load("many")
    notebook, monitor = show(open_notebook, "many")
    monitor.press("superseded")
    wait_until(lambda: monitor.source("loss", "superseded")["value"][:3] == [3.5, 4.5, 5.5])

    monitor.open_tab("Metrics")
    monitor.element.get_by_label("Search the metrics").fill("layer177 w3")
    expect(monitor.locator(".catalogue .scroll button")).to_have_text(["layer177/", "w3"])
    monitor.press("w3")
    wait_until(lambda: monitor.curve("metric:layer177/w3") == run.series("layer177/w3").to_dict())
    assert notebook.evaluate("monitor.metrics")[0] == "layer177/w3"
    monitor.press("per rank")
    wait_until(lambda: monitor.curve("metric:layer177/w3", 2) == run.series("layer177/w3", rank=1).to_dict())
    notebook.evaluate("setattr(monitor, 'metrics', ['loss'])")
    expect(monitor.locator(".grid .title")).to_have_text(["loss"])


def test_runs_are_overlaid_compared_and_picked(open_notebook):
    for name, rate in (("slow rate", 0.1), ("fast rate", 0.3), ("third rate", 0.5)):
        with tw.Publisher(name, config={"optimizer": {"lr": rate}, "seed": 1}) as pub:
            for step in range(50):
                pub.log(loss=1 + abs(10 - rate * step))
    notebook, monitor = show(open_notebook, "slow rate", "fast rate")
    assert monitor.curve("loss", 1) == tw.load("fast rate").series("loss").to_dict()

    monitor.open_tab("Runs")
    rates, best = (
        monitor.locator(f'.board td[data-column="{id}"]') for id in ("config.optimizer.lr", "best.loss")
    )
    expect(rates).to_have_text(["0.3", "0.1"])
    expect(monitor.locator('.board [data-column="config.seed"]')).to_have_count(0)
    expect(best).to_have_text(["1.100", "6.100"])
    picker = monitor.element.get_by_label("Stored runs")
    picker.select_option("third rate")
    publish_ranks("newer rate", ranks=1, steps=1)
    monitor.open_tab("Events")
    expect(picker).to_be_hidden()
    monitor.open_tab("Runs")
    expect(picker.locator("option").first).to_have_text("newer rate")
    monitor.press("Compare")
    expect(best).to_have_text(["1.100", "6.100", "1.000"])
    rates.first.click()
    monitor.press("Remove")
    expect(rates).to_have_text(["0.1", "0.5"])
    picker.select_option("fast rate")
    monitor.press("Switch")
    expect(monitor.locator(".top .name")).to_have_text("fast rate")
    assert notebook.evaluate("monitor.run.name") == "fast rate"


def test_show_jumps_to_a_finding_and_a_click_shows_the_ranks_as_they_were(open_notebook):
    publish_ranks("jumping", ranks=3, steps=1000, slow_rank=1, slow_from=600)
    notebook, monitor = show(open_notebook, "jumping")
    expect(monitor.locator(".bar .total").first).to_have_text("77 ms")
    monitor.locator(".banner").get_by_text("show", exact=True).click()
    expect(monitor.element.get_by_role("tab", name="Ranks")).to_have_attribute("aria-selected", "true")
    monitor.open_tab("Overview")
    assert settled_window(notebook, monitor) == (575, 800)
    plot = monitor.panel("loss").locator(".body")
    plot.click(position={"x": 65, "y": 60})
    expect(monitor.locator(".bar .total").first).to_have_text("47 ms")
