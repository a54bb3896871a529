import json
import math

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.dashboard.layout import TABS
from torsh_widget.dashboard.parts import STATIC
from torsh_widget.dashboard.scene import Content, Panel, Tab

from ..waiting import wait_until
from .jobs import publish_ranks


def decode(part):
    end = 4 + int.from_bytes(part[:4], "little")
    floats = np.frombuffer(part[end:]).tolist()
    return json.loads(
        part[4:end], object_hook=lambda item: floats[slice(*item["$floats"])] if "$floats" in item else item
    )


def draw(dashboard):
    screen = {key: decode(part) for key, part in dashboard.parts(everything=True).items()}
    assert not [notice for notice in screen["header"]["notices"] if "widget hit" in notice["text"]]
    return screen


def screen_of(name):
    return draw(Dashboard(tw.load(name)._state))


def test_a_waiting_run_says_what_would_fill_each_panel():
    with tw.attach("later") as run:
        screen = draw(Dashboard(run._state))
    assert screen["header"]["status"] == "waiting"
    assert screen["loss"]["empty"][1] == "pub.log(loss=loss)"
    assert screen["own_time"] is None


def test_the_loss_is_the_mean_with_a_band_over_ranks_and_throughput_the_sum():
    publish_ranks("three", ranks=3, steps=20)
    screen, run = screen_of("three"), tw.load("three")
    curve = screen["loss"]["data"]["curves"][0]
    assert curve["value"] == run.series("loss").tolist()
    assert curve["low"] == run.series("loss", rank=0).tolist()
    assert curve["high"] == run.series("loss", rank=2).tolist()
    assert screen["throughput"]["data"]["curves"][0]["value"] == pytest.approx([3 * 32_000 / 47] * 20)
    assert [label for label, _ in screen["phases"]["legend"]] == ["data", "computation", "other", "wait"]
    assert screen["phases"]["data"][0]["values"] == [5, 40, 0, 2]


def test_without_samples_throughput_is_in_steps_a_second():
    with tw.Publisher("steps") as pub:
        for _ in range(3):
            pub.log(train_loss=1.0, batch_time_ms=250)
    screen = screen_of("steps")
    assert screen["throughput"]["note"] == "steps/s"
    assert screen["throughput"]["data"]["curves"][0]["value"] == [4, 4, 4]
    assert screen["loss"]["legend"][0][0] == "train_loss"


@pytest.mark.slow
def test_throughput_does_not_dip_while_a_rank_has_yet_to_report():
    with (
        tw.Publisher("uneven", rank=0, world_size=2) as ahead,
        tw.Publisher("uneven", rank=1, world_size=2) as behind,
    ):
        for pub, steps in ((ahead, 5), (behind, 3)):
            for _ in range(steps):
                pub.log(throughput_samples_per_sec=100)
            pub.flush()
        with tw.attach("uneven") as run:
            dashboard = Dashboard(run._state)
            assert draw(dashboard)["throughput"]["data"]["curves"][0]["value"] == [200] * 3
            behind.log(throughput_samples_per_sec=100)
            wait_until(lambda: draw(dashboard)["throughput"]["data"]["curves"][0]["value"] == [200] * 4)


def test_a_long_run_keeps_every_spike_and_nan_in_few_points():
    spikes = {1_234: 50.0, 20_001: -7.0, 39_998: 9.0}
    with tw.Publisher("long") as pub:
        for step in range(40_000):
            pub.log(loss=math.nan if step == 777 else spikes.get(step, 1 + step % 7 / 100))
    drawn = screen_of("long")["loss"]["data"]["curves"][0]
    curve = dict(zip(drawn["x"], drawn["value"], strict=True))
    assert len(curve) < 1100
    assert spikes.items() <= curve.items()
    assert (min(curve), max(curve)) == (0, 39_999)
    assert math.isnan(curve[777])


@pytest.mark.slow
def test_one_slow_rank_among_1024_stays_visible():
    publish_ranks("wide", ranks=1024, steps=4, slow_rank=700)
    screen = screen_of("wide")
    cells = screen["own_time"]["sources"]["cells"]
    assert len(set(cells["y"])) == 32
    assert {rank for rank, value in zip(cells["rank"], cells["value"], strict=True) if value == 75} == {700}
    colours = screen["own_time"]["properties"]["colours"]
    assert (75 - 45) / (colours["high"] - colours["low"]) > 0.6
    assert screen["phases"]["data"][0]["rank"] == 700
    assert len(screen["phases"]["data"]) <= 8
    assert len(screen["memory"]["legend"]) <= 3


def test_a_run_at_rest_is_not_drawn_again():
    publish_ranks("done", ranks=2, steps=5)
    dashboard = Dashboard(tw.load("done")._state)
    draw(dashboard)
    assert dashboard.parts(everything=False) == {}


def test_a_fault_in_one_panel_is_shown_and_spares_the_rest(monkeypatch):
    publish_ranks("fault", ranks=2, steps=5)
    monkeypatch.setitem(TABS["Overview"].panels, "loss", Panel("lines", lambda scene: 1 / 0))
    parts = Dashboard(tw.load("fault")._state).parts(everything=True)
    assert "ZeroDivisionError" in decode(parts["header"])["notices"][0]["text"]
    assert len(decode(parts["throughput"])["data"]["curves"][0]["x"]) == 5


@pytest.mark.parametrize("value", [math.nan, math.inf, -1.0, 0.0, 1.7e308])
def test_any_value_of_a_measured_name_can_be_drawn(value):
    metrics = ["loss", "batch_time_ms", "communication_time_ms", "data_time_ms", "throughput_samples_per_sec"]
    for rank in range(2):
        with tw.Publisher("odd", rank=rank, world_size=2) as pub:
            for _ in range(3):
                pub.log(dict.fromkeys(metrics, value))
    assert screen_of("odd")["loss"]["data"]["curves"][0]["x"] == [0, 1, 2]


def test_a_loss_with_no_usual_name_is_labelled_plotted_and_judged():
    with tw.Publisher("gan") as pub:
        for value in (2.0, math.nan):
            pub.log(best_loss=0.0, train_gen_loss=value)
    screen = screen_of("gan")
    assert screen["header"]["figures"][0] == ["train_gen_loss", "NaN"]
    assert screen["loss"]["legend"][0][0] == "train_gen_loss"
    assert "became NaN at step 1" in screen["header"]["notices"][0]["text"]


def test_a_trainer_that_logs_every_tenth_step_has_done_as_many_as_it_says():
    with tw.Publisher("sparse", total_steps=100) as pub:
        for step in (10, 20, 30):
            pub.log(loss=1.0, step=step)
    assert screen_of("sparse")["header"]["position"] == ["step 30 / 100"]


def test_a_long_runs_plots_come_before_its_findings():
    with tw.Publisher("very long") as pub:
        pub.log(loss=1.0, step=0)
        pub.log(loss=math.nan, step=1_000_000)
    dashboard = Dashboard(tw.load("very long")._state)
    first, second = dashboard.parts(), dashboard.parts()
    assert decode(first["loss"])["data"]["curves"][0]["x"] == [0, 1_000_000]
    assert decode(first["header"])["notices"][0]["text"] == "Looking for trouble…"
    assert "became NaN" in decode(second["header"])["notices"][0]["text"]


def test_the_figures_at_the_newest_step_are_those_of_the_header():
    with tw.Publisher("uneven") as pub:
        for milliseconds in (100, 900) * 5:
            pub.log(loss=1.0, batch_time_ms=milliseconds, throughput_samples_per_sec=9000 / milliseconds)
    dashboard = Dashboard(tw.load("uneven")._state)
    figures = draw(dashboard)["header"]["figures"]
    dashboard.choose({"step": 9})
    assert ["samples/s", "18.0"] in figures
    assert draw(dashboard)["header"]["figures"] == figures


def test_in_a_comparison_there_is_no_panel_of_one_run():
    publish_ranks("fixed", ranks=2, steps=30)
    publish_ranks("slow", ranks=2, steps=30, slow_rank=1)
    screen = draw(Dashboard(tw.load("fixed")._state, tw.load("slow")._state))
    assert screen["communication"] is screen["rank_table"] is screen["phases"] is None
    assert "System" not in screen["header"]["tabs"]
    assert [curve["label"] for curve in screen["throughput"]["data"]["curves"]] == ["fixed", "slow"]
    assert "only" not in screen["throughput"]["note"]
    assert ["balance, last", "100%", "80%"] in screen["comparison"]["data"]["results"]["rows"]
    assert screen_of("fixed")["communication"]["note"] == "ms"


@pytest.mark.parametrize("start_step", [0, 2])
def test_a_restart_that_supersedes_everything_says_how_to_resume(start_step):
    for first in (0, start_step):
        with tw.Publisher("twice", start_step=first) as pub:
            for _ in range(3):
                pub.log(loss=1.0)
    [restart] = [row for row in screen_of("twice")["events"]["data"] if row.get("kind") == "restart"]
    assert ("start_step=" in restart["text"]) == (start_step == 0)


def test_a_dashboard_draws_the_tabs_that_it_is_given_once_they_are_offered():
    tabs = {
        "First": Tab({"hello": Panel("events", lambda scene: Content("Hello"))}),
        "Late": Tab(
            {"late": Panel("events", lambda scene: Content("Late"))},
            is_offered=lambda scene: "late" in scene.history.metrics,
            picked_plots=lambda scene: {"picked": Panel("lines", lambda scene: Content("Picked"))},
        ),
    }
    with tw.Publisher("own tabs") as pub, tw.attach("own tabs") as run:
        dashboard = Dashboard(run._state, tabs=tabs)
        assert dashboard.parts().keys() == {"layout", "header", "strip", "hello"}
        assert draw(dashboard)["header"]["tabs"] == ["First"]
        pub.log(late=1.0)
        pub.flush()
        wait_until(lambda: draw(dashboard)["header"]["tabs"] == ["First", "Late"])
        screen = draw(dashboard)
    assert [tab["name"] for tab in screen["layout"]["tabs"]] == ["First", "Late"]
    assert [screen[key]["title"] for key in ("hello", "late", "picked")] == ["Hello", "Late", "Picked"]


def test_no_script_or_style_names_a_tab():
    for path in STATIC.iterdir():
        assert not [name for name in TABS if f'"{name}"' in path.read_text(encoding="utf-8")], path.name


def test_a_resume_that_respells_the_loss_keeps_its_earlier_steps_in_the_plot():
    for step, metric in enumerate(["loss", "train/loss"]):
        with tw.Publisher("respelled", start_step=step) as pub:
            pub.log({metric: step + 1.0})
    assert [curve["value"] for curve in screen_of("respelled")["loss"]["data"]["curves"]] == [[2.0], [1.0]]
    first = draw(Dashboard(tw.load("respelled", attempt=0)._state))
    assert [curve["value"] for curve in first["loss"]["data"]["curves"]] == [[1.0]]
