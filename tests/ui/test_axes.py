"""Where points lie on the axes of epochs, time and samples."""

import json

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.dashboard.dashboard import Dashboard

from ..streams import EPOCH, Script
from .test_dashboard import draw

WARM_UP, DOWNTIME = 60, 5_000


def dashboard_of(*targets, **choices):
    dashboard = Dashboard(*(tw.load(target)._state for target in targets))
    dashboard.choose(choices)
    return dashboard


def screen_of(*targets, **choices):
    return draw(dashboard_of(*targets, **choices))


def positions(screen, panel="loss", index=0):
    curve = screen[panel]["data"]["curves"][index]
    return dict(zip(curve["step"], curve["x"], strict=True))


def write_resumed(folder, steps, restart, loss_every=1):
    """A step a second. The first attempt goes 20 steps past its checkpoint. The second has twice its rate."""
    for attempt, (first, stop) in enumerate([(0, restart + 20), (restart, steps)]):
        own, delay = np.arange(first, stop), WARM_UP + attempt * DOWNTIME
        script = Script(attempt=attempt, name=folder.name, started=EPOCH + attempt * (DOWNTIME + restart))
        script.rows(
            own, own + delay, measured=True, batch_time_ms=1000, throughput_samples_per_sec=50 << attempt
        )
        own = own[own % loss_every == loss_every // 2]
        script.rows(own, own + delay, loss=2 + np.sin(own)).goodbye().write(folder)


@pytest.mark.parametrize(
    ("steps", "restart", "loss_every"), [(200, 100, 1), (9_000, 4_099, 1), (9_000, 4_099, 50)]
)
@pytest.mark.parametrize(("axis", "origin"), [("elapsed", 0), ("wall", EPOCH)])
def test_no_curve_crosses_a_downtime(runs_dir, steps, restart, loss_every, axis, origin):
    write_resumed(runs_dir / "job", steps, restart, loss_every)
    screen = screen_of("job", x_axis=axis, superseded=True)
    for panel in ("loss", "throughput", "step_time"):
        curve = {name: np.array(column) for name, column in screen[panel]["data"]["curves"][0].items()}
        is_later = curve["step"] >= restart
        assert (curve["attempt"] == is_later).all()
        assert curve["x"] - origin == pytest.approx(curve["step"] + WARM_UP + is_later * DOWNTIME, abs=1e-5)
    rate = screen["throughput"]["data"]["curves"][0]
    assert rate["value"] == [100 if step >= restart else 50 for step in rate["step"]]
    assert restart in rate["step"]
    assert set(screen["strip"]["attempt"]) == {0, 1}
    assert screen["loss"]["sources"]["restarts"]["x"] == [origin + restart + WARM_UP + DOWNTIME]
    if loss_every == 1:
        assert {restart - 1, restart} <= positions(screen).keys()
        replaced = screen["loss"]["sources"]["superseded"]
        assert replaced["x"][:20] == [origin + WARM_UP + step for step in range(restart, restart + 20)]


def test_steps_are_joined_across_a_restart(runs_dir):
    write_resumed(runs_dir / "job", 200, 100)
    assert "attempt" not in screen_of("job")["loss"]["data"]["curves"][0]


def test_marks_in_an_overlay_say_whose_they_are(runs_dir):
    Script().rows(range(200), loss=1.0).goodbye().write(runs_dir / "steady")
    write_resumed(runs_dir / "resumed", 200, 100)
    losses = 1 + np.sin(np.arange(400)) / 100 + 50 * (np.arange(400) == 300)
    Script(name="spiky").rows(range(400), loss=losses).goodbye().write(runs_dir / "spiky")
    screen = screen_of("steady", "resumed", "spiky")
    marks, resumed = screen["loss"]["sources"], screen["loss"]["data"]["curves"][1]
    assert marks["restarts"] == {
        "x": [100],
        "step": [100],
        "text": ["resumed · restart"],
        "colour": [resumed["colour"]],
        "run": [resumed["run"]],
    }
    assert (marks["findings"]["text"], marks["findings"]["x"]) == (["spiky · loss spike"], [300])


@pytest.mark.parametrize("lengths", [(10, 100, 30), (3_000, 7, 9_001, 500), (250,), (1, 1, 1)])
@pytest.mark.parametrize("first", [0, 1])
def test_each_epoch_spans_its_own_steps(runs_dir, lengths, first):
    epochs = first + np.repeat(np.arange(len(lengths)), lengths)
    expected = epochs + np.concatenate([np.arange(length) / length for length in lengths])
    Script().rows(range(len(epochs)), loss=np.sin(epochs), epoch=epochs).goodbye().write(runs_dir / "job")
    for window in (None, (lengths[0] - 1, lengths[0] + 9)):
        screen = screen_of("job", x_axis="epoch", window=window)
        assert screen["strip"]["unit"] == "epoch"
        found = positions(screen)
        slack = 0 if window or 7 not in lengths else 0.01
        if slack:  # that epoch lies within one bucket, where positions are interpolated
            found = {step: x for step, x in found.items() if step // 32 != lengths[0] // 32}
        assert list(found.values()) == pytest.approx(expected[np.array(list(found), int)], abs=slack + 1e-9)


@pytest.mark.parametrize(
    ("plan", "last_x", "note"),
    [
        ({"epoch_steps": 200}, 0.245, ""),
        ({"total_steps": 500, "total_epochs": 5}, 0.49, ""),
        ({}, 49, "by step: no whole epoch yet"),
    ],
)
def test_an_epoch_under_way_has_its_planned_length(runs_dir, plan, last_x, note):
    Script(**plan).rows(range(50), loss=1.0, epoch=0).write(runs_dir / "job")
    screen = screen_of("job", x_axis="epoch")
    assert positions(screen)[49] == pytest.approx(last_x)
    assert screen["strip"]["axis_note"] == note


@pytest.mark.parametrize(("length", "epochs"), [(937, 5), (100, 3), (40, 30), (20, 50)])
@pytest.mark.parametrize("validates", [True, False])
def test_lightnings_sparse_rows_lie_in_their_epochs(tmp_path, length, epochs, validates):
    rows = [(step, f"{step // length},{step},0.5,") for step in range(49, length * epochs, 50)]
    if validates:
        rows += [
            (step, f"{step // length},{step},,0.6") for step in range(length - 1, length * epochs, length)
        ]
    path = tmp_path / "metrics.csv"
    path.write_text("\n".join(["epoch,step,train_loss,val_loss", *(row for _, row in sorted(rows))]) + "\n")
    found = positions(screen_of(path, x_axis="epoch"))
    assert [int(x + 1e-9) for x in found.values()] == [step // length for step in found]
    assert list(found.values()) == pytest.approx(
        [step / length for step in found], rel=1e-9 if validates else 0.02
    )


@pytest.mark.parametrize("decimals", [2, 15])
def test_fractional_epochs_are_positions(tmp_path, decimals):
    steps = range(10, 3_000, 10)
    history = [{"step": step, "epoch": round(step / 3137, decimals), "loss": 0.5} for step in steps]
    path = tmp_path / "trainer_state.json"
    path.write_text(json.dumps({"log_history": history}))
    found = positions(screen_of(path, x_axis="epoch"))
    assert found == pytest.approx({step: step / 3137 for step in steps}, rel=1e-3)


def test_samples_are_exact_in_a_zoom(runs_dir):
    counts = np.random.default_rng(0).integers(1, 500, 20_000)
    Script().rows(range(20_000), loss=1.0, samples=counts).goodbye().write(runs_dir / "job")
    found = positions(screen_of("job", x_axis="samples", window=(12_345, 12_400)))
    assert found == {step: counts.cumsum()[step] for step in range(12_345, 12_401)}
