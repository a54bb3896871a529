import copy
import gc
import math

import pytest
import torch
from torch import nn

import torsh_widget as tw
from torsh_widget.run.all_clear import all_clear
from torsh_widget.run.run import state_of

from ..waiting import wait_until
from .small import Net, batch, loss_of, mistakes, only, trained, usual_step

pytestmark = pytest.mark.slow


def kinds(run):
    return [(finding.kind, finding.where) for finding in mistakes(run)]


def without_zero_grad(since=0, every=1):
    def step(model, optimizer, index):
        if index < since:
            optimizer.zero_grad()
        for part in range(every):
            (loss := loss_of(model, index * every + part)).backward()
        optimizer.step()
        return loss

    return step


@pytest.mark.parametrize(("since", "every", "first"), [(0, 1, 1), (0, 3, 1), (25, 1, 25)])
def test_a_missing_zero_grad_is_named_from_its_first_step(since, every, first):
    (finding,) = mistakes(trained(Net(), step=without_zero_grad(since, every)))
    assert (finding.kind, finding.severity) == ("stale_gradients", "warning")
    assert (finding.first_step, finding.last_step, finding.active) == (first, 39, False)
    assert "zero_grad()" in finding.message


def by_data(model, optimizer):
    for parameter in model.parameters():
        if parameter.grad is not None:
            parameter.grad.data.zero_()


@pytest.mark.parametrize(
    "clear",
    [
        lambda m, o: o.zero_grad(),
        lambda m, o: o.zero_grad(set_to_none=False),
        lambda m, o: m.zero_grad(),
        by_data,
    ],
)
@pytest.mark.parametrize("is_after", [False, True])
def test_accumulation_is_innocent_however_it_clears(clear, is_after):
    def step(model, optimizer, index):
        losses = [loss_of(model, 4 * index + part) for part in range(4)]
        if not is_after:
            clear(model, optimizer)
        for loss in losses:
            loss.backward()
        optimizer.step()
        if is_after:
            clear(model, optimizer)
        return loss

    assert kinds(trained(Net(), step=step)) == []


def test_a_closure_that_is_called_many_times_is_innocent():
    def step(model, optimizer, _):
        def closure():
            optimizer.zero_grad()
            (loss := loss_of(model, 0)).backward()
            return loss

        return optimizer.step(closure)

    model = Net(dropout=0)
    assert kinds(trained(model, torch.optim.LBFGS(model.parameters(), 0.1, max_iter=3), step, 25)) == []


@pytest.mark.parametrize("forgets", [False, True])
def test_a_gan_is_stale_only_if_a_network_is_never_cleared(forgets):
    maker, critic = nn.Linear(8, 8), Net()
    optimizers = [torch.optim.SGD(one.parameters(), 1e-3) for one in (critic, maker)]

    def step(_, __, index):
        x = batch(index)[0]
        critic.train()
        optimizers[0].zero_grad()
        (critic(maker(x).detach()).mean() - critic(x).mean()).backward()
        optimizers[0].step()
        critic.eval()
        if not forgets:
            optimizers[1].zero_grad()
        (loss := -critic(maker(x)).mean()).backward()
        optimizers[1].step()
        return loss

    run = trained([critic, maker], optimizers, step)
    assert kinds(run) == [("stale_gradients", None)] * forgets
    assert all("at times" not in finding.message for finding in mistakes(run))


def validating(every, back_at=None):
    def step(model, optimizer, index):
        if back_at and index % back_at == 0:
            model.train()
        loss = usual_step(model, optimizer, index)
        if index % every == every - 1:
            model.eval()
            with torch.no_grad():
                loss_of(model, 1000)
        return loss

    return step


def test_a_model_left_in_eval_after_validation_is_named():
    (finding,) = mistakes(trained(Net(), step=validating(10)))
    assert (finding.kind, finding.first_step, finding.last_step) == ("eval_mode", 10, 39)
    assert finding.where == "blocks.0.drop"
    assert "dropout left in eval() in steps 10–39" in finding.message


def test_eval_mode_that_comes_and_goes_is_one_finding():
    (finding,) = mistakes(trained(Net(), step=validating(10, back_at=20), steps=70))
    assert (finding.first_step, finding.last_step) == (10, 59)
    assert "at times" in finding.message


def with_batch_norm():
    return nn.Sequential(nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU()), nn.Linear(16, 1))


def test_batch_norm_in_eval_from_the_start_is_named():
    finding = only(trained(with_batch_norm().eval()), "eval_mode")
    assert (finding.where, finding.first_step) == ("0.1", 0)
    assert "batch norm" in finding.message


def test_a_pretrained_part_that_trains_in_eval_is_named():
    assert kinds(trained(nn.Sequential(Net().eval(), nn.Linear(1, 1)))) == [("eval_mode", "0.blocks.0.drop")]


def frozen_statistics():
    (model := with_batch_norm())[0][1].eval()
    return model


def frozen_backbone():
    return nn.Sequential(Net().eval().requires_grad_(False), nn.Linear(1, 1))


@pytest.mark.parametrize(
    "make",
    [frozen_statistics, frozen_backbone, lambda: frozen_backbone().eval(), lambda: Net(dropout=0).eval()],
)
def test_eval_on_purpose_or_with_no_effect_is_innocent(make):
    assert kinds(trained(make())) == []


def test_validation_and_attacks_in_eval_are_innocent():
    def step(model, optimizer, index):
        model.eval()
        loss_of(model, index).backward()
        model.train()
        return usual_step(model, optimizer, index)

    assert kinds(trained(Net(), step=step)) == []
    assert kinds(trained(Net(), step=validating(10, back_at=1))) == []


def test_a_head_that_was_replaced_after_the_optimizer_was_made_is_named():
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    model.head = nn.Linear(16, 1)
    (finding,) = mistakes(trained(model, optimizer))
    assert (finding.kind, finding.where, finding.severity) == ("untrained_parameters", "head", "warning")
    assert "17 parameters of 'head' stayed unchanged in steps 0–39, being in no optimizer" in finding.message


def test_what_lies_behind_a_detach_is_named():
    model = Net()
    model.blocks[1].register_forward_pre_hook(lambda _, args: args[0].detach())
    (finding,) = mistakes(trained(model))
    assert (finding.where, finding.severity) == ("stem", "warning")
    assert "'stem' and 'blocks.0'" in finding.message
    assert "never given a gradient" in finding.message


def test_layers_in_a_plain_list_are_named():
    model = Net()
    blocks = list(model.blocks)
    del model.blocks
    model.blocks = blocks
    (finding,) = mistakes(trained(model))
    assert finding.where == "blocks.0"
    assert "nn.ModuleList" in finding.message


def test_zero_grad_between_backward_and_step_is_named():
    def step(model, optimizer, index):
        (loss := loss_of(model, index)).backward()
        optimizer.zero_grad()
        optimizer.step()
        return loss

    assert "not between it and step()" in only(trained(Net(), step=step), "untrained_parameters").message


def test_a_layer_that_is_unfrozen_but_not_given_to_the_optimizer_is_named():
    model = Net()
    model.stem.requires_grad_(False)

    def step(model, optimizer, index):
        model.stem.requires_grad_(index >= 30)
        return usual_step(model, optimizer, index)

    optimizer = torch.optim.Adam(one for one in model.parameters() if one.requires_grad)
    (finding,) = mistakes(trained(model, optimizer, step, 100))
    assert finding.where == "stem"
    assert finding.first_step >= 30


class LoRA(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base.requires_grad_(False)
        self.a, self.b = nn.Linear(base.in_features, 2, False), nn.Linear(2, base.out_features, False)
        nn.init.zeros_(self.b.weight)

    def forward(self, x):
        return self.base(x) + self.b(self.a(x))


def test_lora_on_a_frozen_model_is_innocent():
    model = Net().eval().requires_grad_(False)
    for block in model.blocks:
        block.up = LoRA(block.up)
    assert kinds(trained(nn.Sequential(model))) == []


def test_an_average_a_teacher_and_a_second_optimizer_are_innocent():
    model = Net()
    model.average, teacher = copy.deepcopy(model.head), Net()
    main = torch.optim.Adam(one for name, one in model.named_parameters() if not name.startswith("stem"))
    second = torch.optim.SGD(model.stem.parameters(), 1e-3)

    def step(_, __, index):
        model.zero_grad()
        x = batch(index)[0]
        (loss := (model(x) - teacher(x) - 1).square().mean()).backward()
        main.step()
        second.step()
        for average, now in zip(model.average.parameters(), model.head.parameters(), strict=True):
            average.data.lerp_(now.data, 0.1)
        return loss

    assert kinds(trained([model, teacher], main, step)) == []


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.experts, self.in_use = nn.ModuleList(Net(1) for _ in range(3)), 2

    def forward(self, x):
        return sum(expert(x) for expert in self.experts[: self.in_use])


def test_an_idle_expert_gets_a_note_that_is_withdrawn_when_its_turn_comes():
    model, severities = Experts(), []
    optimizer = torch.optim.Adam(model.parameters())
    with tw.Publisher("run") as pub, tw.attach("run") as run:
        run.on_finding(lambda finding: severities.append((finding.kind, finding.severity)))
        tw.watch(pub, model, optimizer)
        for index in range(150):
            usual_step(model, optimizer, index)
        pub.flush()
        wait_until(lambda: ("untrained_parameters", "info") in severities)
        assert kinds(run) == [("untrained_parameters", "experts.2")]
        model.in_use = 3
        usual_step(model, optimizer, 150)
        pub.flush()
        wait_until(lambda: not mistakes(run))
    assert ("untrained_parameters", "warning") not in severities
    assert kinds(tw.load("run")) == []


def test_a_mistake_is_told_while_the_job_runs_and_thresholds_turn_it_off():
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), 1e-4)
    with tw.Publisher("run") as pub, tw.attach("run") as run:
        tw.watch(pub, model, optimizer)
        for index in range(12):
            without_zero_grad()(model, optimizer, index)
        pub.flush()
        wait_until(lambda: [(one.active, one.last_step) for one in mistakes(run)] == [(True, 11)])
        pub.close()
        run.wait()
        assert run.findings == tw.load("run").findings
        run.thresholds = tw.Thresholds(stale_steps=math.inf)
        assert kinds(run) == []


def test_steps_are_the_users_own_where_they_are_stated():
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), 1e-4)
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, optimizer)
        for index in range(30):
            pub.log(loss=without_zero_grad(20)(model, optimizer, index), step=1000 * (index + 1))
    run = tw.load("run")
    assert (only(run, "stale_gradients").first_step, run.layers().step.min()) == (21_000, 1000)


def test_a_missing_zero_grad_stands_for_the_divergence_that_it_causes_but_not_for_a_later_attempts():
    def kinds_with(step, rate):
        model = Net(dropout=0)
        run = trained(model, torch.optim.Adam(model.parameters(), rate), step, 300)
        found = {finding.kind for finding in run.findings if finding.severity != "info"}
        return run, found - {"slowdown", "input_bound"}  # a busy machine brings these

    run, found = kinds_with(without_zero_grad(since=150), 0.01)
    assert found == {"stale_gradients"}
    run.thresholds = tw.Thresholds(stale_steps=math.inf)
    assert only(run, "divergence").first_step >= 150

    def too_fast(model, optimizer, index):
        optimizer.param_groups[0]["lr"] = 0.01 if index < 200 else 3.0
        return usual_step(model, optimizer, index)

    with pytest.warns(tw.TorshWidgetWarning, match="exists"):
        assert "divergence" in kinds_with(too_fast, 0.01)[1]


def test_the_all_clear_names_the_mistakes_only_where_they_were_looked_for():
    def all_clear_of(run):
        return all_clear({"run": state_of(run)}).text

    assert "stale gradients, eval mode, untrained layers" in all_clear_of(trained(Net())).partition(".")[0]
    with tw.Publisher("bare") as pub:
        pub.log(loss=1.0)
    assert "mistakes in the loop" in all_clear_of(tw.load("bare")).partition("No data on")[2]


def test_gradients_that_are_zeroed_in_place_before_the_update_are_named():
    def step(model, optimizer, index):
        (loss := loss_of(model, index)).backward()
        optimizer.zero_grad(set_to_none=False)
        optimizer.step()
        return loss

    (finding,) = mistakes(trained(Net(), step=step))
    assert (finding.kind, finding.first_step, finding.last_step) == ("untrained_parameters", 0, 39)
    assert "not between it and step()" in finding.message


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_mistake_lasts_as_long_as_it_was_watched(is_removed):
    def train(pub):
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), 1e-6)
        watch = tw.watch(pub, model, optimizer)
        for index in range(150):
            pub.log(loss=without_zero_grad()(model, optimizer, index).item())
            if is_removed and index == 99:
                watch.remove()

    with tw.Publisher("run") as pub:
        train(pub)
        gc.collect()
    assert only(tw.load("run"), "stale_gradients").last_step == (99 if is_removed else 149)


@pytest.mark.parametrize(("clears", "is_by_hand"), [(True, False), (False, False), (True, True)])
def test_a_loop_that_never_steps_is_named_unless_it_updates_by_hand(clears, is_by_hand):
    def step(model, optimizer, index):
        if clears:
            optimizer.zero_grad()
        (loss := loss_of(model, index)).backward()
        for parameter in model.parameters() if is_by_hand else ():
            parameter.data -= 0.01 * parameter.grad
        return loss

    found = [one.message.partition(" led")[0] for one in mistakes(trained(Net(), step=step, steps=60))]
    assert found == ([] if is_by_hand else ["60 backward passes"])


@pytest.mark.parametrize("way", ["forgotten", "autograd.grad", "no gradients", "late"])
def test_a_loop_with_no_backward_is_named_unless_it_trains_another_way(way):
    def step(model, optimizer, index):
        optimizer.zero_grad()
        loss, weights = loss_of(model, index), list(model.parameters())
        if way == "autograd.grad":
            for parameter, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
                parameter.grad = gradient
        elif way == "no gradients":
            weights[0].data += 0.01 * torch.randn_like(weights[0])
        elif way == "late" and index >= 50:
            loss.backward()
        optimizer.step()
        return loss

    found = [one.message.rpartition(": ")[2] for one in mistakes(trained(Net(), step=step, steps=60))]
    assert found == ["call loss.backward() before optimizer.step()."] * (way == "forgotten")


@pytest.mark.parametrize("clears", [True, False])
def test_passes_with_no_step_are_told_live_unless_they_accumulate_and_withdrawn_at_a_step(clears):
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, optimizer)
        for index in range(64):
            if clears:
                optimizer.zero_grad()
            loss_of(model, index).backward()
        pub.flush()
        assert kinds(tw.load("run")) == [("untrained_parameters", None)] * clears
        optimizer.step()
    assert kinds(tw.load("run")) == []


def test_a_job_that_fails_within_its_first_accumulation_has_not_forgotten_to_step():
    def step(model, _, index):
        (loss := loss_of(model, index)).backward()
        return loss / (index < 50 or None)

    with pytest.raises(TypeError):
        trained(Net(), step=step, steps=64)
    assert kinds(tw.load("run")) == []
