"""More runs than are drawn at once: no group's mean is of its best runs, and what is missing is said."""

from contextlib import closing

import pandas as pd
import pytest
from playwright.sync_api import expect

import torsh_widget as tw
from torsh_widget.dashboard.sampling import sample_of_groups
from torsh_widget.run.sweep.run_set import read_once
from torsh_widget.widget import wanted

from ..streams import Script
from ..waiting import wait_until
from .lab import MonitorView
from .test_bands import entry
from .test_leaderboard import Board

RUNS = 120


@pytest.fixture
def sweep(runs_dir):
    """A run's loss is its number, so the best of a group are far from its mean."""
    table = pd.DataFrame({"loss": [1.0 + number for number in range(RUNS)]})
    table["width"], table["half"] = table.index % 3, table.index // 60
    table.index = [f"run{number:03}" for number in table.index]
    for name, loss, width, half in table.itertuples():
        script = Script(name=name, config={"width": width, "half": half})
        script.rows([0, 1], loss=[loss, loss]).goodbye().write(runs_dir / name)
    return table


def sampled(table, setting, rows):
    keys = sample_of_groups(rows, [setting], (), wanted.MOST_OPEN)
    assert len(keys) == wanted.MOST_OPEN
    return table.loc[[row.name for row in rows if row.key in keys]]


def drawn(monitor):
    return sorted(values[-1] for values in monitor.source("loss", "lines")["value"] if values)


def expect_means(monitor, table, setting):
    means = pytest.approx(sorted(table.groupby(setting)["loss"].mean()))
    wait_until(lambda: drawn(monitor) == means, what=lambda: (drawn(monitor), means))


def saved(page, path, **traits):
    with closing(tw.Monitor("run*", **traits)) as monitor:
        monitor.save_html(path)
        rows = monitor._shown.lineup.listing.rows
    page.goto(path.as_uri())
    return MonitorView(page.locator(".torsh-monitor")), rows


def remark(monitor):
    return monitor.panel("loss").locator(".remark")


def filter_by(monitor, text):
    monitor.open_tab("Runs")
    Board(monitor).filter.fill(text)
    monitor.open_tab("Overview")


def group_by(monitor, setting):
    monitor.open_tab("Runs")
    Board(monitor).pick("Group by", setting)
    monitor.open_tab("Overview")


def test_every_group_is_a_random_sample_and_is_hidden_whole(open_notebook, sweep, runs_dir):
    rows = [row for row, _ in read_once(["run*"], runs_dir, None)[1]]
    notebook = open_notebook(
        f"import torsh_widget as tw\ntw.Monitor('run*', dir={str(runs_dir)!r}, group_by=['half'])"
    )
    notebook.run(0)
    monitor = notebook.monitor()
    expect(monitor.locator(".top .position")).to_have_text("120 runs: 120 finished")
    monitor.open_tab("Overview")
    expect_means(monitor, sampled(sweep, "half", rows), "half")
    expect(remark(monitor)).to_contain_text("a random sample of each group, 100 of 120 runs")
    entry(monitor, "half=0 n=50 of 60").click()
    expect_means(monitor, sweep[sweep["half"] == 1], "half")
    expect(remark(monitor)).not_to_contain_text("sample")
    entry(monitor, "half=0 n=60").click()
    expect(entry(monitor, "half=1 n=50 of 60")).to_be_visible()


def test_a_report_has_the_curves_for_another_filter_and_grouping(page, sweep, tmp_path):
    monitor, rows = saved(page, tmp_path / "report.html")
    monitor.open_tab("Overview")
    expect(remark(monitor)).to_contain_text("only the first 100 of 120 ticked runs")
    filter_by(monitor, "last.loss>110")
    wait_until(lambda: drawn(monitor) == list(range(111, 121)))
    filter_by(monitor, "")
    group_by(monitor, "width")
    expect_means(monitor, sampled(sweep, "width", rows), "width")


def test_a_report_draws_no_group_of_which_it_has_only_the_best(page, sweep, tmp_path, monkeypatch):
    monkeypatch.setattr(wanted, "MOST_OPEN", 5)
    monkeypatch.setattr(wanted, "MOST_IN_REPORT", 70)
    monitor, _ = saved(page, tmp_path / "report.html")
    monitor.open_tab("Overview")
    expect(remark(monitor)).to_contain_text("50 of 120 ticked runs not drawn: this report had no room")
    expect(monitor.locator(".run-legend .entry")).to_have_count(70)
    expect(monitor.locator(".run-legend .tally")).to_have_text("70 of 120 runs")
    filter_by(monitor, "last.loss>110")
    expect(remark(monitor)).to_contain_text("10 of 10 ticked runs not drawn: this report had no room")
    expect(monitor.locator(".run-legend .entry")).to_have_count(0)
    filter_by(monitor, "last.loss<81")
    group_by(monitor, "half")
    expect_means(monitor, sweep[sweep["half"] == 0], "half")
    expect(remark(monitor)).to_contain_text("1 of 2 groups not drawn: this report had no room")
    expect(monitor.locator(".run-legend .entry")).to_have_count(1)
