"""What real writers put into event files comes back as it was logged."""

import io
import json
import sys
from importlib import import_module

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.data_compat import migrate_value
from tensorboard.plugins.histogram.summary_v2 import histogram_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.util.tensor_util import make_ndarray

import torsh_widget as tw

from ..logs.reading import logged
from ..logs.test_events import START, scalar, write
from .event_files import event, image_value, items, pixels, png, tensor_value, text

VALUES = np.random.default_rng(0).normal(size=2000)


@pytest.fixture(params=["torch.utils.tensorboard", "tensorboardX"])
def writer(request, tmp_path):
    """A function that calls a new writer, and loads what it wrote."""

    def written(log):
        with import_module(request.param).SummaryWriter(str(tmp_path / "fit")) as events:
            log(events)
        return tw.load(tmp_path / "fit")

    return written


def only(run, name):
    [(_, value)] = items(run, name)
    return value


def test_pictures(writer):
    figure = Figure((1, 0.5), dpi=40, facecolor="red")

    def log(events):
        events.add_scalar("loss", 0.5, 3)
        events.add_image("val/image", pixels(0), 3, dataformats="HWC")
        events.add_image("val/image/0", pixels(1), 3, dataformats="HWC")
        events.add_image("val/image/1", pixels(2), 3, dataformats="HWC")
        events.add_images("batch", np.stack([pixels(3), pixels(4)]), 3, dataformats="NHWC")
        events.add_figure("figure", figure, 3, close=False)
        events.add_image_with_boxes("boxes", np.zeros((3, 20, 20), np.uint8), np.array([[2, 2, 15, 15]]), 3)

    run = writer(log)
    assert logged(run) == {"loss": {3: 0.5}}
    for seed, name in enumerate(["val/image", "val/image/0", "val/image/1"]):
        assert np.array_equal(only(run, name), pixels(seed))
    assert np.array_equal(only(run, "batch"), np.hstack([pixels(3), pixels(4)]))
    assert np.array_equal(only(run, "figure"), np.broadcast_to([255, 0, 0], (20, 40, 3)))
    boxes = np.asarray(only(run, "boxes"))
    assert (boxes[8, 2].tolist(), boxes[8, 8].tolist()) == ([255, 0, 0], [0, 0, 0])


def test_texts_keep_their_name_and_need_no_step_or_scalar(writer):
    def log(events):
        events.add_text("notes", "<b>é</b> **as typed**")
        events.add_text("notes", "")
        events.add_text("a/text_summary", "later", 7)

    run = writer(log)
    assert (run.media_names, run.metrics, run.status) == (["a/text_summary", "notes"], [], "finished")
    assert items(run, "notes") == [(0, "<b>é</b> **as typed**"), (0, "")]
    assert items(run, "a/text_summary") == [(7, "later")]


@pytest.mark.parametrize("bins", ["tensorflow", "auto", 10])
def test_histograms_are_those_that_tensorboard_shows(writer, bins):
    from torch.utils.tensorboard.summary import histogram

    default = []

    def log(events):
        events.add_histogram("weights", VALUES, 1, bins=bins)
        default.extend(events.default_bins)

    counts, edges = only(writer(log), "weights")
    written = histogram("weights", VALUES, default if bins == "tensorflow" else bins).value[0]
    lefts, rights, shown = make_ndarray(migrate_value(written).tensor).T
    assert np.array_equal(counts, shown)
    assert np.array_equal(np.float32(edges), [*lefts, rights[-1]])
    assert np.array_equal(counts, np.histogram(VALUES, edges)[0])
    assert (edges[0], edges[-1], counts.sum()) == (VALUES.min(), VALUES.max(), len(VALUES))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("extra", "field"), [(np.nan, "nan"), (np.inf, "above"), (-np.inf, "below"), (-50.0, "outside")]
)
def test_values_in_no_bin_are_counted_and_stretch_none(writer, extra, field):
    values = np.array([0.0, 1.5, 2.0, extra, extra])
    bins = only(writer(lambda events: events.add_histogram("h", values, 0, bins=[0, 1, 2])), "h")
    assert (bins.counts.tolist(), bins.edges.tolist(), getattr(bins, field)) == ([1, 2], [0, 1, 2], 2)


def test_raw_histograms_with_endless_outer_buckets(writer):
    largest = sys.float_info.max

    def log(events):
        events.add_histogram_raw("h", -3, 9, 6, 0, 0, [-1, 0, 1, largest], [1, 0, 2, 3], 0)
        events.add_histogram_raw("h", 0.25, 0.75, 2, 0, 0, [-largest, 0, 1, largest], [0, 0, 2, 0], 1)
        events.add_histogram_raw("h", 2, 2, 5, 0, 0, [1, 3], [0, 5], 2)
        events.add_histogram_raw("h", largest, -largest, 0, 0, 0, [largest], [0], 3)

    assert [(counts.tolist(), edges.tolist()) for _, (counts, edges) in items(writer(log), "h")] == [
        ([1, 0, 2, 3], [-3, -1, 0, 1, 9]),
        ([2], [0.25, 0.75]),
        ([5], [2, 2]),
        ([], []),
    ]


def test_what_is_not_shown_is_named(writer):
    def log(events):
        events.add_scalar("loss", 1, 0)
        events.add_pr_curve("pr", np.array([0, 1]), np.array([0.2, 0.7]), 0)
        events.add_mesh("mesh", np.zeros((1, 3, 3), np.float32), global_step=0)
        events.add_embedding(np.eye(2), global_step=0)
        events.add_custom_scalars({"all": {"loss": ["Multiline", ["loss"]]}})

    run = writer(log)
    assert run.media_names == []
    assert "also holds embeddings, meshes and PR curves, which only" in run._state.report.remark


def test_a_file_of_nothing_but_audio_says_so(tmp_path):
    path = write(tmp_path / "events", event(0, {"tag": "a", "audio": {"encoded_audio_string": b"RIFF"}}))
    with pytest.raises(tw.FormatError, match=r"has no metrics\. This log also holds audio"):
        tw.load(path)


def test_a_video_stays_a_gif(tmp_path):
    first, second = (Image.new("RGB", (4, 3), colour) for colour in ("red", "blue"))
    first.save(gif := io.BytesIO(), "GIF", save_all=True, append_images=[second])
    video = only(tw.load(write(tmp_path / "events", event(0, image_value("v", gif.getvalue())))), "v")
    assert (video.data, np.asarray(video)[0, 0].tolist()) == (gif.getvalue(), [255, 0, 0])


def test_tf1_puts_a_batch_and_all_else_in_one_event(tmp_path):
    def merged(step, count):
        batch = [image_value(f"input/image/{place}", png(pixels(step + place))) for place in range(count)]
        return event(step, *batch, {"tag": "loss", "simple_value": step}, tensor_value("t", "a", "text"))

    run = tw.load(write(tmp_path / "events", merged(0, 3), merged(3, 1)))
    assert (run.media_names, logged(run)) == (["input", "t"], {"loss": {0: 0, 3: 3}})
    assert run.media("input")["step"].tolist() == [0, 0, 0, 3]
    assert np.array_equal(list(map(np.asarray, run.media("input")["value"])), list(map(pixels, range(4))))
    assert items(run, "t") == [(0, "a"), (3, "a")]


def test_tf2_pictures_whose_plugin_is_named_only_once(tmp_path):
    def pictures(step, seeds, plugin=None):
        data = np.array([b"7", b"5", *(png(pixels(seed)) for seed in seeds)], object)
        return event(step, tensor_value("loss", 1.0, "scalars"), tensor_value("digits", data, plugin))

    path = write(tmp_path / "events", pictures(0, [0, 1, 2], "images"), pictures(1, []), pictures(2, [3]))
    table = tw.load(path).media("digits")
    assert table["step"].tolist() == [0, 0, 0, 2]
    assert np.array_equal(list(map(np.asarray, table["value"])), list(map(pixels, range(4))))


def test_tf2_texts_of_every_rank(tmp_path):
    data = ["one", ["a", "b"], [["k", "v"], ["lr", "0.1"], ["", "é"]], [[["a"], ["b"]]], b"\xff!"]
    events = (event(step, *text_pb("sample", own).value) for step, own in enumerate(data))
    found = items(tw.load(write(tmp_path / "events", *events)))
    assert [(step, v if isinstance(v, str) else v.to_numpy().tolist()) for step, v in found] == [
        (0, "one"),
        (1, "a"),
        (1, "b"),
        (2, data[2]),
        (3, [["a"], ["b"]]),
        (4, "\ufffd!"),
    ]


def test_tf2_histograms(tmp_path):
    events = [event(step, *histogram_pb("h", own).value) for step, own in enumerate([VALUES, [4.0, 4.0], []])]
    events.append(event(3, tensor_value("h", np.float32([[0, 1, 5], [2, 3, 6]]))))
    events.append(event(4, tensor_value("h", np.float32([[np.nan, np.nan, 5]]))))
    found = [bins for _, bins in items(tw.load(write(tmp_path / "events", *events)), "h")]
    assert all(map(np.array_equal, found[0], np.histogram(VALUES, 30)))
    assert [(bins.counts.tolist(), bins.edges.tolist(), bins.outside) for bins in found[1:]] == [
        ([2], [4, 4], 0),
        ([], [], 0),
        ([5, 0, 6], [0, 1, 2, 3], 0),
        ([], [], 5),
    ]


def test_one_tag_may_be_a_scalar_and_media(tmp_path):
    number = event(0, tensor_value("sample", 0.5, "scalars"))
    run = tw.load(write(tmp_path / "events", number, text(1, "a"), event(2, tensor_value("sample", 0.25))))
    assert (logged(run), items(run)) == ({"sample": {0: 0.5, 2: 0.25}}, [(1, "a")])


def test_a_trainers_settings_are_texts_too_but_without_secrets(tmp_path):
    model = '{"hidden_size":   16}'
    settings = text(0, json.dumps({"seed": 1, "hub_token": "FAKE-1"}), tag="args/text_summary")
    start = Event(wall_time=START, file_version="brain.Event:2")
    path = write(tmp_path / "events", start, settings, text(0, model, tag="model_config/text_summary"))
    run = tw.load(write(path, scalar(1, 2, "train/loss")))
    assert (run.config["seed"], only(run, "model_config")) == (1, model)
    assert json.loads(only(run, "args"))["seed"] == 1
    assert "FAKE-1" not in only(run, "args")


@pytest.mark.slow
def test_lightnings_logger(tmp_path):
    from lightning.fabric.loggers import TensorBoardLogger

    logger = TensorBoardLogger(tmp_path, "fit")
    logger.log_hyperparams({"lr": 0.5})
    for step in range(2):
        logger.experiment.add_text("sample", f"at {step}", step)
        logger.log_metrics({"train_loss": 2 - step}, step)
    logger.finalize("success")
    run = tw.load(logger.log_dir)
    assert (run.config, logged(run)) == ({"lr": 0.5}, {"train_loss": {0: 2, 1: 1}})
    assert items(run) == [(0, "at 0"), (1, "at 1")]
