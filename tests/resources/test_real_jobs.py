"""Real jobs under real limits. They mostly sleep, so they all run at once."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import torsh_widget as tw
from torsh_widget import metric_names as names
from torsh_widget.protocol import frames
from torsh_widget.run.state import RunState
from torsh_widget.sources.sink import Sink

from ..frameworks.launching import TORCHRUN, Launch
from ..streams import Script

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")]

JOBS = "tests.resources.jobs"


def on_a_small_disk(folder):
    """A tmpfs that only this job sees. None where it may not have one."""
    (folder / "disk").mkdir()
    script = 'mount -t tmpfs -o size=110m tmpfs disk && cd disk && touch ../mounted && exec "$@"'
    command = ["unshare", "-Urm", "sh", "-c", script, "sh", sys.executable, "-m", JOBS, "checkpoints"]
    own = {"TORSH_WIDGET_DIR": str(folder / "runs"), "TORSH_WIDGET_KEY": "test", "OMP_NUM_THREADS": "1"}
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parents[2])} | own
    try:
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=500)
    except FileNotFoundError:
        return None
    return tw.load("job", dir=folder / "runs") if (folder / "mounted").exists() else None


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    def launched(name, folder):
        if name == "checkpoints":
            return on_a_small_disk(folder)
        return Launch(folder, JOBS, name, launcher=TORCHRUN).run("job")

    scenarios = "in_process", "in_loader", "healthy", "checkpoints"
    with ThreadPoolExecutor() as pool:
        made = pool.map(launched, scenarios, [tmp_path_factory.mktemp(name) for name in scenarios])
        return dict(zip(scenarios, made, strict=True))


def of_kind(run, kind):
    return [finding for finding in run.findings if finding.kind == kind]


def as_it_was(run, step):
    """The findings from the real heartbeats up to a step."""
    state = RunState(Sink("job"))
    state._sink.freeze()
    for stream in run._state.history.streams.values():
        script = Script(stream.rank, stream.world, started=stream.started, total_steps=100_000).rows(
            [0], loss=1
        )
        for heartbeat in stream.heartbeats:
            if (heartbeat.step or 0) <= step:
                script._add(pulse=heartbeat)
        for frame in script.frames:
            state._sink.take(frames.decode(frame))
    return state.findings()


@pytest.mark.parametrize(
    ("scenario", "rank", "words"),
    [
        ("in_process", 1, r"address space .* Rank 1 took"),
        ("in_loader", 1, r"address space .* The DataLoader workers of rank 1 took"),
        ("checkpoints", 0, r"working disk .* Rank 0 took"),
    ],
)
def test_the_end_was_foretold_and_is_explained(runs, scenario, rank, words):
    if (run := runs[scenario]) is None:
        pytest.skip("needs a mount namespace")
    (finding,) = of_kind(run, "running_out")
    assert (finding.ranks, finding.severity, "ran out" in finding.message) == ((rank,), "error", True)
    assert re.search(words, finding.message)
    end = run.series("batch_time_ms").index.max()
    (warning,) = [one for one in as_it_was(run, 0.8 * end) if one.kind == "running_out"]
    assert (warning.ranks, warning.active) == ((rank,), True)
    assert int(re.search(r"near step (\d+)", warning.message)[1]) == pytest.approx(end, rel=0.2)


def test_a_leak_in_the_loader_is_said_to_be_there(runs):
    (leak,) = of_kind(runs["in_loader"], "memory_growth")
    assert (leak.ranks, leak.message[:30]) == ((1,), "The DataLoader workers' memory")
    (leak,) = of_kind(runs["in_process"], "memory_growth")
    assert (leak.ranks, "DataLoader" in leak.message) == ((1,), False)


def test_a_healthy_job_is_not_warned_and_its_forks_count_for_little(runs):
    run = runs["healthy"]
    assert run.status == "finished"
    then = [finding for step in range(50, 401, 25) for finding in as_it_was(run, step)]
    assert not {"running_out", "memory_growth"} & {finding.kind for finding in [*then, *run.findings]}
    heartbeats = [beat for stream in run._state.history.streams.values() for beat in stream.heartbeats]
    assert 0 < max(beat.system.get(names.LOADER_MEMORY, 0) for beat in heartbeats) < 150
