"""A picture that the kernel no longer vouches for must say so, and since when."""

import copy
import os
import re
import signal
import threading
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect

import torsh_widget as tw

from ..ui.jobs import publish_ranks
from ..waiting import wait_until
from .conftest import check_and_close
from .lab import PATIENCE_MS, MonitorView, Notebook
from .link import Link

SHOW = "import os, torsh_widget as tw\nmonitor = tw.Monitor({!r})\nmonitor"
# PyDLL keeps the GIL during the call.
HOLD_THE_GIL = "import ctypes\nctypes.PyDLL(None).open(b'gate', os.O_RDONLY)"
# As after hours of one cell, when the updates have slowed to a trickle.
TRICKLE = """import time
from torsh_widget.widget import pacing
pacing._FASTEST_TRICKLE = 3600
time.sleep(3600)"""
RECORD_WORDS = """(status) => {
    window.words = new Set()
    new MutationObserver(() => words.add(status.textContent)).observe(status, {childList: true})
}"""
TIME = r"(\d\d:\d\d:\d\d)"
KERNEL = "jupyterapp.shell.currentWidget.sessionContext.session.kernel"


@contextmanager
def training(name):
    """Two ranks that go on logging, with far to go."""
    stop = threading.Event()

    def train(rank):
        with tw.Publisher(name, rank=rank, world_size=2, total_steps=100_000) as pub:
            for step in pub.batches(range(100_000)):
                pub.log(loss=1 / (1 + step / 50))
                if stop.wait(0.2):
                    return

    ranks = [threading.Thread(target=train, args=[rank]) for rank in range(2)]
    for rank in ranks:
        rank.start()
    try:
        yield
    finally:
        stop.set()
        for rank in ranks:
            rank.join()


def expect_live(monitor):
    expect(monitor.locator(".status")).to_have_text("running")
    expect(monitor.locator(".timing")).to_contain_text("ETA")
    expect(monitor.locator(".stale")).to_have_count(0)
    expect(monitor.locator(".banner")).to_contain_text("No sign of")
    newest = max(wait_until(monitor.curve))
    wait_until(lambda: max(monitor.curve()) > newest)


def expect_disconnected(monitor, cause):
    """Returns the time that the banner gives."""
    first = monitor.locator(".banner p").first
    expect(first).to_have_text(re.compile(f"Disconnected since .*{TIME}: {cause}"))
    expect(monitor.locator(".status")).to_have_text("disconnected")
    for place in (".header", ".footer"):
        assert not re.search("ETA|via |No sign of", monitor.locator(place).text_content())
    assert float(monitor.locator(".page").last.evaluate("(page) => getComputedStyle(page).opacity")) < 1
    return re.search(TIME, first.text_content())[1]


def seconds_of_day(clock):
    hours, minutes, seconds = map(int, clock.split(":"))
    return 3600 * hours + 60 * minutes + seconds


@pytest.fixture
def linked(browser, lab):
    """A notebook whose page reaches Jupyter through a link that can be broken."""
    with closing(Link(lab.url)) as link:
        far = copy.copy(lab)
        far.url = link.url
        notebook = Notebook(browser, far, lab.write([SHOW.format("linked"), HOLD_THE_GIL]))
        yield notebook, link
        link.state = "up"
        check_and_close(notebook, notebook.close)


def test_a_kernel_that_is_restarted_killed_or_shut_down(open_notebook):
    publish_ranks("over", ranks=1, steps=40)
    notebook = open_notebook(SHOW.format("orphan"), "tw.Monitor('over')", spoils_kernel=True)
    notebook.page.set_viewport_size({"width": 1280, "height": 1600})
    monitor, finished = notebook.monitor(), notebook.monitor(1)
    now = "new Date().toLocaleTimeString('en-GB')"

    def kill():
        os.kill(notebook.evaluate("os.getpid()"), signal.SIGKILL)
        notebook.page.locator(".jp-Dialog-button").click()  # JupyterLab says that it restarts the kernel

    ends = [
        lambda: notebook.page.evaluate(f"{KERNEL}.restart()"),
        kill,
        notebook.shut_down_kernel,
    ]
    with training("orphan"):
        for end in ends:
            notebook.wait_for_kernel()
            notebook.run(0)
            notebook.run(1)
            expect_live(monitor)
            wait_until(finished.curve)
            before = notebook.page.evaluate(now)
            end()
            since = expect_disconnected(monitor, "the kernel has stopped or restarted")
            # It may be the time of the last update, a little before the end.
            earliest, latest = seconds_of_day(before) - 30, seconds_of_day(notebook.page.evaluate(now))
            assert (seconds_of_day(since) - earliest) % 86_400 <= (latest - earliest) % 86_400

    finished.locator(".strip").press("+")
    wait_until(lambda: finished.range()[0] > 0)
    expect(finished.locator(".state")).to_have_text(re.compile(f"disconnected since .*{TIME}"))
    expect(finished.locator(".status")).to_have_text("finished")
    expect(finished.locator(".stale")).to_have_count(0)


def test_a_link_that_breaks_and_comes_back_is_told_from_a_cell_that_holds_the_gil(linked, lab):
    notebook, link = linked
    monitor = notebook.monitor()
    with training("linked"):
        notebook.run(0)
        expect_live(monitor)
        for state in ("cut", "silent"):
            link.state = state
            expect_disconnected(monitor, "the connection to Jupyter is cut")
            link.state = "up"
            expect_live(monitor)

        os.mkfifo(gate := lab.root / "gate")
        monitor.locator(".status").evaluate(RECORD_WORDS)
        notebook.run(1, wait=False)
        try:
            expect(monitor.locator(".banner p").first).to_have_text(re.compile(f"No news .* since .*{TIME}"))
            expect(monitor.locator(".timing")).to_be_empty()
            assert "disconnected" not in notebook.page.evaluate("[...words]")
            link.state = "silent"
            expect_disconnected(monitor, "the connection to Jupyter is cut")
            link.state = "up"
        finally:
            gate.write_text("")
        expect_live(monitor)


def test_in_notebook_7_a_slow_trickle_is_dated_and_is_no_trouble(open_notebook):
    notebook = open_notebook(SHOW.format("trickling"), TRICKLE, app="notebooks")
    monitor = notebook.monitor()
    with training("trickling"):
        notebook.run(0)
        expect_live(monitor)
        notebook.run(1, wait=False)
        expect(monitor.locator(".state")).to_have_text(re.compile(f"as of .*{TIME}"))
        expect(monitor.locator(".status")).to_have_text("running")
        notebook.page.evaluate(f"{KERNEL}.restart()")
        expect_disconnected(monitor, "the kernel has stopped or restarted")


def test_in_voila(browser, lab):
    path = lab.write(["import os\nopen('voila.pid', 'w').write(str(os.getpid()))", SHOW.format("served")])
    with training("served"), browser.new_page() as page:
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"{lab.url}/voila/render/{path.name}?token={lab.token}")
        monitor = MonitorView(page.locator(".torsh-monitor"))
        expect_live(monitor)
        os.kill(int((lab.root / "voila.pid").read_text()), signal.SIGKILL)
        expect_disconnected(monitor, "the kernel")
