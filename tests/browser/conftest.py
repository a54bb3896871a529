from functools import partial

import pytest
from playwright.sync_api import expect

import torsh_widget as tw
from torsh_widget.dashboard.report import save_report

from ..versions import OPEN_WIDGETS
from ..waiting import wait_until
from .lab import BROWSER, BROWSERS, PATIENCE_MS, ZONE, Lab, MonitorView, Notebook

expect.set_options(timeout=PATIENCE_MS)
CLOSE_WIDGETS = f"[[widget.close() for widget in list({OPEN_WIDGETS}.values())], get_ipython().reset()]"


@pytest.fixture(scope="package")
def browser():
    with BROWSERS[BROWSER]() as running:
        yield running


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    running = Lab(tmp_path_factory.mktemp("lab"))
    yield running
    running.close()


@pytest.fixture
def lab(server, monkeypatch):
    """Publishers that the test makes share the server's runs and its key."""
    for name, value in server.shared.items():
        monkeypatch.setenv(name, value)
    return server


@pytest.fixture(scope="package")
def idle_notebooks():
    return []


def check_and_close(notebook, close):
    failures = notebook.page.locator(".torsh-monitor .failure:not(:empty)").all_inner_texts()
    ours = [error for error in notebook.errors if "blob:" in error]
    elsewhere = [url for url in notebook.requests if not url.startswith((notebook.lab.url, "blob:", "data:"))]
    notebook.errors.clear()
    close()
    assert not failures
    assert not ours
    assert not elsewhere


@pytest.fixture
def open_notebook(browser, lab, idle_notebooks):
    """Opens a notebook of these cells.

    Without options it is the page and the kernel of an earlier test, emptied. `own=True` gives new ones.
    """
    opened = []

    def open_with(*cells, own=False, **options):
        is_shared = not (own or options)
        if is_shared and idle_notebooks:
            notebook = idle_notebooks.pop()
            notebook.set_cells(cells)
        else:
            notebook = Notebook(browser, lab, options.pop("path", None) or lab.write(cells), **options)
        opened.append((notebook, is_shared))
        return notebook

    def put_back(notebook):
        if notebook.is_running_a_cell():  # a test failed halfway
            notebook.close()
        else:
            notebook.evaluate(CLOSE_WIDGETS)
            idle_notebooks.append(notebook)

    yield open_with
    for notebook, is_shared in opened:
        check_and_close(notebook, partial(put_back, notebook) if is_shared else notebook.close)


@pytest.fixture
def report(browser, tmp_path):
    pages, errors = [], []

    def open_report(*names, diff=False, **choices):
        path = tmp_path / f"{len(pages)}.html"
        save_report(path, [tw.load(name)._state for name in names], choices, diff=diff)
        pages.append(page := browser.new_page(offline=True, timezone_id=ZONE))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())
        monitor = MonitorView(page.locator(".torsh-monitor"))
        wait_until(lambda: monitor.is_drawn("Overview"))
        return monitor

    yield open_report
    failures = [text for page in pages for text in page.locator(".failure:not(:empty)").all_inner_texts()]
    for page in pages:
        page.close()
    assert not errors + failures
