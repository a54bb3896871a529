from contextlib import closing

import pytest

import torsh_widget as tw
from torsh_widget.widget import picker
from torsh_widget.widget.shown import ShownRuns

from ..relays import serving_relay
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


@pytest.mark.parametrize("name_it", [lambda folder: folder, str, tw.load], ids=["path", "text", "run"])
def test_the_runs_beside_the_shown_one_are_offered(name_it, tmp_path):
    publish("in the usual folder", 3.0)
    for name in ("shown", "beside"):
        publish(name, 1.0, dir=tmp_path / "project")
    with closing(ShownRuns((name_it(tmp_path / "project" / "shown"),))) as shown:
        assert {name for _, name in shown.offer()} == {"shown", "beside"}


def test_one_run_too_many_is_refused_with_the_reason(monkeypatch):
    monkeypatch.setattr(picker, "MOST_OPEN", 3)
    publish("again", 1.0)
    publish("ninth", 1.0)
    with closing(ShownRuns((tw.load("again"),) * 3)) as shown:
        shown.offer()
        with pytest.raises(tw.TorshWidgetError, match="Remove one"):
            shown.pick("add", "ninth")
        assert len(shown.runs) == 3


@pytest.mark.slow
def test_a_relays_runs_are_offered_and_not_the_local_ones(tmp_path):
    publish("local", 3.0)
    with serving_relay("tcp://127.0.0.1", tmp_path / "relay") as relay:
        for name, loss in (("first", 1.0), ("sweep/second", 2.0)):
            publish(name, loss, dir=tmp_path / "worker", relay=relay.address)
        with closing(ShownRuns((f"{relay.address}/first",))) as shown:
            wait_until(lambda: set(dict(shown.offer())) == {"first", "sweep/second"})
            shown.pick("switch", "sweep/second")
            assert shown.runs[0].wait(60)
            assert shown.runs[0].series("loss").tolist() == [2.0]


@pytest.mark.slow
def test_a_run_that_was_attached_with_a_key_leads_to_its_relays_others(tmp_path, monkeypatch):
    monkeypatch.setenv("TORSH_WIDGET_KEY", "the cluster's")
    with serving_relay("tcp://127.0.0.1", tmp_path / "relay") as relay:
        for name, loss in (("first", 1.0), ("second", 2.0)):
            publish(name, loss, dir=tmp_path / "worker", relay=relay.address)
        monkeypatch.delenv("TORSH_WIDGET_KEY")
        with tw.attach(relay.address, key="the cluster's") as run, closing(ShownRuns((run,))) as shown:
            wait_until(lambda: set(dict(shown.offer())) == {"first", "second"})
            shown.pick("add", "first")
            assert shown.runs[1].wait(60)
            assert shown.runs[1].series("loss").tolist() == [1.0]
