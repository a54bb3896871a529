"""The commands that keep running, as real processes."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pyte
import pytest

import torsh_widget as tw
from torsh_widget.integrations import wandb

from ..streams import Script
from ..waiting import wait_until

pytestmark = pytest.mark.slow


@contextmanager
def started(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen([sys.executable, "-m", "torsh_widget", *arguments], **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    def __init__(self, columns, lines):
        self.ours, self.theirs = pty.openpty()
        self.env = os.environ | {
            "TERM": "xterm",
            "COLUMNS": str(columns),
            "LINES": str(lines),
            "NO_COLOR": "",
        }
        self.screen = pyte.HistoryScreen(columns, lines)
        self._stream = pyte.ByteStream(self.screen)

    def text(self):
        with suppress(OSError):
            while select.select([self.ours], [], [], 0)[0]:
                self._stream.feed(os.read(self.ours, 4096))
        return " ".join(" ".join(self.screen.display).split())

    def close(self):
        os.close(self.ours)
        os.close(self.theirs)


@pytest.mark.parametrize(("columns", "lines"), [(100, 24), (24, 9)])
def test_follow_redraws_in_place_until_the_job_ends(columns, lines, request):
    terminal = Terminal(columns, lines)
    request.addfinalizer(terminal.close)
    with started("status", "損失", "--follow", stdout=terminal.theirs, env=terminal.env) as follower:
        wait_until(lambda: "Waiting for a run named" in terminal.text(), what=terminal.text)
        with tw.Publisher("損失", total_steps=4) as pub:
            for step in range(4):
                pub.log(loss=step / 8, step=step)
                wait_until(lambda step=step: f"loss {step / 8:g}" in terminal.text(), what=terminal.text)
        assert follower.wait(60) == 0
    shown = terminal.text()
    assert shown.startswith("損失 finished step 4 / 4")
    assert (shown.count("損失"), "Waiting" in shown) == (1, False)
    assert not terminal.screen.history.top
    assert not terminal.screen.cursor.hidden


def test_follow_into_a_file_tells_each_finding_and_the_end():
    with started("status", "job", "--follow") as follower:
        assert follower.stdout.readline().startswith("job   waiting")
        with suppress(ZeroDivisionError), tw.Publisher("job") as pub:
            pub.log(loss=1 / len([]))
        output, errors = follower.communicate(timeout=60)
    log, _, end = output.rpartition("job   failed")
    assert (follower.returncode, errors, "\x1b" in output) == (3, "", False)
    assert (log.count("ZeroDivisionError"), end.count("ZeroDivisionError")) == (1, 1)


def test_follow_as_json_gives_an_object_a_line():
    with started("status", "job", "--follow", "--json") as follower:
        assert json.loads(follower.stdout.readline())["status"] == "waiting"
        with tw.Publisher("job") as pub:
            pub.log(loss=0.5)
        last = [json.loads(line) for line in follower.stdout][-1]
        assert follower.wait(60) == 0
    assert (last["status"], last["progress"]["training_loss"]) == ("finished", 0.5)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_relay_serves_the_other_commands_and_stops_cleanly(cli, tmp_path, ending):
    with started("relay", "--bind", "tcp://127.0.0.1", "--dir", str(tmp_path / "kept")) as relay:
        address = re.search(r"tcp://[\d.:]+", relay.stdout.readline())[0]
        assert "has no runs yet" in cli("list", address)[1]
        assert "cannot listen" in cli("relay", "--bind", address)[2]
        with tw.Publisher("far\x1b[2J", relay=address) as pub:
            pub.log(loss=0.5)
        wait_until(lambda: "finished" in cli("list", address)[1])
        assert "loss 0.500" in cli("status", address)[1]
        assert cli("export", address, str(tmp_path / "far.csv"))[0] == 0
        relay.send_signal(ending)
        log = relay.communicate(timeout=60)[1]
    assert (relay.returncode, "far" in log, "\x1b" in log) == (0, True, False)
    assert tw.load(tmp_path / "far.csv").series("loss").tolist() == [0.5]
    assert tw.load("far\x1b[2J", dir=tmp_path / "kept").status == "finished"


@pytest.mark.parametrize("has_said_goodbye", [True, False])
def test_next_waits_for_the_relaunch_where_follow_gives_the_old_failure(cli, runs_dir, has_said_goodbye):
    old = Script().rows([0], loss=1)
    if has_said_goodbye:
        old.goodbye("ValueError: the old one").write(runs_dir / "job")
        assert cli("status", "job", "--follow")[0] == 3
    else:  # it was killed on another host, and still counts as running
        os.utime(old.write(runs_dir / "job"), (time.time() - 5,) * 2)
    with started("status", "job", "--next") as follower:
        assert "Waiting for attempt 1 of 'job'" in follower.stderr.readline()
        with tw.Publisher("job", start_step=1) as pub:
            pub.log(loss=0.5)
        output, _ = follower.communicate(timeout=60)
    assert (follower.returncode, "job   finished" in output) == (0, True)
    assert "the old one" not in output.rpartition("job   finished")[0]


def test_next_follows_a_relaunch_that_gets_a_new_name():
    for _ in range(2):
        wandb.init(project="p", name="n").finish(1)
    with started("status", "p/n", "--next") as follower:
        assert "Waiting for attempt 1 of 'p/n'" in follower.stderr.readline()
        with wandb.init(project="p", name="n") as run:
            run.log({"loss": 0.5})
        output, _ = follower.communicate(timeout=60)
    assert (follower.returncode, "p/n-3   finished" in output) == (0, True)


def test_next_with_no_name_follows_a_new_run_of_any_name(runs_dir):
    Script().rows([0], loss=1).goodbye("ValueError: the old one").write(runs_dir / "job")
    with started("status", "--next") as follower:
        assert "any other run" in follower.stderr.readline()
        with tw.Publisher("other") as pub:
            pub.log(loss=0.5)
        output, _ = follower.communicate(timeout=60)
    assert (follower.returncode, "other   finished" in output) == (0, True)


def test_follow_refuses_what_stands_for_several_runs(cli, runs_dir):
    for name in ("p/a", "q/*"):
        tw.Publisher(name).close()
    for several in ("p/*", str(runs_dir)):
        code, _, errors = cli("status", several, "--follow")
        assert (code, "stands for several runs" in errors) == (1, True)
    assert cli("status", "q/*", "--follow")[0] == 0


def test_next_follows_a_relaunch_that_has_already_begun():
    with tw.Publisher("job") as pub, started("status", "job", "--next") as follower:
        assert follower.stdout.readline().startswith("job   running")
        pub.close()
        assert follower.wait(60) == 0
