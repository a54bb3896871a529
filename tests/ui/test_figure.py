"""`monitor.figure`: one plot as an ordinary Bokeh figure."""

import math

import numpy as np
import pandas as pd
import pytest
from bokeh import models
from bokeh.embed import file_html
from bokeh.io import save
from bokeh.plotting import figure
from bokeh.resources import INLINE

import torsh_widget as tw
from torsh_widget.dashboard import theme
from torsh_widget.dashboard.standalone import lines

from ..streams import Script
from .jobs import publish_ranks


def publish(name, values, steps=None, **config):
    with tw.Publisher(name, config=config) as pub:
        for step, value in zip(steps or range(len(values)), values, strict=True):
            pub.log(step=step, loss=value, tokens=7 * step**2)


def noise(count, seed=0):
    return (1 + np.random.default_rng(seed).random(count)).tolist()


@pytest.fixture
def monitor():
    made = []
    yield lambda *runs, **traits: made.append(tw.Monitor(*runs, **traits)) or made[-1]
    for one in made:
        one.close()


def line_of(plot, label):
    return next(one for one in plot.renderers if one.name == label and isinstance(one.glyph, models.Line))


def table_of(plot, label):
    return pd.DataFrame(line_of(plot, label).data_source.data).dropna(subset="x").set_index("x")


def labels_of(plot):
    return [item.label.value for item in plot.legend[0].items]


def notes_of(plot):
    return " ".join(title.text for title in plot.select(name="notes"))


def test_it_holds_every_value_and_can_be_restyled_and_saved(monitor, tmp_path):
    values = [*noise(3000), math.nan, math.inf, 0.1 + 0.2]
    publish("one", values)
    plot = monitor("one").figure("loss")
    assert isinstance(plot, figure)
    np.testing.assert_array_equal(table_of(plot, "one")["value"], values)
    assert (plot.title.text, plot.xaxis[0].axis_label, plot.yaxis[0].axis_label) == ("loss", "step", "loss")
    assert labels_of(plot) == ["one", "NaN or ∞"]
    assert line_of(plot, "one").glyph.line_color == theme.run_colour(0)

    plot.title.text, plot.legend.location = "For the paper", "bottom_left"
    plot.line([0, 1], [0, 1], legend_label="baseline")
    assert "For the paper" in file_html(plot, INLINE)
    save(plot, tmp_path / "loss.html", resources=INLINE, title="loss")
    assert "CustomJS" not in {type(model).__name__[:8] for model in plot.references()}


def test_changing_its_data_leaves_the_run_alone(monitor):
    publish("one", noise(50))
    widget = monitor("one")
    line_of(widget.figure("loss"), "one").data_source.data["value"][:] = 0
    assert table_of(widget.figure("loss"), "one")["value"].tolist() == noise(50)


def test_it_follows_the_window_the_scale_and_the_smoothing(monitor):
    publish("one", noise(2000))
    plot = monitor("one", window=(700, 1900), log_y=True, smoothing=0.9).figure("loss")
    table, loss = table_of(plot, "one"), tw.load("one").series("loss")
    assert table["value"].tolist() == loss.loc[700:1900].tolist()
    np.testing.assert_allclose(table["smooth"], loss.ewm(alpha=0.1).mean().loc[700:1900], rtol=1e-12)
    assert (plot.x_range.start, plot.x_range.end) == (699.5, 1900.5)
    assert isinstance(plot.y_scale, models.LogScale)
    assert "smoothing 0.9" in notes_of(plot)


def test_it_has_the_range_over_ranks_and_the_chosen_ranks(monitor):
    publish_ranks("wide", ranks=3, steps=700)
    plot, run = monitor("wide", ranks=[1]).figure("loss"), tw.load("wide")
    mean = table_of(plot, "wide")
    assert mean["value"].tolist() == run.series("loss").tolist()
    assert mean["high"].tolist() == run.series("loss", rank=2).tolist()
    assert table_of(plot, "wide · rank 1")["value"].tolist() == run.series("loss", rank=1).tolist()


def test_it_lies_over_a_metric_or_the_clock(monitor):
    publish("one", noise(3000))
    widget = monitor("one", x_axis="tokens")
    plot = widget.figure("loss")
    assert plot.xaxis[0].axis_label == "tokens"
    assert table_of(plot, "one").index.tolist() == [7 * step**2 for step in range(3000)]
    widget.x_axis = "wall"
    times = pd.to_datetime(table_of(widget.figure("loss"), "one").index, unit="ms", utc=True)
    assert abs(times[0] - widget.run.history(["loss"])["timestamp"][0]) < pd.Timedelta(milliseconds=1)


@pytest.mark.parametrize("smoothing", [0.0, 0.5])
def test_a_group_is_the_mean_and_deviation_of_its_ticked_runs(monitor, smoothing):
    shapes = {"a0": range(900), "a1": range(0, 900, 3), "a2": range(500), "b0": range(20), "b1": range(20)}
    for seed, (name, steps) in enumerate(shapes.items()):
        publish(name, noise(len(steps), seed), steps, lr={"a": 1e-5, "b": 1.0}[name[0]], seed=seed)
    widget = monitor(*shapes, group_by=["lr"], smoothing=smoothing)
    with widget._dashboard().scene() as scene:
        widget._unticked = [view.key for view in scene.views if view.label == "b0"]
    plot = widget.figure("loss")
    assert labels_of(plot) == ["lr=1e-5 (3 runs)", "lr=1 (1 run)"]

    curves = {
        name: tw.load(name).series("loss").ewm(alpha=1 - smoothing).mean() for name in ("a0", "a1", "a2")
    }
    frame = pd.DataFrame(curves).interpolate("index", limit_area="inside")
    whole, fewer = table_of(plot, "lr=1e-5 (3 runs)"), table_of(plot, "lr=1e-5 (3 runs), fewer runs")
    assert (set(whole["count"]), set(fewer["count"])) == ({3}, {1, 2})
    table = pd.concat([whole, fewer])
    np.testing.assert_allclose(table["smooth" if smoothing else "value"], frame.mean(axis=1), rtol=1e-12)
    np.testing.assert_allclose(table["high"], frame.mean(axis=1) + frame.std(axis=1), rtol=1e-12)
    assert table["count"].tolist() == frame.count(axis=1).tolist()
    assert table_of(plot, "lr=1 (1 run)")["value"].tolist() == noise(20, 4)


def test_past_the_limit_it_thins_keeps_the_spikes_and_says_so(monitor, monkeypatch, tmp_path):
    monkeypatch.setattr(lines, "MOST_VALUES", 10_000)
    values = np.array(noise(40_000))
    values[12_345] = 9.0
    Script(name="long").rows(range(40_000), loss=values).goodbye().write(tmp_path / "long")
    plot = monitor(tmp_path / "long").figure("loss")
    table = table_of(plot, "long")
    assert len(table) < 10_000
    assert table["value"].tolist() == values[table.index.astype(int)].tolist()
    assert table["value"].idxmax() == 12_345
    assert "thinned to buckets of 16 steps" in notes_of(plot)


def test_one_seed_does_not_pass_for_its_group_and_a_band_keeps_the_range_above_zero(monitor):
    publish("failed", [90.0] * 5, lr=1)
    publish("lucky", [1.0] * 6, lr=1)
    plot = monitor("failed", "lucky", group_by=["lr"]).figure("loss")
    assert table_of(plot, "lr=1 (2 runs)")["value"].tolist() == [45.5] * 5
    line, dot = (one.glyph for one in plot.renderers if one.name == "lr=1 (2 runs), fewer runs")
    assert dot.fill_alpha == 0 < dot.line_alpha == line.line_alpha < 0.4
    assert notes_of(plot) == "mean ± 1 SD; fewer runs where faint"
    assert plot.y_range.start == 0


def test_it_takes_what_a_panel_takes(monitor, runs_dir):
    logged = {"train/loss": noise(900), "val/loss": noise(900, 1), "val/acc": noise(900, 2)}
    times = noise(900, 3)
    for name in "ab":
        script = Script(name=name, config={"lr": 1}).rows(range(900), batch_time_ms=times, **logged)
        script.goodbye().write(runs_dir / name)
    one, both = monitor("a"), monitor("a", "b")
    for entry, metrics in (
        ("Loss", {"train/loss", "val/loss"}),
        ("val/*", {"val/acc", "val/loss"}),
        (["Loss", "val/*"], set(logged)),
    ):
        plot = one.figure(entry)
        assert sorted(labels_of(plot)) == sorted(metrics)
        assert all(table_of(plot, name)["value"].tolist() == logged[name] for name in metrics)
        assert len({line_of(plot, name).glyph.line_color for name in metrics}) == len(metrics)

        plot = both.figure(entry)
        assert sorted(labels_of(plot)) == sorted(f"{run} · {name}" for run in "ab" for name in metrics)
        assert len({tuple(line_of(plot, f"b · {name}").glyph.line_dash) for name in metrics}) == len(metrics)
    both.group_by = ["lr"]
    assert table_of(both.figure("Loss"), "lr=1 (2 runs) · val/loss")["value"].tolist() == logged["val/loss"]
    plot = one.figure("Step time")
    assert table_of(plot, "a")["value"].tolist() == times
    assert (plot.yaxis[0].axis_label, notes_of(plot)) == ("Step time (ms)", "ms")


def test_metrics_with_different_x_are_not_joined(monitor):
    with tw.Publisher("one") as pub:
        pub.define("score", x="tokens")
        for step in range(5):
            pub.log(step=step, loss=1.0, score=2.0, tokens=7 * step)
    with pytest.raises(tw.TorshWidgetError, match="“loss” is against step, “score” is against tokens"):
        monitor("one").figure(["loss", "score"])


def test_mistakes_are_named(monitor):
    for name in "ab":
        publish(name, noise(5), learning_rate=0.1)
    widget = monitor("a", "b")
    with pytest.raises(tw.TorshWidgetError, match=r"“los” has not been logged\. Did you mean “loss”"):
        widget.figure("los")
    with pytest.raises(tw.TorshWidgetError, match="takes the name of a metric"):
        widget.figure(["loss", 3])
    with pytest.raises(tw.TorshWidgetError, match="No metric matches “val/\\*”"):
        widget.figure(["loss", "val/*"])
    with pytest.raises(tw.TorshWidgetError, match="“Phases” is not a line plot"):
        widget.figure("Phases")
    widget.x_axis = "tokns"
    with pytest.raises(tw.TorshWidgetError, match=r"x_axis: “tokns” has not .* Did you mean “tokens”"):
        widget.figure("loss")
    widget.x_axis = "epoch"
    assert "by step: no epoch data" in notes_of(widget.figure("loss"))
    widget.x_axis = "step"
    widget.group_by = ["learningrate"]
    with pytest.raises(tw.TorshWidgetError, match="Did you mean 'learning_rate'"):
        widget.figure("loss")
