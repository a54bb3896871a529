import pytest
from playwright.sync_api import expect

from .lab import Lab, Notebook, chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    server = Lab(tmp_path_factory.mktemp("lab"))
    yield server
    server.close()


@pytest.fixture
def open_notebook(browser, lab, monkeypatch):
    """Opens a notebook of these cells. Publishers that the test makes share its runs and its key."""
    for name, value in lab.shared.items():
        monkeypatch.setenv(name, value)
    opened = []

    def open_with(*cells, path=None, **options):
        opened.append(Notebook(browser, lab, path or lab.write(cells), **options))
        return opened[-1]

    yield open_with
    for notebook in opened:
        failures = notebook.page.locator(".torsh-monitor .failure:not(:empty)").all_inner_texts()
        ours = [error for error in notebook.errors if "blob:" in error]
        notebook.close()
        assert not failures
        assert not ours
        assert all(url.startswith((lab.url, "blob:", "data:")) for url in notebook.requests)
