"""The media of TensorBoard's event files show as a Publisher's do."""

import numpy as np
from playwright.sync_api import expect
from torch.utils.tensorboard import SummaryWriter

from .test_media import card, pixels_at, pixels_of, show, text_at


def test_each_kind_shows_as_it_was_written(open_notebook, tmp_path):
    with SummaryWriter(str(tmp_path / "fit")) as writer:
        for step in range(3):
            writer.add_image("picture", pixels_at(step), step, dataformats="HWC")
            writer.add_text("text", text_at(step), step)
            writer.add_histogram("weights", np.array([0, 1.5, 2, 9]), step, bins=[0, 1, 2])
    _, monitor = show(open_notebook, str(tmp_path / "fit"))
    monitor.open_tab("Media")
    expect(card(monitor, "text")).to_contain_text("<b>step</b> **2**")
    expect(card(monitor, "weights")).to_contain_text("3 values, 0 to 2")
    expect(card(monitor, "weights")).to_contain_text("1 in no bin")
    assert np.array_equal(pixels_of(card(monitor, "picture").locator("img")), pixels_at(2))


def test_a_card_that_counts_epochs_says_when_its_item_was_logged(open_notebook, tmp_path):
    with SummaryWriter(str(tmp_path / "fit")) as writer:
        for step in range(80):
            writer.add_scalar("loss", 1 / (1 + step), step)
            if step % 10 == 9:
                writer.add_image("by epoch", pixels_at(step), step // 10, dataformats="HWC")
                writer.add_image("by step", pixels_at(step), step, dataformats="HWC")
    _, monitor = show(open_notebook, str(tmp_path / "fit"))
    monitor.open_tab("Media")
    expect(card(monitor, "by epoch")).to_contain_text("Logged at training step 79.")
    said, size = (
        card(monitor, "by epoch").locator(part).first.bounding_box() for part in (".said", ".about")
    )
    assert said["y"] >= size["y"] + size["height"]
    expect(card(monitor, "by epoch").locator(".earlier")).to_be_hidden()
    expect(card(monitor, "by step")).to_contain_text("step 79")
    expect(card(monitor, "by step")).not_to_contain_text("Logged at")
