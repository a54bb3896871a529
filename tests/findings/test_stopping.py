"""Real gloo jobs that hang or are stopped: the first cause leads. stopping.py says what each name means."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import torsh_widget as tw
from torsh_widget.run.summary import summarise
from torsh_widget.run.timeline import timeline

from ..conftest import LAUNCHER_PREFIXES
from ..waiting import wait_until
from .jobs import alarms

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).with_name("stopping.py")
SYNC = "DDP's gradient sync in backward"
SHORT, LONG = 5, 13  # seconds of standstill, on each side of `hang_seconds`

# By name: the ranks, the mark of the line, and what the message says.
HANGS = {
    "watch-sleep-timeout": ((1,), "block", [f"ranks 0, 2 waited in {SYNC}", "timed out"]),
    "plain-sleep-timeout": ((1,), "block", [f"ranks 0, 2 waited in {SYNC}", "timed out"]),
    "handling-sleep-timeout": ((1,), "block", ["timed out"]),
    "watch-sleep-SIGINT": ((1,), "block", ["interrupted"]),
    "watch-sleep-SIGTERM": ((1,), "block", ["SIGTERM"]),
    "watch-worker-SIGTERM": ((1,), "loop", ["waiting for its DataLoader's workers"]),
    "plain-handle-SIGTERM": ((), "handle", ["ranks 0, 2 were in Work.wait at {handle}"]),
    "watch-skip-SIGTERM": ((1,), "backward", [f"rank 1 was in {SYNC}", "in all_reduce at {all_reduce}"]),
    "watch-more-timeout": ((1,), "backward", ["different collectives", "were in barrier at {end}"]),
    "plain-barrier-timeout": (
        (0,),
        "barrier",
        ["rank 0 was in barrier at {barrier}", f"{SYNC} at {{backward}}"],
    ),
    "watch-lines-SIGTERM": ((1,), "meet", ["from {one caller}", "from {other caller}"]),
    "watch-first-late": ((1,), "block", ["data loading"]),
    "watch-absent-late": ((1,), "init", ["rank 1 never joined", "in init_process_group"]),
    "zero-sleep-timeout": ((), "backward", ["one or more of ranks 1–2"]),
}
OTHERS = [
    "watch-none-SIGINT",
    "watch-none-SIGTERM",
    "handling-none-SIGTERM",
    "watch-kill-none",
    "watch-raise-none",
    "watch-download-late",
]


def line(mark):
    lines = enumerate(SCRIPT.read_text().splitlines(), 1)
    return f"{SCRIPT}:{next(number for number, text in lines if text.endswith(f'# line: {mark}'))} in "


class Marks(dict):
    def __missing__(self, mark):
        return line(mark)


class Launch:
    """One torchrun of three ranks, with each of its jobs followed live and stopped when its time has come."""

    def __init__(self, folder, names):
        self.folder, self.heard, self.before_the_stop = folder, {name: [] for name in names}, {}
        self.live = {name: tw.attach(name, dir=folder / "runs", key="test") for name in names}
        command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3", "--rdzv-backend=c10d"]
        command += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", SCRIPT, *names]
        environment = {
            key: value for key, value in os.environ.items() if not key.startswith(LAUNCHER_PREFIXES)
        }
        environment |= {"TORSH_WIDGET_DIR": str(folder / "runs"), "TORSH_WIDGET_KEY": "test"}
        environment |= {
            "OMP_NUM_THREADS": "1",
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        }
        with (folder / "output").open("w") as output:
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        try:
            for name, run in self.live.items():
                run.thresholds = self.limits(name)
                run.on_finding(self.heard[name].append)
            wait_until(lambda: self._stop_those_due() or process.poll() is not None, timeout=150)
            for run in self.live.values():
                assert run.wait(20), (folder / "output").read_text()
            wait_until(lambda: all(map(alarms, self.heard.values())))
        finally:
            process.terminate()
            process.wait()
            for run in self.live.values():
                run.close()

    @staticmethod
    def limits(name):
        # On a loaded machine a step takes long, and ten of them longer than the standstill.
        return tw.Thresholds(start_seconds=8 if name.endswith("late") else 60, hang_steps=2)

    def _stop_those_due(self):
        for name, run in self.live.items():
            _, fault, ending = name.split("-")
            if name in self.before_the_stop or ending in ("timeout", "none"):
                continue
            beats = [worker.stream.heartbeat for worker in run._state.liveness().workers]
            if len(beats) < 3 - (fault == "absent") or not all(beats):
                continue
            if fault == "none":
                is_due = all((beat.step or 0) > 10 for beat in beats)
            elif fault == "download":
                is_due = all(beat.idle > LONG for beat in beats)
            elif ending == "late":
                is_due = bool(alarms(self.heard[name]))
            else:
                is_due = all(beat.idle > SHORT and (beat.step or 0) > 5 for beat in beats)
            if is_due:
                self.before_the_stop[name] = run.status, alarms(run.findings)
                (self.folder / f"{name}.stop").write_text("SIGTERM" if ending == "late" else ending)

    def stop(self, name):
        """The one finding on why the job stopped, which must be the same by every way of asking."""
        run = tw.load(name, dir=self.folder / "runs")
        run.thresholds = self.limits(name)
        assert run.findings == self.live[name].findings
        (finding,) = stops(run.findings)
        assert summarise(run._state).notices[0].text == finding.message
        assert [(told.kind, told.ranks) for told in stops(self.heard[name])] == [
            (finding.kind, finding.ranks)
        ]
        return finding


def stops(findings):
    return [finding for finding in alarms(findings) if finding.kind in ("hang", "lost", "crash")]


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    return Launch(tmp_path_factory.mktemp("stopping"), [*HANGS, *OTHERS])


@pytest.mark.parametrize("name", HANGS)
def test_a_hang_leads_with_its_rank_and_line(launch, name):
    ranks, mark, words = HANGS[name]
    finding = launch.stop(name)
    assert (finding.severity, finding.ranks) == ("error", ranks), finding.message
    if "too short to tell" in finding.message:  # a loaded machine may stop it later than planned
        assert finding.kind == {"SIGINT": "crash", "SIGTERM": "lost"}[name.rpartition("-")[2]]
    else:
        assert finding.kind == "hang"
    assert finding.where.startswith(line(mark))
    for text in (finding.where, *words):
        assert text.format_map(Marks()) in finding.message


@pytest.mark.parametrize("name", ["watch-first-late", "watch-absent-late"])
def test_a_hang_in_start_up_is_reported_while_it_lasts(launch, name):
    status, (finding,) = launch.before_the_stop[name]
    assert (status, finding.kind, finding.severity, finding.ranks) == ("stalled", "hang", "error", (1,))


def test_a_start_that_downloads_is_no_hang(launch):
    assert launch.before_the_stop["watch-download-late"] == ("running", [])
    assert launch.stop("watch-download-late").kind == "lost"


def test_the_events_tell_the_ending_once(launch):
    state = launch.live["watch-sleep-timeout"]._state
    events = timeline(state.history, state.liveness(), state.judgement().found)
    assert [event.kind for event in events if event.kind in ("hang", "lost", "crash")] == ["hang"]


def test_the_error_is_the_timeout(launch):
    assert "Timed out" in launch.live["watch-sleep-timeout"].error


@pytest.mark.parametrize(
    ("name", "kind"),
    [("watch-none-SIGINT", "crash"), ("watch-none-SIGTERM", "lost"), ("handling-none-SIGTERM", "crash")],
)
def test_stopping_a_healthy_job_blames_no_rank(launch, name, kind):
    finding = launch.stop(name)
    assert (finding.kind, finding.ranks) == (kind, ()), finding.message
    assert "out-of-memory" not in finding.message


def test_a_kill_after_a_short_wait_still_leads(launch):
    finding = launch.stop("watch-kill-none")
    assert (finding.kind, finding.ranks) == ("lost", (1,))


def test_an_exception_after_a_short_wait_still_leads(launch):
    finding = launch.stop("watch-raise-none")
    assert (finding.kind, finding.ranks) == ("crash", (1,))
    assert finding.where.startswith(line("raise"))
