"""With a sample or two a batch, a squared error swings over orders of magnitude."""

import numpy as np
import pytest

from torsh_widget.run.all_clear import all_clear

from ..streams import Script
from .curves import run_of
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


@pytest.mark.parametrize(
    "losses",
    [
        [0.82, 1.52, 1.18, 0.71, 0.36, 0.47, 1.57, 0.84, 1.24, 1.24, 1.13, 0.92],
        [0.49, 0.63, 0.9, 1.67, 0.89, 0.85, 0.83, 0.84, 1.16, 0.94, 1.3, 1.51],
        [1.07, 0.34, 0.98, 1.0, 1.19, 1.55, 1.08, 0.8],
        [0.21, 0.51, 1.65, 1.0, 1.51, 1.35, 0.53, 1.24],
    ],
)
def test_a_short_climb_that_noise_may_explain_is_neither_reported_nor_ruled_out(losses):
    state = run_of({"loss": losses})
    assert state.findings() == []
    ruled_out = all_clear({"job": state}).text.partition("No sign of")[2].partition(".")[0]
    assert "NaN" in ruled_out
    assert "divergence" not in ruled_out


@pytest.mark.parametrize("steps", [8, 12, 40])
def test_a_short_noisy_run_can_still_diverge(steps):
    noise = np.random.default_rng(0).lognormal(0, 0.15, steps)
    assert "divergence" in kinds(noise * np.where(np.arange(steps) < steps // 2, 1, 4))
    assert "divergence" in kinds(np.append(2.3, 11 * noise))
