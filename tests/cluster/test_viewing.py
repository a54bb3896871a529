"""What a viewer gets from a relay, and where the relay keeps it."""

import os
import shutil
import sys
from contextlib import ExitStack, suppress

import pytest

import torsh_widget as tw
from torsh_widget.relay import Relay
from torsh_widget.run import catalogue, opening

from ..live.network import Proxy, port_of, unused_address
from ..relays import serving_relay
from ..streams import Script
from ..waiting import wait_until
from .cluster import ended, logged, losses, shows, train

pytestmark = pytest.mark.slow


def test_the_bare_address_is_the_newest_run_and_stays_with_it(relay):
    with tw.attach(relay.address) as run:
        wait_until(lambda: "Waiting for a first run on the relay" in repr(run))
        train("older", stop=3)
        assert run.wait(60)
        train("newer", stop=5)
        assert run.wait(0)
        assert (run.name, losses(run)) == ("older", logged(0, 3))
    assert losses(ended(relay.address)) == logged(0, 5)


@pytest.mark.parametrize("name", ["../../out", "/etc/x", "..", "a b/%2F?#\0\n ", "é" * 300])
def test_any_name_is_found_and_stays_inside_the_folder(relay, tmp_path, name):
    with tw.attach(f"{relay.address}/{name}") as run:
        wait_until(lambda: "Waiting for a run named" in repr(run))
        train(name, node_id="../../../node")
        assert run.wait(60)
    assert (run.name, losses(run)) == (name, logged(0, 10))
    (journal,) = [path for path in tmp_path.rglob("*.journal") if path.parents[1] != tmp_path / "runs"]
    assert journal.parents[1] == relay.root
    assert tw.runs(relay.address).folder.tolist() == [f"{relay.address}/{name}"]


def test_runs_lists_a_relay_as_it_lists_a_folder(relay):
    train("long", stop=60_000, total_steps=70_000)
    with suppress(ZeroDivisionError), tw.Publisher("broken", rank=1, world_size=2) as pub:
        pub.log(loss=1.0)
        raise ZeroDivisionError
    listed = tw.runs(relay.address)
    assert listed[["name", "status", "steps"]].to_numpy().tolist() == [
        ["broken", "failed", 1],
        ["long", "finished", 60_000],
    ]
    assert listed.drop(columns="folder").equals(tw.runs(relay.root).drop(columns="folder"))
    with tw.attach(f"{relay.address}/broken") as run:
        assert list(catalogue.runs_beside([run._state], relay.root)) == ["broken", "long"]


def test_a_long_history_shows_the_present_first_and_then_its_progress(relay):
    script = Script(total_steps=300_000)
    for first in range(0, 200_000, 100):
        script.rows(range(first, first + 100), loss=[step / 7 for step in range(first, first + 100)])
    script.goodbye().write(relay.root / "job")
    with Proxy(port_of(relay.address), 700_000, "127.0.0.1") as link, tw.attach(f"{link.address}/job") as run:
        wait_until(lambda: link.budget <= 0 and "Loading the history" in repr(run))
        assert (run.name, run.status, run.wait(0)) == ("job", "finished", False)
        assert "step 200,000 / 300,000" in repr(run)
        with pytest.warns(tw.TorshWidgetWarning, match="no more is arriving"):
            assert 0 < len(run.series("loss")) < 50_000
        assert "Missing" not in repr(run)
        link.mend()
        assert run.wait(60)
        assert "Loading" not in repr(run)
    assert run.history().equals(tw.load(relay.root / "job").history())


def test_workers_that_share_the_relays_folder_are_not_written_twice(relay):
    with tw.attach(f"{relay.address}/job") as run:
        train(stop=3000, dir=relay.root)
        train(first=2000, stop=2500, mark=1, dir=relay.root)
        assert run.wait(60)
    assert losses(run) == logged(0, 2000) | logged(2000, 2500, mark=1)
    assert (
        sorted(path.suffix for path in (relay.root / "job").glob("*-rank*"))
        == [".endpoint"] * 2 + [".journal"] * 2
    )
    assert run.history(superseded=True).equals(tw.load(relay.root / "job").history(superseded=True))


def test_a_relay_serves_a_job_that_only_writes_to_its_folder(relay, monkeypatch):
    monkeypatch.delenv("TORSH_WIDGET_RELAY")
    with tw.Publisher("job", dir=relay.root) as pub, tw.attach(relay.address) as run:
        for step in range(3):
            pub.log(loss=step / 7)
            pub.flush()
            shows(run, logged(0, step + 1))
        assert run.status == "running"


def test_ranks_whose_own_folders_count_differently_are_one_attempt(relay, tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.delenv("TORSH_WIDGET_RELAY")
        train(dir=tmp_path / "used", mark=9)
    with ExitStack() as stack:
        for rank, folder in enumerate(["new", "used"]):
            pub = stack.enter_context(tw.Publisher("job", dir=tmp_path / folder, rank=rank, world_size=2))
            pub.log(loss=0.0)
    rows = ended(relay.address).history(superseded=True)
    assert (rows["rank"].tolist(), rows.attempt.nunique(), rows.loss.sum()) == ([0, 1], 1, 0)


def test_ranks_that_state_no_world_size_are_stored(relay):
    for rank in range(2):
        train(rank=rank)
    assert losses(ended(relay.address)) == losses(tw.load("job")) == logged(0, 10, range(2))


def test_a_deleted_run_is_replaced_by_the_next_of_its_name(relay, tmp_path):
    train(stop=20)
    with tw.attach(relay.address) as run:
        assert run.wait(60)
        shutil.rmtree(relay.root / "job")
        train(first=5, stop=8, mark=1, dir=tmp_path / "other")
        shows(run, logged(5, 8, mark=1))


def test_a_run_that_is_deleted_while_it_trains_is_sent_again(relay):
    with tw.Publisher("job") as pub:
        pub.log(loss=0.0)
        (journal,) = wait_until(lambda: list(relay.root.glob("job/*.journal")))
        journal.unlink()
        pub.log(loss=1 / 7)
    assert losses(tw.load(relay.root / "job")) == logged(0, 2)


def test_a_run_that_has_ended_is_complete_without_its_relay(tmp_path):
    with serving_relay("127.0.0.1", tmp_path / "relay") as relay:
        train(relay=relay.address)
        run = tw.attach(relay.address)
        assert run.wait(60)
    with run:
        assert run.wait(60)
        assert "out of reach" not in repr(run)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_leaves_its_parents_line_alone(loopback):
    source = """if True:
        import os, sys, torsh_widget as tw
        with tw.Publisher("job") as pub:
            for step in range(3):
                pub.log(loss=step / 7)
                pub.flush()
                if os.fork() == 0:
                    sys.exit()
                assert os.wait()[1] == 0
    """
    loopback.relay()
    address = loopback.hosts.relay_address("a")
    loopback.start("a", sys.executable, "-c", source, TORSH_WIDGET_RELAY=address).finish()
    loopback.check(loopback.attach(), logged(0, 3))


def test_a_snapshot_has_what_there_is_by_now(relay):
    with tw.Publisher("job") as pub:
        pub.log(loss=0.0)
        wait_until(lambda: tw.runs(relay.address).steps.notna().any())
        for address in (relay.address, pub.address):
            run = opening.snapshot(address)
            assert (run.status, losses(run)) == ("running", logged(0, 1))
    with pytest.raises(tw.RunNotFoundError, match="no sign of a run named 'typo' on the relay"):
        opening.snapshot(f"{relay.address}/typo")


def test_an_address_of_the_wrong_kind_is_named(relay):
    with tw.Publisher("job") as pub:
        with pytest.raises(tw.TorshWidgetError, match="a worker's address, not a relay's"):
            tw.attach(f"{pub.address}/job").wait(60)
        with pytest.raises(tw.TorshWidgetError, match="a worker's address, not a relay's"):
            tw.runs(pub.address)
        with pytest.raises(tw.TorshWidgetError, match=r"is a relay.*not in a list"):
            tw.attach([pub.address, relay.address]).wait(60)
        with pytest.warns(tw.TorshWidgetWarning, match="a worker's address, not a relay's"):
            train("other", relay=pub.address)
    with pytest.raises(ValueError, match="relay must look like"):
        tw.Publisher(relay="tcp://no-port")


def test_with_no_relay_a_job_ends_with_one_warning_and_runs_says_why(monkeypatch):
    monkeypatch.setattr("torsh_widget.sources.relay.questions.PATIENCE", 1.0)
    with unused_address() as address:
        with pytest.warns(tw.TorshWidgetWarning, match="Nothing answers at") as warned:
            train(relay=address)
        assert (len(warned), losses(tw.load("job"))) == (1, logged(0, 10))
        with pytest.raises(tw.TorshWidgetError, match="Nothing answers at"):
            tw.runs(address)


def test_a_relay_that_cannot_start_says_why(relay, tmp_path):
    (tmp_path / "file").touch()
    for bind, folder, cause in [
        (relay.address, tmp_path, "cannot listen at .* in use"),
        ("udp://x", tmp_path, "must look like"),
        ("tcp://127.0.0.1", tmp_path / "file", "Cannot use .*file"),
    ]:
        with pytest.raises(tw.TorshWidgetError, match=cause):
            Relay(bind, folder)


def test_runs_finds_the_last_step_behind_frames_of_any_size(relay):
    sizes = [3000, 6000, 9000, 12_000, 20_000, 30_000]
    for size in sizes:
        script = Script(name=str(size)).rows(range(size), loss=1.0)
        script.rows(range(size, 2 * size), loss=1.0).goodbye().write(relay.root / str(size))
    listed = tw.runs(relay.address).set_index("name").steps
    assert listed.to_dict() == {str(size): 2 * size for size in sizes}
