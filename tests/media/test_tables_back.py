"""A logged DataFrame comes back equal."""

import numpy as np
import pandas as pd
import pytest

import torsh_widget as tw
from torsh_widget.protocol.media import TableContent
from torsh_widget.run.media_tables import frame_of

MOMENTS = pd.to_datetime(["2024-01-01 10:00:00.123456789", None, "2024-07-01"], format="ISO8601")
TYPED = pd.DataFrame(
    {
        "int8": np.array([1, 2, 3], np.int8),
        "uint64": np.array([0, 1, 2**64 - 1], np.uint64),
        "float32": np.array([0.1, np.nan, np.inf], np.float32),
        "bool": [True, False, True],
        "Int64": pd.array([2**62 + 1, None, 3], "Int64"),
        "boolean": pd.array([True, None, False], "boolean"),
        "text": ["a", None, "<b>"],
        "string": pd.array(["a", None, "1"], "string"),
        "category": pd.Categorical(["x", None, "y"]),
        "mixed": pd.Series([1, "a", None], dtype=object),
        "moments": MOMENTS,
        "zoned": MOMENTS.tz_localize("Europe/Berlin"),
        "durations": pd.to_timedelta(["1 day", None, "1.000000001 s"]),
        "months": pd.period_range("2024-01", periods=3, freq="M"),
    }
)


@pytest.mark.parametrize(
    "frame",
    [
        TYPED,
        TYPED.iloc[[2, 0]],
        TYPED.set_index("moments"),
        TYPED.set_index(["int8", "bool"]),
        TYPED.set_index(["int8", "bool"]).rename_axis([None, None]),
        TYPED[["int8", "float32"]].iloc[:0],
        pd.DataFrame([[1, 2.5]], columns=["a", "a"]),
    ],
    ids=["dtypes", "some rows", "index", "levels", "unnamed levels", "no rows", "one name twice"],
)
def test_a_frame_has_its_dtypes_and_index_back(frame):
    with tw.Publisher("job") as pub:
        pub.log(table=tw.Table(frame))
    pd.testing.assert_frame_equal(tw.load("job").media("table").value[0], frame, check_exact=True)


@pytest.mark.parametrize("dtype", ["U999999999", "(99999,99999)f8", "int8", "datetime64[ns, No/Where]", ""])
def test_cells_stay_as_stored_where_their_dtype_is_unknown_or_cannot_hold_them(dtype):
    frame = frame_of(TableContent(["a"], [[2**62 + 1, None]], [dtype]))
    assert frame["a"].tolist() == [2**62 + 1, None]
