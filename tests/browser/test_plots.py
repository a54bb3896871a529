"""Ticks, hover, ranges and smoothing, in saved reports, which draw as the widget does."""

import math
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from playwright.sync_api import expect

import torsh_widget as tw

from ..streams import EPOCH, Script
from ..ui.test_axes import DOWNTIME, WARM_UP, write_resumed
from ..ui.test_gaps_and_guesses import write_epochs
from ..waiting import wait_until
from .lab import ZONE

TICKS = """(body, [side, spans]) => spans.map(([start, end]) => {
    const [axis] = body.plot.model[side]
    const ticks = axis.ticker.get_ticks(start, end).major
    return axis.formatter.doFormat(ticks, {}).map((label, at) => [ticks[at], label])
})"""
PIXEL = "({plot: {frame}}, [x, y]) => ({x: frame.x_scale.compute(x), y: frame.y_scale.compute(y)})"
EVERY_SEVENTH = """({data}) => data.x.map(
    (x, curve) => [x, data.value[curve]].map((column) => [...column].filter((_, at) => at % 7 === 0))
)"""
SIZES = {"k": 1e3, "M": 1e6, "B": 1e9, "d": 86_400, "h": 3_600, "min": 60, "s": 1, "": 1}


def write(folder, losses, **more):
    Script(name=folder.name).rows(range(len(losses)), loss=losses, **more).goodbye().write(folder)


def ticks(monitor, side, spans):
    """The ticks and labels that the loss's axis has over each of these ranges."""
    found = monitor.panel("loss").locator(".body").evaluate(TICKS, [side, spans])
    for span, pairs in zip(spans, found, strict=True):
        assert 2 <= len(pairs) == len({label for _, label in pairs}) <= 12, (span, pairs)
    return found


def amount(label):
    """What a label such as "1.5k" or "2 h 30 min" says."""
    parts = re.findall(r"(-?[\d.]+(?:e-?\d+)?) ?([a-zA-Z]*)", label.replace(",", ""))
    return sum(float(number) * SIZES[unit] for number, unit in parts)


def hover(monitor, x, y, panel="loss"):
    """The tooltip's lines with the pointer at this place."""
    body, tooltip = monitor.panel(panel).locator(".body"), monitor.element.page.locator(".bk-tooltip-content")
    monitor.locator(".strip").hover()
    expect(tooltip.filter(visible=True)).to_have_count(0)
    body.hover(position=body.evaluate(PIXEL, [x, y]))
    return re.split(r"[\n\t]+", tooltip.filter(visible=True).inner_text().strip())


def test_every_number_on_an_axis_is_exact_at_any_zoom(report, runs_dir):
    write(runs_dir / "job", np.geomspace(7, 0.2, 100))
    monitor = report("job")
    widths = [size * 10.0**-digits for size in (1, 0.37) for digits in range(9)]
    close = [(start, start * (1 + width)) for start in (3e-9, 0.00123, 7, 123_456, 2e27) for width in widths]
    steps = [(start - 0.5, start + size + 0.5) for start in (0, 9_999_990) for size in (2, 37, 10**4, 10**9)]
    found = ticks(monitor, "left", [*close, (-5e4, 3e4)]) + ticks(monitor, "below", steps)
    monitor.press("log")
    wait_until(lambda: monitor.model("loss", "log_ticks", "() => true"))
    [shown] = ticks(monitor, "left", [monitor.range(axis="y")])
    assert [label for _, label in shown] == ["0.2", "0.5", "1", "2", "5", "10"]
    wide = [(start, start * 1.5**power) for start in (1e-30, 0.0007, 0.21, 950) for power in range(1, 200, 2)]
    for (start, end), pairs in zip(wide, on_log := ticks(monitor, "left", wide), strict=True):
        assert np.diff(np.log([start, *(float(tick) for tick, _ in pairs), end])).max() < 0.6 * math.log(
            end / start
        )
    for pairs in found + on_log + ticks(monitor, "left", close):
        assert [amount(label) for _, label in pairs] == pytest.approx(
            [tick for tick, _ in pairs], rel=1e-14, abs=0
        )


def test_times_on_an_axis_are_exact_and_a_downtime_is_empty(report, runs_dir):
    write_resumed(runs_dir / "job", 2_000, 1_000)
    monitor = report("job", x_axis="elapsed")
    sizes = [0.003 * 1.7**power for power in range(45)]
    spans = [(start - size / 40, start + size) for start in (0, 65, 200_000) for size in sizes]
    for pairs in ticks(monitor, "below", spans):
        assert [amount(label) for _, label in pairs] == pytest.approx([tick for tick, _ in pairs], abs=1e-9)
        assert pairs[0][0] >= 0

    [x] = monitor.source("throughput", "lines")["x"]
    assert [x[999], x[1_001]] == [999 + WARM_UP, 1_000 + WARM_UP + DOWNTIME]
    assert math.isnan(x[1_000])
    assert monitor.locator(".strip path").get_attribute("d").count("M") == 2
    assert len(monitor.source("throughput", "band")["x"]) == 2
    assert not monitor.source("throughput", "non_finite")["x"]
    assert hover(monitor, 999 + WARM_UP + 300, 50, "throughput")[-2:] == ["value", "50 samples/s"]
    assert hover(monitor, 1_000 + WARM_UP + DOWNTIME, 2) == ["restart at step 1,000"]

    monitor = report("job", x_axis="wall")
    summer_ends = datetime(2023, 11, 5, 1, 30, tzinfo=ZoneInfo(ZONE)).timestamp()
    spans = [(start - size / 3, start + size) for start in (EPOCH, summer_ends) for size in sizes]
    for tick, label in (pair for pairs in ticks(monitor, "below", spans) for pair in pairs):
        moment = datetime.fromtimestamp(round(tick, 5), ZoneInfo(ZONE))
        date, clock = re.fullmatch(r"(\d+ \w{3}\w?(?: \d{4})?)? ?([\d:.]*)(?: UTC-\d)?", label).groups()
        assert f"{moment.day} {moment:%b %Y}".startswith((date or "").replace("Sept", "Sep"))
        assert f"{moment:%H:%M:%S.%f}" == clock + "00:00:00.000000"[len(clock) :]


def test_hover_names_the_nearest_curve(report, runs_dir):
    for name, level in (("low", 1 / 3), ("high", 2.0)):
        script = Script(name=name).rows(
            range(20), loss=level + np.arange(20) / 100, epoch=np.arange(20) // 10
        )
        script.rows([9, 19], val_loss=level + 0.7).goodbye().write(runs_dir / name)
    monitor = report("low", "high", x_axis="epoch", smoothing=0.5)
    assert hover(monitor, 1.5, 2.1)[:10] == [
        *["high · loss", "step", "15", "epoch", "1.5"],
        *["value", "2.15", "smoothed", "2.14", "low"],
    ]
    assert hover(monitor, 0.1, 0.4)[:7] == ["low · loss", "step", "1", "epoch", "0.1", "value", "0.343333"]
    assert hover(monitor, 1.6, 1.1)[:3] == ["low · val_loss", "step", "19"]

    write(runs_dir / "long", np.ones(40_000), batch_time_ms=10 + np.arange(40_000) % 2)
    name, label, steps, *rest = hover(report("long"), 20_000, 10, "step_time")
    first, last = map(amount, steps.split(" to "))
    assert (name, label, last - first) == ("Step time", "steps", 31)
    assert rest == ["mean", "10.5 ms", "range", "10 to 11 ms"]
    coarse = report("long", window=(20_005, 20_008), follow=False)
    expect(coarse.panel("loss").locator(".remark")).to_have_text("The report is too coarse for these steps.")


def test_a_mark_names_its_run_as_text(report, runs_dir):
    write(runs_dir / "steady", np.ones(200))
    for first in (0, 100):
        with tw.Publisher("<b>resumed", start_step=first) as pub:
            for _ in range(100):
                pub.log(loss=2.0)
    assert hover(report("steady", "<b>resumed"), 100, 1.5) == ["<b>resumed · restart at step 100"]


def test_a_plot_says_what_it_does_not_show(report, runs_dir):
    script = Script().rows(range(1_000), loss=math.nan, reward=-1.0, margin=np.linspace(-1, 1, 1_000))
    script.rows([0, 999], score=1.0).goodbye().write(runs_dir / "job")
    monitor = report("job", metrics=["reward", "score", "margin"])
    expect(monitor.panel("loss").locator(".remark")).to_have_text("Every value is NaN.")
    monitor.open_tab("Metrics")
    monitor.press("log")
    monitor.press("Zoom in")
    for metric, text in {
        "reward": "No value in these steps is above 0, so a log scale shows none.",
        "score": "No points in these steps.",
        "margin": "values ≤ 0 are left out",
    }.items():
        expect(monitor.panel(f"metric:{metric}").locator(".remark")).to_have_text(text)
    monitor.press("Zoom out")
    expect(monitor.panel("metric:score").locator(".remark")).to_be_hidden()


@pytest.mark.parametrize(("peak", "since"), [(1e27, 0), (1e27, 150), (1e4, 50)])
def test_a_run_that_blew_up_does_not_flatten_the_others(report, runs_dir, peak, since):
    sound = 0.5 + np.exp(-np.arange(200) / 80)
    write(runs_dir / "blown", np.where(np.arange(200) < since, sound, peak))
    for index in range(7):
        write(runs_dir / f"run {index}", sound + index / 10)
    monitor = report("blown", *(f"run {index}" for index in range(7)))
    assert (monitor.range(axis="y")[1] < 3) == (peak == 1e27)
    monitor.press("no outliers")
    expect(monitor.locator('[aria-pressed="true"]', has_text="no outliers")).to_be_visible()
    low, high = monitor.range(axis="y")
    assert 0 < low < sound.min() < sound.max() + 0.6 < high < 3
    monitor.press("log")
    wait_until(
        lambda: monitor.model("loss", "log_ticks", "() => true") and 1 < monitor.range(axis="y")[1] < 3
    )
    remark = monitor.panel("loss").locator(".remark")
    expect(remark).to_have_text(f"out of range: blown · loss ↑ {'1e27' if peak == 1e27 else '10000'}")


def test_a_report_smooths_as_pandas_does_at_every_position(report, runs_dir):
    noise = np.random.default_rng(0)
    better = 0.4 + 3 * np.exp(-np.arange(50_000) / 900) + noise.exponential(0.1, 50_000)
    better[[20_000, 30_000]] = math.nan, 1e27
    write(runs_dir / "better", better)
    script = Script().rows(range(50_000), loss=0.56 + noise.normal(0, 0.02, 50_000))
    script.rows(range(0, 50_000, 2_500), val_loss=noise.random(20)).goodbye().write(runs_dir / "worse")
    monitor = report("better", "worse")
    series = [tw.load("better").series("loss"), *map(tw.load("worse").series, ("loss", "val_loss"))]
    for position in range(1, 51):
        monitor.element.get_by_label("smoothing").fill(f"{position / 50:g}")
        weight = round(1 - 10 ** (-3 * position / 50), 3)
        expect(monitor.locator(".weight")).to_have_text(str(weight))
        for values, (steps, found) in zip(
            series, monitor.model("loss", "smooth", EVERY_SEVENTH), strict=True
        ):
            expected = values.dropna().ewm(alpha=1 - weight).mean().reindex(steps).to_numpy()
            np.testing.assert_allclose(np.minimum(found, 100), np.minimum(expected, 100), rtol=0, atol=5e-4)


def test_the_page_smooths_a_zoom_as_pandas_does_while_a_cell_runs(open_notebook, lab):
    noise = np.random.default_rng(0).exponential(0.1, 30_000)
    write(lab.runs / "smoothed", 0.4 + 5 * np.exp(-np.arange(30_000) / 1_500) + noise)
    loss = tw.load("smoothed").series("loss")
    busy = "import os, time\nwhile not os.path.exists('smoothed'): time.sleep(0.05)"
    notebook = open_notebook(
        "import torsh_widget as tw\ntw.Monitor('smoothed', window=(9_000, 20_000))", busy
    )
    notebook.run(0)
    monitor = notebook.monitor()
    wait_until(monitor.curve)
    notebook.run(1, wait=False)
    wait_until(notebook.is_running_a_cell)
    try:
        for position, weight in (("0.1", 0.499), ("0.66", 0.99), ("1", 0.999)):
            monitor.element.get_by_label("smoothing").fill(position)
            expect(monitor.locator(".weight")).to_have_text(str(weight))
            smooth = monitor.curve(source="smooth")
            assert len(smooth) > 500
            assert smooth == pytest.approx(
                loss.ewm(alpha=1 - weight).mean()[list(smooth)].to_dict(), abs=1e-3
            )
    finally:
        (lab.root / "smoothed").touch()
    wait_until(lambda: not notebook.is_running_a_cell())


def test_a_band_has_room_and_its_spike_is_told(report, runs_dir):
    times = np.where(np.arange(40_000) % 8 == 7, 33.0, 1.0)
    times[2_000] = 100
    write(runs_dir / "job", np.ones(40_000), batch_time_ms=times)
    monitor = report("job")
    assert 33 < monitor.range("step_time", axis="y")[1] < 50
    expect(monitor.panel("step_time").locator(".remark")).to_have_text("out of range: ↑ 100")


def test_marks_and_dots_in_an_overlay_can_be_told_apart(report, runs_dir):
    steps = np.arange(500)
    blown = np.where(steps < 400, 2 * np.exp(np.maximum(steps - 200, 0) / 5), math.nan)
    write(runs_dir / "blown", blown)
    write(runs_dir / "broken", np.where(steps == 450, math.nan, 1.0))
    write(runs_dir / "sound", np.linspace(2, 1, 500), val_loss=1.5)
    monitor = report("blown", "broken", "sound")
    crosses, body = monitor.source("loss", "non_finite"), monitor.panel("loss").locator(".body")
    rows = dict(zip(crosses["colour"], crosses["y"], strict=True))
    assert list(rows) == monitor.source("loss", "lines")["colour"][:2]
    upper, lower = (body.evaluate(PIXEL, [450, y])["y"] for y in rows.values())
    assert 4 < upper < lower - 8
    assert hover(monitor, 450, crosses["y"][-1])[0] == "broken · loss"

    low, high = monitor.range(axis="y")
    monitor.press("no outliers")
    expect(monitor.locator('[aria-pressed="true"]', has_text="no outliers")).to_be_visible()
    assert low <= monitor.range(axis="y")[0] < monitor.range(axis="y")[1] <= high

    assert 20 <= len(monitor.source("loss", "dots")["x"]) <= 40
    zoomed = report("blown", "broken", "sound", window=(10, 20), follow=False)
    assert zoomed.source("loss", "dots")["value"] == [1.5] * 500


def test_an_axis_title_tells_the_day_and_a_guess_and_touches_no_tick(report, runs_dir):
    steps = np.arange(49, 300, 50)
    Script().rows(steps, loss=1.0, epoch=steps // 130).goodbye().write(runs_dir / "sparse")
    monitor = report("sparse", x_axis="epoch")
    expect(monitor.panel("loss").locator(".body")).to_have_attribute("data-unit", "≈epoch")
    assert hover(monitor, 1.2, 1)[3:5] == ["epoch", "≈ 1.192"]
    body = report("sparse", x_axis="wall").panel("loss").locator(".body")
    expect(body).to_have_attribute("data-unit", "14 Nov")
    kept = """({plot}, lefts) => {
        const all = Object.assign(new Set(lefts.keys()), {unset: Set.prototype.delete})
        const boxes = lefts.map((left) => ({left, right: left + 30}))
        return [...plot.model.below[0].major_label_policy.args.keepApart(all, boxes)]
    }"""
    assert body.evaluate(kept, [35, 100, 135, 200]) == [1, 3]


def test_the_time_between_cells_is_empty_and_a_busy_kernel_keeps_its_axis(open_notebook, lab):
    train = "for _ in pub.batches(range(30)):\n    time.sleep(0.01)\n    pub.log(loss=1.0)\n"
    notebook = open_notebook(
        f"import os, time, torsh_widget as tw\npub = tw.Publisher('cells')\n{train}",
        "tw.Monitor('cells', x_axis='elapsed')",
        train,
        "pub.close()\nwhile not os.path.exists('cells'): time.sleep(0.05)",
    )
    notebook.run(0)
    notebook.run(1)
    monitor = notebook.monitor()
    expect(monitor.locator('[data-status="paused"]')).to_be_visible()
    notebook.run(2)
    wait_until(lambda: len(monitor.source("loss", "lines")["x"][0]) > 60)
    assert np.flatnonzero(np.isnan(monitor.source("loss", "lines")["x"][0])).tolist() == [30]
    notebook.run(3, wait=False)
    wait_until(notebook.is_running_a_cell)
    try:
        monitor.element.get_by_label("x axis").select_option("epoch")
        expect(monitor.locator(".footer .state")).to_have_text(
            "still by elapsed time: waiting for the kernel"
        )
    finally:
        (lab.root / "cells").touch()
    expect(monitor.panel("loss").locator(".body")).to_have_attribute("data-unit", "epoch")


def test_zooming_is_even_where_the_axis_goes_on_in_another_runs_steps(report, runs_dir):
    write_epochs(runs_dir / "short", *[100] * 3)
    write_epochs(runs_dir / "long", *[1_000] * 8)
    monitor = report("short", "long", x_axis="epoch")
    monitor.press("Zoom in")
    wait_until(lambda: monitor.range() == pytest.approx([2, 6], abs=0.02))
