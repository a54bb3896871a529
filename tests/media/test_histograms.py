"""`tw.Histogram`: every value is counted once, in the bin that holds it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch

import torsh_widget as tw
from torsh_widget.worker.media.binning import count_on_device, read_device_counts

from .round_trip import plainly, refusal

NORMAL = np.random.default_rng(0).normal(size=1000)
CASES = [
    NORMAL,
    NORMAL.astype(np.float16),
    np.array([1, np.nan, np.inf, -np.inf, -np.inf, 2]),
    np.array([np.nan, np.inf]),
    np.full(5, 3.0),
    np.full(5, 1e300),
    np.array([-1.7e308, 0, 1.7e308]),
    np.array([1, np.nextafter(1, 2)]),
    np.array([0, 5e-324]),
    np.array([True, False, True]),
    np.arange(-3, 1000),
    np.array([-(2**63), 2**63 - 1]),
    np.array([2**60, 2**60 + 1]),
]


def assert_counts(found, values):
    values = np.asarray(values, np.float64).ravel()
    finite, edges = values[np.isfinite(values)], np.asarray(found.edges)
    assert (found.nan, found.below, found.above) == (
        np.isnan(values).sum(),
        np.isneginf(values).sum(),
        np.isposinf(values).sum(),
    )
    assert sum(found.counts) == len(finite)
    assert np.isfinite(edges).all()
    assert (edges[:-1] < edges[1:]).all()
    if len(finite):
        np.testing.assert_array_equal(found.counts, np.histogram(finite, edges)[0])


def test_awkward_values_are_counted_exactly():
    cases = [*CASES, np.empty((0, 3)), [1, 2.5], range(9), 4.0, pd.Series([1.5, None], dtype="float32")]
    for values, found in zip(cases, plainly(*map(tw.Histogram, cases)), strict=True):
        assert_counts(found, values)


@pytest.mark.parametrize("bins", [1, 64])
def test_the_way_that_a_device_counts_is_exact_too(bins):
    for values in CASES:
        assert_counts(
            read_device_counts(count_on_device([torch.from_numpy(values)], bins).numpy(), bins), values
        )


def test_whole_numbers_get_a_bin_each():
    ((counts, edges),) = plainly(tw.Histogram(torch.tensor([2, 2, 4])))
    assert (counts.tolist(), edges.tolist()) == ([2, 0, 1], [1.5, 2.5, 3.5, 4.5])


@pytest.mark.parametrize("rows", [10, 1200])
def test_tensors_are_taken_when_it_is_built(rows):
    weights = torch.randn(rows, 1000).relu().requires_grad_()
    kinds = [weights, weights.T, weights.bfloat16(), weights.to_sparse()]
    expected = [kind.detach().to_dense().double().numpy() for kind in kinds]
    items = [*map(tw.Histogram, kinds), tw.Histogram(iter([weights, weights[0]]), bins=7)]
    expected.append(np.append(expected[0], expected[0][0]))
    weights.data.zero_()
    for values, found in zip(expected, plainly(*items), strict=True):
        assert_counts(found, values)


def test_a_models_tensors_are_taken_from_any_collection():
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    model[0].weight.requires_grad_(False)
    model(torch.randn(5, 3)).square().sum().backward()
    state, gradients = model.state_dict(), [parameter.grad for parameter in model.parameters()]
    listed = torch.nn.ParameterList(model.parameters())
    cases = [(state, state.values()), (state.values(), state.values()), (listed, listed)]
    cases += [(gradients, gradients[1:]), (reversed(gradients), gradients[1:])]
    for (_, parts), found in zip(cases, plainly(*(tw.Histogram(given) for given, _ in cases)), strict=True):
        assert_counts(found, torch.cat([part.detach().flatten() for part in parts]))


def test_a_large_array_is_not_copied():
    values = np.ones((4000, 2000), np.float32).T[::2]
    tw.Histogram(values[:1])
    tracemalloc.start()
    item = tw.Histogram(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 8
    assert plainly(item)[0].counts.tolist() == [4e6]


def test_counts_and_edges_come_back_as_given():
    pair = counts, edges = np.histogram(NORMAL, 5)
    of_torch = torch.histogram(torch.from_numpy(NORMAL), 5)
    items = tw.Histogram(pair), tw.Histogram(*pair), tw.Histogram(counts=list(counts), edges=edges)
    for found in plainly(*items, tw.Histogram(of_torch)):
        np.testing.assert_array_equal(found.counts, counts)
        np.testing.assert_allclose(found.edges, edges, rtol=1e-14)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tw.Histogram(), "either values"),
        (lambda: tw.Histogram(["a"]), "no numbers"),
        (lambda: tw.Histogram(object()), "not a object"),
        (lambda: tw.Histogram([None, None]), "after backward()"),
        (lambda: tw.Histogram(NORMAL, bins=10**6), "65,536"),
        (lambda: tw.Histogram([1, 2], [0, 1]), "one edge more"),
        (lambda: tw.Histogram([1, 2], [0, 2, 1]), "ascend"),
        (lambda: tw.Histogram([1, -2], [0, 1, 2]), "negative"),
    ],
)
def test_bad_input_costs_one_warning_and_nothing_else(make, cause):
    assert cause in refusal(make())
