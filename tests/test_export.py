import csv
import errno
import json
import math
import os

import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import torsh_widget as tw
from torsh_widget.cli import main
from torsh_widget.run import export

from .logs.reading import logged

FORMATS = ["csv", "jsonl", "parquet"]
ODD_NAMES = ["=1+1", "+a", "-a", "@a", "\ta", "'a", " a ", "a;=b", 'a,"b"\r\nc', "", "7", "é/損失"]
KEY_NAMES = ["step", "Step", "rank", "timestamp", "time", "global_step", "Epoch", "world_size"]
NAMES = st.text(max_size=5).filter(lambda name: name not in ("step", "rank"))


@pytest.fixture
def run():
    for first_step in (0, 2):
        for rank in (0, 1):
            with tw.Publisher("job", rank=rank, world_size=2, start_step=first_step) as pub:
                for step, loss in enumerate([0.1 + rank, math.nan, -math.inf, 5e-324], first_step):
                    pub.log(loss=loss, step=step)
                pub.log(dict.fromkeys(ODD_NAMES + KEY_NAMES, 1 / 3) | {"rare": math.nan}, step=3)
    return tw.load("job")


def assert_equal(loaded, run):
    pd.testing.assert_frame_equal(loaded.history(), run.history(), check_exact=True)
    assert logged(loaded) == logged(run)


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_export_loads_back_equal(run, tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(export, "_CELLS_AT_ONCE", 100)
    run.export(tmp_path / f"out.{suffix}")
    loaded = tw.load(tmp_path / f"out.{suffix}")
    assert_equal(loaded, run)
    assert logged(loaded)["rare"] == {3: "nan"}


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.dictionaries(
        st.integers(-(2**53), 2**53),
        st.dictionaries(NAMES, st.floats(), min_size=1, max_size=3),
        min_size=1,
        max_size=3,
    )
)
def test_any_names_and_numbers_load_back_equal(save_rows, tmp_path, rows):
    run = save_rows(rows)
    for suffix in FORMATS:
        run.export(tmp_path / f"out.{suffix}")
        assert_equal(tw.load(tmp_path / f"out.{suffix}"), run)


@pytest.fixture
def save_rows(tmp_path):
    def load(rows):
        records = ({"step": step, "rank": 0, "timestamp": None} | rows[step] for step in sorted(rows))
        (tmp_path / "rows").write_text("".join(json.dumps(record) + "\n" for record in records))
        return tw.load(tmp_path / "rows")

    return load


def test_no_cell_is_a_formula_and_json_is_strict(run, tmp_path):
    run.export(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert not [cell for cell in header if cell.startswith(tuple("=+-@\t\r"))]
    assert "-inf" not in {cell for row in rows for cell in row}
    run.export(tmp_path / "out.jsonl")
    for line in (tmp_path / "out.jsonl").read_text().splitlines():
        json.loads(line, parse_constant=pytest.fail)


def test_a_failed_export_says_why_and_keeps_the_old_file(save_rows, tmp_path, monkeypatch):
    run = save_rows({0: {"loss": 1}})
    (tmp_path / "old.parquet").write_text("old")

    def disk_is_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("pyarrow.parquet.ParquetWriter.write_table", disk_is_full)
    for name, message in [
        ("old.parquet", "Cannot write .*No space"),
        ("out.xlsx", r"\.csv, \.jsonl, \.parquet"),
        ("missing/out.csv", "Cannot write .*No such file"),
    ]:
        with pytest.raises(tw.TorshWidgetError, match=message):
            run.export(tmp_path / name)
    assert (tmp_path / "old.parquet").read_text() == "old"
    assert not list(tmp_path.glob(".*"))


def test_the_command_converts_a_log_and_tells_what_it_skipped(tmp_path, capsys):
    (tmp_path / "log").write_text("step;loss\n0;0,5\nKilled\n")
    assert main(["export", str(tmp_path / "log"), str(tmp_path / "out.csv")]) == 0
    assert (tmp_path / "out.csv").read_text() == "step,rank,timestamp,loss\n0,0,,0.5\n"
    assert "skipped 1 line" in capsys.readouterr().err
    assert main(["export", "nothing", str(tmp_path / "out.csv")]) == 1
