"""A sweep on the screen: runs that come while a cell trains them, and opening one, live and in a report."""

from playwright.sync_api import expect

import torsh_widget as tw
from torsh_widget.cli import main

from ..ui.test_sweep_monitor import train
from ..waiting import wait_until
from .lab import MonitorView

TRAINING = """import os, time
for name, floor in (("a", 2.0), ("b", 1.0), ("c", 3.0)):
    with tw.Publisher(f"sweep/{name}", dir=folder) as pub:
        pub.log(loss=floor)
        while name == "c" and not os.path.exists(f"{folder}/gate"):
            pub.log(loss=floor)
            time.sleep(0.05)"""


def losses(monitor):
    return sorted(values[-1] for values in monitor.source("loss", "lines")["value"] if values)


def test_runs_come_while_the_cell_trains_them_and_one_opens_when_it_ends(open_notebook, tmp_path):
    notebook = open_notebook(
        f"import torsh_widget as tw\nfolder = {str(tmp_path)!r}\ntw.Monitor('sweep/*', dir=folder)", TRAINING
    )
    notebook.run(0)
    monitor = notebook.monitor()
    expect(monitor.locator(".banner")).to_contain_text("Waiting for a run that matches 'sweep/*'")
    notebook.run(1, wait=False)
    expect(monitor.locator(".top .position")).to_have_text("3 runs: 1 running, 2 finished")
    expect(monitor.element.get_by_role("tab", selected=True)).to_have_text("Runs")
    monitor.open_tab("Overview")
    wait_until(lambda: losses(monitor) == [1, 2, 3])

    monitor.locator(".figures").get_by_role("button", name="sweep/b").click()
    expect(monitor.locator(".way-back")).to_contain_text("cannot while a cell is running")
    (tmp_path / "gate").touch()
    expect(monitor.locator(".top .name")).to_have_text("sweep/b")
    expect(monitor.locator(".way-back")).to_contain_text("3 runs: 3 finished")
    wait_until(lambda: losses(monitor) == [1])
    monitor.press("All runs")
    expect(monitor.locator(".top .name")).to_have_text("sweep/*")
    monitor.open_tab("Overview")
    wait_until(lambda: losses(monitor) == [1, 2, 3])


def test_a_report_of_a_pattern_opens_a_run_in_trouble_and_leads_back(page, tmp_path):
    for name, floor in (("<b>a", 0.3), ("b", 0.1)):
        train(f"sweep/{name}", floor)
    train("sweep/<i>nan", 0.5, diverges=True)
    assert not main(["report", "sweep/*", "-o", str(tmp_path / "report.html")])
    page.goto((tmp_path / "report.html").as_uri())
    monitor = MonitorView(page.locator(".torsh-monitor"))
    expect(monitor.locator(".top .position")).to_have_text("3 runs: 1 diverged, 2 finished")
    monitor.locator(".banner").get_by_role("button", name="“sweep/<i>nan”").press("Enter")
    expect(monitor.locator(".top .name")).to_have_text("sweep/<i>nan")
    expect(monitor.locator(".banner p").first).to_have_text(tw.load("sweep/<i>nan").findings[0].message)
    expect(monitor.element.get_by_role("tab", name="System")).to_be_visible()
    monitor.press("All runs")
    expect(monitor.element.get_by_role("tab", name="System")).to_be_hidden()
    monitor.locator(".figures").get_by_role("button", name="sweep/b").click()
    wait_until(lambda: losses(monitor) == [0.1 + 4 / 120])
    assert not monitor.locator(".failure:not(:empty)").count()
