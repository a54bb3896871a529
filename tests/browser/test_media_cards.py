"""A click finds a spike's media, and a card shows and saves all that it says it does."""

import math

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect

import torsh_widget as tw

from ..waiting import wait_until
from .test_media import card, cells_of, click_loss_at, log_step, pixels_at, saved_by, show, slider

SPIKES = {7_013: 5.0, 12_345: -1.5, 15_551: math.nan}


@pytest.mark.parametrize("is_live", [True, False])
def test_a_click_beside_a_spike_picks_its_very_step(open_notebook, report, is_live):
    noise = np.random.default_rng(0).normal(0, 0.03, 20_000)
    with tw.Publisher(name := f"spiky-{is_live}") as pub:
        for step, jitter in enumerate(noise.tolist()):
            pub.log(step=step, loss=2 + 2 * math.exp(-step / 3000) + jitter + SPIKES.get(step, 0))
            if step in SPIKES or step - 60 in SPIKES or step + 60 in SPIKES:
                pub.log(step=step, batch=tw.Text(f"batch {step}"))
    monitor = show(open_notebook, name)[1] if is_live else report(name, smoothing=0.9)
    text = card(monitor, "batch").locator("pre")
    for spike, off in zip(SPIKES, (-50, 50, -40), strict=True):  # some two pixels
        monitor.open_tab("Overview")
        click_loss_at(monitor, spike + off)
        monitor.open_tab("Media")
        expect(slider(monitor)).to_have_value(str(spike))
        expect(text).to_have_text(f"batch {spike}")
    width = slider(monitor).bounding_box()["width"] - 12
    for spike in SPIKES:
        slider(monitor).click(position={"x": 6 + width * (spike - 50) / 19_999, "y": 18})
        expect(text).to_have_text(f"batch {spike}")

    monitor.open_tab("Overview")
    click_loss_at(monitor, 10_000)
    monitor.open_tab("Media")
    assert int(slider(monitor).input_value()) == pytest.approx(10_000, abs=200)


def test_several_items_of_any_kinds_show_together_and_are_saved_in_one_file(open_notebook):
    with tw.Publisher("several") as pub:
        pub.log(step=0, gens=[tw.Text(f"gen {at}") for at in range(15)])
        pub.log(step=0, pair=[tw.Image(pixels_at(at)) for at in range(2)])
        for item in (
            *(tw.Text(f"word {at}") for at in range(13)),
            tw.Image(pixels_at(7)),
            tw.Table([{"a": 3}]),
        ):
            pub.log(step=0, mixed=item)
    _, monitor = show(open_notebook, "several")
    monitor.open_tab("Media")
    gens, pair, mixed = (card(monitor, name) for name in ("gens", "pair", "mixed"))
    expect(gens.locator("pre")).to_have_count(12)
    saved = saved_by(gens)
    assert saved.suggested_filename == "gens-step0-1-12-of-15.txt"
    assert saved.path().read_text() == "".join(f"--- {at + 1} of 15 ---\ngen {at}\n" for at in range(12))

    expect(pair.locator("img")).to_have_count(2)
    sheet = np.asarray(PIL.Image.open(saved_by(pair).path()).convert("RGB"))
    assert np.array_equal(sheet[:, :9], pixels_at(0))
    assert np.array_equal(sheet[:, -9:], pixels_at(1))

    expect(mixed.locator(".caption .pager")).to_contain_text("12 shown of 15")
    expect(mixed.locator("img")).to_be_visible()
    expect(mixed.locator("pre").first).to_have_text("word 0")
    expect(mixed.locator("td")).to_have_text("3")
    mixed.locator("img").click()
    expect(mixed.locator(".caption .pager")).to_contain_text("14 of 15")
    expect(mixed.locator("pre")).to_have_count(0)


def test_a_report_sorts_the_tables_that_fit_and_says_which_do_not(report):
    with tw.Publisher("evals") as pub:
        for step, count in enumerate((600, 6000, 600)):
            rows = [{"score": at * 37 % count, "out": "lorem ipsum " * 60} for at in range(count)]
            pub.log(step=step, loss=1.0, evals=tw.Table(rows), gens=[tw.Text(str(at)) for at in range(15)])
    monitor = report("evals")
    expect(monitor.element.page.locator("body > header")).to_contain_text(
        "at every step. It has only the first 50 rows of 1 table."
    )
    monitor.open_tab("Media")
    table, gens = card(monitor, "evals"), card(monitor, "gens")
    slider(monitor).press("Home")
    expect(table.locator(".at")).to_have_text("step 0")
    table.locator("th", has_text="score").click()
    wait_until(lambda: cells_of(table, 1) == [str(at) for at in range(50)])
    for _ in range(15):
        gens.get_by_label("Next item").click()
    expect(gens.locator("pre")).to_have_text("14")
    slider(monitor).press("ArrowRight")
    expect(table.locator(".under")).to_contain_text("This report holds the first 50 of 6,000 rows")
    expect(table.locator("th button").first).to_be_disabled()


def test_nothing_on_a_narrow_card_covers_or_hides_its_words(open_notebook):
    for name in ("left", "right"):
        with tw.Publisher(name) as pub:
            pub.log(
                step=0,
                mask=tw.Image(np.arange(64).reshape(8, 8) % 3, caption="the second street"),
                essay=tw.Text("word " * 130_000),
                rows=tw.Table([{"code": "if x:\n    pass"}] * 9),
                short=tw.Text("All of it."),
            )
    _, monitor = show(open_notebook, "left", "right")
    monitor.open_tab("Media")
    mask, essay, rows, short = (card(monitor, name, "left") for name in ("mask", "essay", "rows", "short"))
    expect(essay.locator(".more")).to_be_visible()
    words, more = (essay.locator(one).bounding_box() for one in (".words", ".more"))
    assert words["x"] + words["width"] <= more["x"]
    expect(mask.locator(".remarks")).to_contain_text("labels")
    for whole in (essay.locator(".words"), mask.get_by_text("the second street")):
        assert whole.evaluate("(one) => one.scrollWidth <= one.clientWidth")
    expect(mask.locator("img")).not_to_have_css("box-shadow", "none")

    font = short.locator("pre").evaluate("(one) => getComputedStyle(one).fontFamily")
    expect(rows.locator("td div").first).to_have_css("font-family", font)
    expect(rows.locator(".goes-on")).to_be_visible()
    expect(short.locator(".goes-on")).to_have_count(0)
    rows.locator(".scroll").evaluate("(box) => box.scrollTo(0, box.scrollHeight)")
    expect(rows.locator(".goes-on")).to_have_count(0)


def test_a_picture_takes_the_spare_place_and_the_header_tells_then_from_now(open_notebook):
    with tw.Publisher("planned", total_steps=51) as pub:
        for step in range(51):
            log_step(pub, step)
    _, monitor = show(open_notebook, "planned")
    monitor.open_tab("Media")
    picture, table = card(monitor, "picture"), card(monitor, "table")
    expect(picture.locator("img")).to_be_visible()
    assert picture.bounding_box()["height"] > 2 * table.bounding_box()["height"]
    assert picture.locator("img").bounding_box()["width"] > 0.85 * picture.bounding_box()["width"]
    slider(monitor).fill("20")
    expect(monitor.locator(".position")).to_have_text("as at step 20")
    assert float(monitor.locator(".figure .value").first.text_content()) == pytest.approx(1 / 21, rel=0.005)
    expect(monitor.locator(".percent")).to_have_text("now 100%")


def test_a_sweep_begins_with_its_best_runs(report):
    for number in range(6):
        with tw.Publisher(f"lr{number}") as pub:
            pub.log(step=0, loss=3 - number / 10, sample=tw.Text(f"of {number}"))
    monitor = report(*(f"lr{number}" for number in range(6)))
    monitor.open_tab("Media")
    expect(monitor.locator(".exhibit pre")).to_have_text(["of 5", "of 4", "of 3", "of 2"])
