"""The notebooks run to their end. The quickstart is run in a browser."""

from pathlib import Path

import nbclient
import nbformat

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def output_of(name):
    notebook = nbformat.read(NOTEBOOKS / name, as_version=4)
    nbclient.execute(notebook, cwd=NOTEBOOKS)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "\n".join(output.get("text") or output["data"]["text/plain"] for output in outputs)


def test_the_torchrun_notebook_follows_its_job_to_the_end():
    assert f"samples_processed={2 * 8 * 6400}" in output_of("torchrun.ipynb")


def test_the_slow_loader_notebook_finds_the_rank():
    output = output_of("slow_loader.ipynb")
    assert "Rank 1 was slow in data loading" in output
    assert "Measured: " in output


def test_the_history_tour_finds_the_spike_and_exports_it():
    output = output_of("history_tour.ipynb")
    assert "31234" in output
    assert output.endswith("True")
