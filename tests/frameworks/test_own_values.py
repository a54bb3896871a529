"""`integrations.log` finds its fit, and a second Publisher of a fit's name is told what it did."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import torsh_widget as tw
from torsh_widget import integrations
from torsh_widget.integrations import fits
from torsh_widget.integrations.recorder import Recorder
from torsh_widget.worker.interface import WarnOnce

from ..media.round_trip import loaded, warnings_told


@pytest.fixture(autouse=True)
def _no_earlier_fits(monkeypatch):
    monkeypatch.setattr(fits, "_warner", WarnOnce())
    monkeypatch.setattr(fits, "_threads", type(fits._threads)())


def fit_at(step, name, **options):
    recorder = Recorder(name, options)
    recorder.begin()
    recorder.at_current_step = lambda log: log(step)
    return recorder


def test_values_go_to_the_innermost_fit_of_their_thread():
    with ThreadPoolExecutor(1) as other, ThreadPoolExecutor(1) as idle:
        outer, inner = fit_at(3, "outer", start_step=100), fit_at(5, "inner")
        beside = other.submit(fit_at, 7, "beside").result()
        integrations.log(x=1)
        other.submit(integrations.log, x=2).result()
        with pytest.warns(tw.TorshWidgetWarning, match="several fits"):
            idle.submit(integrations.log, x=0).result()
        inner.end()
        beside.end()
        idle.submit(integrations.log, x=3).result()
        integrations.log({"x": 4}, step=110)
        outer.end()
    found = [tw.load(name).series("x").to_dict() for name in ("inner", "beside", "outer")]
    assert found == [{5: 1}, {7: 2}, {103: 3, 110: 4}]


def test_with_no_fit_it_warns_unless_publishing_is_disabled(monkeypatch):
    fit_at(0, "job").end()
    with monkeypatch.context() as patch, warnings_told() as told:
        patch.setenv("TORSH_WIDGET_DISABLED", "1")
        integrations.log(x=1)
    assert told == []
    with pytest.warns(tw.TorshWidgetWarning, match="no callback is recording"):
        integrations.log(x=1)


@pytest.mark.parametrize("is_used_again", [False, True])
def test_a_publisher_that_another_closed_says_so_in_the_run_if_it_is_used(is_used_again):
    with warnings_told() as told:
        first = tw.Publisher("job")
        for _ in range(3):
            first.log(loss=0.5)
        with tw.Publisher("job") as second:
            second.log(x=tw.Text("a"), step=2)
        if is_used_again:
            first.log(loss=0.5)
    with warnings_told() as in_run:
        tw.load("job")
    for messages in (told, in_run):
        assert len(messages) == is_used_again
        assert all("same name was made in its process at step 2" in one for one in messages)
        assert all("integrations.log()" in one for one in messages)
    assert (loaded().status, list(tw.runs()["status"])) == ("finished", ["finished"])
    assert len(loaded().series("loss")) == 3
