"""A notebook in a real JupyterLab and Chromium, whose kernel sees the runs that this process starts."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tests.browser.lab import Lab, Notebook, chromium
from tests.waiting import wait_until

from .remote import ROOT


@contextmanager
def open_notebook(*cells: str) -> Iterator[Notebook]:
    os.environ["PYTHONPATH"] = str(ROOT)
    with tempfile.TemporaryDirectory() as home, closing(Lab(Path(home))) as lab, chromium() as browser:
        os.environ.update(lab.shared)
        with closing(Notebook(browser, lab, lab.write(cells))) as notebook:
            yield notebook


def showing(run: str) -> str:
    """A cell that shows a run, and keeps its Monitor as `monitor`."""
    return f"import torsh_widget as tw\nmonitor = tw.Monitor({run!r})\nmonitor"


def wait_for_step(notebook: Notebook, step: int) -> None:
    """Until the loss is drawn up to this step."""
    wait_until(lambda: max(notebook.monitor().curve(), default=-1) >= step, what=lambda: f"step {step} drawn")
