import gc
import math

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import torsh_widget as tw

from ..versions import needs_torch
from .small import BadGradient, Net, batch, loss_of, only, trained

pytestmark = pytest.mark.slow

AT = 12


def spoiled(plant, model=None, at=AT, after=3, **options):
    """`plant(model, x, y)` is called before one step's forward."""

    def step(model, optimizer, index):
        x, y = batch(index)
        if index == at:
            plant(model, x, y)
        optimizer.zero_grad()
        (loss := nn.functional.mse_loss(model(x), y)).backward()
        optimizer.step()
        return loss

    return only(trained(model or Net(), step=step, steps=at + 1 + after, **options), "non_finite")


def in_block(spoil):
    return lambda model, *_: setattr(model.blocks[1], "spoil", spoil)


def poke(h):
    h = h.clone()
    h[0, 0] = math.nan
    return h


FORWARD = [torch.log, lambda h: h / h.min(), lambda h: h * math.nan, lambda h: h + math.inf, poke]
FORWARD += [lambda h: (h * 1e3).exp(), lambda h: (h - 1).sqrt()]


@pytest.mark.parametrize("after", [0, 3])
@pytest.mark.parametrize("spoil", FORWARD)
def test_a_nan_in_the_forward_names_its_module(spoil, after):
    finding = spoiled(in_block(spoil), after=after)
    assert (finding.where, finding.phase, finding.first_step) == ("blocks.1", "forward", AT)
    assert "began in the forward pass of 'blocks.1'" in finding.message


@pytest.mark.parametrize(
    "spoil", [lambda h: (h * 0).sqrt() + h, BadGradient.apply, lambda h: (h - h).pow(0.5) + h]
)
def test_a_nan_in_the_backward_names_its_module(spoil):
    finding = spoiled(in_block(spoil))
    assert (finding.where, finding.phase, finding.first_step) == ("blocks.1", "backward", AT)
    assert "began in the backward pass of 'blocks.1'" in finding.message


class Logarithm(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift = 100.0

    def forward(self, x):
        return (x + self.shift).log()


@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize("at", [0, AT])
def test_a_module_with_no_parameters_is_named(place, at):
    layers = [nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1)]
    layers.insert(place, Logarithm())
    finding = spoiled(lambda model, *_: setattr(model[place], "shift", 0.0), nn.Sequential(*layers), at)
    assert finding.where == str(place)


@pytest.mark.parametrize("after", [0, 3])
def test_a_hook_that_spoils_an_output_counts_for_its_module(after):
    def plant(model, *_):
        model.blocks[1].up.register_forward_hook(lambda _, __, output: output * math.nan)

    assert spoiled(plant, after=after).where == "blocks.1.up"


def test_an_overflow_names_the_layer_that_overflowed():
    finding = spoiled(lambda model, *_: model.blocks[1].down.weight.data.fill_(3e38))
    assert finding.where == "blocks.1.down"


def test_spoiled_weights_are_named():
    finding = spoiled(lambda model, *_: model.blocks[2].up.weight.data[0].fill_(math.nan))
    assert finding.where == "blocks.2.up"
    assert "the weights of 'blocks.2.up' already held it" in finding.message


@pytest.mark.parametrize("trace_nan", [None, False])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_an_input_that_held_it_blames_no_module(value, trace_nan):
    finding = spoiled(lambda _, x, y: x[3].fill_(value), trace_nan=trace_nan)
    assert (finding.where, finding.phase) == (None, "data")
    assert "input already held it" in finding.message


def test_a_target_that_held_it_blames_no_module():
    finding = spoiled(lambda _, x, y: y[3].fill_(math.nan))
    assert finding.where is None
    assert "target" in finding.message


def test_missing_values_that_the_model_fills_in_are_not_to_blame():
    model = Net()
    model.stem.register_forward_pre_hook(lambda _, args: args[0].nan_to_num())

    def plant(model, x, _):
        x[0] = math.nan
        model.blocks[1].spoil = torch.log

    assert spoiled(plant, model).where == "blocks.1"


def test_the_infinities_of_a_mask_are_not_to_blame():
    model, mask = Net(), torch.tensor([0, -math.inf] * 16)
    model.blocks[0].spoil = lambda h: (h + mask).softmax(-1)
    assert spoiled(in_block(torch.log), model).where == "blocks.1"


def test_a_checkpointed_part_is_not_run_again_for_the_search():
    model, calls = Net(), []

    def counted(h):
        calls.append(1)
        return h.sin().sin()

    model.blocks[0].spoil = lambda h: checkpoint(counted, h, use_reentrant=False)
    assert spoiled(in_block(torch.log), model).where == "blocks.1"
    assert len(calls) == 2 * (AT + 4)


@pytest.mark.parametrize(("spoil", "phase"), [(torch.log, "forward"), (BadGradient.apply, "backward")])
def test_with_no_wait_the_pass_is_named_and_the_option(spoil, phase):
    finding = spoiled(in_block(spoil), trace_nan=False)
    assert (finding.where, finding.phase) == (None, phase)
    assert "TORSH_WIDGET_TRACE_NAN" in finding.message


@needs_torch("2.5", "a compiler that notices a module's changed attribute")
def test_compiled_code_is_not_guessed_at():
    model = nn.Sequential(nn.Linear(8, 8), Logarithm(), nn.Linear(8, 1))
    try:
        compiled = torch.compile(model, backend="aot_eager")
        finding = spoiled(lambda *_: setattr(model[1], "shift", 0.0), compiled)
    finally:
        torch.compiler.reset()
    assert finding.where is None
    assert "without torch.compile" in finding.message


@pytest.mark.parametrize(("is_skipped", "severity", "last_step"), [(True, "info", AT), (False, "error", 19)])
def test_a_nan_that_no_metric_shows_is_told(is_skipped, severity, last_step):
    def step(model, optimizer, index):
        model.blocks[1].spoil = torch.log if index == AT else None
        optimizer.zero_grad()
        (loss := loss_of(model, index)).backward()
        if loss.isfinite() or not is_skipped:
            optimizer.step()
        return 1 / (1 + index)

    finding = only(trained(Net(), step=step, steps=20), "non_finite")
    assert (finding.severity, finding.first_step, finding.last_step) == (severity, AT, last_step)
    assert finding.where == "blocks.1"


@pytest.mark.parametrize("at", range(6, 60, 3))
def test_a_noisy_loss_is_not_said_to_have_climbed_to_a_sudden_nan(at):
    assert "climbed" not in spoiled(in_block(torch.log), at=at).message


class HandWrittenNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.is_flat = nn.Parameter(torch.ones(8)), False

    def forward(self, x):
        x = x * (not self.is_flat)
        return self.gain * x / (x.var(-1, keepdim=True).sqrt() + 1e-5)


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = (
            Net(1),
            nn.Sequential(nn.Linear(8, 8, bias=False), HandWrittenNorm(), nn.Linear(8, 1)),
        )

    def forward(self, x):
        return self.a(x) + self.b(x)


def test_a_nan_that_reaches_only_one_towers_first_matrix_is_found_in_its_backward():
    finding = spoiled(lambda model, *_: setattr(model.b[1], "is_flat", True), Towers())
    assert (finding.where, finding.phase, finding.first_step) == ("b.1", "backward", AT)


def test_a_harmless_nan_does_not_hide_the_one_that_lasts():
    def step(model, optimizer, index):
        model.blocks[1].spoil = torch.log if index == AT else None
        x, y = batch(index)
        optimizer.zero_grad()
        (loss := (model(x) - y * (math.nan if index == 5 else 1)).square().mean()).backward()
        if index == 5:
            optimizer.zero_grad()
        optimizer.step()
        return loss

    assert (
        "at step 12 it began in the forward pass of 'blocks.1'"
        in only(trained(Net(), step=step), "non_finite").message
    )
    with pytest.warns(tw.TorshWidgetWarning, match="exists"):
        assert "by a target" in only(trained(Net(), step=step, steps=AT), "non_finite").message


def test_a_reentrant_checkpoint_is_not_taken_for_the_operation():
    finding = spoiled(in_block(lambda h: checkpoint(torch.log, h, use_reentrant=True)))
    assert finding.where is None
    assert "reentrant checkpointing" in finding.message


@pytest.mark.parametrize("logs_it", [False, True])
@pytest.mark.parametrize("where", ["blocks.1", None])
@pytest.mark.parametrize("keeps_model", [False, True])
def test_a_loop_that_stops_at_a_nan_loss_is_told_where_it_began(logs_it, where, keeps_model):
    def train(pub):
        model = Net()
        optimizer = torch.optim.Adam(model.parameters())
        tw.watch(pub, model, optimizer)
        for index in range(AT + 1):
            x, y = batch(index)
            if index == AT:
                model.blocks[1].spoil = torch.log if where else None
                x[0] = 0 if where else math.nan
            loss = nn.functional.mse_loss(model(x), y)
            if logs_it:
                pub.log(loss=loss)
            if loss.isnan():
                break
            optimizer.zero_grad()
            (loss / 1).backward()
            optimizer.step()
        return model if keeps_model else None

    with tw.Publisher("run") as pub:
        _kept = train(pub)
        gc.collect()
    finding = only(tw.load("run"), "non_finite")
    assert (finding.where, finding.first_step, finding.severity) == (where, AT, "error")
    assert finding.phase == ("forward" if where else "data")


def test_with_no_map_of_the_modules_it_is_placed_between_two_layers():
    finding = spoiled(in_block(torch.log), at=0, after=0)
    assert finding.where == "blocks.1"
    assert "forward pass (Log) after 'blocks.1.up' and before 'blocks.1.down'" in finding.message


@pytest.mark.filterwarnings("ignore:.*forward was not seen", "ignore::DeprecationWarning")
def test_a_scripted_model_is_not_blamed_for_an_input_that_was_not_seen():
    def step(model, optimizer, index):
        optimizer.zero_grad()
        loss = model(torch.full((4, 8), math.nan if index >= 20 else 1.0)).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    model = torch.jit.script(nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1)))
    message = only(trained(model, step=step), "non_finite").message
    assert "input" in message
    assert "guard" not in message
