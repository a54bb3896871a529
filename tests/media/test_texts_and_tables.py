"""`tw.Text` and `tw.Table`: what comes back is what was there when the item was built."""

import datetime
import itertools
from collections import namedtuple
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow
import pytest
import torch

import torsh_widget as tw
from torsh_widget.worker.media import table

from .round_trip import logged, plainly, refusal


def test_text_stays_as_it_is_and_what_is_no_utf8_is_spelled_out():
    buffer = bytearray("é".encode() + b"\xff")
    items = [*map(tw.Text, ["<b>\n\0🙂", "", np.str_("a"), "a\ud800", buffer])]
    buffer.clear()
    assert plainly(*items) == ["<b>\n\0🙂", "", "a", "a\\ud800", "é\\xff"]
    assert "[tw.Text(s) for" in refusal(tw.Text(["a"]))


def test_a_dataframe_comes_back_as_it_was():
    frame = pd.DataFrame(
        {
            "float": [0.1 + 0.2, np.nan, -np.inf],
            "small": np.array([0.1, 2, 3], np.float32),
            "int": [2**63 - 1, -(2**63), 0],
            "optional": pd.array([2**62 + 1, None, 3], "Int64"),
            "text": ["<i>", None, ""],
            "when": pd.to_datetime(
                ["2024-01-02 03:04:05.000000006", None, "2020-01-01 00:00:00.0"], utc=True
            ),
            "span": pd.to_timedelta([1, None, 3], "s"),
            "class": pd.Categorical(["a", None, "b"]),
            "flag": [True, False, True],
        }
    )
    frames = [frame, frame.iloc[::-1], frame.set_index(["int", "flag"]), frame[["int", "int"]]]
    items, expected = [*map(tw.Table, frames)], [one.copy() for one in frames]
    frame.loc[0, "float"] = 7
    for found, one in zip(plainly(*items), expected, strict=True):
        pd.testing.assert_frame_equal(found, one, check_exact=True)


def test_every_spelling_gives_the_same_table():
    columns, rows, row = {"a": [1, 3], "b": [2, 4]}, [[1, 2], [3, 4]], namedtuple("row", "a b")
    items = [
        tw.Table(columns),
        tw.Table({"a": torch.tensor([1, 3]), "b": pd.Series([2, 4])}),
        tw.Table([{"a": 1, "b": torch.tensor(2)}, {"b": 4, "a": np.int8(3)}]),
        tw.Table(rows, columns=["a", "b"]),
        tw.Table(torch.tensor(rows), ["a", "b"]),
        tw.Table(row(*one) for one in rows),
        tw.Table(pd.DataFrame(columns).to_dict()),
        tw.Table(pyarrow.table(columns)),
    ]
    columns["a"][0] = rows[0][0] = 9
    for found in plainly(*items):
        assert found.to_dict("list") == {"a": [1, 3], "b": [2, 4]}


def test_a_table_longer_than_a_piece_and_names_that_are_no_strings():
    frame = pd.DataFrame({("a", "b"): range(1030), (7, ""): 0.5})
    found, empty = plainly(tw.Table(frame), tw.Table([], columns=[1]))
    assert found.to_dict("list") == {"a/b": [*range(1030)], "7": [0.5] * 1030}
    assert empty.to_dict("list") == {"1": []}


def test_odd_cells_become_text():
    tokens, tensor = [1, "a"], torch.tensor([1.5, 2], requires_grad=True)
    cells = [
        tokens,
        tensor,
        {"k": tensor[0]},
        2**70,
        Decimal("0.10"),
        datetime.date(2024, 1, 2),
        tw.Text("t"),
    ]
    item = tw.Table(pd.DataFrame({"cell": np.fromiter([None, *cells], dtype=object)}))
    tokens.clear()
    tensor.data.zero_()
    expected = [None, "[1, 'a']", "[1.5, 2.0]", "{'k': 1.5}", str(2**70), "0.10", "2024-01-02", "t"]
    assert plainly(item)[0]["cell"].tolist() == expected


def test_ragged_rows_and_pictures_are_told():
    (found,), told = logged(tw.Table([["a"], ["b", tw.Image(np.zeros((8, 8))), "c"]], columns=["x", "y"]))
    assert found.fillna("").to_dict("list") == {"x": ["a", "b"], "y": ["", "<Image>"], "2": ["", "c"]}
    assert "unequal length" in told[0]
    assert "column 'y'" in told[1]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tw.Table("text"), "not a str"),
        (lambda: tw.Table([{"a": 1}, [1]]), "one kind"),
        (lambda: tw.Table(np.broadcast_to(0.0, (10**6, 10**6))), "2,000,000 cells"),
        (lambda: tw.Table(itertools.repeat(1)), "2,000,000 cells"),
    ],
)
def test_bad_input_costs_one_warning_and_nothing_else(make, cause):
    assert cause in refusal(make())


def test_a_table_of_too_many_bytes_is_dropped(monkeypatch):
    monkeypatch.setattr(table, "MAX_ITEM_BYTES", 1000)
    assert "fewer rows" in refusal(tw.Table(["x" * 600] * 2))
