"""Where no browser shows the widget, a Monitor gives a summary as text, and lets the program end."""

import subprocess
import sys

import nbclient
import nbformat
import papermill
import pytest

import torsh_widget as tw

from .jobs import publish_ranks

pytestmark = pytest.mark.slow

NAMES = ("stored", "live", "never")
# The last cell ends at once, so a summary that waited for a timer would be stale.
CELLS = [
    "import torsh_widget as tw\nmonitor = tw.Monitor('batch')\nmonitor",
    "tw.Monitor('never')",
    """with tw.Publisher("batch", total_steps=30) as pub:
    for step in range(30):
        pub.log(loss=7.5 - step / 4)
monitor.run.wait(120)""",
]


@pytest.mark.parametrize(
    ("program", "show"), [([], "print"), (["-m", "IPython", "--no-banner"], "")], ids=["python", "ipython"]
)
def test_in_a_terminal(program, show, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    publish_ranks("stored", ranks=3, steps=300, slow_rank=1)
    with tw.Publisher("live") as pub:
        pub.log(loss=0.125)
        pub.flush()
        lines = ["import torsh_widget as tw", *(f"{show}(tw.Monitor({name!r}))" for name in NAMES), "exit()"]
        ended = subprocess.run(
            [sys.executable, *program], input="\n".join(lines), capture_output=True, text=True, timeout=240
        )
    assert ended.returncode == 0
    assert "Traceback" not in ended.stdout + ended.stderr
    for text in ("step 300 / 300", "Rank 1 was slow", "loss 0.125", "Waiting for a run named 'never'"):
        assert text in ended.stdout


def by_nbclient(notebook, folder):
    return nbclient.execute(notebook, cwd=folder)


def by_papermill(notebook, folder):
    papermill.execute_notebook(notebook, folder / "out.ipynb", kernel_name="python3", progress_bar=False)
    return nbformat.read(folder / "out.ipynb", as_version=4)


@pytest.mark.parametrize("execute", [by_nbclient, by_papermill])
def test_a_notebook_that_is_run_as_a_batch_keeps_the_final_summary(execute, tmp_path):
    cells = list(map(nbformat.v4.new_code_cell, CELLS))
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"language_info": {"name": "python"}})
    notebook = execute(notebook, tmp_path)
    finished, waiting, _ = (cell.outputs[-1].data["text/plain"] for cell in notebook.cells)
    assert all(text in finished for text in ("finished", "step 30 / 30", "loss 0.250"))
    assert "Waiting for a run named 'never'" in waiting
    assert len(nbformat.writes(notebook)) < 50_000
