"""Attaching by name: the folder, and the sockets that it tells of."""

import gc
import json
import os
import resource
import shutil
import subprocess
import sys
import threading
import time

import psutil
import pytest

import torsh_widget as tw
from torsh_widget.history.whole import WholeHistory

from ..streams import Script
from ..waiting import wait_until
from .network import Worker, has_steps, unused_address


def edit_endpoint(folder, rank=0, **changes):
    (path,) = folder.glob(f"*rank{rank}of*.endpoint")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_before_during_and_after_the_job_all_see_the_same(runs_dir):
    with tw.attach("job") as before:
        assert (before.status, before.route, before.wait(0.05)) == ("waiting", None, False)
        assert f"Waiting for a run named 'job' in {runs_dir}" in repr(before)
        assert before.history().empty
        with Worker() as worker:
            worker.log(0, 500)
            with tw.attach("job") as during:
                assert has_steps(during, 500)
                wait_until(lambda: before.route == during.route == "zeromq")
                worker.log(500, 900)
                worker.finish()
                assert during.wait(60)
        assert before.wait(60)
    with tw.attach("job") as after:
        assert after.wait(0)
    for run in (before, during, after):
        assert has_steps(run, 900)
        assert run.history().equals(tw.load("job").history())


@pytest.mark.slow
def test_a_new_process_gets_everything_again():
    viewer = "import torsh_widget as tw; run = tw.attach(); print(run.name, list(run.series('loss')))"
    with tw.Publisher("job") as pub:
        for logged in ([0.5], [0.5, 0.25]):
            pub.log(loss=logged[-1])
            pub.flush()
            done = subprocess.run([sys.executable, "-c", viewer], capture_output=True, text=True)
            assert (done.returncode, done.stdout, done.stderr) == (0, f"job {logged}\n", "")


@pytest.mark.slow
@pytest.mark.parametrize("obstacle", ["another host", "closed port", "damaged endpoint", "another key"])
def test_the_journal_is_followed_where_the_socket_is_out_of_reach(runs_dir, obstacle):
    with Worker(key="theirs" if obstacle == "another key" else None) as worker, unused_address() as dead:
        changes = {
            "another host": {"host": "elsewhere", "machine": "other"},
            "closed port": {"address": dead},
            "damaged endpoint": {"address": "tcp://"},
        }
        edit_endpoint(runs_dir / "job", **changes.get(obstacle, {}))
        with tw.attach("job") as run:
            worker.log(0, 50)
            wait_until(lambda: has_steps(run, 50))
            assert (run.route, run.status) == ("journal", "running")
            assert "via journal" in repr(run)
            worker.finish()
            assert run.wait(60)


def test_each_rank_takes_the_route_that_reaches_it(runs_dir):
    with tw.Publisher("job", rank=0, world_size=2), tw.Publisher("job", rank=1, world_size=2):
        edit_endpoint(runs_dir / "job", rank=1, host="elsewhere")
        with tw.attach("job") as run:
            wait_until(lambda: run.route == "zeromq and journal")


def test_ranks_beyond_the_share_of_descriptors_come_by_journal(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (16, 16))
    pubs = [tw.Publisher("job", rank=rank, world_size=3) for rank in range(3)]
    with tw.attach("job") as run:
        wait_until(lambda: run.route == "zeromq and journal")
        for pub in pubs:
            pub.log(samples=1, loss=1.0)
            pub.close()
        assert run.wait(60)
        assert list(run.series("samples")) == [3]


def test_a_worker_that_cannot_write_its_journal_is_followed_by_socket(runs_dir):
    with Worker() as worker:
        (journal,) = (runs_dir / "job").glob("*.journal")
        journal.rename(runs_dir / "moved")  # the worker writes on where the viewer does not look
        journal.touch()
        worker.log(0, 20)
        with tw.attach("job") as run:
            wait_until(lambda: has_steps(run, 20))


def test_a_key_that_the_user_gave_must_work():
    with tw.Publisher("job", key="right"), pytest.raises(tw.KeyRefusedError):
        tw.attach("job", key="wrong").wait(60)


def test_a_failed_job_carries_its_exception():
    with tw.attach("job") as run:
        with pytest.raises(ZeroDivisionError), tw.Publisher("job") as pub:
            pub.log(loss=1 / 0)
        assert run.wait(60)
        assert (run.status, run.error) == ("failed", "ZeroDivisionError: division by zero")


@pytest.mark.slow
def test_a_killed_job_is_lost_and_keeps_its_data():
    with Worker() as worker, tw.attach("job") as run:
        worker.log(0, 30)
        worker.process.kill()
        assert run.wait(60)
        assert run.status == tw.load("job").status == "lost"
        assert has_steps(run, 30)


@pytest.mark.slow
def test_a_frozen_job_is_lost_but_not_over_and_can_come_back():
    with Worker() as worker, tw.attach("job") as run:
        run.thresholds = tw.Thresholds(lost_seconds=0.5)
        psutil.Process(worker.process.pid).suspend()
        wait_until(lambda: run.status == "lost")
        assert not run.wait(0.3)
        psutil.Process(worker.process.pid).resume()
        worker.log(0, 5)
        wait_until(lambda: run.status == "running" and has_steps(run, 5))


@pytest.mark.slow
def test_a_job_that_beats_but_takes_no_step_is_stalled():
    with Worker() as worker, tw.attach("job") as run:
        run.thresholds = tw.Thresholds(hang_seconds=0.3)
        worker.log(0, 50)
        wait_until(lambda: run.status == "stalled")
        assert not run.wait(0)


@pytest.mark.slow
def test_an_old_journal_with_no_goodbye_is_lost(runs_dir):
    os.utime(Script().rows([0], loss=1.0).write(runs_dir / "job"), (0, 0))
    with tw.attach("job") as run:
        assert run.wait(60)
        assert run.status == "lost"


def test_a_file_server_whose_clock_is_behind_does_not_end_a_live_job(runs_dir):
    script, done = Script(), threading.Event()
    path = script.write(runs_dir / "job")
    os.utime(path, (0, 0))

    def beat():
        while not done.wait(0.1):
            with path.open("ab") as file:
                file.write(script.pulse().frames[-1])
            os.utime(path, (0, 0))

    writer = threading.Thread(target=beat)
    writer.start()
    try:
        with tw.attach("job") as run:
            assert (run.status, run.wait(0)) == ("running", False)
    finally:
        done.set()
        writer.join()


def test_wait_sees_a_restart_that_came_just_before_it():
    tw.Publisher("job").close()
    with tw.attach("job") as run:
        assert run.wait(60)
        with tw.Publisher("job") as pub:
            assert not run.wait(0)
            pub.log(loss=1.0)
        assert run.wait(float("inf"))
        assert list(run.series("loss")) == [1.0]


@pytest.mark.slow
def test_a_callback_may_wait_for_its_run_and_close_it():
    with tw.attach("job") as run, tw.Publisher("job") as pub:
        answers = []
        run.on_finding(lambda finding: answers.append((finding.kind, run.wait(), run.close())))
        pub.log(loss=float("nan"))
        assert wait_until(lambda: answers) == [("non_finite", False, None)]


def test_close_ends_a_wait_in_another_thread():
    run, answers = tw.attach("job"), []
    waiter = threading.Thread(target=lambda: answers.append(run.wait()))
    waiter.start()
    run.close()
    waiter.join()
    assert answers == [False]


@pytest.mark.parametrize("timeout", ["soon", float("nan"), [1]])
def test_a_bad_timeout_is_named(timeout):
    with tw.attach("job") as run, pytest.raises(tw.TorshWidgetError, match="timeout must be"):
        run.wait(timeout)


@pytest.mark.slow
def test_a_deleted_run_gives_way_to_a_new_one_though_its_worker_goes_on(runs_dir):
    with Worker(config={"old": True}) as old, tw.attach("job") as run:
        old.log(0, 100)
        wait_until(lambda: has_steps(run, 100))
        shutil.rmtree(runs_dir / "job")
        assert not run.wait(0)
        assert has_steps(run, 100)
        with tw.Publisher("job") as pub:
            pub.log(score=1.0, step=200)
            wait_until(lambda: run.metrics == ["score"])
            old.log(100, 110)
        assert run.wait(60)
        assert (run.metrics, run.config, run.status) == (["score"], {}, "finished")


def test_an_error_in_the_thread_is_raised_by_wait_and_shown(monkeypatch):
    with tw.attach("job") as run:
        monkeypatch.setattr(WholeHistory, "add_batch", lambda *_: 1 / 0)
        tw.Publisher("job").close()
        with pytest.raises(tw.TorshWidgetError, match="ZeroDivisionError"):
            run.wait(60)
        assert "ZeroDivisionError" in repr(run)


def resources():
    gc.collect()
    return psutil.Process().num_threads(), psutil.Process().num_fds()


def wait_for_release(before):
    wait_until(
        lambda: all(now <= then for now, then in zip(resources(), before, strict=True)), what=resources
    )


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["close", "collect", "refuse"])
def test_attaching_again_and_again_leaks_nothing(ending):
    with Worker() as worker:
        attach, before, closed = tw.attach, resources(), []
        for target in ["job", worker.address, "absent"] * (1 if ending == "refuse" else 7):
            if ending == "collect":
                attach(target)
            elif ending == "close":
                closed.append(attach(target))
                closed[-1].close()
                closed[-1].close()
            elif target != "absent":
                with pytest.raises(tw.KeyRefusedError):
                    attach(target, key="wrong").wait(60)
        wait_for_release(before)


@pytest.mark.slow
def test_a_finished_run_holds_no_socket_and_seldom_wakes(monkeypatch):
    with Worker() as worker:
        threads, files = resources()
        with tw.attach("job") as run:
            worker.finish()
            assert run.wait(60)
            wait_for_release((threads + 1, files + 2))  # the feed and its wake-up pair
            rounds = []
            monkeypatch.setattr(run._feed, "_after_round", lambda: rounds.append(time.monotonic()))
            wait_until(lambda: len(rounds) >= 2)
            assert rounds[1] - rounds[0] >= 0.9
