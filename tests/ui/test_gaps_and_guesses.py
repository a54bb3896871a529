"""An axis leaves out what was never logged, and says what it guessed or cannot know."""

import numpy as np
import pytest

from ..streams import EPOCH, Script
from .test_axes import positions, screen_of


def curve_of(screen, panel="loss", index=0):
    return {name: np.array(column) for name, column in screen[panel]["data"]["curves"][index].items()}


def write_epochs(folder, *lengths):
    epochs = np.repeat(np.arange(len(lengths)), lengths)
    Script(name=folder.name).rows(range(len(epochs)), loss=1.0, epoch=epochs).goodbye().write(folder)


@pytest.mark.parametrize("axis", ["step", "epoch"])
def test_no_curve_crosses_missing_steps(runs_dir, axis):
    for attempt, steps in enumerate([np.arange(230), np.arange(250, 2_000)]):
        script = Script(attempt=attempt).rows(steps, loss=1.0, batch_time_ms=5 << attempt, epoch=steps // 100)
        script.goodbye().write(runs_dir / "job")
    screen = screen_of("job", x_axis=axis)
    for panel in ("loss", "step_time"):
        curve = curve_of(screen, panel)
        assert (curve["attempt"] == (curve["step"] >= 250)).all()
    assert set(curve_of(screen, "step_time")["value"]) == {5, 10}


@pytest.mark.parametrize("window", [None, (24_000, 26_000)])
def test_no_point_lies_in_a_long_pause(runs_dir, window):
    def seconds(steps):
        return steps + 30 * 3_600 * (steps >= 25_025)

    steps, others = np.arange(5_000) * 10, np.array([25_023, 25_027])
    script = Script().rows(steps, seconds(steps), loss=np.sin(steps))
    script.rows(others, seconds(others), val_loss=1.0).goodbye().write(runs_dir / "job")
    screen = screen_of("job", x_axis="elapsed", window=window)
    for curve in (curve_of(screen), curve_of(screen, index=1)):
        assert curve["x"] == pytest.approx(seconds(curve["step"]))
        assert (curve["attempt"] == (curve["step"] >= 25_025)).all()
    assert "attempt" not in curve_of(screen_of("job"))


def test_slow_steps_and_rarer_logging_are_no_pause(runs_dir):
    steps = np.array([*range(20), 500, 1_000])
    Script().rows(steps, 600 * steps, loss=1.0).goodbye().write(runs_dir / "job")
    assert "attempt" not in curve_of(screen_of("job", x_axis="wall"))


def test_no_curve_crosses_the_time_between_cells(runs_dir):
    script = Script()
    for cell in range(3):
        steps = np.arange(1_001) + 1_001 * cell
        script.rows(steps, steps / 1_000 + 5 * cell, loss=np.sin(steps))
        script.pulse(is_paused=True, paused_after=int(steps[-1]), paused_seconds=5.0 * cell)
    script.write(runs_dir / "job")
    curve = curve_of(screen_of("job", x_axis="wall"))
    assert (curve["attempt"] == curve["step"] // 1_001).all()
    assert curve["x"] - EPOCH == pytest.approx(curve["step"] / 1_000 + 5 * curve["attempt"], abs=1e-5)


def test_past_the_first_runs_end_a_window_has_the_other_runs_steps(runs_dir):
    write_epochs(runs_dir / "short", 10, 40, 100, 20)
    write_epochs(runs_dir / "long", *[50] * 5)
    screen = screen_of("short", "long", x_axis="epoch", window=(210, 245))
    assert positions(screen, index=1) == pytest.approx({step: step / 50 for step in range(210, 246)})
    assert screen["strip"]["axis_note"] == "steps 210–245 of “long”"

    write_epochs(runs_dir / "quick", *[10] * 30)  # its steps cannot follow the first run's
    screen = screen_of("short", "quick", x_axis="epoch", window=(210, 245))
    shown = list(positions(screen, index=1))
    assert screen["strip"]["axis_note"] == f"steps {shown[0]:.0f}–{shown[-1]:.0f} of “quick”"


def test_the_run_that_lacks_an_axis_is_named(runs_dir):
    write_epochs(runs_dir / "with", 10, 10)
    Script(name="without").rows(range(20), loss=1.0).goodbye().write(runs_dir / "without")
    strip = screen_of("with", "without", x_axis="epoch")["strip"]
    assert (strip["unit"], strip["axis_note"]) == ("step", "by step: no epoch data in “without”")
    assert screen_of("without", x_axis="epoch")["strip"]["axis_note"] == "by step: no epoch data"


@pytest.mark.parametrize(
    ("length", "validates", "is_guess"), [(130, False, True), (149, True, False), (300, True, True)]
)
def test_a_guessed_epoch_length_is_marked(runs_dir, length, validates, is_guess):
    steps = np.union1d(np.arange(49, 300, 50), np.arange(length - 1, 300, length)[: 9 * validates])
    Script().rows(steps, loss=1.0, epoch=steps // length).goodbye().write(runs_dir / "job")
    screen = screen_of("job", x_axis="epoch")
    assert (screen["strip"]["unit"], screen["strip"]["is_guessed"]) == ("epoch", is_guess)
    assert np.all(curve_of(screen).get("is_guess", False)) == is_guess


def test_an_epoch_taken_to_be_as_long_as_the_last_is_marked(runs_dir):
    write_epochs(runs_dir / "job", 50, 50, 20)
    curve = curve_of(screen_of("job", x_axis="epoch"))
    assert (curve["is_guess"] == (curve["step"] > 100)).all()


@pytest.mark.parametrize(
    ("steps", "shown"),
    [
        (range(0, 50, 10), ("step", False, "by step: samples not counted at every step")),
        ([*range(20), *range(21, 50)], ("samples", True, "")),
        (range(50), ("samples", False, "")),
    ],
)
def test_samples_make_an_axis_only_if_the_steps_were_counted(runs_dir, steps, shown):
    Script().rows(steps, loss=1.0, samples=16).goodbye().write(runs_dir / "job")
    strip = screen_of("job", x_axis="samples")["strip"]
    assert (strip["unit"], strip["is_guessed"], strip["axis_note"]) == shown


def test_dots_of_a_test_loss_are_not_called_validation(runs_dir):
    for name in ("val_loss", "test_loss"):
        Script(name=name).rows(range(5), loss=1.0, **{name: 2.0}).goodbye().write(runs_dir / name)
    curves = screen_of("test_loss", "val_loss")["loss"]["data"]["curves"]
    assert [curve["series"] for curve in curves] == ["training", "test", "training", "validation"]
