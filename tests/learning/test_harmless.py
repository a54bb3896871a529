"""The checks cost a bounded share, leave no trace on the model, and cannot end the training or its timing."""

import copy
import gc
import weakref
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import torsh_widget as tw
from torsh_widget.integrations.pytorch.learning import stale
from torsh_widget.integrations.pytorch.learning.sampling import SampleSchedule
from torsh_widget.integrations.pytorch.models import checked_optimizer
from torsh_widget.integrations.pytorch.norms import norms_of

from ..versions import needs_torch
from .small import Net, loss_of, trained, usual_step

pytestmark = pytest.mark.slow


def sampled_steps(cost, steps=4000, jumps=(), senders=1):
    schedule, found = SampleSchedule(50), []
    schedule.senders = senders
    for index in range(steps):
        if index in jumps:
            schedule.note_jump()
        if schedule.is_due(index):
            found.append(index)
            schedule.note_sample(index, cost)
    return found


@pytest.mark.parametrize("cost", [0.0002, 0.002, 0.02])
def test_regular_samples_stay_within_their_share_of_the_time(cost):
    later = [step for step in sampled_steps(cost, 40_000) if step > 10]
    assert 0 < len(later) * cost <= 0.001 * 0.05 * 40_000


def test_ranks_that_sample_at_different_rates_share_the_rarer_ones_steps():
    assert set(sampled_steps(0.02)) < set(sampled_steps(0.005)) < set(sampled_steps(0.0001))


def test_a_loss_that_jumps_all_the_time_gets_few_dense_samples():
    regular, jumping = sampled_steps(0.002), sampled_steps(0.002, jumps=range(4000))
    assert 48 <= len(jumping) - len(regular) <= 48 + len(regular) / 2


def test_many_ranks_send_no_more_samples_than_eight():
    assert 1024 * len(sampled_steps(0.002, 64_000, senders=1024)) < 1.2 * 8 * len(
        sampled_steps(0.002, 64_000)
    )


@pytest.mark.parametrize("trace_nan", [True, False])
def test_weights_and_random_numbers_are_as_without_a_watch(trace_nan):
    def step(model, optimizer, index):
        model.blocks[1].spoil = torch.log if index == 20 else None
        optimizer.zero_grad()
        (loss := loss_of(model, index)).backward()
        if loss.isfinite():
            optimizer.step()
        return loss

    trained(watched := Net(), step=step, norms_every=1, trace_nan=trace_nan)
    state = torch.get_rng_state()
    optimizer = torch.optim.Adam((bare := Net()).parameters(), 3e-3)
    for index in range(40):
        step(bare, optimizer, index)
    torch.testing.assert_close(watched.state_dict(), bare.state_dict(), rtol=0, atol=0)
    assert torch.equal(state, torch.get_rng_state())


def test_a_fault_in_a_check_leaves_the_timing(monkeypatch):
    monkeypatch.setattr(stale.StaleGradients, "after_update", lambda *_: 1 / 0)
    with pytest.warns(tw.TorshWidgetWarning, match="checking the learning failed"):
        run = trained(Net())
    assert len(run.series("backward_time_ms")) == 40


def test_an_interrupted_forward_leaves_no_global_hook():
    def interrupt(_):
        raise KeyboardInterrupt

    def step(model, optimizer, index):
        model.blocks[0].spoil = interrupt if index == 1 else None
        return usual_step(model, optimizer, index)

    with pytest.raises(KeyboardInterrupt):
        trained(Net(), step=step)
    assert not nn.modules.module._global_forward_hooks
    assert not nn.modules.module._global_forward_pre_hooks


@needs_torch("2.3", "swap_tensors")
def test_a_watched_model_can_be_converted_by_swapping_and_is_not_kept_alive():
    model = Net()
    optimizer = torch.optim.SGD(model.head.parameters(), 0.01)
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, optimizer, norms_every=1)
        for index in range(3):
            usual_step(model, optimizer, index)
        torch.utils.swap_tensors(model.stem.weight, copy.deepcopy(model.stem.weight))
        reference = weakref.ref(model)
        del model
        gc.collect()
        assert reference() is None


def test_a_tensor_whose_memory_was_freed_is_never_read():
    gathered = torch.ones(4)
    gathered.untyped_storage().resize_(0)  # as FSDP does
    with pytest.raises(RuntimeError, match="has been freed"):
        norms_of([torch.ones(0), gathered])
    assert [float(norm) for norm in norms_of([torch.ones(0), torch.ones(4)])] == [0, 2]


def test_the_optimizer_is_found_inside_wrappers_that_are_none():
    inner, outer = (torch.optim.SGD(Net().parameters(), 0.1) for _ in range(2))
    outer.optimizer = SimpleNamespace(optimizer=inner)  # as Accelerate's around DeepSpeed's
    assert checked_optimizer(outer) is inner
