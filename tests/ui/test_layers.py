"""The content of the Layers tab, against `run.layers()`."""

import base64
import math

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.history import layers as stored
from torsh_widget.history.layers import FIGURES
from torsh_widget.history.summaries import layer_buckets, layer_figure
from torsh_widget.protocol.training import NOT_MEASURED

from ..streams import EPOCH, Script
from ..waiting import wait_until
from .layer_jobs import LayerScript, block_names, calm_norms, find_divergence, write_layers
from .test_dashboard import decode, draw

NAMES = block_names(2)


def screen_with(*runs, **choices):
    dashboard = Dashboard(*(run._state for run in runs))
    dashboard.choose(choices)
    return draw(dashboard)


def arrays_of(screen):
    """By bucket, layer and figure."""
    cells = screen["layer_cells"]["data"]
    slices = [screen[f"layer_cells:{number}"]["data"] for number in range(cells["slices"])]
    texts = {name: [one[name] for one in slices] for name in slices[0]} | {"usual": [cells["usual"]]}
    shape = -1, sum(map(len, cells["layers"]["names"])), len(FIGURES)
    return {
        name: np.frombuffer(b"".join(map(base64.b64decode, texts[name])), kind).reshape(shape)
        for name, kind in cells["types"].items()
    }


def cell_parts(parts):
    return {key: part for key, part in parts.items() if key.startswith("layer_cells")}


def curve_of(screen, figure, index=0):
    curve = screen[figure]["data"]["curves"][index]
    return dict(zip(curve["step"], curve["value"], strict=True))


def assert_extremes_match(screen, run):
    """Each cell has the least and the greatest sample of its steps, and the steps of those."""
    cells, arrays = screen["layer_cells"]["data"], arrays_of(screen)
    [names], frame = cells["layers"]["names"], run.layers()
    frame = frame[frame["step"].between(cells["first_step"][0][0], cells["last_step"][0][-1])]
    for column, figure in enumerate(FIGURES):
        table = frame.pivot(index="step", columns="layer", values=figure)[names]
        buckets = table.groupby(table.index // cells["width"] * cells["width"])
        assert cells["step"] == list(buckets.groups)
        assert cells["count"] == [buckets.size().tolist()]
        for end, pick in (("low", "min"), ("high", "max")):
            assert (arrays[end][..., column] == buckets.agg(pick).to_numpy("float32")).all()
            steps = np.array(cells["step"])[:, None] + arrays[f"{end}_offset"][..., column]
            assert (steps == buckets.agg(f"idx{pick}").to_numpy()).all()


def test_the_tab_is_offered_only_with_samples_and_shows_the_first_run_that_has_them(runs_dir):
    Script(name="plain").rows(range(100), loss=1.0).goodbye().write(runs_dir / "plain")
    write_layers(runs_dir / "job", NAMES, range(0, 100, 10), calm_norms(10, 8))
    alone = screen_with(tw.load("plain"))
    assert "Layers" not in alone["header"]["tabs"]
    assert "layer_cells" not in alone
    both = screen_with(tw.load("plain"), tw.load("job"))
    assert "Layers" in both["header"]["tabs"]
    assert both["layer_map"]["note"] == "“job” only"
    assert [curve["label"] for curve in both["weight_norm"]["data"]["curves"]] == ["job"]


def test_few_samples_each_get_a_cell_that_reaches_to_the_next(runs_dir):
    steps = [0, 1000, 1999, 2000, 2001, 3000]
    write_layers(runs_dir / "job", NAMES, steps, calm_norms(6, 8))
    run = tw.load("job")
    screen, frame = screen_with(run, layer=(0, NAMES[5])), run.layers()
    assert screen["layer_cells"]["data"]["layers"] == {"ranks": [0], "names": [NAMES]}
    assert screen["layer_cells"]["data"]["step"] == steps
    assert (arrays_of(screen)["high"].reshape(-1, 3) == frame[list(FIGURES)].to_numpy("float32")).all()
    [edges] = screen["layer_map"]["data"]["edges"]
    assert edges["left"] == [step - 0.5 for step in steps]
    assert edges["right"] == [*edges["left"][1:], 3000.5]
    for figure in FIGURES:
        assert (
            curve_of(screen, figure) == frame[frame["layer"] == NAMES[5]].set_index("step")[figure].to_dict()
        )


@pytest.mark.parametrize("window", [None, (7000, 19_000)])
def test_a_spike_survives_among_many_samples(runs_dir, window):
    steps = sorted({*range(0, 30_000, 10), *range(12_341, 12_400)})
    norms = calm_norms(len(steps), 8)
    norms[steps.index(12_345), 3, 0] = 1e6
    write_layers(runs_dir / "job", NAMES, steps, norms)
    run = tw.load("job")
    screen = screen_with(run, layer=(0, NAMES[3]), window=window)
    assert screen["layer_cells"]["data"]["width"] > 1
    assert_extremes_match(screen, run)
    assert curve_of(screen, "gradient_norm")[12_345] == 1e6


def test_a_zoom_between_two_samples_has_the_one_before(runs_dir):
    write_layers(runs_dir / "job", NAMES, range(0, 1000, 100), calm_norms(10, 8))
    [edges] = screen_with(tw.load("job"), window=(420, 440))["layer_map"]["data"]["edges"]
    assert (edges["left"][0], edges["right"][0]) == (399.5, 499.5)


def test_a_cell_reaches_over_the_lull_after_a_burst_but_not_over_a_stop_in_the_sampling(runs_dir):
    steps = [0, 50, 100, *range(101, 120), 150, 200, 5000]
    write_layers(runs_dir / "job", NAMES, steps, calm_norms(len(steps), 8))
    [edges] = screen_with(tw.load("job"))["layer_map"]["data"]["edges"]
    assert edges["right"][-4:] == [149.5, 199.5, 399.5, 5000.5]


def test_nan_infinity_zero_and_not_measured_stay_apart(runs_dir):
    norms = calm_norms(3, 8)
    norms[1, :4, 0] = math.nan, math.inf, 0, NOT_MEASURED
    norms[2, 0] = 1, 1e-30, 1e30  # a ratio that float32 cannot hold
    write_layers(runs_dir / "job", NAMES, [0, 10, 20], norms)
    arrays = arrays_of(screen_with(tw.load("job")))
    assert arrays["bad"][1, :4, 0].tolist() == [1, 2, 0, 0]
    np.testing.assert_array_equal(arrays["high"][1, :4, 0], [math.nan, math.nan, 0, math.nan])
    assert arrays["high"][2, 0, 2] == pytest.approx(1e60)
    assert list(curve_of(screen_with(tw.load("job"), layer=(0, NAMES[3])), "gradient_norm")) == [0, 20]


@pytest.mark.parametrize(
    ("where", "rows"), [("blocks.1", [4, 5, 6, 7]), ("blocks.10.up", [42]), ("blocks.1.u", []), (None, [])]
)
def test_a_finding_chooses_and_marks_its_layers(runs_dir, monkeypatch, where, rows):
    names = block_names(12)
    write_layers(runs_dir / "job", names, range(0, 100, 10), calm_norms(10, 48))
    find_divergence(monkeypatch, where)
    screen = screen_with(tw.load("job"), layer=(0, "gone"))
    data = screen["layer_map"]["data"]
    assert [row for one in data["named"] for row in one["rows"]] == rows
    assert data["default"] == screen["update_ratio"]["data"]["layer"] == [0, names[rows[0] if rows else 0]]
    assert data["default_figure"] == ("update_ratio" if rows else "gradient_norm")
    assert screen["layer_map"]["sources"]["findings"]["step"] == [50]


def test_the_usual_level_is_that_before_a_blow_up_at_any_zoom(runs_dir, monkeypatch):
    norms = calm_norms(20, 8)
    norms[5:, :, 0] *= 1000
    write_layers(runs_dir / "job", NAMES, range(0, 200, 10), norms)
    find_divergence(monkeypatch, None)
    run = tw.load("job")
    for window in (None, (150, 170)):
        [usual] = arrays_of(screen_with(run, window=window))["usual"]
        assert usual[:, 0] == pytest.approx(np.median(norms[:5, :, 0], axis=0))


def test_the_stages_of_a_pipeline_keep_their_own_layers_and_steps(runs_dir, monkeypatch):
    for rank, steps in enumerate(([0, 10, 20], [5, 15])):
        script = LayerScript(rank, 2).rows(range(21), loss=1.0)
        script.samples(["0", "1"], steps, np.full((len(steps), 2, 3), rank + 1)).write(runs_dir / "job")
    find_divergence(monkeypatch, "1", step=15, ranks=(1,))
    screen = screen_with(tw.load("job"))
    assert screen["layer_cells"]["data"]["layers"] == {"ranks": [0, 1], "names": [["0", "1"]] * 2}
    assert [one["left"] for one in screen["layer_map"]["data"]["edges"]] == [[-0.5, 9.5, 19.5], [4.5, 14.5]]
    assert curve_of(screen, "weight_norm") == {5: 2, 15: 2}
    assert screen["weight_norm"]["data"]["curves"][0]["name"] == "rank 1 · 1"


def test_a_rank_that_has_stopped_sampling_does_not_widen_a_zoom(runs_dir):
    for rank, steps in enumerate((range(2000), [0, 1])):
        script = LayerScript(rank, 2).rows(range(2000), loss=1.0)
        script.samples(NAMES, steps, calm_norms(len(steps), 8)).write(runs_dir / "job")
    screen = screen_with(tw.load("job"), window=(1900, 1910))
    assert screen["layer_cells"]["data"]["step"] == [1, *range(1900, 1911)]


def test_a_layer_that_the_model_gains_takes_its_place_in_the_order(runs_dir):
    script = LayerScript().rows(range(21), loss=1.0).samples(["a", "c"], [0], np.ones((1, 2, 3)))
    script.samples(["a", "b", "c"], [10, 20], np.full((2, 3, 3), 2)).write(runs_dir / "job")
    screen = screen_with(tw.load("job"))
    assert screen["layer_cells"]["data"]["layers"]["names"] == [["a", "b", "c"]]
    np.testing.assert_array_equal(arrays_of(screen)["high"][:2, :, 0], [[1, math.nan, 1], [2, 2, 2]])
    assert curve_of(screen, "gradient_norm") == {0: 1, 10: 2, 20: 2}


def test_missing_shards_and_estimates_are_told(runs_dir):
    def write(rank):
        script = LayerScript(rank, 2).rows(range(11), loss=1.0)
        norms = np.full((2, 8, 3), 3 + rank)
        script.samples(NAMES, [0, 10], norms, owner=0, shards=2, is_estimate=True).write(runs_dir / "job")

    write(0)
    assert (
        "no sample from 1 rank of the sharded model" in screen_with(tw.load("job"))["layer_map"]["empty"][0]
    )
    write(1)
    screen = screen_with(tw.load("job"))
    assert screen["layer_map"]["data"]["is_estimate"]
    assert curve_of(screen, "gradient_norm") == {0: 5, 10: 5}


@pytest.mark.parametrize("x_axis", ["step", "elapsed"])
def test_no_cell_reaches_over_a_restart_or_shows_what_it_replaced(runs_dir, x_axis):
    first = LayerScript().rows(range(100), loss=1.0)
    first.samples(NAMES, range(0, 100, 20), np.ones((5, 8, 3))).write(runs_dir / "job")
    second = LayerScript(attempt=1, started=EPOCH + 1050).rows(range(50, 100), range(1050, 1100), loss=1.0)
    second.samples(NAMES, [50, 75], np.full((2, 8, 3), 2)).write(runs_dir / "job")
    screen = screen_with(tw.load("job"), x_axis=x_axis)
    assert arrays_of(screen)["high"][:, 0, 0].tolist() == [1, 1, 1, 2, 2]
    [edges] = screen["layer_map"]["data"]["edges"]
    assert (edges["right"][2], edges["left"][3]) == ((49.5, 49.5) if x_axis == "step" else (49, 1050))
    assert screen["layer_map"]["sources"]["restarts"]["step"] == [50]


def test_a_refresh_reads_only_new_samples_and_sends_no_cells_without_one(runs_dir, monkeypatch):
    script, read = LayerScript().rows(range(20_000), loss=1.0), []
    norms = calm_norms(2001, 8)
    path = script.samples(NAMES, range(0, 20_000, 10), norms[:-1]).write(runs_dir / "job")

    def counted(*arguments):
        found = stored.layer_samples(*arguments)
        read.extend(step for one in found for step in one.steps)
        return found

    def append(frames, step):
        with path.open("ab") as journal:
            journal.write(b"".join(script.frames[-frames:]))
        wait_until(lambda: run.series("loss").index[-1] == step)

    with tw.attach("job") as run:
        wait_until(lambda: len(run.layers()) == 2000 * 8)
        dashboard = Dashboard(run._state)
        before = cell_parts(dashboard.parts(everything=True))
        for module in (layer_buckets, layer_figure):
            monkeypatch.setattr(module, "layer_samples", counted)
        script.rows([20_000], loss=1.0)
        append(1, 20_000)
        assert cell_parts(dashboard.parts(everything=True)) == before
        assert not read
        script.samples(NAMES, [20_001], norms[-1:] * 50).rows([20_001], loss=1.0)
        append(2, 20_001)
        screen = draw(dashboard)
        assert 0 < len(read) < 20
        assert len(cell_parts(dashboard.parts(everything=True)).items() - before.items()) == 2
        assert_extremes_match(screen, run)
        assert 20_001 in curve_of(screen, "gradient_norm")


def test_a_report_of_many_layers_has_them_all_in_a_bounded_size(runs_dir):
    names = block_names(250)
    write_layers(runs_dir / "job", names, range(0, 3000, 10), calm_norms(300, 1000))
    parts = cell_parts(Dashboard(tw.load("job")._state).offline_parts())
    assert decode(parts["layer_cells"])["data"]["layers"]["names"] == [names]
    assert sum(map(len, parts.values())) < 6e6
