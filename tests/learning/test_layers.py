import copy
import math

import pytest
import torch
from torch import nn

import torsh_widget as tw
from torsh_widget.analysis.rules.non_finite import climb_onset
from torsh_widget.integrations.pytorch.learning import layer_sample

from ..versions import needs_cpu_scaler, needs_todays_dropout
from .small import Net, batch, loss_of, mistakes, only, trained, usual_step

pytestmark = pytest.mark.slow

FIGURES = ["gradient_norm", "weight_norm", "update_ratio"]


def norm(tensors):
    return math.sqrt(sum(float(one.detach().double().square().sum()) for one in tensors))


def layers_of(model):
    owned = {name: list(module.parameters(recurse=False)) for name, module in model.named_modules()}
    return {name: own for name, own in owned.items() if own}


def measuring(expected, parts=1, scaler=None):
    def step(model, optimizer, index):
        optimizer.zero_grad()
        for part in range(parts):
            loss = loss_of(model, parts * index + part)
            (scaler.scale(loss) if scaler else loss).backward()
        if scaler:
            scaler.unscale_(optimizer)
        before = layers_of(copy.deepcopy(model))
        gradients = {name: norm(one.grad for one in own) for name, own in layers_of(model).items()}
        nn.utils.clip_grad_norm_(model.parameters(), 0.01)
        scaler.step(optimizer) if scaler else optimizer.step()
        if scaler:
            scaler.update()
        for name, own in layers_of(model).items():
            change = norm(new - old for new, old in zip(own, before[name], strict=True))
            expected[index, name] = [gradients[name], norm(before[name]), change / norm(before[name])]
        return loss

    return step


@pytest.mark.parametrize(
    ("parts", "is_scaled"), [(1, False), (3, False), pytest.param(1, True, marks=needs_cpu_scaler)]
)
def test_each_layers_figures_are_those_before_clipping_and_with_no_scale(parts, is_scaled):
    expected, scaler = {}, torch.amp.GradScaler("cpu", init_scale=64) if is_scaled else None
    table = trained(Net(), step=measuring(expected, parts, scaler), steps=8, norms_every=1).layers()
    assert list(table.columns) == ["step", "rank", "layer", *FIGURES]
    assert list(zip(table.step, table.layer, strict=True)) == list(expected)
    assert table[FIGURES].to_numpy().ravel() == pytest.approx(
        [x for row in expected.values() for x in row], rel=1e-4
    )


def test_updates_too_large_to_copy_are_estimated(monkeypatch):
    monkeypatch.setattr(layer_sample, "_MOST_COPIED", 2000)
    expected = {}
    table = trained(Net(), step=measuring(expected), steps=3, norms_every=1).layers()
    assert list(table.update_ratio) == pytest.approx([one[2] for one in expected.values()], rel=0.3)


def test_a_frozen_layer_has_only_its_weights_and_a_range_selects_steps():
    model = Net()
    model.stem.requires_grad_(False)
    run = trained(model, steps=21, norms_every=10)
    stem = run.layers(steps=(5, 10)).query("layer == 'stem' and step == 10")
    assert stem[FIGURES].isna().to_numpy().tolist() == [[True, False, True]]
    assert set(run.layers(steps=(5, 10)).step) <= set(range(5, 11))


def test_a_run_with_no_samples_gives_an_empty_table():
    table = trained(Net(), norms_every=0, steps=3).layers()
    assert table.empty
    assert list(table.columns) == ["step", "rank", "layer", *FIGURES]


def test_a_restart_supersedes_the_samples_too():
    trained(Net(), steps=6, norms_every=1)
    model = Net(blocks=1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with tw.Publisher("run", start_step=3) as pub:
        tw.watch(pub, model, optimizer, norms_every=1)
        pub.log(loss=usual_step(model, optimizer, 0))
    assert tw.load("run").layers().groupby("step").size().to_dict() == {0: 11, 1: 11, 2: 11, 3: 5}
    assert tw.load("run", attempt=0).layers().step.max() == 5


def test_a_gans_critic_has_the_gradient_of_its_own_update():
    maker, critic, expected = nn.Linear(8, 8), nn.Sequential(nn.Linear(8, 1)), []
    optimizers = [torch.optim.SGD(one.parameters(), 0.01) for one in (critic, maker)]

    def step(_, __, index):
        x = batch(index)[0]
        for optimizer, model, fakes in zip(optimizers, (critic, maker), (x, maker(x)), strict=True):
            optimizer.zero_grad()
            (loss := critic(fakes).square().mean()).backward()
            expected.append(norm(one.grad for one in model.parameters()))
            optimizer.step()
        return loss

    table = trained([critic, maker], optimizers, step, 4, norms_every=1).layers()
    assert list(table.layer[:2]) == ["Sequential.0", "Linear"]
    assert list(table.gradient_norm) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("wraps_first", [False, True])
def test_a_compiled_model_of_a_thousand_tensors_keeps_its_names(wraps_first):
    model = nn.Sequential(Net(blocks=1), *(nn.Linear(1, 1) for _ in range(500)))
    try:
        if wraps_first:
            model[0] = torch.compile(model[0], backend="aot_eager")
        else:
            model[0].compile(backend="aot_eager")
        table = trained(model, steps=3).layers()
    finally:
        torch.compiler.reset()
    assert list(table.layer[:2]) == ["0.stem", "0.blocks.0.norm"]
    assert table.layer.nunique() == 505
    assert table.weight_norm.notna().all()


def raising_the_rate(model, optimizer, index):
    if index == 153:
        optimizer.param_groups[1]["lr"] = 3.0
    return usual_step(model, optimizer, index)


def scaling_weights(model, optimizer, index):
    if index >= 153:
        model.blocks[1].down.weight.data *= 1.3 if index < 180 else 1
    return usual_step(model, optimizer, index)


@pytest.mark.parametrize("step", [raising_the_rate, scaling_weights])
@pytest.mark.usefixtures("known_cost")
def test_a_divergence_names_the_layer_that_moved_first_and_samples_get_dense(step):
    model = Net()
    own = list(model.blocks[1].down.parameters())
    others = [one for name, one in model.named_parameters() if "blocks.1.down" not in name]
    run = trained(model, torch.optim.Adam([{"params": others}, {"params": own}], 1e-3), step, 230)
    finding, steps = only(run, "divergence"), set(run.layers().step)
    assert finding.where == "blocks.1.down"
    assert "'blocks.1.down' moved first" in finding.message
    assert len(steps & set(range(153, 180))) >= 16 > len(steps & set(range(100, 150)))


def test_an_update_that_is_copied_into_the_model_after_the_step_is_absent_and_not_zero():
    model = Net()
    masters = [one.detach().clone().requires_grad_() for one in model.parameters()]

    def step(model, optimizer, index):
        model.zero_grad()
        (loss := loss_of(model, index)).backward()
        for master, one in zip(masters, model.parameters(), strict=True):
            master.grad = one.grad
        optimizer.step()
        for master, one in zip(masters, model.parameters(), strict=True):
            one.data.copy_(master)
        return loss

    run = trained(model, torch.optim.SGD(masters, 0.01), step)
    assert run.layers().update_ratio.isna().all()
    assert run.layers().gradient_norm.notna().all()
    assert mistakes(run) == []


@pytest.mark.usefixtures("known_cost")
@needs_todays_dropout
def test_a_nan_that_ends_a_climb_keeps_its_layer_and_its_onset():
    def step(model, optimizer, index):
        model.blocks[2].spoil = torch.log if index == 175 else None
        return scaling_weights(model, optimizer, index)

    run = trained(Net(), step=step, steps=180)
    finding = only(run, "non_finite")
    assert (finding.where, "'blocks.1.down' moved first" in finding.message) == ("blocks.2", True)
    assert 153 <= climb_onset(finding) < 175


@pytest.mark.parametrize(
    "layer", ["stem", "blocks.0.up", pytest.param("blocks.2.norm", marks=needs_todays_dropout), "head"]
)
@pytest.mark.parametrize("is_sudden", [True, False])
@pytest.mark.usefixtures("known_cost")
def test_weights_that_blow_up_are_not_outdone_by_the_updates_that_follow(layer, is_sudden):
    def step(model, optimizer, index):
        if index == 205 or (index > 205 and not is_sudden):
            model.get_submodule(layer).weight.data *= 300 if is_sudden else 1.08
        return usual_step(model, optimizer, index)

    finding = only(trained(Net(), step=step, steps=300), "divergence")
    assert finding.where == layer
    assert finding.first_step == 205 if is_sudden else 205 < finding.first_step < 260
