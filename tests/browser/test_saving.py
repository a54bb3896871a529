import json
import subprocess
import sys

from playwright.sync_api import expect

import torsh_widget as tw

from ..ui.jobs import publish_ranks
from ..waiting import wait_until
from .lab import MonitorView

HOSTILE = "</script></title><img src=x onerror='window.hacked=1'>{contents}"


def test_a_report_works_offline(browser, tmp_path):
    publish_ranks(HOSTILE, ranks=3, steps=300, slow_rank=1)
    with tw.Publisher("other", config={"note": HOSTILE}) as pub:
        pub.log(loss=1.0)
    by_method, by_command = tmp_path / "method.html", tmp_path / "command.html"
    widget = tw.Monitor(HOSTILE, "other")
    widget.save_html(by_method)
    widget.close()
    command = [sys.executable, "-m", "torsh_widget", "report", HOSTILE, "other", "-o", by_command]
    subprocess.run(command, check=True)

    for path in (by_method, by_command):
        page, requests = browser.new_page(offline=True), []
        page.on("request", lambda request, requests=requests: requests.append(request.url))
        page.goto(path.as_uri())
        monitor = MonitorView(page.locator(".torsh-monitor"))
        assert wait_until(monitor.curve) == tw.load(HOSTILE).series("loss").to_dict()
        expect(monitor.locator(".banner")).to_contain_text("Rank 1 was slow")
        monitor.locator(".strip").press("+")
        wait_until(lambda monitor=monitor: monitor.range()[0] > 50)
        monitor.element.get_by_label("smoothing").fill("0.5")
        assert wait_until(lambda monitor=monitor: monitor.curve(source="smooth"))[0] == monitor.curve()[0]
        monitor.open_tab("Runs")
        expect(monitor.locator(".board")).to_contain_text(HOSTILE)
        assert page.title() == f"{HOSTILE}, other"
        assert page.evaluate("window.hacked") is None
        assert all(url.startswith(("file:", "blob:", "data:")) for url in requests)
        page.close()


def test_without_its_kernel_a_saved_notebook_shows_a_summary(open_notebook):
    notebook = open_notebook("import torsh_widget as tw\ntw.Monitor('kept')", spoils_kernel=True)
    summary = notebook.page.locator('pre[class^="torsh-summary"]')
    notebook.run(0)
    expect(notebook.monitor().element).to_be_visible()
    publish_ranks("kept", ranks=1, steps=40)
    expect(summary).to_contain_text("finished")
    expect(summary).to_be_hidden()
    notebook.command("docmanager:save")
    assert "step 40 / 40" in json.dumps(json.loads(notebook.path.read_text())["cells"])

    notebook.shut_down_kernel()
    notebook.page.reload()
    expect(summary).to_be_visible()
    expect(summary).to_contain_text("step 40 / 40")
    command = [sys.executable, "-m", "nbconvert", "--to", "html", "--stdout", notebook.path]
    assert "step 40 / 40" in subprocess.run(command, check=True, capture_output=True, text=True).stdout
