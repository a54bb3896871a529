"""What belongs to no step reaches a viewer by every route, in any order, and through the cache."""

import itertools

import pytest

import torsh_widget as tw
from torsh_widget.history.whole import WholeHistory
from torsh_widget.protocol import frames
from torsh_widget.protocol.about import About, Changes, Info, MetricDefinition
from torsh_widget.protocol.content import Body
from torsh_widget.run import about
from torsh_widget.run.run import state_of
from torsh_widget.sources import journal_cache
from torsh_widget.sources.bulk import reading

from ..relays import serving_relay
from ..streams import Script
from ..waiting import wait_until


def told(run):
    state = state_of(run)
    defined = state.best_end("score"), state.x_metric("score")
    return run.summary, run.config, run.tags, defined, bool(run.info["command"])


def begin(pub):
    pub.log(loss=1.0)
    pub.summary.update(acc=0.5, draft="x")
    pub.config["depth"] = 2
    pub.define("score", x="tokens", best="min")
    pub.flush()
    return {"acc": 0.5, "draft": "x"}, {"lr": 0.1, "depth": 2}, ["a"], ("min", "tokens"), True


def finish(pub):
    pub.summary["acc"] = 0.75
    del pub.summary["draft"], pub.config["lr"]
    pub.define("score", best="max")
    pub.close()
    return {"acc": 0.75}, {"depth": 2}, ["a"], ("max", "tokens"), True


@pytest.mark.parametrize("route", ["folder", "socket", "relay"])
def test_a_viewer_that_comes_late_gets_it_all_and_then_the_changes(route, tmp_path):
    with serving_relay("tcp://127.0.0.1", tmp_path / "relayed") as relay:
        options = {"relay": relay.address} if route == "relay" else {}
        with tw.Publisher("job", config={"lr": 0.1}, tags="a", **options) as pub:
            first = begin(pub)
            target = {"folder": "job", "socket": pub.address, "relay": f"{relay.address}/job"}[route]
            with tw.attach(target) as run:
                wait_until(lambda: told(run) == first, what=lambda: told(run))
                last = finish(pub)
                assert run.wait(60)
                assert told(run) == last
    assert told(tw.load("job", dir=tmp_path / "relayed" if route == "relay" else None)) == last


def test_the_cache_keeps_it_and_goes_on_from_there(monkeypatch):
    monkeypatch.setattr(journal_cache, "SMALLEST_CACHED", 1)
    numbers, add_batch = [], WholeHistory.add_batch
    monkeypatch.setattr(WholeHistory, "add_batch", lambda h, b: numbers.extend(b.numbers) or add_batch(h, b))
    with tw.Publisher("job", config={"lr": 0.1}, tags="a") as pub:
        assert begin(pub) == told(tw.load("job"))
        numbers.clear()
        last = finish(pub)
    assert told(tw.load("job")) == told(tw.load("job")) == last
    assert min(numbers) > 1


def test_the_newest_wins_in_any_order_and_with_repeats():
    news = [
        About(summary=Changes({"a": 1, "b": 1, "c": 1}), defined=[MetricDefinition("m", best="min")]),
        About(summary=Changes({"a": 2}, ["b", "c"]), info=Info(command="x", devices=["CPU"])),
        About(summary=Changes({"c": 3}), defined=[MetricDefinition("m", best="max")]),
        About(info=Info(devices=["GPU"])),
    ]
    sent = [frames.framed(1, number, Body(0, 1, about=one)) for number, one in enumerate(news)]
    for order in itertools.permutations(sent):
        history = WholeHistory()
        for frame in (*order, sent[0]):
            history.add(frame)
        assert about.summary_of(history) == {"a": 2, "c": 3}
        assert history.defined.best_end("m") == "max"
        assert about.info_of(history) == {"command": "x", "cwd": None, "git_commit": None, "devices": ["GPU"]}


def test_frames_that_are_read_in_bulk_keep_it(runs_dir, monkeypatch):
    job = Script()
    for step in range(3000):
        job.rows([step], loss=1.0)
        if step % 50 == 0:
            job._add(about=About(summary=Changes({"acc": step // 50 % 2} if step != 1500 else {"mid": 0.5})))
    job.goodbye().write(runs_dir / "job")
    batches, condense_at = [], reading.condense_at
    monkeypatch.setattr(
        reading, "condense_at", lambda *args: batches.append(condense_at(*args)) or batches[-1]
    )
    assert tw.load("job").summary == {"acc": 1, "mid": 0.5}
    assert any(batches)


def test_a_body_is_still_encoded_with_a_short_header():
    """The compactor and the bulk reader find a body's numbers by encoding it again."""
    assert frames.encode(1, 0, Body(0, 1))[frames.HEADER_BYTES] == 0x82
