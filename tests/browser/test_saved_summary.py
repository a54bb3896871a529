"""What is kept of a run, in a notebook or a report, says when it was made and does not look live."""

import json
import re

from playwright.sync_api import expect

import torsh_widget as tw

from ..waiting import wait_until
from .lab import MonitorView

MOMENT = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+"
BUSY = "import pathlib, time\nwhile not pathlib.Path('reloaded').exists(): time.sleep(0.05)"


def log_steps(pub, steps):
    for step in steps:
        pub.log(step=step, loss=1 / (1 + step), batch_time_ms=500)


def test_the_summary_says_why_the_widget_is_away_and_goes_on_after_a_reload(open_notebook, lab):
    notebook = open_notebook("import torsh_widget as tw\ntw.Monitor('<b>reloaded')", BUSY)
    summary = notebook.page.locator('pre[class^="torsh-summary"]')

    def saved():
        notebook.command("docmanager:save")
        return "".join(json.loads(notebook.path.read_text())["cells"][0]["outputs"][1]["data"]["text/plain"])

    with tw.Publisher("<b>reloaded", total_steps=100) as pub:
        log_steps(pub, range(27))
        notebook.run(0)
        expect(summary).to_contain_text("27%")
        notebook.run(1, wait=False)
        wait_until(notebook.is_running_a_cell)
        assert re.match(f"As of {MOMENT}\n<b>reloaded +was running", saved())
        notebook.page.reload()
        expect(summary).to_be_visible()
        expect(summary).to_contain_text("After a reload, the Monitor comes back once no cell is running.")
        (lab.root / "reloaded").touch()
        expect(notebook.monitor().element).to_be_visible()
        log_steps(pub, range(27, 100))
    expect(summary).to_contain_text("<b>reloaded finished")
    expect(summary).to_be_hidden()
    assert re.match(f"As of {MOMENT}\n<b>reloaded +finished +step 100 / 100", saved())


def test_a_report_of_a_running_job_does_not_look_live(browser, tmp_path):
    with tw.Publisher("reported", total_steps=100) as pub:
        log_steps(pub, range(27))
        widget = tw.Monitor("reported")
        wait_until(lambda: "ETA" in repr(widget))
        widget.save_html(tmp_path / "report.html")
        widget.close()
    with browser.new_page() as page:
        page.goto((tmp_path / "report.html").as_uri())
        monitor = MonitorView(page.locator(".torsh-monitor"))
        expect(monitor.locator(".status")).to_have_text("was running")
        expect(monitor.locator(".timing")).to_be_empty()
        expect(page.locator("body > header")).to_have_text(
            re.compile(f"Saved {MOMENT}, before the run had ended")
        )
