"""What a plot of several runs says of itself, on the screen and once saved."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from ..streams import Script
from ..waiting import wait_until
from .test_bands import assert_same, line, write_seeds
from .test_plots import hover
from .test_saved_plots import csv_of, svg_of


def test_a_tail_of_one_seed_is_marked_everywhere_and_the_remark_hides_no_data(report, runs_dir):
    lucky = write_seeds(runs_dir, 0.1, [pd.Series([30.0] * 20), pd.Series([1.0] * 21)])
    sound = write_seeds(runs_dir, 0.2, [pd.Series([5.0] * 21), pd.Series([6.0] * 22)])
    monitor = report(*lucky, *sound, group_by=["lr"])
    card, dots = monitor.panel("loss"), monitor.source("loss", "dots")
    assert (dots["value"], dots["fill_alpha"]) == ([1, 6], [0, 0])
    assert max(dots["alpha"]) < 0.4
    expect(card.locator(".remark")).to_have_text("fewer runs where faint: down to 1 of 2")
    remark, body = (card.locator(part).bounding_box() for part in (".remark", ".body"))
    assert remark["y"] + remark["height"] <= body["y"]
    wait_until(lambda: not monitor.faults())
    assert hover(monitor, 20, 5.5)[-2:] == ["lr=0.1", "1 (1 of 2 runs)"]
    assert "mean ± 1 SD; fewer runs where faint" in svg_of(card)[0]
    means = csv_of(card)[1].dropna(subset="runs")
    assert means["meaning"].str.startswith("only 1 of 2 runs").tolist() == (means["runs"] == 1).tolist()


def test_the_edge_of_a_band_is_not_a_value(report, runs_dir):
    for seed in range(5):
        values = np.where((np.arange(100) == 50) & (seed == 0), 1000.0, 1.0)
        script = Script(name=f"s{seed}", config={"lr": 1}).rows(range(100), loss=values, batch_time_ms=values)
        script.goodbye().write(runs_dir / f"s{seed}")
    monitor = report(*(f"s{seed}" for seed in range(5)), group_by=["lr"])
    low, high = monitor.range(axis="y")
    assert -20 < low < 647 < high  # the band goes from -246 to 647
    for panel in ("loss", "step_time"):
        expect(monitor.panel(panel).locator(".remark")).to_be_hidden()


def test_a_group_of_few_values_is_exact_however_many_steps_they_span(open_notebook, lab):
    noise = np.random.default_rng(0)
    seeds = [
        pd.Series(noise.random(count), [0, *np.sort(noise.choice(4998, count - 2, replace=False)) + 1, 4999])
        for count in (42, 300, 720)
    ]
    names = write_seeds(lab.runs, 0.25, seeds)
    notebook = open_notebook(
        f"import torsh_widget as tw\ntw.Monitor(*{names}, group_by=['lr'], smoothing=0.6)"
    )
    notebook.run(0)
    monitor = notebook.monitor()
    monitor.open_tab("Overview")
    for source, alpha in (("lines", 1), ("smooth", 0.4)):
        table = pd.concat([seed.ewm(alpha=alpha).mean() for seed in seeds], axis=1).sort_index()
        wait_until(lambda: len(monitor.curve()) == len(table))  # noqa: B023
        assert_same(line(monitor, source=source), table.interpolate("index").mean(axis=1), rtol=1e-9)
    expect(monitor.panel("loss").locator(".remark")).to_be_hidden()


def test_a_saved_plot_names_its_metric_and_its_zoom_in_the_runs_common_x(report, runs_dir):
    steps = np.arange(300)
    for name, batch in (("small", 1e7), ("large", 4e7)):
        logged = {"losses/policy_loss": 1 / (1 + steps), "tokens": batch * steps}
        Script(name=name).rows(steps, **logged).goodbye().write(runs_dir / name)
    zoom = {"window": (100, 200), "follow": False}
    card = report("small", "large", x_axis="tokens", **zoom).panel("loss")
    expect(card.locator(".note")).to_have_text("losses/policy_loss")
    words = svg_of(card)[0]
    assert "tokens 1,000,000,000 to 2,000,000,000" in words.replace(" | ", " ")
    assert "steps" not in words
    assert "| losses/policy_loss | tokens |" in words
    assert "| 2B |" in words
    assert "steps 100 to 200" in svg_of(report("small", "large", **zoom).panel("loss"))[0]
