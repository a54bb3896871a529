"""Attaching by address. The workers keep their runs in a folder that the viewer is not told of."""

import resource
from contextlib import ExitStack

import pytest
import zmq

import torsh_widget as tw

from ..versions import connections
from ..waiting import wait_until
from .network import Listener, Proxy, Worker, has_steps, port_of, unused_address


@pytest.fixture
def hidden(tmp_path):
    return str(tmp_path / "elsewhere")


def test_the_past_and_the_present_come_by_socket(hidden, runs_dir):
    with Worker(dir=hidden, config={"lr": 0.1}) as worker:
        worker.log(0, 20_000)
        with tw.attach(worker.address) as run:
            wait_until(lambda: has_steps(run, 20_000) and run.route == "zeromq")
            assert (run.name, run.config, run.status) == ("job", {"lr": 0.1}, "running")
            worker.log(20_000, 20_100)
            worker.finish()
            assert run.wait(60)
            assert has_steps(run, 20_100)
            assert run.status == "finished"
    assert not runs_dir.exists()


def test_a_list_of_addresses_is_one_run(hidden):
    pubs = [tw.Publisher("job", dir=hidden, rank=rank, world_size=3) for rank in range(3)]
    with tw.attach([pub.address for pub in pubs] * 2) as run:
        wait_until(lambda: len(run.progress.active_nodes) == 3)
        for rank, pub in enumerate(pubs):
            pub.log(loss=float(rank))
            pub.close()
        assert run.wait(60)
        assert run.history("loss")[["rank", "loss"]].to_numpy().tolist() == [[0, 0], [1, 1], [2, 2]]


def test_a_dead_address_in_a_list_is_named_and_holds_nothing_up(hidden):
    with unused_address() as dead, tw.Publisher(dir=hidden) as pub, tw.attach([pub.address, dead]) as run:
        wait_until(lambda: run.status == "running")
        pub.close()
        with pytest.warns(tw.TorshWidgetWarning, match=f"Nothing answers at {dead}"):
            assert run.wait(60)


@pytest.mark.slow
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_an_address_is_waited_for_and_followed_through_a_restart(hidden, host):
    with unused_address() as address, tw.attach(address.replace("127.0.0.1", host)) as run:
        wait_until(lambda: "Nothing answers at" in repr(run))
        assert (run.status, run.wait(0)) == ("waiting", False)
        with Worker(dir=hidden, bind=address) as killed:
            killed.log(0, 10)
            wait_until(lambda: has_steps(run, 10))
        with Worker(dir=hidden, bind=address) as resumed:
            resumed.log(5, 8)
            wait_until(lambda: has_steps(run, 8))
            resumed.finish()
        assert run.wait(60)
        assert run.history(superseded=True).superseded.sum() == 5


@pytest.mark.slow
def test_another_run_that_takes_the_port_is_not_mixed_in(hidden):
    with unused_address() as address, tw.attach(address) as run:
        with Worker(dir=hidden, bind=address) as killed:
            killed.log(0, 3)
            wait_until(lambda: has_steps(run, 3))
        with tw.Publisher("other", dir=hidden, bind=address) as pub:
            pub.log(loss=9.0)
            wait_until(lambda: "another run" in repr(run))
        assert has_steps(run, 3)


@pytest.mark.slow
@pytest.mark.parametrize("ports_forwarded", [1, 2])
def test_a_cut_connection_loses_and_repeats_nothing(hidden, ports_forwarded):
    with Worker(dir=hidden) as worker, ExitStack() as stack:
        listening = connections(worker.process.pid)
        ports = sorted((c.laddr.port for c in listening), key=lambda port: port != port_of(worker.address))
        proxies = [stack.enter_context(Proxy(port, port=port)) for port in ports[:ports_forwarded]]
        run = stack.enter_context(tw.attach(proxies[0].address))
        for first in (0, 100):
            worker.log(first, first + 50)
            wait_until(lambda count=first + 50: has_steps(run, count))
            for proxy in proxies:
                proxy.cut()
            worker.log(first + 50, first + 100)
            assert not run.wait(0.2)
            assert has_steps(run, first + 50)
            for proxy in proxies:
                proxy.mend()
        wait_until(lambda: has_steps(run, 200))
        worker.finish()
        assert run.wait(60)
        assert run.status == "finished"


@pytest.mark.slow
def test_a_worker_that_closes_mid_replay_leaves_a_true_part_and_a_warning(hidden):
    with Worker(dir=hidden) as worker, Proxy(port_of(worker.address), budget=500_000) as proxy:
        for first in range(0, 40_000, 1000):
            worker.log(first, first + 1000)
        with tw.attach(proxy.address) as run:
            run.thresholds = tw.Thresholds(lost_seconds=1)
            wait_until(lambda: proxy.budget <= 0)
            worker.finish()
            with pytest.warns(tw.TorshWidgetWarning, match=r"frames did not arrive; load\(\) reads them"):
                assert run.wait(60)
            count = len(run.series("loss"))
            assert 0 < count < 40_000
            assert has_steps(run, count)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_wrong_key_is_refused(hidden, host):
    with tw.Publisher(dir=hidden, key="right") as pub:
        address = pub.address.replace("127.0.0.1", host)
        with pytest.raises(tw.KeyRefusedError, match=r"refused this key.*TORSH_WIDGET_KEY"):
            tw.attach(address, key="wrong").wait(60)
        with tw.attach(address, key="right") as run:
            wait_until(lambda: run.status == "running")


def test_a_key_refused_later_raises_from_wait_and_shows(hidden):
    with unused_address() as address, tw.attach(address, key="wrong") as run:
        with tw.Publisher(dir=hidden, key="right", bind=address), pytest.raises(tw.KeyRefusedError):
            run.wait(60)
        assert "refused this key" in repr(run)


def test_a_foreign_server_is_not_taken_for_a_wrong_key():
    def greet(connection):
        connection.sendall(b"SSH-2.0-Something\r\n")
        while connection.recv(1024):
            pass

    with Listener(greet) as server, pytest.raises(tw.TorshWidgetError, match="not a torsh_widget worker"):
        tw.attach(server.address).wait(60)


@pytest.mark.parametrize("kind", [zmq.PUB, zmq.ROUTER])
def test_a_plain_zeromq_socket_is_not_a_worker(kind):
    with zmq.Context() as context, context.socket(kind) as plain:
        port = plain.bind_to_random_port("tcp://127.0.0.1")
        with pytest.raises(tw.TorshWidgetError, match="not a torsh_widget worker"):
            tw.attach(f"tcp://127.0.0.1:{port}").wait(60)


@pytest.mark.slow
def test_a_server_that_says_nothing_is_described():
    def listen(connection):
        while connection.recv(1024):
            pass

    with Listener(listen) as server, tw.attach(server.address) as run:
        wait_until(lambda: "does not answer" in repr(run))
        assert run.status == "waiting"


def test_a_tunnel_may_be_opened_before_the_job_starts(hidden):
    with unused_address() as address, Proxy(port_of(address)) as tunnel, tw.attach(tunnel.address) as run:
        wait_until(lambda: "If it is a tunnel" in repr(run) and len(tunnel.connections) > 8)
        with Worker(dir=hidden, bind=address) as worker:
            worker.log(0, 3)
            wait_until(lambda: has_steps(run, 3))


def test_more_addresses_than_descriptors_is_an_error_not_a_silent_gap(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (66, 66))
    with unused_address() as one, unused_address() as two, pytest.raises(tw.TorshWidgetError, match="ulimit"):
        tw.attach([one, two])
