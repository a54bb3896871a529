import re
import shutil
from collections import defaultdict
from pathlib import Path

import psutil
from playwright.sync_api import expect

from notebooks.launch import torchrun

from ..waiting import wait_until

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def printed_losses(path):
    """The mean of what both ranks printed, by step."""
    by_step = defaultdict(list)
    for step, loss in re.findall(r"rank \d step (\d+) loss (\S+)\n", path.read_text()):
        by_step[int(step)].append(float(loss))
    return {step: sum(losses) / 2 for step, losses in by_step.items() if len(losses) == 2}


def test_a_torchrun_job_under_way_is_plotted_from_step_0_and_keeps_growing(open_notebook, tmp_path):
    output = tmp_path / "job.log"
    with output.open("w") as log:
        job = torchrun("--name", "under way", "--epochs", "1000", "--verbose", stdout=log)
    try:
        wait_until(lambda: len(printed_losses(output)) > 110, timeout=120)
        notebook = open_notebook("import torsh_widget as tw\ntw.Monitor('under way')")
        notebook.run(0)
        monitor = notebook.monitor()
        first = wait_until(monitor.curve)
        later = wait_until(lambda: (curve := monitor.curve()) and max(curve) > max(first) + 150 and curve)
        expect(monitor.locator(".status")).to_have_text(re.compile("running"))
        expect(monitor.locator(".state")).to_have_text("via ZeroMQ")
        expect(monitor.locator(".timing")).to_contain_text("ETA")
        expect(monitor.locator(".bar .rank")).to_have_text(["rank 0", "rank 1"])
        assert set(monitor.source("own_time", "cells")["rank"]) == {0, 1}
        assert min(monitor.curve("throughput").values()) > 0
        assert 99 in monitor.curve("loss", 1)
    finally:
        job.terminate()
        job.wait(60)

    logged = printed_losses(output)
    assert min(first) == min(later) == 0
    # The newest steps of a frame may still lack one rank.
    settled = {step: loss for step, loss in later.items() if step <= max(first)}
    assert len(settled) > 100
    assert settled == {step: logged[step] for step in settled}
    assert max(later.values()) == max(logged[step] for step in range(int(max(later))))


def test_run_all_in_the_quickstart_shows_a_live_job(open_notebook, lab):
    notebook = open_notebook(path=Path(shutil.copy(NOTEBOOKS / "quickstart.ipynb", lab.root)))
    notebook.command("notebook:run-all-cells")
    job = psutil.Process(notebook.evaluate("job.pid"))
    try:
        monitor = notebook.monitor()
        first = wait_until(monitor.curve)
        wait_until(lambda: max(monitor.curve()) > max(first) + 20)
        expect(monitor.locator(".bar")).to_have_count(4)
        expect(notebook.page.locator('[data-mime-type="application/vnd.jupyter.stderr"]')).to_have_count(0)
    finally:
        job.terminate()
