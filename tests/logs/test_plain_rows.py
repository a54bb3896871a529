import math
import random
import re
import struct
import warnings
from decimal import Context, Decimal, localcontext
from functools import partialmethod

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.sources.files import delimited, iso_times
from torsh_widget.sources.files.log import Log
from torsh_widget.sources.files.plain_rows import plain_rows
from torsh_widget.sources.files.tail import LineBatch, Tail

HEADERS = [
    "step,epoch,loss,acc",
    "epoch,lr,step,train_loss,val_loss",
    "step,rank,timestamp,loss,acc",
    ",step,loss,,90",
    "mode,time,step,loss",
]
ODD_CELLS = [
    *("", "nan", "NaN", "inf", "-inf", "-1e999", "1e-999", "-0", "-0.0", "007", ".5", "5.", "+1", "1_0"),
    *("NA", "null", "true", "-", "oom", "gpu0", "[1]", "85%", "tensor(0.5)", "1.234", "9" * 25, "é", "\0"),
    *(" ", " 1.5", "1.5 ", "1 000", "\t2", "#1", '"2.5"', '"1,5"', '"1,234"', '"a\nb"', '"', "1,2", "1\r"),
    *("01/02/2026", "2026-13-01T00:00:00Z", "2026-01-01 10:00:00,5", "2026-01-01T10:00:00+02:00"),
    *("nan(1)", "-nan", "+Infinity", "infi", "1e", "+-1", "0x10", "1d5", ".", "1E+5", "\x1c1", "1\x0c"),
    *("2026-02-30T10:00:00Z", "2026-01-01T24:00:00Z", "2026-01-01T10:00:60Z", "0001-01-01T10:00:00Z"),
    *("9999-01-01T10:00:00Z", "2026-01-01 10:00:00Z", "2026-01-01T10:00:00", "1970-01-01T00:00:00Z"),
    "-1e-999",
]


def odd_log(seed):
    chance = random.Random(seed)
    header, ending = HEADERS[seed % len(HEADERS)], chance.choice(["\n", "\n", "\r\n", "\r\n", "\r"])
    lines, step, names = [header], 0, header.split(",")
    for row in range(150):
        step = max(step + chance.choices([1, 0, -7], [60, 2, 1])[0], 0)
        keys = {"step": step, "epoch": step // 40, "rank": row % 2, "mode": "train"}
        keys["time"] = keys["timestamp"] = f"2026-01-01T10:{row // 60:02}:{row % 60:02}.250000Z"
        absent = ("loss", "train_loss", "lr") if chance.random() < 0.1 else ("val_loss",)
        cells = ["" if name in absent else str(keys.get(name, chance.gauss(0, 1))) for name in names]
        if row > 10 and chance.random() < 0.05:
            cells[chance.randrange(len(cells))] = chance.choice(ODD_CELLS)
        lines.append(",".join(cells))
        if chance.random() < 0.02:
            lines.append(chance.choice(["", header, "," * (len(names) - 1), f"#{lines[-1]}", f"{step},1"]))
    text = ending.join(lines) + ending
    return text[: len(text) - chance.choice([0, 0, 1, 3, 8])].encode()


def loaded(path, content):
    path.write_bytes(content)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            run = tw.load(path)
        except tw.FormatError as error:
            return str(error)
    return run.history(superseded=True).to_csv(), [str(warning.message) for warning in caught]


def followed(path, content):
    """The frames and the warnings at each look, as the file grows by pieces that end anywhere."""
    log, looks = Log(path), []
    for size in [*range(0, len(content), 1777), len(content)]:
        path.write_bytes(content[:size])
        try:
            frames = [repr(frame.body()) for frame in log.new_frames(size == len(content)) if frame]
        except tw.FormatError as error:
            return [*looks, str(error)]
        looks.append((frames, log.report.warnings()))
    return looks


def both_ways(read, path, content):
    """What is read with the shortcuts and without, in small batches, and how many batches took one."""
    batches = []

    def noted(*given):
        batches.append(plain_rows(*given))
        return batches[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tail, "chunks", partialmethod(Tail.chunks, size=400))
        patch.setattr(delimited, "_FEWEST_PLAIN_BYTES", 0)
        patch.setattr(delimited, "plain_rows", noted)
        quick = read(path, content)
        patch.setattr(delimited, "plain_rows", lambda *given: None)
        patch.setattr(iso_times, "_ISO_FORM", re.compile(b"(?!)"))
        return quick, read(path, content), sum(batch is not None for batch in batches)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("read", [loaded, followed])
def test_reading_rows_together_changes_nothing(read, tmp_path):
    shortcuts = 0
    for seed in range(20):
        quick, slow, count = both_ways(read, tmp_path / "log.csv", odd_log(seed))
        assert quick == slow, seed
        shortcuts += count
    assert shortcuts > 100


@pytest.mark.slow
@pytest.mark.parametrize("delimiter", [b"\t", b"|"])
def test_reading_rows_together_changes_nothing_with_other_delimiters(delimiter, tmp_path):
    shortcuts = 0
    for seed in range(10):
        content = re.sub(
            rb'"[^"\r\n]*"|,',
            lambda found: found[0].strip(b'"') if found[0] != b"," else delimiter,
            odd_log(seed),
        )
        quick, slow, count = both_ways(followed, tmp_path / "log.csv", content)
        assert quick == slow, seed
        shortcuts += count
    assert shortcuts > 50


@pytest.mark.parametrize("cell", ODD_CELLS)
def test_an_odd_cell_far_into_a_file_is_read_as_in_any_row(cell, tmp_path):
    for place in 0, 2, 3:
        rows = [[str(step), "0", f"2026-01-01T10:00:{step:02}Z", f"{step / 7}"] for step in range(30)]
        rows[25][place] = cell
        content = "\n".join(["step,rank,timestamp,loss", *map(",".join, rows), ""]).encode()
        quick, slow, count = both_ways(loaded, tmp_path / "log.csv", content)
        assert quick == slow
        assert count


def test_values_are_rounded_as_float_rounds_them():
    chance, cells = random.Random(0), ["-0", "0", "-0.0", "5e-324", "1.7976931348623157e308"]
    with localcontext(Context(prec=2000)):
        for _ in range(2000):
            (value,) = struct.unpack("d", chance.randbytes(8))
            if math.isfinite(value):
                halfway = (Decimal(value) + Decimal(math.nextafter(value, 0))) / 2
                cells += [repr(value), f"{value:.6g}", f"{halfway:e}", f"{halfway:.18e}", f"{halfway:.30e}"]
            cells.append(str(chance.getrandbits(chance.randint(50, 80)) * chance.choice([1, -1])))
    (column,) = plain_rows(LineBatch(1, "\n".join(cells) + "\n"), ",", ["loss"]).columns
    assert column.values.tobytes() == np.array([float(cell) for cell in cells]).tobytes()


def test_blank_cells_nan_words_and_times_do_not_keep_rows_from_being_read_together():
    batch = LineBatch(1, "1,,nan,2026-01-01 10:00:00,a\r\n2,0.5,1,2026-01-01 10:00:01,\r")
    steps, losses, norms, moments, words = plain_rows(
        batch, ",", ["step", "loss", "norm", "time", "tag"]
    ).columns
    assert (steps.values.tolist(), losses.rows.tolist(), losses.values.tolist()) == ([1, 2], [1], [0.5])
    assert (repr(norms.values.tolist()), words) == ("[nan, 1.0]", ["a", ""])
    assert dict(moments) == {0: "2026-01-01 10:00:00", 1: "2026-01-01 10:00:01"}
    assert moments.seconds.tolist() == [1_767_261_600, 1_767_261_601]


@pytest.mark.parametrize("zone", ["", "Z", "+05:30", "-11:00", "+24:00", "-00:75"])
@pytest.mark.parametrize("digits", [0, 1, 3, 6, 7, 9])
def test_times_that_are_read_together_are_the_same(zone, digits, tmp_path):
    chance, lines = random.Random(digits), ["step,time,loss"]
    for step in range(60):
        moment = str(np.datetime64(chance.randrange(4 * 10**18), "ns"))[: 20 + digits].rstrip(".")
        lines.append(f"{step},{moment.replace('T', 'T '[digits % 2])}{zone},{step / 7}")
    quick, slow, count = both_ways(followed, tmp_path / "log.csv", "\n".join([*lines, ""]).encode())
    assert quick == slow
    assert count


def test_a_batch_counts_its_lines_as_it_parts_them():
    chance = random.Random(0)
    for _ in range(300):
        batch = LineBatch(1, "".join(chance.choices("\r\n\x0b\u2028é1", k=chance.randint(1, 8))))
        assert batch.height == len(batch.lines())
