"""Items by a worker's socket and through a relay, with faults on the way."""

import os
import random
import shutil
import signal
import sys

import msgspec
import pytest

import torsh_widget as tw
from torsh_widget.protocol import relay as messages, replay
from torsh_widget.relay import Relay
from torsh_widget.relay.media import RelayMediaFile
from torsh_widget.run import media as run_media
from torsh_widget.sources.relay.questions import answer_to, call
from torsh_widget.sources.workers import media as worker_media
from torsh_widget.worker.sending import media_upload, sender

from ..cluster.cluster import KEY, Cluster
from ..cluster.hosts import Loopback
from ..every_warning import every_warning
from ..relays import serving_relay
from ..waiting import wait_until
from .scripts import rows

_WORKER = """
import random, sys
import torsh_widget as tw
with tw.Publisher("job", **{options!r}) as pub:
    print(pub.address, flush=True)
    for line in sys.stdin:
        step, size = map(int, line.split())
        pub.log(loss=1.0, sample=tw.Text(random.Random(step).randbytes(size // 2).hex()), step=step)
        pub.flush()
        print(flush=True)
"""
LARGE = 3_000_000  # many pieces on every route


def text(step, size):
    return random.Random(step).randbytes(size // 2).hex()


def log(pub, step, size=100):
    pub.log(loss=1.0, sample=tw.Text(text(step, size)), step=step)
    pub.flush()


def samples(run, count):
    wait_until(lambda: "loss" in run.metrics and len(run.history("loss")) >= count and run.media_names)
    wait_until(lambda: sum(s.media_count for s in run._state.history.streams.values()) >= count)
    return run.media("sample").value.tolist()


def media_files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("job/*.media")}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("TORSH_WIDGET_KEY", KEY)
    with Loopback() as hosts, Cluster(hosts, tmp_path) as made:
        yield made


@pytest.fixture
def relay(tmp_path, monkeypatch):
    with serving_relay("tcp://127.0.0.1", tmp_path / "relay") as started:
        monkeypatch.setenv("TORSH_WIDGET_RELAY", started.address)
        yield started


def start(cluster, host="a", *, is_relayed=True, **options):
    variables = {"TORSH_WIDGET_RELAY": cluster.hosts.relay_address(host)} if is_relayed else {}
    worker = cluster.start(host, sys.executable, "-c", _WORKER.format(options=options), **variables)
    worker.address = worker.line()
    return worker


def test_workers_sockets_give_items_of_any_size_and_number(tmp_path):
    with (
        tw.Publisher("job", rank=0, world_size=2) as first,
        tw.Publisher("job", rank=1, world_size=2) as second,
        tw.attach([first.address, second.address], dir=tmp_path / "elsewhere") as run,
    ):
        log(first, 0, LARGE)
        for step in range(300):
            second.log(loss=1.0, sample=tw.Text(text(step, 10)), step=step)
        assert samples(run, 301) == [text(0, LARGE), *(text(step, 10) for step in range(300))]


def test_items_of_a_worker_that_has_gone_come_from_its_folder_or_are_told_as_gone(cluster):
    worker = start(cluster, is_relayed=False)
    worker.ask(0, 100)
    with tw.attach(worker.address) as blind, tw.attach(worker.address, dir=cluster.folder / "a") as near:
        assert samples(blind, 1) == samples(near, 1) == [text(0, 100)]
        worker.die()
        assert rows(near, "sample") == [(0, 0, text(0, 100))]
        with pytest.warns(tw.TorshWidgetWarning, match="has ended.*folder on the worker's host"):
            assert rows(blind, "sample") == [(0, 0, None)]


@pytest.mark.slow
def test_frozen_workers_are_awaited_once_for_all_their_items(cluster, monkeypatch):
    workers = [start(cluster, is_relayed=False, rank=rank, world_size=3) for rank in range(3)]
    for worker in workers:
        worker.ask(0, 100), worker.ask(1, 100)
    with tw.attach([worker.address for worker in workers]) as run:
        samples(run, 6)
    timeouts, select = [], worker_media.zmq.select

    def counting(*arguments):
        if not (ready := select(*arguments))[0]:
            timeouts.append(arguments[-1])
        return ready

    monkeypatch.setattr(worker_media.zmq, "select", counting)
    monkeypatch.setattr(worker_media, "SILENT_AFTER", 1.5)
    for worker in workers[1:]:
        worker.send_signal(signal.SIGSTOP)
    with pytest.warns(tw.TorshWidgetWarning, match="4 of 6 items.*does not answer"):
        assert run.media("sample").value.notna().tolist() == [True, False, False] * 2
    assert timeouts == [1.5]


def test_a_folder_that_is_behind_is_covered_by_the_live_worker(runs_dir, tmp_path):
    with tw.Publisher("job") as pub:
        log(pub, 0)
        shutil.copytree(runs_dir / "job", tmp_path / "view", ignore=shutil.ignore_patterns("*.media"))
        with tw.attach(tmp_path / "view") as run:
            wait_until(lambda: run.route == "zeromq")
            assert samples(run, 1) == [text(0, 100)]


def test_a_worker_bounds_its_answer_whatever_is_asked():
    with tw.Publisher("job") as pub, tw.attach(pub.address) as run:
        log(pub, 0, LARGE)
        (stream,) = wait_until(lambda: run._state.history.streams)
        server = pub._session._sender._server
        _, *parts = server._answer(
            b"v", replay.Request(stream, media=[(1 << 61, 9), (0, 1 << 61), (0, 9)]).encode()
        )
        assert list(map(len, parts)) == [0, replay.MOST_MEDIA_BYTES - 9, 0]
        for ranges in ([(-1, 9)], [(0, 1)] * 129):
            assert len(server._answer(b"v", replay.Request(stream, media=ranges).encode())) == 1


def test_a_relay_carries_items_and_its_folder_is_an_ordinary_run(relay, runs_dir):
    with tw.Publisher("job") as pub, tw.attach(f"{relay.address}/job") as run:
        log(pub, 0, LARGE)
        assert samples(run, 1) == [text(0, LARGE)]
        log(pub, 1, 2 * LARGE)
    assert media_files(relay.root) == media_files(runs_dir)
    shutil.rmtree(runs_dir)
    with tw.attach(relay.address) as late:
        assert late.wait(20)
    for run in (late, tw.load("job", dir=relay.root)):
        assert run.media("sample").value.tolist() == [text(0, LARGE), text(1, 2 * LARGE)]


@pytest.mark.slow
def test_frames_pass_a_slow_upload_and_closing_waits_while_it_advances(relay, runs_dir, monkeypatch):
    monkeypatch.setattr(media_upload, "_MOST_BYTES", media_upload._LEAST_BYTES)
    monkeypatch.setattr(sender, "_RELAY_WAIT", 1.0)
    write, pause = RelayMediaFile.write, sender.threading.Event()
    monkeypatch.setattr(RelayMediaFile, "write", lambda *piece: pause.wait(0.01) or write(*piece))
    with tw.attach(f"{relay.address}/job") as run:
        with tw.Publisher("job") as pub:
            log(pub, 0, 2_000_000)
            wait_until(lambda: media_files(relay.root))
            pub.log(loss=2.0, step=1)
            wait_until(lambda: 1 in run.series("loss").index)
            assert media_files(relay.root) != media_files(runs_dir)
        assert media_files(relay.root) == media_files(runs_dir)


def test_pieces_follow_the_speed_of_the_link():
    size = media_upload.PieceSize()
    for bytes_a_second in (1e9, 1e6, 1e3):
        size.adapt(0.3, 0)
        for _ in range(20):
            size.adapt(0.3 + size.bytes / bytes_a_second, size.bytes)
        assert size.bytes == pytest.approx(min(max(0.1 * bytes_a_second, 8 << 10), 1 << 20), rel=0.5)


def test_a_relay_in_the_workers_folder_writes_nothing_twice(runs_dir, monkeypatch):
    monkeypatch.setattr(RelayMediaFile, "write", lambda *_: os.mkdir(runs_dir / "written"))
    with serving_relay("tcp://127.0.0.1", runs_dir) as relay, tw.attach(f"{relay.address}/job") as run:
        with tw.Publisher("job", relay=relay.address) as pub:
            log(pub, 0, LARGE)
        assert samples(run, 1) == [text(0, LARGE)]
    assert os.listdir(runs_dir) == ["job"]


@pytest.mark.slow
def test_an_upload_resumes_after_an_outage_a_killed_relay_and_its_loss_of_data(cluster):
    relay, worker, run = cluster.relay(), start(cluster), cluster.attach("job")
    worker.ask(0, LARGE)
    assert samples(run, 1) == [text(0, LARGE)]
    cluster.hosts.cut("a")
    worker.ask(1, LARGE)
    relay.die()
    with pytest.warns(tw.TorshWidgetWarning, match="cannot be fetched from the relay"):
        assert rows(run, "sample") == [(0, 0, None)]
    os.truncate(*cluster.stored.glob("job/*.media"), 1000)
    cluster.relay()
    cluster.hosts.mend("a")
    assert samples(run, 2) == [text(0, LARGE), text(1, LARGE)]
    shutil.rmtree(cluster.stored / "job")
    worker.ask(2, 100)
    assert "relay has not confirmed" not in worker.finish()
    assert media_files(cluster.stored) == media_files(cluster.folder / "a")
    assert len(tw.load("job", dir=cluster.stored).media("sample").dropna()) == 3


@pytest.mark.slow
def test_the_next_attempt_sends_what_a_killed_one_left(cluster):
    cluster.relay()
    worker = start(cluster)
    worker.ask(0, 100)
    wait_until(lambda: media_files(cluster.stored))
    cluster.hosts.cut("a")
    worker.ask(1, LARGE)
    worker.die()
    expected = [text(0, 100), text(1, LARGE)]
    assert tw.load("job", dir=cluster.folder / "a").media("sample").value.tolist() == expected
    cluster.hosts.mend("a")
    worker = start(cluster)
    worker.ask(2, 100)
    assert worker.finish() == ""
    assert samples(cluster.attach("job"), 3) == [*expected, text(2, 100)]


def test_what_the_relays_disk_refuses_is_told_on_both_sides(relay, monkeypatch):
    monkeypatch.setattr(sender, "_RELAY_WAIT", 0.5)
    with every_warning() as caught, tw.Publisher("job") as pub:
        (journal,) = wait_until(lambda: list(relay.root.glob("job/*.journal")))
        (journal.parent / f"{journal.stem[-16:]}.media").symlink_to("nowhere")
        log(pub, 0, LARGE)
        wait_until(lambda: caught)
    told = " ".join(str(warning.message) for warning in caught)
    assert "The relay cannot write media" in told
    assert "has not confirmed the last 3.00 MB of text, pictures" in told
    assert not (journal.parent / "nowhere").exists()
    with tw.attach(relay.address) as run, pytest.warns(tw.TorshWidgetWarning, match="The relay cannot read"):
        assert samples(run, 1) == [None]


def test_an_item_that_never_reached_the_relay_is_told(relay, monkeypatch):
    monkeypatch.setattr(run_media, "_PATIENCE", 0.1)
    with tw.Publisher("job") as pub:
        log(pub, 0), log(pub, 1)
    (path,) = relay.root.glob("job/*.media")
    os.truncate(path, path.stat().st_size - 1)
    with (
        tw.attach(relay.address) as run,
        pytest.warns(tw.TorshWidgetWarning, match="has not reached the relay"),
    ):
        assert samples(run, 2) == [text(0, 100), None]


def test_an_older_relay_carries_the_numbers_and_both_sides_say_to_upgrade(relay, monkeypatch):
    def ignoring_media(self, routing_id, parts):
        known = {k: v for k, v in msgspec.msgpack.decode(parts[0]).items() if not k.startswith("media")}
        return answer(self, routing_id, [msgspec.msgpack.encode(known), *parts[1:]])

    answer = Relay._answer
    monkeypatch.setattr(Relay, "_answer", ignoring_media)
    with pytest.warns(tw.TorshWidgetWarning, match="older release") as caught, tw.Publisher("job") as pub:
        log(pub, 0)
    assert len(caught) == 1
    with tw.attach(relay.address) as run, pytest.warns(tw.TorshWidgetWarning, match="older release.*Upgrade"):
        assert (samples(run, 1), run.series("loss").tolist()) == ([None], [1.0])


def test_a_relay_stores_only_what_continues_a_file_and_bounds_its_answers(relay, monkeypatch):
    with tw.Publisher("job") as pub:
        log(pub, 0, 2 * LARGE)
    ((name, before),), client = media_files(relay.root).items(), call(relay.address, None)
    stream = int(name[:16], 16)
    try:
        for start in (0, len(before) + 1, 1 << 60):
            push = messages.Push(
                folder="job", stream=stream, rank=0, world=1, media=1 << 61, media_start=start
            )
            wait_until(lambda: client.answer() or client.is_free)
            client.ask(push, b"other bytes")
            assert wait_until(client.answer).message.media == len(before)
        wanted = [
            messages.Piece(5, 0, 9),
            messages.Piece(stream, 1 << 61, 9),
            *[messages.Piece(stream, 0, 1 << 61)] * 2,
        ]
        answer = answer_to(client, lambda: messages.FetchRequest(folder="job", media=wanted))
        assert answer.data == before[: messages.MOST_ANSWER_BYTES - 18]
    finally:
        client.close()
    assert media_files(relay.root) == {name: before}
