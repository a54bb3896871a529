"""Real torchrun jobs with injected faults. train.py says what each name means."""

import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

import torsh_widget as tw

from ..versions import SHARDS_ON_CPU, skip_if_sharded
from ..waiting import wait_until
from .jobs import alarms, brief

pytestmark = pytest.mark.slow

TRAIN = Path(__file__).with_name("train.py")
FAULTY, MIDWAY = 1, 25
FIRST_SLOW, LAST_SLOW = 15, 49
PHASES = ["data", "forward", "backward", "optimizer"]
HANG = "fsdp_bn-hang" if SHARDS_ON_CPU else "ddp_bn-hang"

# By the number of ranks. A fault that ends the job comes last.
LAUNCHES = {
    2: [
        "fsdp-none",
        *(f"fsdp-{phase}" for phase in PHASES),
        "ddp-starved",
        "ddp-bypass",
    ],
    3: ["ddp_bn-none", *(f"ddp_bn-{phase}" for phase in PHASES), HANG, "ddp_bn-killed"],
    4: ["ddp-none", "ddp_bn-always", "ddp_bn-moving", "ddp_bn-nan", "ddp-exception"],
}
if not SHARDS_ON_CPU:
    LAUNCHES[2] = [name for name in LAUNCHES[2] if name.startswith("ddp")]


@contextmanager
def torchrun(folder, world):
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={world}"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    # With time to notice that a peer is gone, the survivors fail by themselves and say goodbye.
    command += ["--monitor-interval=3"] * LAUNCHES[world][-1].endswith("killed")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TORSH_WIDGET_")}
    environment |= {
        "TORSH_WIDGET_DIR": str(folder / "runs"),
        "TORSH_WIDGET_KEY": "test",
        "OMP_NUM_THREADS": "1",
    }
    environment["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    with (folder / "output").open("w") as output:
        process = subprocess.Popen(
            [*command, TRAIN, *LAUNCHES[world]], env=environment, stdout=output, stderr=output
        )
    try:
        yield process
        process.wait(200)
    finally:
        process.terminate()
        process.wait()


class Launch:
    """One torchrun, with each of its jobs followed live."""

    def __init__(self, folder, world):
        self.folder, self.heard, self.hang = folder, {}, None
        self.live = {name: tw.attach(name, dir=folder / "runs", key="test") for name in LAUNCHES[world]}
        try:
            for name, run in self.live.items():
                run.on_finding(self.heard.setdefault(name, []).append)
            with torchrun(folder, world) as process:
                if HANG in self.live:
                    self._see_the_hang_out(process)
            for run in self.live.values():
                assert run.wait(20), (folder / "output").read_text()
        finally:
            for run in self.live.values():
                run.close()

    def _see_the_hang_out(self, process):
        run = self.live[HANG]
        wait_until(lambda: alarms(self.heard[HANG]) or process.poll() is not None, timeout=200)
        self.hang = run.status, alarms(run.findings)
        (self.folder / "release").touch()

    def alarms(self, name):
        skip_if_sharded(name)
        findings = tw.load(name, dir=self.folder / "runs").findings
        assert findings == self.live[name].findings
        return alarms(findings)

    def step_ms(self, name, first, last):
        return self.live[name].series("batch_time_ms", steps=(first, last)).mean()


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    done = {}

    def of(world):
        if world not in done:
            done[world] = Launch(tmp_path_factory.mktemp(f"world{world}"), world)
        return done[world]

    return of


def jobs(*faults):
    return [(world, name) for world, names in LAUNCHES.items() for name in names if name.endswith(faults)]


@pytest.mark.parametrize(("world", "name"), jobs("none"))
def test_healthy_jobs_raise_no_warning(launch, world, name):
    assert launch(world).alarms(name) == alarms(launch(world).heard[name]) == []


@pytest.mark.parametrize(("world", "name"), jobs(*PHASES))
def test_the_slow_rank_and_phase(launch, world, name):
    expected = [("straggler", (FAULTY,), name.split("-")[1])]
    assert brief(launch(world).alarms(name)) == brief(alarms(launch(world).heard[name])) == expected
    (finding,) = launch(world).alarms(name)
    assert finding.first_step == pytest.approx(FIRST_SLOW, abs=10)
    assert finding.last_step >= LAST_SLOW - 10
    if finding.last_step > LAST_SLOW + 10:  # a busy machine may really slow that rank again
        later = launch(world).live[name].history(steps=(LAST_SLOW + 1, finding.last_step))
        own_ms = (later.batch_time_ms - later.communication_time_ms).groupby(later["rank"]).sum()
        assert own_ms.idxmax() == FAULTY


def test_a_straggler_from_the_first_step(launch):
    (finding,) = launch(4).alarms("ddp_bn-always")
    assert brief([finding]) == [("straggler", (FAULTY,), "forward")]
    assert finding.first_step <= 5


def test_a_moving_straggler(launch):
    assert brief(launch(4).alarms("ddp_bn-moving")) == [("imbalance", (), "forward")]


def test_slow_loaders_on_all_ranks(launch):
    assert brief(launch(2).alarms("ddp-starved")) == [("input_bound", (), "data")]


@pytest.mark.parametrize(("world", "name"), jobs(*PHASES, "moving", "starved"))
def test_the_speedup_is_what_removing_the_fault_gives(launch, world, name):
    (finding,) = launch(world).alarms(name)
    step_ms = partial(launch(world).step_ms, name)
    # The machine's load drifts, so the pace without the fault lies between those just before and after.
    healthy = step_ms(3, FIRST_SLOW - 1), step_ms(LAST_SLOW + 2, None)
    least, most = sorted(step_ms(FIRST_SLOW, LAST_SLOW) / ms for ms in healthy)
    assert 0.8 * least <= finding.speedup <= 1.2 * most


def test_a_hang_is_named_with_its_line_and_ends(launch):
    status, (finding,) = launch(3).hang
    assert (status, brief([finding])) == ("stalled", [("hang", (FAULTY,), "forward")])
    line = next(n for n, text in enumerate(TRAIN.read_text().splitlines(), 1) if "exists(release)" in text)
    assert f"train.py:{line} in wait_for_release" in finding.message
    assert [(f.kind, f.first_step, f.active) for f in launch(3).alarms(HANG)] == [("hang", MIDWAY, False)]


def test_a_killed_rank(launch):
    assert brief(launch(3).alarms("ddp_bn-killed")) == [("lost", (FAULTY,), None)]


def test_an_exception(launch):
    (finding,) = launch(4).alarms("ddp-exception")
    assert brief([finding]) == [("crash", (FAULTY,), None)]
    assert "ValueError: a bad batch" in finding.message


def test_a_nan(launch):
    (finding,) = launch(4).alarms("ddp_bn-nan")
    assert (finding.kind, finding.ranks, finding.first_step) == ("non_finite", (FAULTY,), MIDWAY)


def test_bypassed_synchronisation(launch):
    assert [finding.kind for finding in launch(2).alarms("ddp-bypass")] == ["desync"]
