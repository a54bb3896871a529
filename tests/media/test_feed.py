"""What a page is sent of a run's media, and what that costs."""

import base64
import io
import threading

import msgspec
import numpy as np
import PIL.Image
import pytest

import torsh_widget as tw
from torsh_widget.dashboard import dashboard, parts
from torsh_widget.dashboard.listing import listing_of
from torsh_widget.dashboard.media import feed, fetcher, saved
from torsh_widget.dashboard.screen import Screen
from torsh_widget.run.run import state_of
from torsh_widget.sources.media_source import Unavailable

from ..waiting import wait_until


def decode(part, known):
    end = 4 + int.from_bytes(part[:4], "little")
    floats = np.frombuffer(part[end:])

    def resolved(value):
        if isinstance(value, list):
            return list(map(resolved, value))
        if not isinstance(value, dict):
            return value
        if "$piece" in value:
            return known[value["$piece"]]
        if "$floats" in value:
            return floats[slice(*value["$floats"])].tolist()
        return {key: resolved(one) for key, one in value.items()}

    return resolved(msgspec.json.decode(part[4:end]))


class Page:
    """Takes a screen's media as `loader.js` does, and notes what the run was asked for."""

    def __init__(self, run, **choices):
        self.state = state = state_of(run)
        self.screen = Screen([state], listing_of([state]), {"tab": "Media"} | choices)
        self.parts, self.sizes, self.fetched = {}, {}, []
        self.answer, state.fetch_media = state.fetch_media, self._fetch

    def _fetch(self, entries):
        assert not self.state.is_held_here
        self.fetched += entries
        return self.answer(entries)

    def update(self):
        drawn = self.screen.parts()
        for name, part in self.screen.media_parts(cell_is_running=False).items():
            if part is parts.GONE:
                del self.parts[name], self.sizes[name]
            else:
                self.parts[name], self.sizes[name] = decode(part, self.parts), len(part)
        return drawn

    def track(self, name):
        self.update()
        tracks = self.parts.get("shelf", {}).get("tracks", [])
        return next((track for track in tracks if track["key"].endswith(f"\n{name}")), {})

    def item(self, name, step):
        moments = self.track(name).get("moments", [])
        return next((moment["items"][0] for moment in moments if moment["step"] == step), {})


@pytest.fixture(autouse=True)
def no_rests(monkeypatch):
    monkeypatch.setattr(feed, "_SHORTEST_REST", (0, 0))
    monkeypatch.setattr(fetcher, "_RETRY", 0)


def texts(count=1, names=("note",)):
    with tw.Publisher("texts") as pub:
        for step in range(count):
            pub.log({name: tw.Text(f"{name} {step}") for name in names}, step=step, loss=1.0)
    return tw.load("texts")


def noise(side, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (side, side, 3), dtype=np.uint8)


def picture_in(item):
    return np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(item["data"]))))


def test_only_what_is_on_show_is_fetched(monkeypatch):
    monkeypatch.setattr(dashboard, "_HIDDEN_TAB_INTERVAL", 0)
    page = Page(texts(5, [f"note{at}" for at in range(40)]), tab="Overview")
    wait_until(lambda: "media" in page.update())
    assert page.parts["shelf"]["on_show"] == []
    page.screen.choose({"tab": "Media", "step": 2, "media": {"page": 1}})
    wait_until(lambda: page.item("note11", 2).get("text") == "note11 2")
    assert [(entry.name, entry.step) for entry in page.fetched] == [(f"note{at}", 2) for at in range(6, 12)]


def test_a_fetch_that_waits_holds_up_nothing_and_is_tried_again():
    page, gate = Page(texts()), threading.Event()
    answer, page.answer = (
        page.answer,
        lambda entries: gate.wait() and [Unavailable("It is on its way.", True)],
    )
    wait_until(lambda: page.track("note"))
    page.screen.choose({"tab": "Overview"})
    assert "loss" in page.update()
    page.screen.choose({"tab": "Media"})
    gate.set()
    wait_until(lambda: page.item("note", 0).get("cause") == "It is on its way.")
    page.answer = answer
    wait_until(lambda: page.item("note", 0).get("text") == "note 0")


def test_a_large_picture_is_reduced_until_it_is_enlarged():
    with tw.Publisher("large") as pub:
        pub.log(step=0, picture=tw.Image(noise(1000)))
    page = Page(tw.load("large"))
    wait_until(lambda: page.item("picture", 0))
    assert page.item("picture", 0)["is_cut"]
    assert sum(page.sizes.values()) < 400_000
    page.screen.choose({"media": {"enlarged": page.track("picture")["key"]}})
    wait_until(lambda: not page.item("picture", 0)["is_cut"])
    assert np.array_equal(picture_in(page.item("picture", 0)), noise(1000))


def test_the_page_the_cache_and_a_report_are_bounded_in_bytes(monkeypatch):
    for module, name in ((feed, "_PAGE_BYTES"), (fetcher, "_CACHE_BYTES"), (saved, "_MOST_BYTES")):
        monkeypatch.setattr(module, name, 100_000)
    with tw.Publisher("many") as pub:
        for step in range(17):
            pub.log(step=step, picture=tw.Image(noise(64, step)))
    page = Page(tw.load("many"))
    for step in range(17):
        page.screen.choose({"step": step})
        wait_until(lambda step=step: page.item("picture", step))
    held = [moment["step"] for moment in page.track("picture")["moments"]]
    assert (held[0], held[-1], len(held)) == (0, 16, 5)
    assert sum(item.node.size for item, _ in page.screen._media._fetcher._cache.values()) < 100_000

    report, known = saved.saved_media({"run": page.state}, {}), {}
    for name, part in report.parts.items():
        known[name] = decode(part, known)
    moments = known["shelf"]["tracks"][0]["moments"]
    assert [moment["step"] for moment in moments] == [0, 4, 8, 12, 16]
    assert np.array_equal(picture_in(moments[1]["items"][0]), noise(64, 4))
    assert (
        report.sentence
        == "Of the media, this report holds 1 card, at up to 5 steps each, spread over the run."
    )


def test_the_sample_of_histograms_keeps_still_and_a_restart_takes_its_steps_back():
    def log(pub, steps, value):
        for step in steps:
            pub.log(step=step, loss=1.0, weights=tw.Histogram(counts=[value], edges=[0, 1]))

    def sample():
        return page.track("weights").get("sample") or {"steps": []}

    with tw.attach("grows") as run:
        page = Page(run)
        with tw.Publisher("grows") as pub:
            log(pub, range(150), 1)
            wait_until(lambda: sample()["steps"] == [*range(0, 150, 2), 149])
            log(pub, range(150, 200), 1)
            wait_until(lambda: sample()["steps"] == [*range(0, 200, 4), 199])
            assert sample()["step_count"] == 200
        with tw.Publisher("grows") as pub:
            log(pub, range(40, 50), 2)
        wait_until(lambda: sample()["steps"] == [*range(50)])
        assert [item["counts"] for item in sample()["items"]] == [[1]] * 40 + [[2]] * 10
        assert max(moment["step"] for moment in page.track("weights")["moments"]) == 49


def test_joined_bins_keep_their_counts():
    counts = np.r_[np.zeros(9), np.arange(1.0, 3001), np.zeros(5)]
    with tw.Publisher("fine") as pub:
        pub.log(step=0, weights=tw.Histogram(counts=counts, edges=np.arange(len(counts) + 1.0)))
    page = Page(tw.load("fine"))
    wait_until(lambda: page.item("weights", 0))
    item = page.item("weights", 0)
    edges = np.array(item["edges"], int)
    assert (edges[0], edges[-1], len(edges)) == (9, 3009, 501)
    assert item["counts"] == np.diff(np.r_[0, counts.cumsum()][edges]).tolist()
