"""An item of an event file that cannot be had says why, and costs no other."""

import gzip
import struct
import tracemalloc
import zlib

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.history.storage.media_table import RECORD, MediaTable
from torsh_widget.protocol import limits
from torsh_widget.sources.files import event_media

from ..logs.test_events import scalar, write
from .event_files import event, image_value, items, pixels, png, tensor_value, text


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "events", scalar(0, 1), text(0, "first"), text(1, "second"))


def replace(path):
    path.unlink()
    write(path, scalar(0, 1), text(0, "first"), text(1, "SECOND"))


@pytest.mark.parametrize(
    ("change", "cause", "first"),
    [
        (lambda path: path.unlink(), "moved or deleted", None),
        (lambda path: path.rename(path.with_name("other")), "moved or deleted", None),
        (lambda path: path.write_bytes(path.read_bytes()[:-3]), "cut short", "first"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"second", b"secOnd")), "damaged", "first"),
        (lambda path: path.write_bytes(bytes(5) + path.read_bytes()), "replaced or damaged", None),
        (replace, "replaced", "first"),
    ],
)
def test_a_change_after_opening(path, change, cause, first):
    run = tw.load(path)
    change(path)
    with pytest.warns(tw.TorshWidgetWarning, match=cause):
        assert items(run) == [(0, first), (1, None)]


def test_damage_before_opening_costs_only_its_records(path):
    write(path, text(2, "third"), text(3, "fourth"))
    path.write_bytes(path.read_bytes().replace(b"second", b"secOnd")[:-3])
    with pytest.warns(tw.TorshWidgetWarning, match="wrong checksum.*half-written"):
        run = tw.load(path)
    assert items(run) == [(0, "first"), (2, "third")]


def test_a_compressed_file_is_refused_with_the_remedy(path):
    path.write_bytes(gzip.compress(path.read_bytes()))
    with pytest.raises(tw.FormatError, match="Unpack it first"):
        tw.load(path)


def huge_png():
    data = png(pixels(0))
    header = b"IHDR" + struct.pack(">II", 9000, 9000) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def histogram(**fields):
    return {"tag": "sample", "histo": fields}


def shaped(plugin, *sizes, **content):
    tensor = {"tensor_shape": {"dim": [{"size": size} for size in sizes]}, **content}
    return tensor_value("sample", 0, plugin) | {"tensor": tensor}


BINS = limits.MAX_HISTOGRAM_BINS + 1


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (image_value("sample", huge_png()), "limit of 67,108,864 pixels"),
        (image_value("sample", b"<svg/>"), "no PNG, JPEG or GIF"),
        (histogram(bucket=[1] * BINS, bucket_limit=range(BINS)), "limit of 65,536 bins"),
        (histogram(bucket=[1, 2], bucket_limit=[1]), "2 counts and 1 limits"),
        (histogram(bucket=[1, 2, 3], bucket_limit=[3, 2, 4]), "do not ascend"),
        (histogram(bucket=[-1], bucket_limit=[3]), "negative"),
        (histogram(bucket=[1], bucket_limit=[3], min=7), "where it ends"),
        (shaped("histograms", 10**12, 3, dtype="DT_DOUBLE", double_val=[1]), "limit of 65,536 bins"),
        (shaped("histograms", 4, dtype="DT_DOUBLE", double_val=[1]), r"shape is \(4,\)"),
        (shaped("text", 10**6, 10**6, dtype="DT_STRING", string_val=[b"a"]), "but it has 1 cells"),
    ],
)
def test_an_item_that_is_malformed_or_over_a_limit(path, value, cause):
    run = tw.load(write(path, event(2, value)))
    with pytest.warns(tw.TorshWidgetWarning, match=cause):
        assert items(run) == [(0, "first"), (1, "second"), (2, None)]


def test_too_many_bytes_cost_no_neighbour_in_the_record(tmp_path, monkeypatch):
    monkeypatch.setattr(event_media, "MAX_ITEM_BYTES", 100)
    run = tw.load(write(tmp_path / "events", text(0, ["x" * 500, "short"])))
    with pytest.warns(tw.TorshWidgetWarning, match="500 bytes, and the limit is 100"):
        assert items(run) == [(0, None), (0, "short")]


def test_a_name_or_a_step_over_its_limit_is_skipped(path):
    write(path, text(2, "a", tag="n" * 5000), text(1 << 60, "b", at=3), text(4, "no time", at=float("nan")))
    with pytest.warns(tw.TorshWidgetWarning, match="name has over 4,096 characters.*step beyond"):
        run = tw.load(path)
    assert (run.media_names, items(run)) == (["sample"], [(0, "first"), (1, "second"), (4, "no time")])


@pytest.mark.slow
def test_an_open_run_holds_few_bytes_for_each_item(tmp_path, path):
    tw.load(path)  # for the imports
    many = write(tmp_path / "many", *(text(step, "x" * 300) for step in range(5000)))
    tracemalloc.start()
    try:
        run = tw.load(many)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 5000 * 24
    assert run.media("sample", steps=(4321, 4321))["value"].tolist() == ["x" * 300]


def test_the_index_gives_back_any_records_exactly():
    records = np.frombuffer(np.random.default_rng(0).bytes(1000 * RECORD.itemsize), RECORD).copy()
    records["size"] >>= 1
    table = MediaTable(records[:300].tobytes())
    table.extend(records[300:].tobytes())
    assert (len(table), table.packed) == (1000, records.tobytes())
    assert table.read(0, 1 << 62).tobytes() == records[(records["step"] >> 62) == 0].tobytes()
