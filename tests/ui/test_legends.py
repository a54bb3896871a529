"""What the kernel sends for the curves of several runs."""

from itertools import combinations

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.dashboard import theme

from ..streams import Script
from .jobs import publish_ranks
from .test_axes import screen_of


def test_a_plot_has_the_curves_of_its_runs_and_no_legend_of_them():
    publish_ranks("pair", ranks=2, steps=5)
    publish_ranks("alone", ranks=1, steps=5)
    with tw.Publisher("untimed") as pub:
        pub.log(loss=1.0)
    screen = screen_of("pair", "alone", "untimed")
    assert [curve["label"] for curve in screen["throughput"]["data"]["curves"]] == ["pair", "alone"]
    assert len({curve["run"] for curve in screen["loss"]["data"]["curves"]}) == 3
    assert "legend" not in screen["loss"]


def test_many_runs_share_a_plots_points_and_keep_their_spikes_and_true_means(runs_dir):
    losses = np.random.default_rng(0).exponential(1, 4_096)
    losses[1_234] = 99
    names = [f"run{number}" for number in range(40)]
    for name in names:
        Script(name=name).rows(range(4_096), loss=losses).goodbye().write(runs_dir / name)
    curves = screen_of(*names)["loss"]["data"]["curves"]
    assert len(curves) == 40
    assert sum(len(curve["x"]) for curve in curves) <= 32 * 1_024
    assert all(max(curve["value"]) == 99 for curve in curves)
    assert curves[0]["means"]["value"] == pytest.approx(losses.reshape(-1, curves[0]["width"]).mean(axis=1))


def test_a_hundred_runs_have_colours_of_their_own_that_show_on_light_and_dark():
    levels = np.array([list(bytes.fromhex(theme.run_colour(place)[1:])) for place in range(100)])
    assert min(np.abs(one - other).max() for one, other in combinations(levels, 2)) >= 8
    luminance = ((levels[8:] / 255 + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]
    assert (1.05 / (luminance + 0.05)).min() > 2.2
    assert ((luminance + 0.05) / (0.006 + 0.05)).min() > 3
