"""Every notebook runs to its end. The quickstart is run in `tests/browser`."""

import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest

pytestmark = pytest.mark.slow

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
IN_A_BROWSER = {"quickstart.ipynb"}
EXPECTED = {
    "torchrun.ipynb": [f"samples_processed={2 * 2 * 6400}"],
    "slow_loader.ipynb": [
        "Rank 1 was slow in data loading",
        "train_ddp.py:38 in __getitem__, which",
        "Measured: ",
    ],
    "divergence.ipynb": ["'blocks.1.linear2' moved first", "Where: blocks.1.linear2", "Divergences: 0"],
    "sweep.ipynb": ["Winner: lr=0.1, width=", "Test accuracy: 0.9", "over 3 seeds"],
    "history_tour.ipynb": ["31234", "\nTrue\n"],
}
# The job is long only so that a reader has time to watch it.
SHORTER = ('"--epochs", "8"', '"--epochs", "2"')


@pytest.mark.parametrize("name", sorted({path.name for path in NOTEBOOKS.glob("*.ipynb")} - IN_A_BROWSER))
def test_it_runs_and_shows_what_it_promises(name, tmp_path):
    folder = shutil.copytree(NOTEBOOKS, tmp_path / "notebooks")
    notebook = nbformat.read(folder / name, as_version=4)
    for cell in notebook.cells:
        cell.source = cell.source.replace(*SHORTER)
    notebook = nbclient.execute(notebook, cwd=folder)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = "".join(f"{output.get('text') or output['data']['text/plain']}\n" for output in outputs)
    for text in EXPECTED[name]:
        assert text in shown
