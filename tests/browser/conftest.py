from functools import partial
from itertools import count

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
    A test that patches or ends the kernel says `spoils_kernel=True`, so that the next one gets another.
    """
    opened = []

    def open_with(*cells, own=False, spoils_kernel=False, **options):
        is_shared = not (own or options)
        if is_shared and idle_notebooks:
            notebook = idle_notebooks.pop()
            notebook.set_cells(cells)
        else:
            notebook = Notebook(browser, lab, options.pop("path", None) or lab.write(cells), **options)
        size = notebook.page.viewport_size
        opened.append((notebook, partial(put_back, notebook, size, spoils_kernel) if is_shared else None))
        return notebook

    def put_back(notebook, size, spoils_kernel):
        if spoils_kernel:
            notebook.replace_kernel()
        elif notebook.is_running_a_cell():  # a test failed halfway
            notebook.close()
            return
        else:
            notebook.evaluate(CLOSE_WIDGETS)
        if notebook.page.viewport_size != size:
            notebook.page.set_viewport_size(size)
        idle_notebooks.append(notebook)

    yield open_with
    for notebook, release in opened:
        check_and_close(notebook, release or notebook.close)


@pytest.fixture(scope="package")
def idle_pages():
    return []


@pytest.fixture
def take_page(browser, idle_pages):
    """Gives a page with no network, for a report. It is an earlier test's, as a new window is costly."""
    pages, errors = [], []

    def note(error):
        errors.append(error)

    def take():
        page = idle_pages.pop() if idle_pages else browser.new_page(offline=True, timezone_id=ZONE)
        page.set_viewport_size({"width": 1280, "height": 720})
        page.on("pageerror", note)
        pages.append(page)
        return page

    yield take
    failures = [text for page in pages for text in page.locator(".failure:not(:empty)").all_inner_texts()]
    for page in pages:
        page.remove_listener("pageerror", note)
        page.mouse.move(0, 0)
        if page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches"):
            page.close()
        else:
            idle_pages.append(page)
    assert not errors + failures


@pytest.fixture
def page(take_page):
    return take_page()


@pytest.fixture
def report(take_page, tmp_path):
    numbers = count()

    def open_report(*names, diff=False, **choices):
        path = tmp_path / f"{next(numbers)}.html"
        save_report(path, [tw.load(name)._state for name in names], choices, diff=diff)
        page = take_page()
        page.goto(path.as_uri())
        monitor = MonitorView(page.locator(".torsh-monitor"))
        wait_until(lambda: monitor.is_drawn("Overview"))
        return monitor

    return open_report
