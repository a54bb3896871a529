"""Where points lie when x is a metric."""

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.dashboard import metric_x
from torsh_widget.dashboard.dashboard import Dashboard

from ..streams import Script
from ..waiting import wait_until
from .test_axes import positions, screen_of
from .test_dashboard import draw

STEPS = np.arange(100)


def write(folder, steps=STEPS, x_steps=None, **x):
    script = Script(name=folder.name).rows(steps, loss=2 + np.sin(steps), batch_time_ms=10)
    if x:
        script.rows(steps if x_steps is None else x_steps, **x)
    script.goodbye().write(folder)


@pytest.mark.parametrize("window", [None, (12_345, 12_400)])
def test_every_drawn_point_of_a_long_run_is_at_its_logged_x(runs_dir, window):
    steps = np.arange(50_000)
    tokens = 10**12 + np.random.default_rng(0).integers(1, 10**6, len(steps)).cumsum()
    write(runs_dir / "job", steps, tokens=tokens)
    screen = screen_of("job", x_axis="tokens", window=window)
    assert (screen["strip"]["unit"], screen["strip"]["axis_note"]) == ("tokens", "")
    for panel in ("loss", "step_time"):
        placed = positions(screen, panel)
        assert 50 < len(placed) < 1_100
        assert all(x == tokens[int(step)] for step, x in placed.items())
        assert "own_x" not in screen[panel]["data"]
        assert not screen[panel]["data"]["caveats"]


def test_too_many_values_to_read_give_marked_estimates(runs_dir, monkeypatch):
    monkeypatch.setattr(metric_x, "_MOST_VALUES_READ", 1_000)
    steps = np.arange(20_000)
    write(runs_dir / "job", steps, tokens=(steps + 1000) ** 2)
    curve = screen_of("job", x_axis="tokens")["loss"]["data"]["curves"][0]
    logged, x = (np.array(curve["step"]) + 1000) ** 2, np.array(curve["x"])
    assert ((x == logged) | (np.array(curve["is_guess"]) == 1)).all()
    assert x == pytest.approx(logged, rel=1e-3)


def test_a_rarer_counter_is_interpolated_but_never_extrapolated(runs_dir):
    write(runs_dir / "job", x_steps=STEPS[5::10], tokens=STEPS[5::10] * 7)
    screen = screen_of("job", x_axis="tokens")
    data = screen["loss"]["data"]
    assert positions(screen) == pytest.approx({step: step * 7 for step in range(5, 96)})
    assert data["curves"][0]["is_guess"] == [step % 10 != 5 for step in range(5, 96)]
    assert data["caveats"] == ["some tokens interpolated", "points with no tokens are left out"]


def test_a_counter_that_starts_late_cannot_stand_for_the_steps(runs_dir):
    write(runs_dir / "job", x_steps=STEPS[60:], tokens=STEPS[60:] * 7)
    screen = screen_of("job", x_axis="tokens")
    assert positions(screen) == {step: step * 7 for step in range(60, 100)}
    assert (screen["loss"]["data"]["own_x"], screen["strip"]["unit"]) == ("tokens", "step")
    assert screen["strip"]["axis_note"] == "zoom by step: “tokens” covers only steps 60–99"


def test_a_rate_keeps_its_last_value_and_a_nan_places_nothing(runs_dir):
    rates = np.array([1, 5, 9, np.nan, 4, 2, 1, 1, 1, 1])
    write(runs_dir / "job", x_steps=STEPS[::10], lr=rates)
    screen = screen_of("job", x_axis="lr")
    assert positions(screen) == {step: rates[step // 10] for step in range(91) if step // 10 != 3}
    assert screen["loss"]["data"]["x_turns"]
    assert screen["strip"]["axis_note"] == "zoom by step: “lr” does not always rise"


def test_a_counter_that_a_restart_resets_is_not_joined_and_each_attempt_has_its_own(runs_dir):
    for attempt, steps in enumerate([STEPS[:70], STEPS[50:]]):
        script = Script(attempt=attempt).rows(steps, loss=1.0 + attempt, tokens=(steps - steps[0]) * 3)
        script.goodbye().write(runs_dir / "job")
    screen = screen_of("job", x_axis="tokens", superseded=True)
    assert positions(screen) == {step: step % 50 * 3 for step in range(100)}
    assert screen["loss"]["data"]["curves"][0]["attempt"] == [0] * 50 + [1] * 50
    assert screen["loss"]["sources"]["restarts"]["x"] == [0]
    assert screen["loss"]["sources"]["superseded"]["x"][:-1] == list(range(150, 210, 3))


def test_ranks_give_their_mean_and_one_that_lags_does_not_undo_the_axis(runs_dir):
    for rank, steps in enumerate([STEPS, STEPS[:-2]]):
        Script(rank, 2).rows(steps, loss=1.0, tokens=steps * (10 + 10 * rank)).write(runs_dir / "job")
    screen = screen_of("job", x_axis="tokens")
    assert positions(screen) == tw.load("job").series("tokens").to_dict()
    assert screen["strip"]["unit"] == "tokens"
    assert screen["loss"]["data"]["caveats"] == ["tokens is the mean over ranks"]


def test_runs_share_a_range_of_x_and_one_without_it_is_named_and_not_drawn(runs_dir):
    write(runs_dir / "slow", tokens=STEPS * 10)
    write(runs_dir / "fast", tokens=STEPS * 20)
    write(runs_dir / "bare")
    screen = screen_of("slow", "fast", x_axis="tokens", window=(20, 40))
    assert positions(screen, index=1) == {step: step * 20 for step in range(10, 21)}
    screen = screen_of("bare", "slow", x_axis="tokens")
    assert [len(curve["x"]) for curve in screen["loss"]["data"]["curves"]] == [0, 100]
    assert screen["loss"]["note"] == "against tokens; no tokens in “bare”"


def test_a_metric_that_no_run_has_leaves_the_steps_under_their_own_name(runs_dir):
    write(runs_dir / "job", tokens=STEPS)
    screen = screen_of("job", x_axis="tokns")
    assert (screen["strip"]["unit"], screen["loss"]["data"].get("own_x")) == ("step", None)
    assert screen["strip"]["axis_note"] == "by step: “tokns” has not been logged. Did you mean “tokens”?"


def test_a_finding_is_marked_at_its_own_x(runs_dir):
    loss = np.where(STEPS == 70, 9.0, 1 + np.sin(STEPS) / 100)
    Script().rows(STEPS, loss=loss, lr=np.abs(STEPS - 50)).goodbye().write(runs_dir / "job")
    marks = screen_of("job", x_axis="lr")["loss"]["sources"]["findings"]
    assert (marks["step"], marks["x"]) == ([70], [20])


def test_a_defined_x_holds_until_the_viewer_chooses_another():
    with tw.Publisher("job") as pub:
        pub.define("val*", x="episodes")
        pub.define("acc", x="episode")
        for step in range(20):
            pub.log(step=step, loss=1.0, val_loss=2.0, acc=0.5, episodes=step * 3, tokens=step * 7)
    screen = screen_of("job")
    assert screen["overview"]["data"]["usual"][0] == ["loss", "val_loss"]
    assert positions(screen, "metric:val_loss") == {step: step * 3 for step in range(20)}
    assert screen["metric:val_loss"]["data"]["own_x"] == "episodes"
    assert positions(screen, "metric:loss") == {step: step for step in range(20)}
    assert screen["metric:acc"]["note"] == "by step: “episode” has not been logged. Did you mean “episodes”?"
    screen = screen_of("job", x_axis="tokens", metrics=["val_loss"])
    assert positions(screen, "metric:val_loss") == {step: step * 7 for step in range(20)}


def test_a_live_point_gets_its_x_when_that_arrives_or_changes():
    with tw.Publisher("job") as pub, tw.attach("job") as run:
        dashboard = Dashboard(run._state)
        dashboard.choose({"x_axis": "tokens"})
        pub.log(step=0, loss=1.0, tokens=0)
        pub.log(step=10, loss=1.0, tokens=100)
        pub.log(step=15, loss=1.0)
        wait_until(lambda: "loss" in run.metrics and len(run.series("loss")) == 3)
        screen = draw(dashboard)
        assert (positions(screen), screen["loss"]["data"]["caveats"]) == ({0: 0, 10: 100}, [])
        pub.log(step=20, tokens=300)
        wait_until(lambda: positions(draw(dashboard)) == {0: 0, 10: 100, 15: 200})
        pub.log(step=20, tokens=500)  # repeats are averaged
        wait_until(lambda: positions(draw(dashboard)) == {0: 0, 10: 100, 15: 250})


@pytest.mark.parametrize("x", ["samples", "epoch", "Epoch", "elapsed", "wall", "global_step", "tokens"])
def test_a_name_is_the_same_x_whether_it_is_defined_or_chosen(x):
    with tw.Publisher("job") as pub:
        pub.define("acc", x=x)
        for step in range(30):
            values = {"loss": 1.0, "acc": 0.5, "samples": 32 if step < 15 else 64, "tokens": step * 7}
            pub.log(values | {"global_step": step, "epoch": step // 10})
    defined, chosen = screen_of("job"), screen_of("job", x_axis=x)
    assert positions(defined, "metric:acc") == positions(chosen, "metric:acc")
    assert positions(defined) == {step: step for step in range(30)}
    assert chosen["strip"]["axis_note"] == ""
    assert defined["metric:acc"]["data"].get("own_x", "step") == chosen["strip"]["unit"]
    assert "logged" not in defined["metric:acc"].get("note", "")
    last = {"samples": 15 * 96, "epoch": 2.9, "global_step": 29}
    if x in last:
        assert positions(defined, "metric:acc")[29] == pytest.approx(last[x])


def test_a_defined_axis_that_the_run_cannot_have_says_why():
    with tw.Publisher("job") as pub:
        pub.define("*", x="samples")
        for step in range(5):
            pub.log(step=step, loss=1.0)
    assert screen_of("job")["loss"]["note"] == "by step: no samples data"
