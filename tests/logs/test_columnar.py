import math

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import torsh_widget as tw

from .reading import logged, values_in

NAN = math.nan


@pytest.mark.parametrize("open_run", [tw.load, tw.attach])
def test_a_data_frame(open_run):
    table = pd.DataFrame({"step": [5, 6], "loss": [2.0, 0.1], "val_loss": [NAN, 3], "note": ["a", "b"]})
    for form in (
        table,
        table.set_index("step"),
        table.set_index("step").rename_axis(None),
        table.convert_dtypes(),
    ):
        with open_run(form) as run:
            assert logged(run) == {"loss": {5: 2, 6: 0.1}, "val_loss": {6: 3}}
            assert run.wait(0)


@pytest.mark.parametrize(
    ("columns", "loss"),
    [
        ({"loss": [3, 2, NAN, 1]}, {0: 3, 1: 2, 2: "nan", 3: 1}),
        ({"loss": [3, 2, NAN, NAN], "val_loss": [NAN, NAN, 5, NAN]}, {0: 3, 1: 2, 3: "nan"}),
        ({"loss": [3, NAN, 2, NAN], "lr": [1, 1, 1, 1]}, {0: 3, 2: 2}),
    ],
)
def test_nan_in_a_frames_loss_is_a_value_unless_it_looks_like_a_gap(columns, loss):
    assert values_in(pd.DataFrame({"step": range(4), **columns}))["loss"] == loss


def test_an_index_that_repeats_a_column_and_a_number_beyond_floats():
    table = pd.DataFrame({"step": [5, 5], "rank": [0, 1], "loss": pd.Series([2, 10**400], dtype=object)})
    history = tw.load(table.set_index(["step", "rank"], drop=False).drop(columns="step")).history()
    assert history[["step", "rank", "loss"]].to_numpy().tolist() == [[5, 0, 2], [5, 1, math.inf]]


def test_a_frame_with_nothing_to_plot_is_refused():
    for table in (pd.DataFrame(), pd.DataFrame({"note": ["a"]})):
        with pytest.raises(tw.FormatError, match="The DataFrame has no metrics"):
            tw.load(table)


def test_parquet_keeps_null_apart_from_nan(tmp_path):
    moments = pd.date_range("2026-03-25 12:00", periods=3, freq="s", tz="Europe/Paris")
    columns = {
        "Step": [1, 2, 3],
        "time": moments,
        "x": [NAN, None, 0.1],
        "n": [None, 4, 5],
        "tags": [["a"]] * 3,
    }
    pq.write_table(pa.table(columns), tmp_path / "log.csv")
    run = tw.load(tmp_path / "log.csv")
    assert logged(run) == {"x": {1: "nan", 3: 0.1}, "n": {2: 4, 3: 5}}
    assert run.history()["timestamp"].tolist() == list(moments)


def test_damaged_parquet_is_refused(save):
    with pytest.raises(tw.FormatError, match="damaged or half-written Parquet"):
        tw.load(save(b"PAR1" + bytes(100)))
