"""The one legend, and groups as a mean in a band, against pandas."""

import math
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import torsh_widget as tw
from torsh_widget.dashboard.parts import STATIC

from ..streams import Script
from ..waiting import wait_until
from .test_plots import PIXEL, hover

CALL = """async ([source, name, inputs]) => {
    const module = await import(URL.createObjectURL(new Blob([source], {type: "text/javascript"})))
    const typed = (one) => one.x
        ? Object.fromEntries(Object.entries(one).map(([name, column]) => [name, Float64Array.from(column)]))
        : one
    const plain = (result) => Object.entries(result).map(([name, one]) => [name, one.buffer ? [...one] : one])
    return inputs.map((input) => Object.fromEntries(plain(module[name](input.map(typed)))))
}"""


def call(browser, file, name, inputs):
    """A function of the page's, for each input."""
    with browser.new_page() as page:
        return page.evaluate(CALL, [(STATIC / file).read_text(encoding="utf-8"), name, inputs])


def write_seeds(folder, lr, seeds):
    """A run for each series. It gives their names."""
    names = [f"lr={lr},seed={seed}" for seed in range(len(seeds))]
    for name, losses in zip(names, seeds, strict=True):
        script = Script(name=name, config={"lr": lr})
        script.rows(losses.index, loss=losses.to_numpy()).goodbye().write(folder / name)
    return names


def noisy(seed, steps):
    noise = np.random.default_rng(seed)
    return pd.Series(1 + seed / 4 + np.exp(-np.arange(steps) / 50) + noise.exponential(0.1, steps))


def line(monitor, index=0, source="lines"):
    return pd.Series(monitor.curve(index=index, source=source), dtype=float).dropna()


def band(monitor, index=0):
    """The low and the high edge of an outline."""
    columns = monitor.source("loss", "band")
    edge = pd.Series(columns["value"][index], columns["x"][index])
    return edge.iloc[: len(edge) // 2], edge.iloc[len(edge) // 2 :][::-1]


def assert_same(found, expected, rtol=1e-12):
    assert found.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(found, expected, rtol=rtol)


def entry(monitor, name):
    return monitor.locator(".run-legend").get_by_role("button", name=name, exact=True)


def test_members_are_interpolated_only_between_their_own_finite_values(browser):
    noise, groups = np.random.default_rng(0), []
    for _ in range(40):
        members = []
        for _ in range(noise.integers(1, 6)):
            x = np.sort(noise.choice(40, noise.integers(0, 12), replace=False)) + noise.integers(20)
            broken = noise.choice([math.nan, math.inf], len(x))
            value = np.where(noise.random(len(x)) < 0.1, broken, noise.normal(5, 1, len(x)))
            members.append({"x": x.tolist(), "value": value.tolist()})
        groups.append(members)
    for members, found in zip(groups, call(browser, "bands.js", "meanAndBand", groups), strict=True):
        grid = sorted({x for member in members for x in member["x"]})
        own = [np.interp(grid, m["x"], m["value"], math.nan, math.nan) for m in members if m["x"]]
        table = pd.DataFrame(own, columns=grid).T.replace([math.inf, -math.inf], math.nan)
        changes = table.notna().ne(table.notna().shift()).any(axis=1).cumsum()
        table = table.dropna(how="all")
        assert (found["x"], found["count"]) == (table.index.tolist(), table.count(axis=1).tolist())
        np.testing.assert_allclose(found["value"], table.mean(axis=1), rtol=1e-12)
        np.testing.assert_allclose(found["deviation"], table.std(axis=1), rtol=1e-9)
        assert (np.diff(found["attempt"]) > 0).tolist() == (np.diff(changes[table.index]) > 0).tolist()


def test_no_mean_crosses_the_gap_between_attempts(browser):
    resumed = {"x": [0, 1, 8, 9], "value": [1, 1, 1, 1], "attempt": [0, 0, 1, 1]}
    steady = {"x": [0, 5, 9], "value": [3, 3, 3]}
    alone, both = call(browser, "bands.js", "meanAndBand", [[resumed, resumed], [resumed, steady]])
    assert np.diff(alone["attempt"]).tolist() == [0, 1, 0]
    assert (both["x"], both["value"]) == ([0, 1, 5, 8, 9], [2, 2, 3, 2, 2])


def test_names_lose_what_they_share_and_stay_different(browser):
    cases = {
        ("sweep/lr=0.1,seed=1", "sweep/lr=0.3,seed=1"): (["lr=0.1", "lr=0.3"], "sweep/…,seed=1"),
        ("resnet_50_lr_0.1", "resnet_50_lr_0.15"): (["lr_0.1", "lr_0.15"], "resnet_50_…"),
        ("cifar/lr=1e-3", "cifar/lr=1e-4"): (["lr=1e-3", "lr=1e-4"], "cifar/…"),
        ("project/base", "project/base/again"): (["base", "base/again"], "project/…"),
        ("run-1", "run-2"): (["run-1", "run-2"], ""),
    }
    noise = np.random.default_rng(0)
    words = ["sweep/", "a", "_", "-", "1", ",", "longer", " "]
    others = [
        sorted({"sweep/" + "".join(noise.choice(words, 4)) + "_the_end" for _ in "ab"}) for _ in range(300)
    ]
    inputs = [*map(list, cases), *others]
    found = call(browser, "short_names.js", "shortNames", inputs)
    assert [(one["short"], one["shared"]) for one in found[: len(cases)]] == list(cases.values())
    for names, one in zip(inputs, found, strict=True):
        assert [(one["shared"] or "…").replace("…", short) for short in one["short"]] == names
        assert all(one["short"])


def test_a_group_is_pandas_mean_and_deviation_and_shows_where_runs_are_missing(report, runs_dir):
    seeds = [noisy(0, 200), noisy(1, 200), noisy(2, 200), noisy(9, 120)]
    seeds[2][160:] = math.nan
    monitor = report(*write_seeds(runs_dir, 0.1, seeds), group_by=["lr"])
    table = pd.concat(seeds, axis=1)
    mean, deviation = table.mean(axis=1), table.std(axis=1)
    assert_same(line(monitor), mean[:120])
    assert_same(line(monitor, 2), mean[120:])
    lines = monitor.source("loss", "lines")
    assert lines["alpha"][2] < lines["alpha"][0] / 2
    assert np.flatnonzero(np.isnan(lines["x"][2])).tolist() == [120, 161]
    for index, steps in enumerate((slice(120), slice(120, 160), slice(160, 200))):
        for edge, expected in zip(band(monitor, index), (mean - deviation, mean + deviation), strict=True):
            assert_same(edge, expected[steps])
    assert monitor.source("loss", "non_finite")["x"] == list(range(160, 200))
    expect(monitor.panel("loss").locator(".remark")).to_have_text("fewer runs where faint: lr=0.1 (2 of 4)")
    title, *cells = hover(monitor, 140, mean[140])
    told = dict(zip(cells[::2], cells[1::2], strict=True))
    assert (title, told["runs"]) == ("lr=0.1", "3 of 4")
    assert float(told["mean"]) == pytest.approx(mean[int(told["step"])], rel=1e-5)
    assert float(told["sample SD"][2:]) == pytest.approx(deviation[int(told["step"])], rel=1e-3)

    monitor.element.get_by_label("smoothing").fill("0.34")
    expect(monitor.locator(".weight")).to_have_text("0.905")
    smooth = table.ewm(alpha=1 - 0.905).mean()[:120]
    assert_same(line(monitor, source="smooth"), smooth.mean(axis=1))
    assert_same(band(monitor)[1], smooth.mean(axis=1) + smooth.std(axis=1))


def test_the_mean_of_long_runs_is_not_that_of_their_extremes(report, runs_dir):
    seeds = [noisy(seed, 65_536) for seed in range(3)]
    monitor = report(*write_seeds(runs_dir, 0.1, seeds), group_by=["lr"])
    table = pd.concat(seeds, axis=1)
    buckets = table.groupby(table.index // 16 * 16 + 7.5).mean()
    assert_same(line(monitor), buckets.mean(axis=1))
    assert_same(band(monitor)[0], buckets.mean(axis=1) - buckets.std(axis=1))
    remark = monitor.panel("loss").locator(".remark")
    expect(remark).to_have_text("bands of means over 16 steps")
    monitor.element.get_by_label("smoothing").fill("0.66")
    expect(remark).to_contain_text("smoothing is approximate")
    found, smooth = line(monitor, source="smooth")[100:], table.ewm(alpha=0.01).mean().mean(axis=1)
    np.testing.assert_allclose(found, smooth[found.index.astype(int)], rtol=0.01)


def test_a_band_below_zero_reaches_the_bottom_of_a_log_scale(report, runs_dir):
    seeds = [pd.Series([level] * 50) for level in (0.1, 0.1, 10.0)]
    monitor = report(*write_seeds(runs_dir, 0.1, seeds), group_by=["lr"], log_y=True, x_axis="elapsed")
    bottom, top = monitor.range(axis="y")
    assert 0.05 < bottom < 0.1 < 9 < top
    assert set(band(monitor)[0]) == {bottom}


def test_the_legend_hides_highlights_and_opens_runs(report, runs_dir):
    seeds = [pd.Series(np.linspace(2, 1, 100) + level) for level in (*range(11), 5_000)]
    names = write_seeds(runs_dir, 0.1, seeds)
    monitor = report(*names)
    remark, keyboard = monitor.panel("loss").locator(".remark"), monitor.element.page.keyboard
    expect(monitor.locator(".run-legend .tick")).to_have_text([f"seed={seed}" for seed in range(12)])
    expect(monitor.panel("loss").locator(".legend")).to_be_empty()
    expect(remark).to_have_text(f"{names[11]} · loss dwarfs the rest: try “no outliers”")
    entry(monitor, names[11]).click()
    expect(remark).to_be_hidden()
    assert len(monitor.source("loss", "lines")["x"]) == 11
    assert monitor.range(axis="y")[1] < 15

    entry(monitor, names[3]).hover()
    assert_same(line(monitor, source="front"), seeds[3])
    told = hover(monitor, 0, 7)
    assert not monitor.curve(source="front")
    assert (told[0], told[-1]) == (f"{names[5]} · loss", "and 6 more")
    assert {*told[-9:-5:2]} == {names[4], names[6]}

    entry(monitor, names[0]).focus()
    keyboard.press("ArrowRight")
    assert_same(line(monitor, source="front"), seeds[1])
    keyboard.press("Space")
    expect(entry(monitor, names[1])).to_have_attribute("aria-pressed", "false")
    monitor.press("10 of 12 runs")
    wait_until(lambda: len(monitor.source("loss", "lines")["x"]) == 12)
    entry(monitor, names[2]).click(modifiers=["Shift"])
    wait_until(lambda: len(monitor.source("loss", "lines")["x"]) == 1)
    assert not [fault for fault in monitor.faults() if not fault.startswith("span.name")]

    body = monitor.panel("loss").locator(".body")
    body.click(position=body.evaluate(PIXEL, [50, seeds[2][50]]))
    expect(monitor.locator(".name").first).to_have_text(names[2])
    expect(monitor.locator(".run-legend")).to_be_hidden()
    monitor.locator(".way-back .back").click()
    entry(monitor, f"Open {names[4]}").click()
    expect(monitor.locator(".name").first).to_have_text(names[4])


def test_a_band_follows_live_runs_and_the_legend_while_a_cell_runs(open_notebook, lab):
    busy = "import os, time\nwhile not os.path.exists('banded'): time.sleep(0.05)"
    notebook = open_notebook("import torsh_widget as tw\ntw.Monitor('banded/*', group_by=['lr'])", busy)
    monitor = notebook.monitor()

    def wait_for_mean(expected):
        wait_until(lambda: monitor.curve() == expected, what=lambda: f"{expected} in {monitor.curve()}")

    with ExitStack() as stack:
        pubs = [stack.enter_context(tw.Publisher(f"banded/{at}", config={"lr": at // 2})) for at in range(4)]
        stack.callback((lab.root / "banded").touch)
        for at, pub in enumerate(pubs):
            pub.log(step=0, loss=at)
            pub.flush()
        notebook.run(0)
        monitor.open_tab("Overview")
        wait_for_mean({0: 0.5})
        notebook.run(1, wait=False)
        wait_until(notebook.is_running_a_cell)
        for at, pub in enumerate(pubs):
            pub.log(step=1, loss=at + 1)
        wait_for_mean({0: 0.5, 1: 1.5})
        entry(monitor, "lr=0 n=2").click()
        wait_for_mean({0: 2.5, 1: 3.5})
    wait_until(lambda: not notebook.is_running_a_cell())
