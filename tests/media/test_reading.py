"""What `run.media` makes of stored items, sound or not."""

import pickle
import shutil
import struct
import zlib

import msgspec
import numpy as np
import pytest
from PIL import Image

import torsh_widget as tw
from torsh_widget.cli import main
from torsh_widget.protocol.limits import MAX_HISTOGRAM_BINS, MAX_TABLE_CELLS
from torsh_widget.protocol.media import HistogramContent, ImageContent, TableContent
from torsh_widget.sources import media_content

from .scripts import MediaScript, picture_file

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 7, 4), np.uint8)


def stored(folder, *contents, kind=None):
    script = MediaScript()
    for step, content in enumerate(contents):
        script.item("x", step, content, kind if isinstance(content, bytes) else None)
    return script, script.goodbye().write(folder / "job")


def with_warning(match):
    with pytest.warns(tw.TorshWidgetWarning, match=match) as caught:
        values = tw.load("job").media("x").value.tolist()
    assert len(caught) == 1
    return values


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (picture_file(PIXELS), PIXELS),
        (picture_file(PIXELS[..., :3]), PIXELS[..., :3]),
        (picture_file(PIXELS[..., 0]), PIXELS[..., :1]),
        (picture_file(PIXELS[..., :2]), PIXELS[..., [0, 0, 0, 1]]),
        (picture_file(PIXELS[..., 0].astype(np.uint16) * 257), PIXELS[..., :1]),
        (picture_file(PIXELS[..., 0] > 99), (PIXELS[..., :1] > 99) * 255),
        (picture_file(PIXELS[..., :3], "GIF"), PIXELS[..., :3]),
        (picture_file(np.full((8, 8), 128, np.uint8), "JPEG"), np.full((8, 8, 1), 128)),
    ],
    ids=["opacity", "colour", "grey", "grey with opacity", "16 bits", "1 bit", "GIF", "JPEG"],
)
def test_a_picture_is_height_width_channels_of_bytes(runs_dir, file, expected):
    stored(runs_dir, ImageContent(file, "a <b>cat"))
    (picture,) = tw.load("job").media("x").value
    shutil.rmtree(runs_dir)
    array = np.asarray(pickle.loads(pickle.dumps(picture)))
    assert (array.dtype, array.shape, array.tolist()) == (np.uint8, picture.shape, expected.tolist())
    assert (picture.caption, list(picture._repr_mimebundle_().values())) == ("a <b>cat", [file])


def test_a_histogram_is_a_pair_that_also_counts_what_is_in_no_bin(runs_dir):
    stored(runs_dir, HistogramContent([1, 2], [0, 0.5, 1], nan=3, below=4, above=5))
    bins = pickle.loads(pickle.dumps(tw.load("job").media("x").value[0]))
    counts, edges = bins
    assert (counts.tolist(), edges.tolist(), bins.nan, bins.below, bins.above) == (
        [1, 2],
        [0, 0.5, 1],
        3,
        4,
        5,
    )


def test_opening_a_run_reads_no_media_file(runs_dir, monkeypatch):
    _, path = stored(runs_dir, "a")
    opened, open_path = [], type(path).open
    monkeypatch.setattr(
        type(path), "open", lambda self, *a, **k: opened.append(self) or open_path(self, *a, **k)
    )
    with tw.attach("job") as live:
        for run in (live, tw.load("job")):
            assert (run.media_names, run.findings, len(tw.runs()), len(tw.compare("job"))) == (
                ["x"],
                [],
                1,
                1,
            )
    assert path not in opened
    assert (live.media("x").value.tolist(), opened[-1]) == (["a"], path)


def test_damage_costs_only_the_items_that_it_touches(runs_dir):
    script, path = stored(runs_dir, *"abcd")
    script.media[script.items[1].offset + 3] ^= 1
    script.media[:8] = b"whatever"
    path.write_bytes(script.media[:-1])
    causes = "2 of 4 items of 'x'.*Step 1, rank 0: .*checksum.*Step 3, rank 0: .*ends before it"
    assert with_warning(causes) == ["a", None, "c", None]
    path.unlink()
    assert with_warning("Step 0, rank 0 and 3 more: Its media file .* is missing") == [None] * 4


def test_a_newer_file_or_kind_says_to_upgrade(runs_dir):
    script, path = stored(runs_dir, "a", msgspec.msgpack.encode({"kind": "audio"}), kind="audio")
    assert with_warning("kind 'audio'.*Upgrade") == ["a", None]
    path.write_bytes(script.media[:4] + b"\2" + script.media[5:])
    assert with_warning("A newer release wrote its media file. Upgrade") == [None, None]


def huge_png():
    file = bytearray(picture_file(PIXELS))
    file[16:24] = struct.pack(">II", 60_000, 60_000)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    return bytes(file)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (huge_png(), "limit of 67,108,864 pixels"),
        (b"GIF89a\xff\xff\xff\xff" + picture_file(PIXELS[..., 0], "GIF")[10:], "limit of 67,108,864 pixels"),
        (picture_file(PIXELS, "TIFF"), "no PNG, JPEG or GIF"),
        (picture_file(PIXELS)[:20], "header is damaged"),
    ],
    ids=["PNG", "GIF", "TIFF", "cut"],
)
def test_a_picture_is_refused_by_its_header(runs_dir, monkeypatch, file, cause):
    monkeypatch.setattr(Image.core, "new", lambda *_: pytest.fail("pixels were made"))
    stored(runs_dir, ImageContent(file), "sound")
    assert with_warning(cause) == [None, "sound"]


def test_a_picture_whose_pixels_are_cut_raises_when_it_is_decoded(runs_dir):
    stored(runs_dir, ImageContent(picture_file(PIXELS)[:60]))
    with pytest.raises(tw.FormatError, match="cannot be decoded"):
        np.asarray(tw.load("job").media("x").value[0])


def test_too_many_bins_or_cells_are_refused_before_they_are_decoded(runs_dir, monkeypatch):
    monkeypatch.setattr(media_content, "_decode_content", lambda _: pytest.fail("it was decoded"))
    bins = HistogramContent([0] * (MAX_HISTOGRAM_BINS + 1), [0] * (MAX_HISTOGRAM_BINS + 2))
    stored(runs_dir, bins, TableContent(["a", "b"], [[0] * (MAX_TABLE_CELLS // 2 + 1)] * 2))
    assert with_warning("limit of 65,536 bins.*limit of 2,000,000 cells") == [None, None]


@pytest.mark.parametrize(
    "content",
    [3, {"kind": "text", "text": "another kind"}, {"kind": "table", "columns": ["a"], "cells": 7}],
)
def test_malformed_content_is_told(runs_dir, content):
    stored(runs_dir, msgspec.msgpack.encode(content), "sound", kind="table")
    assert with_warning("malformed") == [None, "sound"]


def test_a_renamed_or_copied_run_has_its_items_and_a_deleted_one_leaves_nothing(runs_dir, tmp_path, capsys):
    _, path = stored(runs_dir, "a" * 5_000_000)
    opened_before = tw.load("job")
    shutil.copytree(path.parent, tmp_path / "copy")
    assert main(["rename", "job", "other"]) == 0
    for run in (opened_before, tw.load("other"), tw.load(tmp_path / "copy")):
        assert len(run.media("x").value[0]) == 5_000_000
    assert main(["delete", "--yes", "other"]) == 0
    assert "Deleted 'other' (5.00 MB)" in capsys.readouterr().out
    assert not list(runs_dir.iterdir())


def test_the_export_command_says_that_it_leaves_media_out(runs_dir, tmp_path, capsys):
    MediaScript().rows([0], loss=1.0).item("x", 0, "a").goodbye().write(runs_dir / "job")
    assert main(["export", "job", str(tmp_path / "out.csv")]) == 0
    assert "leaves out the media of 1 name" in capsys.readouterr().out
