"""tag, rename and delete."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import msgspec
import pytest

import torsh_widget as tw
from torsh_widget.protocol.claims import Claim, claim_attempt
from torsh_widget.protocol.endpoint import Endpoint
from torsh_widget.run import housekeeping

from ..relays import serving_relay
from ..waiting import wait_until


def train(name, loss=1.0):
    with tw.Publisher(name) as pub:
        pub.log(loss=loss)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def typing(monkeypatch, answer):
    ours, theirs = pty.openpty()
    with os.fdopen(theirs) as terminal:
        monkeypatch.setattr(sys, "stdin", terminal)
        os.write(ours, answer)
        yield
    os.close(ours)


def assert_is_refused(cli, name, cause):
    for command in (("delete", name, "--yes"), ("rename", name, "other")):
        code, _, error = cli(*command)
        assert (code, cause in error) == (1, True), error
    assert tw.runs()["name"].tolist() == [name]


def test_tags_are_added_removed_and_shown(cli):
    with tw.Publisher("a") as pub:
        pub.log(loss=1.0)
        pub.flush()
        assert cli("tag", "a") == (0, "a: no tags\n", "")
        assert cli("tag", "a", "x", "y z", "--note", "one\n\x1b[2J")[1] == "a: x, y z\n  one\n  \\x1b[2J\n"
    assert cli("tag", "a", "--remove", "x")[1].startswith("a: y z\n  one")
    assert "tags y z\nnote one" in cli("status", "a")[1]
    assert json.loads(cli("status", "a", "--json")[1])["tags"] == ["y z"]
    assert cli("tag", "a", "y z", "--remove", "--note", "")[1] == "a: no tags\n"
    assert cli("tag", "a", "--", "-1x")[1] == "a: -1x\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["b", "x"], "no run named 'b'"),
        (["a", "x", "--remove"], "no tag 'x'"),
        (["a", "--remove"], "needs the tags"),
        (["a", "x", ""], "printable"),
        (["a", "x", "--note", "\udcff"], "not valid text"),
    ],
)
def test_a_bad_tag_changes_nothing(cli, arguments, cause):
    train("a")
    code, _, error = cli("tag", *arguments)
    assert (code, cause in error, tw.load("a").tags) == (1, True, [])


def test_a_relays_run_is_tagged_but_not_deleted_from_afar(cli, runs_dir):
    train("a")
    with serving_relay("tcp://127.0.0.1:*", runs_dir) as relay:
        assert cli("tag", f"{relay.address}/a", "x")[1] == "a: x\n"
        assert "relay's host" in cli("delete", f"{relay.address}/a", "--yes")[2]
    assert tw.load("a").tags == ["x"]


def test_after_a_rename_the_new_name_goes_on_and_the_old_one_starts_afresh(cli):
    train("old", 1.0)
    cli("tag", "old", "x")
    assert cli("rename", "old", "../sweep/new") == (0, "Renamed 'old' to '../sweep/new'.\n", "")
    with tw.Publisher("../sweep/new", start_step=1) as pub:
        pub.log(loss=2.0)
    train("old", 3.0)
    new, old = tw.load("../sweep/new"), tw.load("old")
    assert (new.name, new.tags, new.series("loss").tolist()) == ("../sweep/new", ["x"], [1.0, 2.0])
    assert (old.tags, old.series("loss").tolist(), len(old.attempts)) == ([], [3.0], 1)


@pytest.mark.parametrize(
    "new", ["a", "b", "empty", "file", "dangling", "x" * 201, "tcp://127.0.0.1:1", "\udcff"]
)
def test_a_rename_takes_no_name_that_is_in_use_or_would_not_open(cli, runs_dir, new):
    train("a")
    train("b")
    (runs_dir / "empty").mkdir()
    (runs_dir / "file").write_text("mine")
    (runs_dir / "dangling").symlink_to("nowhere")
    before = files(runs_dir)
    code, _, error = cli("rename", "a", new)
    assert (code, "already exists" in error or "new name" in error, files(runs_dir)) == (1, True, before)


def test_delete_takes_only_the_runs_own_files(cli, runs_dir, tmp_path):
    for name in ("sweep", "sweep/a", "sweep2", "gone"):
        train(name)
    cli("tag", "gone", "x")
    (runs_dir / "sweep2").rename(runs_dir / "sweep" / "nested")
    (runs_dir / "sweep" / "model.pt").write_text("weights")
    (outside := tmp_path / "outside").write_text("mine")
    (runs_dir / "sweep" / "attempt7.claim").symlink_to(outside)
    code, output, _ = cli("delete", "sweep", "gone", "sweep", "--yes")
    assert (code, output.count("Deleted"), "model.pt, nested" in output) == (0, 2, True)
    assert sorted(os.listdir(runs_dir)) == ["sweep", "sweep%2Fa"]
    assert (tw.runs()["name"].tolist(), outside.read_text()) == (["sweep/a"], "mine")
    assert tw.load(runs_dir / "sweep" / "nested").status == "finished"


def test_the_cache_goes_with_the_run(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("torsh_widget.sources.journal_cache.SMALLEST_CACHED", 1)
    for name in "abc":
        train(name)
        tw.load(name)
    assert len(list((tmp_path / "cache").glob("*/index"))) == 3
    cli("delete", "a", "--yes")
    cli("rename", "b", "d")
    assert len(list((tmp_path / "cache").glob("*/index"))) == 1


def test_a_deleted_runs_rows_leave_the_cache(cli, tmp_path):
    for name in ("doomed", "spared"):
        train(name)
    assert len(tw.runs()) == len(tw.compare("*")) == 2
    cli("delete", "doomed", "--yes")
    cached = [(b"doomed" in data, b"spared" in data) for data in files(tmp_path / "cache").values()]
    assert cached == [(False, True)] * 2


@pytest.mark.parametrize("name", ["swee", "sweep*", "sweep/", ".", "..", "../elsewhere/far", "link", "PATH"])
def test_only_exact_names_in_the_folder_are_taken(cli, runs_dir, tmp_path, name):
    train("sweep")
    with tw.Publisher("far", dir=tmp_path / "elsewhere") as pub:
        pub.log(loss=1.0)
    (runs_dir / "link").symlink_to(far := tmp_path / "elsewhere" / "far")
    name, before = name.replace("PATH", str(far)), files(runs_dir) | files(far)
    assert cli("delete", "sweep", name, "--yes")[0] == cli("rename", name, "other")[0] == 1
    assert files(runs_dir) | files(far) == before


@pytest.mark.parametrize(
    ("answer", "is_deleted"), [(b"y\n", True), (b"\n", False), (b"yy\n", False), (b"\x04", False)]
)
def test_delete_says_what_and_asks(cli, runs_dir, monkeypatch, answer, is_deleted):
    train("a")
    train("a")
    size = f"{sum(map(len, files(runs_dir).values())) / 1000:#.3g} kB".replace(". ", " ")
    with typing(monkeypatch, answer):
        code, _, question = cli("delete", "a")
    assert f"a   finished, 2 attempts, {size}\nDelete 1 run ({size})?" in question
    assert (code, tw.runs().empty) == (0 if is_deleted else 1, is_deleted)


def test_with_no_terminal_nothing_is_deleted(cli):
    train("a")
    code, _, error = cli("delete", "a")
    assert (code, "--yes" in error, len(tw.runs())) == (1, True, 1)


def test_a_job_that_starts_during_the_question_is_spared(runs_dir):
    train("a")
    (run,) = housekeeping.ended_runs(["a"], runs_dir, "delete")
    with tw.Publisher("a"), pytest.raises(tw.TorshWidgetError, match="meanwhile"):
        housekeeping.delete(run)
    assert len(tw.load("a").attempts) == 2


def test_an_earlier_attempt_that_still_runs_counts(cli):
    with tw.Publisher("a") as pub:
        pub.log(loss=1.0)
        pub.flush()
        code = "import torsh_widget as tw; tw.Publisher('a').close()"
        subprocess.run([sys.executable, "-W", "ignore", "-c", code], check=True, capture_output=True)
        assert_is_refused(cli, "a", f"process {os.getpid()}")


def test_a_silent_process_is_live_until_it_is_gone(cli, runs_dir):
    code = "import torsh_widget as tw; pub = tw.Publisher('a'); pub.flush(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            job.send_signal(signal.SIGSTOP)
            os.waitpid(job.pid, os.WUNTRACED)
            os.utime(next(runs_dir.glob("a/*.journal")), (1e9, 1e9))
            assert tw.load("a").status == "lost"
            assert_is_refused(cli, "a", f"process {job.pid}")
        finally:
            job.kill()
    assert (cli("delete", "a", "--yes")[0], os.listdir(runs_dir)) == (0, [])


def test_a_job_that_is_starting_counts(cli, runs_dir):
    train("a")
    far = msgspec.structs.replace(Endpoint.of_this_process(""), machine="another")
    claim_attempt(runs_dir / "a", Claim(0, 1, far))
    os.utime(runs_dir / "a" / "attempt1.claim", (time.time() + 600,) * 2)
    assert_is_refused(cli, "a", "is starting")


def test_a_far_worker_is_live_while_its_journal_changes_whatever_the_clock(cli, runs_dir, monkeypatch):
    (runs_dir / "a").mkdir(parents=True)
    (journal := runs_dir / "a" / f"attempt0-rank0of1-{0:016x}.journal").touch()
    has_ended = threading.Event()

    def write():
        while not has_ended.wait(0.01):
            os.utime(journal, (time.time() - 3600,) * 2)

    (writer := threading.Thread(target=write)).start()
    try:
        wait_until(lambda: time.time() - journal.stat().st_mtime > 60)
        assert_is_refused(cli, "a", "another host")
    finally:
        has_ended.set()
        writer.join()
    monkeypatch.setattr(housekeeping, "_WATCH_SECONDS", 0.2)
    assert cli("delete", "a", "--yes")[0] == 0
