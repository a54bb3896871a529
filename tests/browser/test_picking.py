"""The controls of the Runs and Metrics tabs, and a Monitor with no name."""

from playwright.sync_api import expect

import torsh_widget as tw

from .lab import MonitorView, needs_double_clicks


def publish(name, values, **options):
    with tw.Publisher(name, **options) as pub:
        for step in range(20):
            pub.log({metric: value + 1 / (step + 1) for metric, value in values.items()})


@needs_double_clicks
def test_a_double_click_and_two_clicks_during_a_cell_count_once(open_notebook, tmp_path):
    for name in "edcba":
        publish(name, {"loss": 1.0}, dir=tmp_path)
    gate = tmp_path / "gate"
    notebook = open_notebook(
        f"import torsh_widget as tw\nmonitor = tw.Monitor('a', 'b', 'c', dir={str(tmp_path)!r})\nmonitor",
        f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.05)",
    )
    notebook.run(0)
    monitor = notebook.monitor()
    monitor.element.get_by_role("button", name="log", exact=True).dblclick()
    assert notebook.evaluate("monitor.log_y")
    monitor.open_tab("Runs")
    shown = monitor.locator(".board td button")
    monitor.element.get_by_role("button", name="Compare").dblclick(delay=300)
    expect(shown).to_have_text(["a", "b", "c", "d"])
    monitor.locator('.board td[data-column="status"]').nth(1).click()
    monitor.element.get_by_role("button", name="Remove", exact=True).dblclick(delay=300)
    expect(shown).to_have_text(["a", "c", "d"])

    notebook.run(1, wait=False)
    monitor.locator('.board td[data-column="status"]').nth(1).click()
    for name in ("Remove", "Remove", "Compare", "Compare"):
        monitor.press(name)
    expect(monitor.locator(".comparison .pending")).to_be_visible()
    gate.touch()
    expect(shown).to_have_text(["a", "d", "e"])
    assert notebook.evaluate("[run.name for run in monitor._shown.runs]") == ["a", "d", "e"]
    expect(monitor.locator(".comparison .pending")).to_be_hidden()


@needs_double_clicks
def test_picks_add_to_the_defaults_and_every_plot_can_be_removed(open_notebook, tmp_path):
    publish("other", {"loss": 1.0}, dir=tmp_path)
    publish("first", dict.fromkeys(["loss", "acc", "a", "b", "c", "part/d"], 1.0), dir=tmp_path)
    notebook = open_notebook(f"import torsh_widget as tw\ntw.Monitor('first', dir={str(tmp_path)!r})")
    notebook.run(0)
    monitor = notebook.monitor()
    monitor.open_tab("Metrics")
    titles = monitor.locator(".grid .title")
    expect(titles).to_have_text(["loss", "acc", "a", "b"])
    monitor.element.get_by_role("button", name="part/", exact=True).click()
    monitor.element.get_by_role("button", name="c", exact=True).dblclick()
    expect(titles).to_have_text(["c", "part/d", "loss", "acc", "a", "b"])

    monitor.open_tab("Runs")
    monitor.press("Switch")
    expect(monitor.locator(".top .name")).to_have_text("other")
    monitor.open_tab("Metrics")
    left = ["c", "part/d", "loss", "acc", "a", "b"]
    for name in ("c", "part/d", "acc", "a", "b", "loss"):
        # Cards are reused, so until they are redrawn a button may be about to get another name.
        expect(titles).to_have_text(left)
        monitor.press(f"Remove {name}")
        left.remove(name)
    expect(titles).to_have_count(0)
    monitor.press("loss")
    expect(titles).to_have_text(["loss"])


def test_with_no_name_it_leaves_a_paused_run_for_the_next_while_the_cell_runs(open_notebook, tmp_path):
    gate, folder = tmp_path / "gate", str(tmp_path / "own")
    notebook = open_notebook(
        f"import os, time, torsh_widget as tw\ntw.Monitor(dir={folder!r})",
        f"first = tw.Publisher('first', dir={folder!r}, total_steps=9)\nfirst.log(loss=1.0)",
        f"with tw.Publisher('second', dir={folder!r}) as pub:\n"
        f"    while not os.path.exists({str(gate)!r}):\n        pub.log(loss=2.0)\n        time.sleep(0.05)\n"
        "first.close()",
    )
    notebook.run(0)
    monitor = notebook.monitor()
    expect(monitor.locator(".newest")).to_contain_text("Shows the newest run")
    notebook.run(1)
    expect(monitor.locator(".top .name")).to_have_text("first")
    notebook.run(2, wait=False)
    expect(monitor.locator(".top .name")).to_have_text("second")
    expect(monitor.locator(".newest")).to_contain_text("Moved on to this newer run from “first”")
    gate.touch()
    expect(monitor.locator(".top .status")).to_have_text("finished")


def test_a_report_says_which_metrics_it_lacks(page, tmp_path):
    publish("wide", {f"layer{n}/grad": 1.0 for n in range(301)} | {"loss": 1.0, "val/acc": 0.5})
    widget = tw.Monitor("wide")
    widget.save_html(tmp_path / "report.html")
    lacking = len(widget.run.metrics) - 100
    widget.close()
    page.goto((tmp_path / "report.html").as_uri())
    monitor = MonitorView(page.locator(".torsh-monitor"))
    monitor.open_tab("Metrics")
    expect(monitor.locator(".grid .title").nth(1)).to_have_text("val/acc")
    expect(monitor.locator(".catalogue .body")).to_contain_text(f"Not in this report: {lacking} more.")
    monitor.element.get_by_label("Search the metrics").fill("layer99/")
    expect(monitor.locator(".catalogue .body")).to_have_text("Not in this report: 1 matching.")
