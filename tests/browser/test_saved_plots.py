"""Enlarging a plot, and the files that it saves: really downloaded, and read back."""

import io
import math
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from PIL import Image, ImageColor
from playwright.sync_api import expect

import torsh_widget as tw
from torsh_widget.dashboard import theme

from ..ui.jobs import publish_ranks
from ..ui.layer_jobs import block_names, calm_norms, write_layers
from ..ui.test_figure import noise, publish, table_of
from ..waiting import wait_until
from .lab import MonitorView

SVG = "{http://www.w3.org/2000/svg}"
FORMULA = '=cmd|"损失", <b>\x07'


def download(card, kind):
    card.get_by_role("button", name="Save").click()
    with card.page.expect_download() as started:
        card.get_by_role("button", name=kind).click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def csv_of(card):
    name, data = download(card, "CSV")
    assert data.startswith(b"\xef\xbb\xbf")
    exactly = dict.fromkeys(("value", "drawn_value", "low"), lambda text: float(text or "nan"))
    return name, pd.read_csv(io.BytesIO(data), converters=exactly)


def svg_of(card):
    """Its words, and the colours of its shapes."""
    root = ElementTree.fromstring(download(card, "SVG")[1])
    assert not [*root.iter(f"{SVG}image"), *root.iter(f"{SVG}foreignObject")]
    paints = {one.get(side, "").replace(" ", "") for one in root.iter() for side in ("fill", "stroke")}
    colours = {ImageColor.getrgb(paint)[:3] for paint in paints if paint.startswith(("#", "rgb("))}
    return " | ".join(text.text or "" for text in root.iter(f"{SVG}text")), colours


def pixels_of(card):
    return np.asarray(Image.open(io.BytesIO(download(card, "PNG")[1])).convert("RGBA")).astype(int)


def has_colour(pixels, colour):
    return (abs(pixels[..., :3] - ImageColor.getrgb(colour)).max(axis=2) < 6).sum() > 200


def test_a_plot_is_enlarged_by_keyboard_stays_live_and_returns(open_notebook):
    notebook = open_notebook("import torsh_widget as tw\nmonitor = tw.Monitor('grows')\nmonitor")
    with tw.Publisher("grows") as pub:
        for step in range(50):
            pub.log(step=step, loss=1 / (1 + step))
        notebook.run(0)
        monitor = notebook.monitor()
        wait_until(lambda: len(monitor.curve()) >= 49)
        card, page = monitor.panel("loss"), monitor.locator('[data-tab="Overview"]')
        small = card.bounding_box()
        card.hover()
        card.get_by_role("button", name="Enlarge").focus()
        assert card.bounding_box() == small
        notebook.page.keyboard.press("Enter")
        wait_until(lambda: card.bounding_box() == page.bounding_box())
        wait_until(lambda: not monitor.faults())
        pub.log(step=50, loss=7.0)
    wait_until(lambda: monitor.curve().get(50) == 7.0)
    card.locator(".body").hover()
    notebook.page.keyboard.down("Control")
    notebook.page.mouse.wheel(0, -200)
    notebook.page.keyboard.up("Control")
    wait_until(lambda: notebook.evaluate("monitor.window"))

    card.get_by_role("button", name="Save").press("Enter")
    notebook.page.keyboard.press("Tab")
    expect(card.get_by_role("button", name="PNG")).to_be_focused()
    notebook.page.keyboard.press("Escape")
    expect(card.get_by_role("button", name="PNG")).to_be_hidden()
    assert card.bounding_box()["width"] == page.bounding_box()["width"]
    notebook.page.keyboard.press("Escape")
    wait_until(lambda: card.bounding_box()["width"] == small["width"])
    expect(card.get_by_role("button", name="Enlarge")).to_be_focused()


def test_the_kernel_gives_every_value_and_a_busy_one_is_owned_up_to(open_notebook, lab, tmp_path):
    values = [*noise(3000), math.nan, math.inf, -math.inf, 5e-324, 0.1 + 0.2]
    publish("exact", values)
    go_on = tmp_path / "go on"
    notebook = open_notebook(
        "import torsh_widget as tw\nmonitor = tw.Monitor('exact', smoothing=0.5)\nmonitor",
        f"import os, time\nwhile not os.path.exists({str(go_on)!r}): time.sleep(0.05)",
    )
    notebook.run(0)
    monitor = notebook.monitor()
    wait_until(lambda: 0 < len(monitor.curve()) < 2000)
    name, table = csv_of(monitor.panel("loss"))
    assert (name, set(table["run"]), set(table["meaning"])) == ("Loss.csv", {"exact"}, {"logged"})
    np.testing.assert_array_equal(table["value"], values)
    np.testing.assert_allclose(table["smoothed_0.5"][:3000], table["value"][:3000].ewm(alpha=0.5).mean())

    notebook.evaluate("setattr(monitor, 'window', (1000, 2500))")
    wait_until(lambda: monitor.range()[0] > 999)
    assert csv_of(monitor.panel("loss"))[1]["value"].tolist() == values[1000:2501]

    notebook.evaluate("setattr(monitor, 'x_axis', 'tokens')")
    expect(monitor.panel("loss").locator(".body")).to_have_attribute("data-unit", "tokens")
    assert csv_of(monitor.panel("loss"))[1]["plotted_tokens"].tolist() == [
        7 * step**2 for step in range(1000, 2501)
    ]

    limit = "setattr(tw.dashboard.exact_values, 'MOST_VALUES', {})"
    notebook.evaluate(limit.format(1000))
    name, _ = csv_of(monitor.panel("loss"))
    notebook.evaluate(limit.format(1_000_000))
    assert name == "Loss-as-drawn.csv"
    expect(monitor.panel("loss").get_by_role("status")).to_contain_text("over 1,000 values are in view")

    notebook.run(1, wait=False)
    wait_until(notebook.is_running_a_cell)
    try:
        assert "steps 1,000 to 2,500" in svg_of(monitor.panel("loss"))[0]
        name, table = csv_of(monitor.panel("loss"))
    finally:
        go_on.touch()
    assert name == "Loss-as-drawn.csv"
    assert "value" not in table
    assert table["meaning"].str.startswith("thinned").all()
    assert table["drawn_value"].tolist() == [values[step] for step in table["step"]]
    expect(monitor.panel("loss").get_by_role("status")).to_contain_text("a cell is running")
    wait_until(lambda: not notebook.is_running_a_cell())


def test_maps_and_trends_give_the_values_behind_their_cells(open_notebook, lab):
    publish_ranks("ranks", ranks=3, steps=600, slow_rank=1, slow_from=301)
    names = block_names(2)
    write_layers(lab.runs / "deep", names, range(0, 1400, 2), calm_norms(700, len(names)))
    notebook = open_notebook("import torsh_widget as tw\ntw.Monitor('ranks')", "tw.Monitor('deep')")
    notebook.run(0)
    monitor, run = notebook.monitor(), tw.load("ranks")
    wait_until(lambda: monitor.is_drawn("Overview"))
    logged = run.history().sort_values(["rank", "step"])
    own = csv_of(monitor.panel("own_time"))[1]
    assert own[["rank", "step"]].to_numpy().tolist() == logged[["rank", "step"]].to_numpy().tolist()
    assert own["value"].tolist() == (logged["batch_time_ms"] - logged["communication_time_ms"]).tolist()
    rates = csv_of(monitor.panel("throughput"))[1]
    assert rates["value"].tolist() == run.series("throughput_samples_per_sec").tolist()
    loss = csv_of(monitor.panel("loss"))[1]
    assert loss["low"].tolist() == run.series("loss", rank=0).tolist()
    assert set(loss["meaning"]) == {"mean over ranks"}
    phases = csv_of(monitor.panel("phases"))[1].set_index(["rank", "phase"])["mean_ms_per_step"]
    assert (phases[1, "data"], phases[0, "wait"]) == (35, 32)
    monitor.open_tab("System")
    wait_until(lambda: monitor.is_drawn("System"))
    name, memory = csv_of(monitor.panel("memory"))
    assert (name, set(memory["rank"])) == ("Memory.csv", {0, 1, 2})

    notebook.run(1)
    monitor, samples = notebook.monitor(1), tw.load("deep").layers()
    monitor.open_tab("Layers")
    wait_until(lambda: monitor.is_drawn("Layers"))
    assert csv_of(monitor.panel("update_ratio"))[1]["value"].tolist() == (
        samples[samples["layer"] == names[0]]["update_ratio"].tolist()
    )
    monitor.element.get_by_label("Search the layers").fill("blocks.1")
    table = csv_of(monitor.panel("layer_map"))[1].set_index(["layer", "step"])["value"]
    wanted = samples[samples["layer"].str.startswith("blocks.1")].set_index(["layer", "step"])
    assert table.to_dict() == wanted["gradient_norm"].to_dict()
    words, colours = svg_of(monitor.panel("layer_map"))
    assert all(text in words for text in ("Gradient norm by layer", "4 of 8 layers", *names[4:], "×10"))
    assert ImageColor.getrgb(theme.LAYER_PALETTES["change"][0][32]) in colours


def test_a_report_saves_pictures_that_stand_alone(report):
    publish_ranks("ranks", ranks=3, steps=600, slow_rank=1, slow_from=301)
    monitor = report("ranks", smoothing=0.6, log_y=True, ranks=[1], window=(100, 500), follow=False)
    words, colours = svg_of(monitor.panel("loss"))
    for text in (
        "Loss",
        "ranks",
        "steps 100 to 500",
        "log scale",
        "smoothing 0.6",
        "| step |",
        "rank 1",
        "300",
    ):
        assert text in words
    assert {ImageColor.getrgb(theme.BLUE), ImageColor.getrgb(theme.RANKS[1])} <= colours
    assert all(
        text in svg_of(monitor.panel("own_time"))[0] for text in ("Own time by rank", "| rank |", " ms")
    )
    assert all(text in svg_of(monitor.panel("phases"))[0] for text in ("rank 2", "77 ms", "wait"))

    pixels, body = pixels_of(monitor.panel("phases")), monitor.panel("phases").locator(".body").bounding_box()
    assert pixels.shape[1] > 2 * body["width"]
    assert has_colour(pixels, theme.ORANGE)
    assert pixels[0, 0].tolist() == [255, 255, 255, 255]
    monitor.element.page.emulate_media(color_scheme="dark")
    expect(monitor.locator(".monitor.dark")).to_be_visible()
    pixels = pixels_of(monitor.panel("throughput"))
    assert pixels[0, 0].tolist() == [17, 17, 17, 255]
    assert (pixels[..., 3] == 255).all()
    assert has_colour(pixels[: 3 * len(pixels) // 4], theme.BLUE)

    name, cells = csv_of(monitor.panel("own_time"))
    assert name == "Own-time-by-rank-as-drawn.csv"
    assert (cells["last_step"] > cells["step"]).all()
    expect(monitor.panel("own_time").get_by_role("status")).to_contain_text("a report holds no more")


def test_names_stay_text_and_hidden_runs_stay_out(report):
    for seed, name in enumerate((FORMULA, "-shown", "hidden")):
        publish(name, noise(30, seed))
    monitor = report(FORMULA, "-shown", "hidden")
    monitor.locator('.tick[aria-label="hidden"]').click()
    wait_until(lambda: not monitor.curve(index=2))
    name, table = csv_of(monitor.panel("loss"))
    assert name == "Loss.csv"
    assert table.groupby("run")["value"].agg(list).to_dict() == {
        f"'{FORMULA}": noise(30),
        "'-shown": noise(30, 1),
    }
    words, colours = svg_of(monitor.panel("loss"))
    assert FORMULA[:-1] in words
    assert "hidden" not in words
    assert ImageColor.getrgb(theme.run_colour(2)) not in colours


def test_the_page_its_file_and_the_figure_agree_on_groups(page, tmp_path):
    shapes = {"a0": range(90), "a1": range(0, 90, 4), "a2": range(50), "b0": range(20), "b1": range(20)}
    for seed, (name, steps) in enumerate(shapes.items()):
        values = noise(len(steps), seed)
        values[10] = math.nan if name == "a2" else values[10]
        publish(name, values, steps, lr={"a": 1e-5, "b": "1"}[name[0]], seed=seed)
    widget = tw.Monitor(*shapes, group_by=["lr"], smoothing=0.3)
    plot = widget.figure("loss")
    widget.save_html(tmp_path / "groups.html")
    widget.close()
    page.goto((tmp_path / "groups.html").as_uri())
    monitor = MonitorView(page.locator(".torsh-monitor"))
    monitor.open_tab("Overview")
    wait_until(lambda: monitor.is_drawn("Overview"))
    table, words = csv_of(monitor.panel("loss"))[1], svg_of(monitor.panel("loss"))[0]
    drawn, colours = monitor.curve(source="smooth"), monitor.source("loss", "smooth")["colour"]

    assert table[table["run"] == "a1"]["value"].tolist() == noise(23, 1)
    assert "mean ± 1 SD" in words
    means = table[table["run"].isna()].rename(columns={"smoothed_0.3": "smooth", "runs": "count"})
    for label, colour, runs in zip(("lr=1e-5", 'lr="1"'), colours, (3, 2), strict=False):
        own, name = means[means["group"] == label].set_index("step"), f"{label} ({runs} runs)"
        parts = [table_of(plot, part) for part in (name, f"{name}, fewer runs") if plot.select(name=part)]
        theirs = pd.concat(parts).sort_index()
        np.testing.assert_allclose(own[list(theirs)], theirs, rtol=1e-12)
        assert label in words
        assert plot.select(name=f"{label} ({runs} runs)")[0].glyph.line_color in (colour, None)
    assert math.isclose(drawn[5], table_of(plot, "lr=1e-5 (3 runs)")["smooth"][5.0], rel_tol=1e-12)


def test_a_result_against_a_setting_is_enlarged_and_saved(page, tmp_path):
    for seed in range(5):
        publish(f"sweep/{seed}", noise(10, seed), lr=10.0**-seed)
    widget = tw.Monitor("sweep/*")
    widget.save_html(tmp_path / "sweep.html")
    widget.close()
    page.goto((tmp_path / "sweep.html").as_uri())
    plot = page.locator(".against")
    wait_until(lambda: plot.locator(".body").evaluate("(body) => body.plot?.is_idle"))
    plot.get_by_role("button", name="Enlarge").click()
    wait_until(lambda: plot.bounding_box() == page.locator('[data-tab="Runs"]').bounding_box())
    table, words = csv_of(plot)[1].set_index("name"), svg_of(plot)[0]
    wanted = tw.compare("sweep/*").set_index("name").loc[table.index, table.columns]
    assert table.shape == (5, 2)
    np.testing.assert_allclose(table, wanted.astype(float), rtol=1e-15)
    assert all(text in words for text in ("against lr", "| lr |", "sweep/4", "Log scale in x"))
