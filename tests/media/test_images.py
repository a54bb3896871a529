"""`tw.Image`: the pixels that come back are those that were meant, or the job is told."""

import io
import pickle

import numpy as np
import PIL.Image
import pytest
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import torsh_widget as tw

from .round_trip import loaded, logged, pixels, plainly, refusal

RGB = np.random.default_rng(0).integers(0, 256, (10, 12, 3), np.uint8)
RGB[0, :2] = [[0], [255]]
GREY = RGB[..., :1]
RGBA = np.dstack([RGB, GREY[::-1]])
CHW = torch.from_numpy(RGB).permute(2, 0, 1)


@pytest.mark.parametrize(
    ("x", "options", "expected"),
    [
        (GREY[..., 0], {}, GREY),
        (RGBA, {}, RGBA),
        (RGB.tolist(), {}, RGB),
        (RGB[::-1, ::2], {}, RGB[::-1, ::2]),
        (RGB.astype(">f8"), {}, RGB),
        (CHW.long(), {}, RGB),
        ((CHW / 255).requires_grad_() * 1, {}, RGB),
        ((CHW / 255).half(), {}, RGB),
        (CHW.bfloat16(), {}, RGB),
        (CHW / 127.5 - 1, {}, RGB),
        ((CHW / 255)[None].contiguous(memory_format=torch.channels_last), {}, RGB),
        (CHW.float().to_sparse(), {}, RGB),
        (CHW[:1] > 99, {}, (GREY > 99) * 255),
        (GREY.astype(np.uint16) * 257, {}, GREY),
        (RGB.transpose(1, 2, 0), {"layout": "wch"}, RGB),
        (RGB / 10 - 3, {"value_range": (-3, 22.5)}, RGB),
        (RGB[:3], {"layout": "HWC"}, RGB[:3]),
    ],
)
def test_layouts_types_and_ranges(x, options, expected):
    np.testing.assert_array_equal(pixels(tw.Image(x, **options)), expected)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda batch: batch,
        lambda batch: torch.from_numpy(batch).permute(0, 3, 1, 2) / 255,
        lambda batch: [batch[0] / 255, PIL.Image.fromarray(batch[1]), *batch[2:]],
    ],
)
def test_a_batch_is_a_grid(arrange):
    batch = np.stack([np.roll(RGB, shift, 1) for shift in range(5)])
    grid = pixels(tw.Image(arrange(batch)))
    assert grid.shape == (22, 40, 3)
    for index, tile in enumerate(batch):
        np.testing.assert_array_equal(grid[index // 3 * 12 :, index % 3 * 14 :][:10, :12], tile)


def test_a_grid_takes_other_sizes_and_channels():
    grid = pixels(tw.Image([GREY[:6, :, 0], RGBA]))
    np.testing.assert_array_equal(grid[:6, :12], np.dstack([GREY[:6]] * 3 + [np.full((6, 12), 255)]))
    np.testing.assert_array_equal(grid[:, 14:], RGBA)


def test_an_ambiguous_shape_is_told_once_with_the_remedy():
    values, (told,) = logged(tw.Image(RGB[:3]), tw.Image(RGB[:3]))
    assert "3 × 12 × 3" in told
    assert "layout='CHW'" in told
    assert "HWC" in values[1].remark
    assert "layout='NHW'" in logged(tw.Image(RGBA.transpose(2, 0, 1)))[1][0]
    assert pixels(tw.Image(np.dstack([RGB, GREY * 0 + 255]).transpose(2, 0, 1))).shape == (10, 12, 4)


def test_three_grey_pictures_are_told_from_colour_by_the_names_other_batches():
    batch = np.stack([GREY[..., 0]] * 6)
    values, (told,) = logged(tw.Image(batch), tw.Image(batch[:3]))
    assert [value.shape for value in values] == [(22, 40, 1), (22, 26, 1)]
    assert "layout=" in told
    assert "layout='NHW'" in logged(tw.Image(batch[:3]), tw.Image(batch))[1][0]
    assert pixels(tw.Image(batch[:3], layout="NHW")).shape == (22, 26, 1)


def test_normalised_values_are_stretched_with_a_warning():
    (value,), (told,) = logged(tw.Image((RGB / 255 - 0.45) / 0.22))
    np.testing.assert_array_equal(value, RGB)
    assert "value_range=" in told
    assert "from -2.045 to 2.5 are stretched" in value.remark


def test_overshoot_is_clipped_and_nan_is_shown():
    x = GREY / 255
    x[0, :3, 0] = -0.03, 1.04, np.nan
    (value,) = plainly(tw.Image(x, caption="<b>\ud800"))
    expected = GREY.repeat(3, 2)
    expected[0, 2] = 255, 0, 255
    np.testing.assert_array_equal(value, expected)
    assert "clipped" in value.remark
    assert "magenta: 1." in value.remark
    assert value.caption == "<b>\\ud800"


def test_a_names_range_does_not_change_in_silence():
    signed = RGB / 127.5 - 1
    values, told = logged(tw.Image(RGB / 510), tw.Image(signed), tw.Image(abs(signed)))
    assert "now drawn as -1 to 1" in told[0]
    assert "like those before it" in told[1]
    assert np.asarray(values[2]).min() >= 127
    assert pixels(tw.Image(signed / 20)).min() > 100  # no overshoot of 0 to 1, which would be black


def test_a_masks_labels_keep_their_colours():
    mask = np.arange(30).reshape(5, 6) % 6
    first, second = map(np.asarray, plainly(tw.Image(mask), tw.Image(np.where(mask < 4, mask, -100))))
    assert len(np.unique(first.reshape(-1, 3), axis=0)) == 6
    np.testing.assert_array_equal(first[:, :4], second[:, :4])
    (value,), (told,) = logged(tw.Image(mask.astype(np.uint8)))
    np.testing.assert_array_equal(np.asarray(value)[..., 0], mask)
    assert "value_range=(0, 5)" in told


def colours_of(picture, mask):
    return {
        label: np.unique(np.asarray(picture)[mask == label], axis=0).tolist() for label in np.unique(mask)
    }


@pytest.mark.parametrize(
    ("mask", "options"),
    [
        (np.append(np.arange(21), [255] * 3).reshape(4, 6), {}),
        (np.arange(34, dtype=np.int32).reshape(2, 17), {}),
        (np.arange(150).repeat(8).reshape(30, 40), {}),
        (np.arange(200, dtype=np.uint8).reshape(10, 20), {"value_range": "labels"}),
        (np.arange(20.0).reshape(4, 5), {"value_range": "labels"}),
    ],
)
def test_each_label_of_a_common_mask_has_a_bright_colour_of_its_own(mask, options):
    (value,) = plainly(tw.Image(mask, **options))
    colours = [tuple(colour) for (colour,) in colours_of(value, mask).values()]
    assert len(set(colours)) == len(colours)
    assert min(map(max, colours[1:])) >= 96
    assert "labels" in value.remark


def test_what_only_resembles_a_mask_stays_grey():
    digit = np.pad(GREY[..., 0], 20).astype(np.int64)
    for x in (digit, (digit > 99) * 255):
        np.testing.assert_array_equal(pixels(tw.Image(x))[..., 0], x)
    ignored = plainly(tw.Image(digit % 5), tw.Image((digit > 99) * 255))[1]
    assert np.asarray(ignored).max() == 96


def test_three_masks_are_no_picture_in_colour():
    batch = CHW.long() % 3
    (value,), (told,) = logged(tw.Image(batch))
    assert "layout='NHW'" in told
    np.testing.assert_array_equal(value, pixels(tw.Image(batch, layout="NHW")))
    np.testing.assert_array_equal(value, pixels(tw.Image(batch.byte(), value_range="labels")))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_mask_that_is_drawn_dark_gets_a_masks_remedy(dtype):
    (value,), (told,) = logged(tw.Image(np.append(np.arange(21), [255] * 3).reshape(4, 6).astype(dtype)))
    assert 'value_range="labels"' in told
    assert "all but black" in value.remark


def test_a_dark_map_is_told_a_range_that_shows_it():
    attention = torch.randn(197, 197, generator=torch.Generator().manual_seed(0)).softmax(-1)
    (value,), (told,) = logged(tw.Image(attention))
    assert "all but black" in value.remark
    top = float(told.partition("value_range=(0, ")[2].partition(")")[0])
    assert np.median(pixels(tw.Image(attention, value_range=(0, top)))) > 16
    assert plainly(tw.Image(np.eye(200)))[0].remark is None
    assert "all but black" in plainly(tw.Image(GREY / 255), tw.Image(attention))[1].remark


def test_a_mask_or_map_beside_a_picture_has_its_own_range():
    signed, mask = RGB / 127.5 - 1, (GREY > 99).astype(float)
    for picture, beside in [(signed, mask), (signed[..., :1], mask), (signed, GREY / 255), (RGB * 1.0, mask)]:
        grid = pixels(tw.Image([picture, beside]))
        np.testing.assert_array_equal(grid[:, :12, :1], GREY)
        np.testing.assert_array_equal(grid[:, 14:, :1], np.rint(beside * 255))
    assert "log them apart" in logged(tw.Image([signed, RGB / 255]))[1][0]


def test_after_a_resume_only_a_range_that_is_not_plain_has_a_remark():
    with tw.Publisher("job") as pub:
        pub.log(loss=0.5, x=tw.Image(RGB / 255))
    with tw.Publisher("job", start_step=1) as pub:
        for _ in range(2):
            pub.log(loss=0.5, x=tw.Image(RGB / 127.5 - 1), plain=tw.Image(RGB / 255))
    before, first, second = (value.remark for value in loaded().media("x")["value"])
    assert before is None
    assert "after a restart" in first
    assert "scale of -1 to 1" in first
    assert "scale of -1 to 1" in second
    assert loaded().media("plain")["value"][0].remark is None


def test_a_legend_outside_the_figure_is_kept():
    figure = Figure((2, 1), dpi=60)
    axes = figure.subplots()
    axes.plot([0, 1], label="abc")
    axes.legend(loc="upper left", bbox_to_anchor=(1.3, 1), facecolor="red", framealpha=1)
    assert (pixels(tw.Image(figure)) == (255, 0, 0, 255)).all(axis=-1).any()
    assert tuple(figure.get_size_inches()) == (2, 1)


def test_pil_images_of_every_mode():
    source = PIL.Image.fromarray(RGBA)
    images = {mode: source.convert(mode) for mode in ("1", "L", "LA", "RGBA", "RGBa")}
    images |= {mode: source.convert("RGB").convert(mode) for mode in ("P", "CMYK", "YCbCr", "HSV")}
    for image, value in zip(images.values(), plainly(*map(tw.Image, images.values())), strict=True):
        mode = {1: "L", 3: "RGB", 4: "RGBA"}[value.shape[2]]
        np.testing.assert_array_equal(np.squeeze(value), image.convert(mode))
    for deep in (GREY.astype(np.uint16) * 257, GREY.astype(np.int32), GREY.astype(np.float32) / 255):
        np.testing.assert_array_equal(pixels(tw.Image(PIL.Image.fromarray(deep[..., 0]))), GREY)


def test_the_value_is_taken_when_it_is_built(tmp_path):
    array, tensor, image, path = RGB.copy(), CHW / 255, PIL.Image.fromarray(RGB), tmp_path / "a.png"
    image.save(path)
    items = [tw.Image(source) for source in (array, tensor, image, path, io.BytesIO(path.read_bytes()))]
    array[:] = tensor[:] = 0
    image.paste(0, (0, 0, 12, 10))
    path.unlink()
    for value in plainly(*items, items[1], pickle.loads(pickle.dumps(items[1]))):
        np.testing.assert_array_equal(value, RGB)


def test_a_figure_is_drawn_at_once_and_left_as_it_was():
    figure = Figure((1.5, 1), dpi=60)
    canvas, axes = FigureCanvasAgg(figure), figure.subplots(1, 2)
    axes[0].plot([0, 1], color="red")
    for one in axes:
        one.set(xticks=[], yticks=[])
    items = [tw.Image(figure), tw.Image(axes[0]), tw.Image(axes)]
    assert (figure.canvas, figure.dpi) == (canvas, 60)
    canvas.draw()
    expected = np.array(canvas.buffer_rgba())
    figure.clear()
    for value in plainly(*items):
        np.testing.assert_array_equal(value, expected)


def test_a_file_is_kept_as_it_is_or_turned_upright(tmp_path):
    image, exif = PIL.Image.fromarray(RGB), PIL.Image.Exif()
    exif[0x0112] = 6
    image.save(plain := tmp_path / "a.jpg")
    image.save(turned := tmp_path / "b.png", exif=exif)
    image.save(other := tmp_path / "c.bmp")
    values = plainly(tw.Image(str(plain)), tw.Image(turned), tw.Image(other))
    assert values[0].data == plain.read_bytes()
    np.testing.assert_array_equal(values[1], np.rot90(RGB, -1))
    np.testing.assert_array_equal(values[2], RGB)
    turned.write_bytes(turned.read_bytes()[:200])
    assert "damaged" in refusal(tw.Image(turned))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tw.Image(None), "not a NoneType"),
        (lambda: tw.Image([]), "no pixels"),
        (lambda: tw.Image(np.zeros(5)), "2 to 4 axes"),
        (lambda: tw.Image(np.zeros((9, 8, 2))), "no axis of 1, 3 or 4"),
        (lambda: tw.Image(RGB * 1j), "complex"),
        (lambda: tw.Image(torch.empty(3, 8, 8, device="meta")), "meta"),
        (lambda: tw.Image(RGB, layout="NCHW"), "does not fit"),
        (lambda: tw.Image(RGB, value_range=(1, 1)), "value_range"),
        (lambda: tw.Image(RGB, value_range="labels"), "one channel"),
        (lambda: tw.Image(GREY / 255, value_range="labels"), "whole numbers"),
        (lambda: tw.Image("missing.png"), "No such file"),
        (lambda: tw.Image(__file__), "no picture"),
        (lambda: tw.Image(np.broadcast_to(0.0, (10**6, 10**6))), "Scale it down"),
    ],
)
def test_bad_input_costs_one_warning_and_nothing_else(make, cause):
    assert cause in refusal(make())
