"""A long run's header and newest steps show before its past is read, and no query sees only a part."""

import json
import os
import re
import threading
from contextlib import closing, contextmanager

import pytest

import torsh_widget as tw
from torsh_widget.cli import main
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.protocol import frames
from torsh_widget.protocol.content import Goodbye
from torsh_widget.run.summary import summarise
from torsh_widget.sources import feed
from torsh_widget.sources.files.follower import LogFollower
from torsh_widget.sources.folder import present, route as folder_route
from torsh_widget.sources.folder.reader import FolderReader
from torsh_widget.sources.relay import fetch_plan, questions
from torsh_widget.sources.sink import Sink
from torsh_widget.sources.workers import peer

from ..relays import serving_relay
from ..streams import EPOCH
from ..ui.test_dashboard import draw
from ..waiting import wait_until
from .slow_jobs import SlowJob

STEPS = 6000


@pytest.fixture(scope="module", params=[1, 2], ids="format {}".format)
def ended_jobs(request):
    ranks = [SlowJob(rank, rank=rank, world=2, first_step=1, version=request.param) for rank in range(2)]
    for rank in ranks:
        rank.plan.total_steps = STEPS
        rank.train(STEPS).add(goodbye=Goodbye(rank.now))
    return ranks


@pytest.fixture
def jobs(ended_jobs, runs_dir):
    for rank in ended_jobs:
        os.utime(rank.write(runs_dir / "job", has_ended=False), (EPOCH, EPOCH))
    return ended_jobs


@contextmanager
def past_held_back(monkeypatch):
    """A folder's past is not read until the event is set."""
    may_read, read = threading.Event(), FolderReader.read_journals
    monkeypatch.setattr(folder_route, "_LONG_BACKLOG", 1000)
    monkeypatch.setattr(FolderReader, "read_journals", lambda *args: may_read.wait(0.01) and read(*args))
    yield may_read
    may_read.set()


def header_of(run):
    summary = summarise(run._state, with_findings=False)
    return summary.condition, summary.position, summary.percent, summary.figures


def assert_shows_the_present(run, whole):
    assert run._state.is_loading
    assert header_of(run) == header_of(whole)
    assert "Loading the history" in repr(run)
    parts = draw(Dashboard(run._state))
    assert 0 <= parts["header"]["loaded"] < 1
    assert "No sign of" not in str(parts["header"]["notices"])
    assert ", best" not in str(parts["comparison"])
    assert parts["memory"]["empty"]
    assert min(parts["strip"]["x"]) > STEPS / 3
    steps = [curve["step"] for curve in parts["loss"]["data"]["curves"]]
    assert min(min(curve) for curve in steps) > STEPS / 3  # no line crosses the steps that are not in
    assert max(max(curve) for curve in steps) == STEPS


def test_a_folder_shows_its_present_and_a_query_waits_for_the_rest(jobs, monkeypatch):
    monkeypatch.setenv("TORSH_WIDGET_CACHE_MB", "0")
    whole = tw.load("job")
    with past_held_back(monkeypatch) as may_read, tw.attach("job") as run:
        assert run.status == "finished"
        assert_shows_the_present(run, whole)
        assert not run.wait(0)
        answers = []
        asking = threading.Thread(target=lambda: answers.append(run.series("loss", rank=1)))
        asking.start()
        may_read.set()
        asking.join()
        assert answers[0].to_dict() == jobs[1].losses
        assert (run.findings, run.progress.node_statistics.keys()) == (
            whole.findings,
            whole.progress.node_statistics.keys(),
        )
        assert draw(Dashboard(run._state))["header"]["loaded"] is None


def test_new_steps_show_while_the_past_is_read_and_count_once(runs_dir, monkeypatch):
    job = SlowJob(0, version=2).train(STEPS)
    path, written = job.write(runs_dir / "job", has_ended=False), len(job.stored)
    with past_held_back(monkeypatch) as may_read, tw.attach("job") as run:
        with path.open("ab") as file:
            file.write(b"".join(job.train(7).stored[written:]))
        wait_until(lambda: f"step {STEPS + 7:,}" in repr(run))
        assert (run.status, run._state.is_loading) == ("running", True)
        may_read.set()
        assert run.series("loss").to_dict() == job.losses
        assert run.status == "running"


def test_a_run_that_was_closed_while_it_loaded_still_answers_in_whole(jobs, monkeypatch):
    monkeypatch.setenv("TORSH_WIDGET_CACHE_MB", "0")
    with past_held_back(monkeypatch):
        tw.attach("job").close()
        (run := tw.attach("job")).close()
    assert run.series("loss", rank=0).to_dict() == jobs[0].losses
    assert (run.status, run._state.losses()) == ("finished", [])


def test_a_report_that_is_saved_while_a_run_loads_has_all_of_it(jobs, monkeypatch, tmp_path):
    with past_held_back(monkeypatch) as may_read, closing(tw.Monitor("job")) as monitor:
        assert monitor.run._state.is_loading
        threading.Timer(0, may_read.set).start()
        monitor.save_html(tmp_path / "report.html")
        assert not monitor.run._state.is_loading


@contextmanager
def only_the_ends(monkeypatch):
    """A relay is not asked for the middle of a journal until the event is set."""
    may_read, wanted = threading.Event(), fetch_plan.FetchPlan.wanted

    def held_back(plan, budget):
        plan._is_brief = not may_read.is_set()
        return wanted(plan, budget)

    monkeypatch.setattr(fetch_plan.FetchPlan, "wanted", held_back)
    monkeypatch.setattr(fetch_plan, "_LONG_BACKLOG", 1000)
    monkeypatch.setattr(fetch_plan, "_LONGEST_TAIL", 16 << 10)
    yield may_read


@pytest.mark.slow
def test_a_relay_shows_the_present_and_says_if_the_rest_stops_coming(jobs, runs_dir, monkeypatch):
    whole = tw.load("job")
    monkeypatch.setattr(feed, "_STUCK_AFTER", 0.5)
    with (
        only_the_ends(monkeypatch) as may_read,
        serving_relay("tcp://127.0.0.1", runs_dir) as relay,
        tw.attach(f"{relay.address}/job") as run,
    ):
        wait_until(lambda: header_of(run) == header_of(whole))
        assert_shows_the_present(run, whole)
        with pytest.warns(tw.TorshWidgetWarning, match=r"Only \d+% of the history of 'job' is in"):
            assert len(run.series("loss")) < STEPS
        may_read.set()
        assert run.wait(60)
        assert run.series("loss", rank=0).to_dict() == jobs[0].losses


@pytest.mark.slow
def test_a_worker_is_asked_for_its_newest_frames_first(monkeypatch):
    monkeypatch.setattr(peer, "LONG_BACKLOG", 100)
    monkeypatch.setattr("torsh_widget.sources.workers.route.LONG_BACKLOG", 100)
    monkeypatch.setattr(peer, "_FIRST_FRAMES", 5)
    monkeypatch.setattr(peer, "_NEWEST_FRAMES", 20)
    may_ask, should_ask = threading.Event(), peer.Peer.should_ask

    def held_back(self, gap, has_ended, now):
        is_past = 0 < gap[0] < self.count - 50
        return should_ask(self, gap, has_ended, now) and (may_ask.is_set() or not is_past)

    monkeypatch.setattr(peer.Peer, "should_ask", held_back)
    with tw.Publisher("job", total_steps=2000) as pub:
        for step in range(1000):
            pub.log(loss=float(step), step=step)
            pub.flush()
        with tw.attach(pub.address) as run:
            wait_until(lambda: "step 1,000 / 2,000" in repr(run) and "Loading the history" in repr(run))
            may_ask.set()
            assert list(run.series("loss")) == list(range(1000))


@pytest.mark.slow
def test_a_relays_journal_that_was_written_anew_in_other_bytes_loses_no_frame(runs_dir):
    """As when a relay has lost a journal's end, and got it again before the viewer next looks."""
    job = SlowJob(0).train(100)
    path = job.write(runs_dir / "job", has_ended=False)
    with serving_relay("tcp://127.0.0.1", runs_dir) as relay, tw.attach(f"{relay.address}/job") as run:
        wait_until(lambda: len(run.series("loss")) == 100)
        compact = SlowJob(0, version=2).train(1000)
        assert compact.write(runs_dir / "new", has_ended=False).stat().st_size > path.stat().st_size
        (runs_dir / "new" / path.name).replace(path)
        wait_until(lambda: run.series("loss").to_dict() == compact.losses)
        assert run._state.losses() == []


def test_a_newer_format_deep_in_a_long_journal_is_raised_by_a_query(runs_dir, monkeypatch):
    job = SlowJob(0).train(3000)
    job.stored[3000] = frames.encode_payload(job.journal.stream, 3000, b"?", frames.NO_STEPS, 3)
    job.write(runs_dir / "job")
    with past_held_back(monkeypatch) as may_read, tw.attach("job") as run:
        may_read.set()
        for _ in range(2):
            with pytest.raises(tw.FormatError, match="Upgrade"):
                run.history()


@pytest.fixture
def long_log(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_route, "_FIRST_SLICE", 0.0)
    monkeypatch.setattr(folder_route, "_SLICE", 0.0)
    (path := tmp_path / "log.csv").write_text(
        "step,loss\n" + "".join(f"{n},{n / 8}\n" for n in range(200_000))
    )
    os.utime(path, (1e9, 1e9))
    return path


def test_a_long_log_claims_no_position_until_it_is_read(long_log, monkeypatch):
    may_read, follow = threading.Event(), LogFollower.follow

    def only_once(follower, should_stop):
        if follower._log is None or may_read.wait(0.01):
            follow(follower, should_stop)

    monkeypatch.setattr(LogFollower, "follow", only_once)
    with tw.attach(long_log) as run:
        assert re.fullmatch(r"<Run '.*log\.csv': loading\. Reading the log: \d+%>", repr(run))
        may_read.set()
        assert (run.status, len(run.series("loss"))) == ("finished", 200_000)


@pytest.mark.slow
def test_a_fault_late_in_a_long_log_is_raised_by_a_query(long_log):
    with long_log.open("a") as file:
        file.write("1" * (17 << 20) + "\n")
    os.utime(long_log, (1e9, 1e9))
    with tw.attach(long_log) as run, pytest.raises(tw.FormatError, match="characters"):
        run.history()


def test_a_value_from_the_start_is_not_shown_as_the_newest(runs_dir, monkeypatch):
    job = SlowJob(0, version=2)
    for value in (9.9, 0.2):
        job.add((job.step, job.step), blocks=[job.block(("val_loss",), [job.step], values=[value])])
        job.train(3000)
    job.write(runs_dir / "job")
    with past_held_back(monkeypatch) as may_read, tw.attach("job") as run:
        assert {"loss", "val loss"} & header_of(run)[-1].keys() == {"loss"}
        assert "val" not in str(draw(Dashboard(run._state))["comparison"]).replace("val_loss", "")
        may_read.set()
        assert run.wait(60)
        assert header_of(run)[-1]["val loss"] == "0.200"


@pytest.mark.parametrize("ending", ["heartbeats", "test metrics"])
def test_a_tail_with_no_loss_claims_no_position(ending, runs_dir, monkeypatch):
    monkeypatch.setattr(present, "_LONGEST_TAIL", 1000)
    job = SlowJob(0).train(1000)
    for _ in range(300):
        rows = {"blocks": [job.block(("test_score",), [job.step])]} if ending == "test metrics" else {}
        job.add((job.step, job.step) if rows else frames.NO_STEPS, pulse=job.heartbeat(), **rows)
    job.write(runs_dir / "job")
    with past_held_back(monkeypatch) as may_read, tw.attach("job") as run:
        assert repr(run) == "<Run 'job': loading. Loading the history: 0%>"
        assert draw(Dashboard(run._state))["phases"]["empty"][0] == "This shows once the history is in."
        threading.Timer(0, may_read.set).start()
        assert run.status == "finished"


def test_a_folder_that_goes_while_it_loads_keeps_its_status_and_warns(jobs, runs_dir, monkeypatch):
    with past_held_back(monkeypatch) as may_read, tw.attach("job") as run:
        (runs_dir / "job").rename(runs_dir / "moved")
        may_read.set()
        with pytest.warns(tw.TorshWidgetWarning, match=r"Only \d+% of the history"):
            assert run.series("loss").index[-1] == STEPS
        assert run.status == "finished"
        assert "no more is arriving" in repr(run)


def test_following_as_json_waits_for_the_history_and_holds_nothing_up(jobs, monkeypatch, capsys):
    monkeypatch.setattr(folder_route, "_LONG_BACKLOG", 1000)
    monkeypatch.setattr(folder_route, "_SLICE", 0.0)
    assert main(["status", "job", "--follow", "--json"]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[0])["steps"] == STEPS


@pytest.mark.slow
def test_a_relay_gives_no_status_until_the_ends_of_all_journals_are_in(runs_dir, monkeypatch):
    failed = SlowJob(0).train(3000)
    failed.add(goodbye=Goodbye(failed.now, "ValueError: boom"))
    failed.write(runs_dir / "job", has_ended=False)
    SlowJob(1, rank=1, world=2).train(2).write(runs_dir / "job")
    monkeypatch.setattr(fetch_plan, "_LONG_BACKLOG", 1000)
    monkeypatch.setattr(questions, "_FIRST_BYTES", 2000)
    monkeypatch.setattr(feed, "_FIRST_CONTACT", 0.0)
    with serving_relay("tcp://127.0.0.1", runs_dir) as relay, tw.attach(f"{relay.address}/job") as run:
        assert wait_until(lambda: (status := run.status) != "waiting" and status) == "failed"


@pytest.mark.slow
def test_a_worker_that_goes_before_its_past_is_in_leaves_a_warning(monkeypatch):
    monkeypatch.setattr(peer, "LONG_BACKLOG", 100)
    monkeypatch.setattr("torsh_widget.sources.workers.route.LONG_BACKLOG", 100)
    monkeypatch.setattr(peer, "_FIRST_FRAMES", 5)
    should_ask = peer.Peer.should_ask
    monkeypatch.setattr(
        peer.Peer, "should_ask", lambda me, gap, *more: should_ask(me, gap, *more) and not 0 < gap[0] < 500
    )
    with tw.Publisher("job") as pub:
        for step in range(1000):
            pub.log(loss=1.0, step=step)
            pub.flush()
        run = tw.attach(pub.address)
    with run:
        wait_until(lambda: "no more is arriving" in repr(run))
        with pytest.warns(tw.TorshWidgetWarning, match=r"Only \d+% of the history"):
            assert len(run.series("loss")) < 1000


def test_a_thread_that_holds_a_loading_run_does_not_wait_for_it(jobs, monkeypatch):
    with past_held_back(monkeypatch), tw.attach("job") as run, run._state.held():
        assert "loss" in run.metrics


def test_a_load_ends_though_every_journal_has_news_at_every_look(runs_dir):
    ranks = [SlowJob(rank, rank=rank, world=3).train(50) for rank in range(3)]
    reader = FolderReader(Sink("job"), lambda: runs_dir / "job")
    for _ in range(20):
        for rank in ranks:
            rank.train(1).write(runs_dir / "job", has_ended=False)
        reader.find_journals()
        if is_whole := reader.read_journals(None, lambda: True):
            break
    assert is_whole
    assert reader.sink.report.frames_taken == sum(len(rank.frames) for rank in ranks)
