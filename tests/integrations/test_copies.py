"""A model that is copied, saved or transformed under a watch is as it would be without one."""

import copy
import io

import pytest
import torch
from torch import nn

import torsh_widget as tw

from ..versions import needs_torch

calls = []


def note_call(*_):
    calls.append(1)


@pytest.fixture
def model():
    model = nn.Sequential(nn.Linear(4, 1))
    with tw.Publisher("job") as pub:
        tw.watch(pub, model, torch.optim.SGD(model.parameters(), 0.1))
        yield model


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("taken", [copy.deepcopy, lambda model: model], ids=["a copy", "itself"])
def test_it_can_be_scripted(model, taken):
    assert torch.jit.script(taken(model))(torch.ones(4)) == model(torch.ones(4))


@pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")
def test_a_trace_is_no_part_of_a_step():
    model = nn.Sequential(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with tw.Publisher("traced") as pub:
        tw.watch(pub, model, optimizer)
        for _ in range(4):
            torch.jit.trace(model, torch.ones(2, 4))
            optimizer.zero_grad()
            model(torch.ones(8, 4)).sum().backward()
            optimizer.step()
    assert list(tw.load("traced").series("samples")) == [8] * 4


@needs_torch("2.5", "safe_globals")
def test_a_saved_model_loads_safely(model):
    torch.save(model, file := io.BytesIO())
    with torch.serialization.safe_globals([nn.Sequential, nn.Linear]):
        assert torch.load(io.BytesIO(file.getvalue()))(torch.ones(4)) == model(torch.ones(4))


def test_the_users_own_hooks_are_still_copied(model):
    model.register_forward_hook(note_call)
    calls.clear()
    copy.deepcopy(model)(torch.ones(4))
    assert calls == [1]


@pytest.mark.filterwarnings("error::torsh_widget.TorshWidgetWarning")
def test_gradients_by_sample_do_not_end_the_checks(model):
    def loss(weights, x):
        return torch.func.functional_call(model, weights, x).sum()

    weights = {name: one.detach() for name, one in model.named_parameters()}
    for _ in range(3):
        gradients = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0))(weights, torch.ones(5, 4))
        model(torch.ones(4)).backward()
    assert gradients["0.weight"].shape == (5, 1, 4)
