"""With a sample or two a batch, a squared error swings over orders of magnitude."""

import numpy as np
import pytest

from ..streams import Script
from .jobs import state_of


def kinds(losses):
    return [
        one.kind for one in state_of([Script().rows(range(len(losses)), loss=losses).goodbye()]).findings()
    ]


def swinging(samples, steps, seed):
    return (0.3 + 0.3 * np.exp(-np.arange(steps) / 30)) * np.random.default_rng(seed).chisquare(
        samples, steps
    )


@pytest.mark.parametrize("samples", [1, 2])
@pytest.mark.parametrize("steps", [20, 50])
def test_a_few_easy_batches_are_no_level_to_diverge_from(samples, steps):
    assert [seed for seed in range(30) if "divergence" in kinds(swinging(samples, steps, seed))] == []


@pytest.mark.parametrize("seed", range(5))
def test_such_a_loss_can_still_diverge(seed):
    losses = swinging(2, 100, seed)
    losses[60:] *= 1000
    assert "divergence" in kinds(losses)
