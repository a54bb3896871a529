"""A long run in a notebook: the cell ends at once, the present shows, and a bar tells of the rest."""

import re

from playwright.sync_api import expect

from ..sources.slow_jobs import SlowJob

HOLD_BACK = """
import threading, torsh_widget as tw
from torsh_widget.sources.folder import route
from torsh_widget.sources.folder.reader import FolderReader
may_read, read, route._LONG_BACKLOG = threading.Event(), FolderReader.read_journals, 1000
FolderReader.read_journals = lambda *args: may_read.wait(0.05) and read(*args)
"""


def test_the_present_shows_with_a_bar_until_the_past_is_in(lab, open_notebook):
    SlowJob(0, version=2).train(5000).write(lab.runs / "long job")
    notebook = open_notebook(HOLD_BACK + 'tw.Monitor("long job")', "may_read.set()", spoils_kernel=True)
    notebook.run(0)
    monitor = notebook.monitor()
    bar = monitor.element.get_by_role("progressbar", name="History loaded")
    expect(bar).to_be_visible()
    expect(monitor.locator(".position")).to_contain_text("step 5,000")
    expect(monitor.locator(".banner")).to_contain_text(re.compile(r"Loading the history: \d+%"))
    assert monitor.range()[0] > 2000
    height = monitor.element.bounding_box()["height"]
    notebook.run(1)
    expect(bar).to_be_hidden()
    expect(monitor.locator(".banner")).not_to_contain_text(re.compile("Loading|Looking"))
    assert monitor.range()[0] <= 0
    assert monitor.element.bounding_box()["height"] == height
