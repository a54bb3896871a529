from unittest import mock

import numpy as np
from hypothesis import given, settings, strategies as st

import torsh_widget as tw
from torsh_widget.errors import ignoring
from torsh_widget.sources.files import row_assigner
from torsh_widget.sources.files.steady_rows import SteadyRows

STRETCHES = st.tuples(
    st.integers(0, 2), st.integers(0, 20), st.integers(1, 3), st.integers(1, 8), st.booleans()
)


def one_by_one(is_plain, *rest):
    return SteadyRows(np.zeros_like(is_plain), *rest)


@settings(max_examples=20)
@given(
    stretches=st.lists(STRETCHES, min_size=1, max_size=5),
    keys=st.sets(st.sampled_from(["step", "epoch", "rank"])),
)
def test_passing_over_steady_rows_changes_no_step(stretches, keys, tmp_path_factory):
    columns, lines = [*sorted(keys), "loss", "val_loss"], []
    for epoch, first, stride, length, is_evaluated in stretches:
        for step in range(first, first + stride * length, stride):
            rows = [{"rank": rank, "loss": len(lines) + rank} for rank in range(2 if "rank" in keys else 1)]
            lines += [{"step": step, "epoch": epoch, **row} for row in rows]
        lines += [{"epoch": epoch, "rank": 0, "val_loss": 1}] if is_evaluated else []
    path = tmp_path_factory.mktemp("steady") / "log.csv"
    cells = [columns, *([str(line.get(name, "")) for name in columns] for line in lines)]
    path.write_text("".join(",".join(row) + "\n" for row in cells))
    with ignoring(Warning):
        quick = tw.load(path).history(superseded=True)
        with mock.patch.object(row_assigner, "SteadyRows", one_by_one):
            assert quick.equals(tw.load(path).history(superseded=True))
