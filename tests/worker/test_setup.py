"""A Publisher's arguments, its environment and its config."""

import argparse
import copy
import dataclasses
import pickle
import socket
import threading
from pathlib import Path

import numpy as np
import pytest

import torsh_widget as tw

from ..waiting import wait_until
from .reading import frames_in, journal_of, stored


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": ""}, "name must"),
        ({"name": 5}, "name must"),
        ({"rank": -1}, "rank must"),
        ({"rank": 2, "world_size": 2}, "ranks count from 0"),
        ({"world_size": 0}, "world_size must"),
        ({"total_steps": 1.5}, "total_steps must be a whole number"),
        ({"total_epochs": "3"}, "total_epochs must be a whole number"),
        ({"start_step": -1}, "start_step must"),
        ({"config": "lr=1"}, "config must"),
        ({"bind": "http://127.0.0.1"}, "tcp://HOST"),
        ({"bind": "tcp://127.0.0.1:70000"}, "tcp://HOST"),
        ({"key": 5}, "key must"),
    ],
)
def test_bad_arguments_raise_before_anything_is_stored(runs_dir, options, cause):
    with pytest.raises((ValueError, TypeError, tw.TorshWidgetError), match=cause):
        tw.Publisher(**options)
    assert not runs_dir.exists()


def test_a_worker_imports_nothing_heavy(execute):
    output, _ = execute(
        """
        with tw.Publisher() as pub:
            for _ in pub.batches(range(2)):
                pub.log(loss=1)
        print(*{"numpy", "pandas", "bokeh", "ipywidgets", "anywidget", "torch"} & set(sys.modules))
        """
    )
    assert output.strip() == ""


@pytest.mark.parametrize("setting", ["1", "true", "Yes"])
def test_disabled_does_nothing_and_the_loop_still_runs(monkeypatch, tmp_path, setting):
    monkeypatch.setenv("TORSH_WIDGET_DISABLED", setting)
    threads = set(threading.enumerate())
    with tw.Publisher("job") as pub:
        for item in pub.batches(range(3)):
            with pub.step(), pub.phase("forward"):
                pub.log(loss=float(item))
        pub.publish(tw.DistributedStats([1.0]))
        pub.flush()
        assert set(threading.enumerate()) <= threads
    assert (item, pub.name, pub.address) == (2, "job", "")
    assert list(tmp_path.iterdir()) == []


def test_disabled_reads_no_value(monkeypatch):
    reads = []

    class OnADevice:
        def __float__(self):
            reads.append(self)
            return 1.0

    monkeypatch.setenv("TORSH_WIDGET_DISABLED", "1")
    tw.Publisher("job").log(loss=OnADevice())
    assert reads == []


@pytest.mark.parametrize("setting", ["", "0", "False"])
def test_disabled_can_be_set_to_no(monkeypatch, setting):
    monkeypatch.setenv("TORSH_WIDGET_DISABLED", setting)
    with tw.Publisher("job") as pub:
        pub.log(loss=1.0)
    assert stored("loss") == {0: 1.0}


def test_dir_outranks_the_environment(runs_dir, tmp_path):
    tw.Publisher("job", dir=tmp_path / "mine").close()
    assert tw.load("job", dir=tmp_path / "mine").status == "finished"
    assert not runs_dir.exists()


@pytest.mark.slow
def test_bind_comes_from_the_environment(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://localhost:{probe.getsockname()[1]}"
    monkeypatch.setenv("TORSH_WIDGET_BIND", address)
    for _ in range(2):  # a cell that is run again gets the same port
        with tw.Publisher("job") as pub, tw.attach(pub.address) as run:
            assert pub.address == address
            wait_until(lambda: run.name == "job")


def test_a_busy_port_warns_and_another_is_used():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        address = f"tcp://127.0.0.1:{busy.getsockname()[1]}"
        with pytest.warns(tw.TorshWidgetWarning, match="already in use"):
            pub = tw.Publisher("job", bind=address)
        with pub, tw.attach(pub.address) as run:
            assert pub.address != address
            wait_until(lambda: run.name == "job")


@dataclasses.dataclass
class Optimizer:
    lr: object = np.float64(0.1)
    betas: tuple = (0.9, 0.99)


def test_config_is_copied_as_plain_data():
    settings = argparse.Namespace(
        optimizer=Optimizer(), data=Path("a"), shape=np.arange(2), seed=2**70, off=None
    )
    settings.loops = [settings] * 9
    with tw.Publisher("job", config=settings):
        settings.off = "changed"
    assert tw.load("job").config == {
        "optimizer": {"lr": 0.1, "betas": [0.9, 0.99]},
        "data": "a",
        "shape": [0, 1],
        "seed": str(2**70),
        "off": None,
        "loops": ["…"] * 9,
    }


def test_settings_named_like_secrets_are_not_stored():
    hidden = dict.fromkeys(
        ["password", "hub_token", "AWS_SECRET_ACCESS_KEY", "dbPassword", "apiKey"], "hunter2"
    )
    kept = {"pad_token": "<pad>", "max_tokens": 5, "sort_key": "length"}
    tw.Publisher("job", config={**hidden, **kept, "inner": hidden}).close()
    assert tw.load("job").config == {**kept, "inner": {}}
    assert b"hunter2" not in journal_of().read_bytes()


@pytest.mark.slow
def test_a_config_too_large_is_left_out():
    with pytest.warns(tw.TorshWidgetWarning, match="config was not recorded"):
        tw.Publisher("job", config={"text": "x" * (17 << 20)}).close()
    assert tw.load("job").config == {}


def test_heartbeats_carry_cpu_and_memory_while_nothing_is_logged(pub):
    def measured():
        pulses = [frame.body().pulse for frame in frames_in(journal_of())]
        return [pulse for pulse in pulses if pulse and "cpu_percent" in pulse.system]

    assert wait_until(measured)[0].system["memory_mb"] > 1


def test_whatever_holds_a_publisher_can_be_copied_and_pickled():
    with tw.Publisher("job", key="hunter2") as pub:
        assert copy.deepcopy([pub])[0] is copy.copy(pub) is pub
        pickled = pickle.dumps(pub)
        with pickle.loads(pickled) as twin, pytest.warns(tw.TorshWidgetWarning, match="a copy"):
            twin.log(loss=9.0)
        pub.log(loss=1.0)
    assert b"hunter2" not in pickled
    assert stored("loss") == {0: 1.0}
