"""All who view one run share its summaries, and each still gets its own zoom."""

import math

import pytest

import torsh_widget as tw
from torsh_widget.dashboard import quantities
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.history import store, summary_store
from torsh_widget.history.summaries.logged import Logged
from torsh_widget.run.run import state_of

from ..streams import Script
from .test_dashboard import draw

STEPS = 20_000


@pytest.fixture
def run(runs_dir):
    for rank in range(2):
        losses = [2 + math.sin(step + rank) for step in range(STEPS)]
        times = {"batch_time_ms": 50.0, "communication_time_ms": 5.0 + rank}
        Script(rank, 2).rows(range(STEPS), loss=losses, **times).goodbye().write(runs_dir / "job")
    return tw.load("job")


@pytest.fixture
def reads(monkeypatch):
    """The quantities whose rows were read in order to summarise them. A last value is no summary."""
    seen = []

    def counted(read):
        def counting(quantity, history, first, last):
            seen.extend([quantity] if first < last else [])
            return read(quantity, history, first, last)

        return counting

    for kind in (Logged, quantities.ByRank):
        monkeypatch.setattr(kind, "read", counted(kind.read))
    return seen


def dashboard_of(run, **choices):
    dashboard = Dashboard(state_of(run))
    dashboard.choose(choices)
    return dashboard


def test_two_monitors_and_their_reports_summarise_a_run_once(run, reads, tmp_path):
    first, second = tw.Monitor(run, smoothing=0.9), tw.Monitor(run, smoothing=0.9)
    try:
        first.save_html(tmp_path / "first.html")
        screen = draw(dashboard_of(run, smoothing=0.9))
        assert {Logged("loss"), quantities.ByRank(None)} <= set(reads)
        first.close()
        reads.clear()
        second.save_html(tmp_path / "second.html")
        assert draw(dashboard_of(run, smoothing=0.9)) == screen
        assert reads == []
    finally:
        first.close()
        second.close()


def test_viewers_that_zoom_differently_neither_disturb_nor_slow_each_other(run, reads, monkeypatch):
    monkeypatch.setattr("torsh_widget.dashboard.listing.run_id", lambda state: 0)
    windows = [(100, 400), (9_000, 9_300), (200, 5_000), None]
    alone = [draw(dashboard_of(tw.load("job"), window=window, smoothing=0.5)) for window in windows]
    viewers = [dashboard_of(run, window=window, smoothing=0.5) for window in windows]
    for _ in range(2):
        reads.clear()
        for viewer, expected in zip(viewers, alone, strict=True):
            screen = draw(viewer)
            [curve], [wanted] = screen["loss"]["data"]["curves"], expected["loss"]["data"]["curves"]
            assert (curve["step"], curve["value"]) == (wanted["step"], wanted["value"])
            assert curve["smooth"] == pytest.approx(wanted["smooth"])
            assert screen["own_time"] == expected["own_time"]
    assert reads == []


def test_a_history_keeps_only_the_summaries_that_were_used_last(monkeypatch):
    monkeypatch.setattr(summary_store, "_MOST_SUMMARIES", 2)
    history = store.History()
    first = {key: history.summary(key, object) for key in "abac"}
    assert history.summary("a", object) is first["a"]
    assert history.summary("b", object) is not first["b"]
