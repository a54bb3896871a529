from contextlib import closing

import pytest

import torsh_widget as tw
from torsh_widget.relay import Relay
from torsh_widget.ui.picker import ShownRuns

from ..waiting import wait_until


def publish(name, loss, **options):
    with tw.Publisher(name, **options) as pub:
        pub.log(loss=loss)


def test_only_what_was_offered_can_be_picked(tmp_path):
    publish("a/b", 1.0)
    publish("elsewhere", 2.0, dir=tmp_path)
    with closing(ShownRuns(("missing",))) as shown:
        [(key, name)] = shown.offer()
        assert name == "a/b"
        shown.pick("add", "../elsewhere")
        shown.pick("add", key)
        assert [run.name for run in shown.runs] == ["missing", "a/b"]


@pytest.mark.slow
def test_a_relays_runs_are_offered_and_not_the_local_ones(tmp_path):
    publish("local", 3.0)
    with Relay("tcp://127.0.0.1", tmp_path / "relay") as relay:
        for name, loss in (("first", 1.0), ("sweep/second", 2.0)):
            publish(name, loss, dir=tmp_path / "worker", relay=relay.address)
        with closing(ShownRuns((f"{relay.address}/first",))) as shown:
            wait_until(lambda: set(dict(shown.offer())) == {"first", "sweep/second"})
            shown.pick("switch", "sweep/second")
            assert shown.runs[0].wait(60)
            assert shown.runs[0].series("loss").tolist() == [2.0]
