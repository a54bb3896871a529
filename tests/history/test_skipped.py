"""What stands for the values that a plot skips, and buckets that are cut at restarts."""

import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

from torsh_widget.history.summaries import envelope, skipped
from torsh_widget.history.summaries.logged import Logged
from torsh_widget.history.summaries.reader import SummaryReader
from torsh_widget.history.whole import WholeHistory

from .test_pyramid import add, in_two_frames, series

LOSS = Logged("loss")


def drawn(buckets):
    curve = envelope.exact(buckets)
    return (curve[name][np.isfinite(curve["value"])] for name in ("step", "value"))


@given(series, st.integers(0, 120), st.integers(-40, 700))
def test_every_finite_value_is_drawn_or_in_a_run_as_the_series_grows(points, cut, first):
    history, so_far = WholeHistory(), {}
    for number, part in enumerate(in_two_frames(points, cut)):
        add(history, number, part)
        so_far |= {step: value for step, value in part.items() if math.isfinite(value)}
        reader = SummaryReader(history)
        buckets, width = reader.buckets(LOSS, (first, 700), 8)
        steps, values = drawn(buckets)
        if not len(steps):
            continue
        runs = reader.skipped(LOSS, steps, width)
        for step in steps:
            earlier = runs["before"] <= step
            total = runs["count"][earlier] @ runs["mean"][earlier] + values[steps <= step].sum()
            expected = [value for at, value in so_far.items() if at <= step]
            assert runs["count"][earlier].sum() + (steps <= step).sum() == len(expected)
            assert total == pytest.approx(sum(expected), abs=1e-9)
        estimate = skipped.from_means(buckets, steps, values)
        assert estimate["count"] @ estimate["mean"] + values.sum() == pytest.approx(buckets["total"].sum())


@given(series, st.integers(0, 120), st.sets(st.integers(-40, 700), max_size=6))
def test_no_bucket_has_values_on_both_sides_of_a_cut(points, cut, cuts):
    history, cuts = WholeHistory(), sorted(cuts)
    for number, part in enumerate(in_two_frames(points, cut)):
        add(history, number, part)
        buckets, width = SummaryReader(history).buckets_apart(LOSS, (-40, 700), 8, cuts)
    groups = {}
    for step in sorted(points):
        groups.setdefault((step // width, sum(cut <= step for cut in cuts)), []).append(step)
    assert buckets["first_step"].tolist() == [steps[0] for steps in groups.values()]
    assert buckets["last_step"].tolist() == [steps[-1] for steps in groups.values()]
    totals = [sum(filter(math.isfinite, map(points.get, steps))) for steps in groups.values()]
    assert buckets["total"].tolist() == totals
