"""The Layers tab under a real pointer: live, while a cell runs, and in a report."""

import math
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

import torsh_widget as tw
from torsh_widget.dashboard import theme
from torsh_widget.protocol.training import NOT_MEASURED

from ..ui.layer_jobs import LayerScript, block_names, calm_norms, find_divergence, write_layers
from ..waiting import wait_until
from .test_exploring import show
from .test_panels import HOSTILE

NAMES = block_names(3)
COLOUR = """(body, {x, y}) => {
    const canvas = body.querySelector(".cells canvas")
    const [own, outer] = [canvas.getBoundingClientRect(), body.getBoundingClientRect()]
    const place = [x + outer.left - own.left, y + outer.top - own.top].map((one) => one * devicePixelRatio)
    const [red, green, blue, alpha] = canvas.getContext("2d").getImageData(...place, 1, 1).data
    return alpha ? "#" + [red, green, blue].map((one) => one.toString(16).padStart(2, "0")).join("") : null
}"""
PLACE = """({plot: {frame}}, [step, share]) => ({
    x: frame.x_scale.compute(step),
    y: frame.y_scale.compute(share * frame.y_range.start),
})"""


class LayerMap:
    """A place is a step and a layer's number, of layers that fill the map's height."""

    def __init__(self, monitor, layers):
        monitor.open_tab("Layers")
        wait_until(lambda: monitor.is_drawn("Layers"))
        self.body, self.layers = monitor.panel("layer_map").locator(".body"), layers
        self.search = monitor.element.get_by_label("Search the layers")
        self.figure = monitor.element.get_by_label("Figure of the map")

    def place(self, step, layer):
        return self.body.evaluate(PLACE, [step, (layer + 0.5) / self.layers])

    def colour(self, step, layer):
        return self.body.evaluate(COLOUR, self.place(step, layer))

    def click(self, step, layer):
        self.body.click(position=self.place(step, layer))

    def tooltip(self, step, layer):
        self.body.hover(position=self.place(step, layer))
        return self.body.page.locator(".bk-tooltip-content:visible")


def samples_of(name, layer, figure):
    frame = tw.load(name).layers()
    return frame[frame["layer"] == layer].set_index("step")[figure].to_dict()


def test_a_click_gives_a_layers_curves_also_while_a_cell_runs(open_notebook, lab):
    norms = calm_norms(20, 12)
    norms[10, 5, 2] *= 5000
    write_layers(lab.runs / "layered", NAMES, range(0, 200, 10), norms)
    busy = "import pathlib, time\nwhile not pathlib.Path('layers seen').exists(): time.sleep(0.05)"
    notebook, monitor = show(open_notebook, "layered", cells=[busy])
    layers = LayerMap(monitor, 12)
    size = layers.body.bounding_box()
    layers.click(55, 5)
    wait_until(lambda: monitor.curve("update_ratio") == samples_of("layered", NAMES[5], "update_ratio"))
    expect(monitor.panel("weight_norm").locator(".note")).to_have_text(NAMES[5])

    notebook.run(1, wait=False)
    expect(notebook.page.locator(".jp-InputPrompt").nth(1)).to_have_text("[*]:")
    strongest = theme.LAYER_PALETTES["change"][0][-1]
    assert layers.colour(105, 5) != strongest
    layers.figure.select_option("update_ratio")
    wait_until(lambda: layers.colour(105, 5) == strongest)
    layers.click(55, 8)
    notebook.page.keyboard.press("ArrowDown")
    exact = samples_of("layered", NAMES[9], "update_ratio")
    wait_until(lambda: monitor.curve("update_ratio") == pytest.approx(exact, rel=1e-6))
    (lab.root / "layers seen").touch()
    wait_until(lambda: monitor.curve("update_ratio") == exact)

    monitor.press("Zoom in")
    wait_until(lambda: 0 < monitor.range("layer_map")[0] == monitor.range("gradient_norm")[0])
    wait_until(lambda: [layers.colour(step, 5) == strongest for step in (98, 101, 108, 111)] == [0, 1, 1, 0])
    assert layers.body.bounding_box()["height"] == size["height"]
    assert monitor.faults() == []


def test_the_tab_appears_with_the_first_sample_and_the_map_grows_with_the_job(open_notebook, lab):
    script, norms = LayerScript(name="growing").rows(range(400), loss=1.0), calm_norms(80, 12)
    norms[75, 2, 0] = 0
    path = script.write(lab.runs / "growing")
    _, monitor = show(open_notebook, "growing")
    expect(monitor.element.get_by_role("tab", name="Layers")).to_be_hidden()

    def publish(first, stop):
        written = len(script.frames)
        script.samples(NAMES, range(first * 5, stop * 5, 5), norms[first:stop])
        with path.open("ab") as journal:
            journal.write(b"".join(script.frames[written:]))

    publish(0, 60)
    layers = LayerMap(monitor, 12)
    assert layers.colour(377, 2) is None
    publish(60, 80)
    wait_until(lambda: layers.colour(377, 2) == theme.LAYER_PALETTES["zero"][0])
    expect(layers.tooltip(377, 2)).to_contain_text(f"{NAMES[2]}step375gradient norm0")


def test_a_report_tells_nan_zero_and_not_measured_apart_and_shows_names_as_text(report, runs_dir):
    names, norms = [HOSTILE, *NAMES[1:]], calm_norms(10, 12)
    norms[5, :4, 0] = math.inf, 0, NOT_MEASURED, 0.125
    write_layers(runs_dir / "job", names, range(0, 100, 10), norms, is_estimate=True)
    monitor = report("job")
    layers = LayerMap(monitor, 12)
    assert [layers.colour(55, layer) for layer in (1, 2)] == [theme.LAYER_PALETTES["zero"][0], None]
    for layer, value in enumerate(["∞", "0", "not measured", "0.125"]):
        expect(layers.tooltip(55, layer)).to_contain_text(f"{names[layer]}step50gradient norm{value}")
    expect(monitor.panel("gradient_norm").locator(".note")).to_have_text(HOSTILE)
    expect(monitor.locator("img")).to_have_count(0)

    layers.figure.select_option("update_ratio")
    monitor.press("value")
    expect(monitor.locator(".key .note")).to_contain_text("log scale; large layers' ratios are estimated")
    expect(layers.tooltip(25, 7)).to_contain_text("update ratio≈ ")
    monitor.press(names[7])
    exact = samples_of("job", names[7], "weight_norm")
    wait_until(lambda: monitor.curve("weight_norm") == exact)


def test_the_tab_opens_on_the_layer_and_the_figure_that_a_finding_names(report, runs_dir, monkeypatch):
    write_layers(runs_dir / "job", NAMES, range(0, 100, 10), calm_norms(10, 12))
    find_divergence(monkeypatch, "blocks.1")
    monitor = report("job")
    expect(LayerMap(monitor, 12).figure).to_have_value("update_ratio")
    expect(monitor.locator('.names [aria-pressed="true"]')).to_have_text(NAMES[4])
    flags = [flag.get_attribute("title") for flag in monitor.locator(".flags i").all()]
    assert flags == [f"divergence: {name}" for name in NAMES[4:8]]


def test_among_a_thousand_layers_one_spike_shows_and_every_layer_is_in_reach(report, runs_dir):
    names, norms = block_names(250), calm_norms(400, 1000)
    norms[205, 503, 0] *= 5000
    norms[:, 504, 0] *= np.geomspace(1, 1e-9, 400)  # a neighbour that dwindles must not hide it
    write_layers(runs_dir / "job", names, range(0, 4000, 10), norms)
    monitor = report("job")
    layers = LayerMap(monitor, 1000)
    expect(monitor.locator(".key .note")).to_contain_text("the most extreme of up to 9 layers and 4 samples")
    boxes = [label.bounding_box() for label in monitor.locator(".names button").all()]
    assert all(upper["y"] + upper["height"] <= lower["y"] for upper, lower in pairwise(boxes))
    expect(layers.tooltip(2060, 499)).to_contain_text(f"{names[503]}step2,050")
    layers.click(2060, 499)
    wait_until(lambda: monitor.curve("gradient_norm").get(2050) == np.float32(norms[205, 503, 0]))
    expect(monitor.panel("gradient_norm").locator(".remark")).to_have_text("extremes of each 32 steps")

    monitor.press("blocks.20")
    expect(monitor.locator(".names button")).to_have_text(names[80:84])
    layers.search.fill("blocks.249.")
    for key in ("Enter", "ArrowDown"):
        layers.search.press(key)
    expect(monitor.panel("update_ratio").locator(".note")).to_have_text("blocks.249.attention")
    layers.search.fill("no such")
    expect(layers.body).to_contain_text("No layer matches.")


@pytest.mark.parametrize("width", [400, 700, 1100])
def test_the_tab_of_a_pipeline_fits_any_width(report, runs_dir, width):
    for rank in range(2):
        script = LayerScript(rank, 2).rows(range(100), loss=1.0)
        script.samples(NAMES, range(rank, 100, 10), calm_norms(10, 12)).goodbye().write(runs_dir / "job")
    monitor = report("job")
    monitor.element.page.set_viewport_size({"width": width, "height": 1000})
    layers = LayerMap(monitor, 24)
    expect(layers.tooltip(15, 13)).to_contain_text(f"rank 1 · {NAMES[1]}step11")
    wait_until(lambda: monitor.faults() == [], timeout=10, what=monitor.faults)
