"""The Monitor's options, the picker's requests, and the names of runs."""

import json
import os
from contextlib import closing

import pandas as pd
import pytest
import zmq

import torsh_widget as tw
from torsh_widget.run.labels import run_id, run_labels
from torsh_widget.widget import offer
from torsh_widget.widget.shown import ShownRuns

from ..waiting import wait_until
from .test_picker import publish


def labels_of(*targets):
    with closing(ShownRuns(targets)) as shown:
        return run_labels(shown.states)


def request(monitor, action, which):
    monitor._on_message(monitor, {"type": "list_runs"}, [])
    monitor._on_message(monitor, {"type": "pick", "action": action, "which": which}, [])


def test_a_request_that_comes_twice_counts_once():
    for name in "abcd":
        publish(name, 1.0)
    with closing(ShownRuns(("a", "b", "c"))) as shown:
        shown.offer()
        second = run_id(shown.states[1])
        for action, which, names in (("remove", second, "ac"), ("add", "d", "acd"), ("switch", "b", "b")):
            assert [shown.pick(action, which), shown.pick(action, which)] == [True, False]
            assert [run.name for run in shown.runs] == list(names)


def test_runs_of_one_name_are_told_apart(tmp_path):
    logs = [tmp_path / project / "lightning_logs" / "version_0" / "metrics.csv" for project in ("vit", "cnn")]
    for log in logs:
        log.parent.mkdir(parents=True)
        log.write_text("step,loss\n0,1.0\n1,0.5\n")
    expected = ["version_0/metrics.csv (vit)", "version_0/metrics.csv (cnn)"]
    assert labels_of(*logs) == labels_of(*map(tw.load, logs)) == expected

    for project in ("old", "new"):
        publish("base", 1.0, dir=tmp_path / project / "runs")
    folders = [tmp_path / project / "runs" / "base" for project in ("old", "new")]
    assert labels_of(*folders, logs[0]) == ["base (old)", "base (new)", "version_0/metrics.csv"]
    assert tw.load(folders[0]).name == "base"
    assert labels_of(folders[0], tw.load(folders[0], attempt=0)) == ["base", "base (attempt 0)"]
    frame = pd.DataFrame({"step": [0, 1], "loss": [1.0, 0.5]})
    assert labels_of(frame, frame) == ["DataFrame", "DataFrame (2)"]


def test_a_run_can_be_compared_with_one_of_its_name(tmp_path):
    publish("base", 1.0)
    publish("base", 2.0, dir=tmp_path / "old")
    with closing(ShownRuns((tmp_path / "old" / "base",), dir=os.environ["TORSH_WIDGET_DIR"])) as shown:
        assert (shown.offer(), shown.about_offer()["shown"]) == ([("base", "base")], [])
        shown.pick("add", "base")
        assert [run.series("loss").item() for run in shown.runs] == [2.0, 1.0]
        assert shown.about_offer()["shown"] == ["base"]


def test_the_picker_says_when_it_lists_only_some(monkeypatch):
    monkeypatch.setattr(offer, "_MOST_OFFERED", 2)
    with closing(ShownRuns(("a",))) as shown:
        for name, note in (("a", ""), ("b", ""), ("c", "The picker lists the newest 2 of 3 runs")):
            publish(name, 1.0)
            shown.offer()
            assert shown.about_offer()["note"].partition(".")[0] == note


def test_a_monitor_takes_a_folder_and_a_key_and_keeps_the_key_to_itself(tmp_path):
    secret, folder = "open sesame", tmp_path / "project"
    publish("elsewhere", 1.0)
    publish("beside", 1.0, dir=folder)
    with tw.Publisher("locked", key=secret, dir=folder) as pub:
        pub.log(loss=1.0)
        for target in ("locked", pub.address, None):
            with closing(tw.Monitor(target, dir=folder, key=secret)) as monitor:
                assert (monitor.run.name, monitor.run.status) == ("locked", "running")
                assert {name for _, name in monitor._shown.offer()} == {"locked", "beside"}
                assert secret not in json.dumps(monitor.get_state()) + repr(monitor)


def test_a_format_is_for_the_addresses_among_the_targets():

    publish("stored", 1.0)
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        address = f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        with closing(tw.Monitor(address, "stored", format="json")) as monitor:
            assert socket.poll(60_000)
            socket.recv()
            socket.send_json({"step": 0, "loss": 2.0})
            wait_until(lambda: monitor.run.series("loss").tolist() == [2.0])
    with pytest.raises(tw.TorshWidgetError, match="needs an address"):
        tw.Monitor("stored", format="json")


def test_what_was_chosen_for_a_run_goes_with_it():
    publish("short", 1.0)
    with tw.Publisher("long") as pub:
        pub.log(step=900, loss=1.0)
    with closing(tw.Monitor("long", ranks=[3], window=(800, 900), _heat_metric="loss")) as monitor:
        request(monitor, "add", "short")
        assert (monitor.ranks, monitor.window) == ([3], (800, 900))
        request(monitor, "remove", run_id(monitor.run._state))
        assert (monitor.ranks, monitor.window, monitor._heat_metric) == ([], None, None)
        request(monitor, "add", "long")
        monitor.window = (800, 900)
        request(monitor, "remove", run_id(monitor._shown.states[1]))
        assert monitor.window is None
