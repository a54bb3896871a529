"""Plain loops of many shapes. Each returns the losses that it should have recorded, and its state."""

import copy
import sys
from argparse import Namespace
from statistics import fmean

import torch
from common import each_in_a_process, error_of, loader, network, state
from torch import nn
from torch.optim import LBFGS, SGD, Adam

SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def update(model, optimizer, batch=None):
    loss = error_of(model, batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def setup(kind=SGD):
    model = network()
    return model, kind(model.parameters(), lr=0.01)


@scenario
def plain():
    model, optimizer = setup(Adam)
    options, train, valid, losses = Namespace(epochs=2), loader(num_workers=1), loader(8), []
    next(iter(train))
    model(torch.randn(3, 4))
    for _ in range(options.epochs):
        model.train()
        for batch in train:
            losses.append(update(model, optimizer, batch))
        model.eval()
        with torch.no_grad():
            sum(error_of(model, batch) for batch in valid)
    return {"loss": losses, "state": state(model), "scripted": str(torch.jit.script(model)(torch.ones(4)))}


@scenario
def traced_first():
    """As `SummaryWriter.add_graph` does it."""
    model, optimizer = setup()
    graph = torch.jit.trace(model.eval(), torch.ones(2, 4)).inlined_graph
    losses = [update(model.train(), optimizer) for _ in range(3)]
    return {"loss": losses, "state": state(model), "graph": [node.kind() for node in graph.nodes()]}


@scenario
def scripted_first():
    model = torch.jit.script(network())
    optimizer = SGD(model.parameters(), lr=0.01)
    return {"loss": [update(model, optimizer) for _ in range(3)], "state": state(model)}


class DrawsToCount(torch.utils.data.Sampler):
    """As one that fills a budget of tokens makes its batches to count them."""

    def __iter__(self):
        return iter(torch.randperm(12).view(3, 4).tolist())

    def __len__(self):
        return len(list(iter(self)))


@scenario
def lengths_that_draw():
    from omegaconf import OmegaConf

    OmegaConf.register_new_resolver("drawn", lambda: 2 + torch.rand(()).int().item())
    (model, optimizer), settings, losses = setup(), OmegaConf.create({"epochs": "${drawn:}"}), []
    batches = torch.utils.data.DataLoader(loader(12).dataset, batch_sampler=DrawsToCount())
    for _ in range(settings.epochs):
        for batch in batches:
            losses.append(update(model, optimizer, batch))
    return {"loss": losses, "state": state(model)}


@scenario
def early_stopping():
    (model, optimizer), losses = setup(), []
    for step in range(1000):
        losses.append(update(model, optimizer))
        if step == 4:
            break
    return {"loss": losses, "state": state(model)}


@scenario
def harmless_jumps():
    (model, optimizer), batches, losses = setup(), loader(8), []
    for epoch in range(3):
        for batch in batches:
            losses.append(update(model, optimizer, batch))
        if epoch == 1:
            continue
        for index in range(len(batches)):
            if index:
                break
    return {"loss": losses, "state": state(model)}


@scenario
def skips_a_round():
    (model, optimizer), losses = setup(), []
    for step in range(4):
        if step == 2:
            continue
        losses.append(update(model, optimizer))
    return {"loss": losses, "state": state(model)}


@scenario
def teacher_and_average():
    (model, optimizer), teacher, losses = setup(), network().requires_grad_(False), []
    average = copy.deepcopy(model)
    model.double().float()
    for _ in range(5):
        x = torch.randn(4, 4)
        losses.append(update(model, optimizer, (x, teacher(x))))
        average.load_state_dict(model.state_dict())
    return {"loss": losses, "state": state(model, average)}


def accumulate(backward, batches=6):
    (model, optimizer), losses, micro = setup(), [], []
    for index, batch in enumerate(loader(4 * batches)):
        loss = error_of(model, batch)
        micro.append(loss.item())
        backward(loss, index)
        if index % 3 == 2 or index == batches - 1:
            optimizer.step()
            optimizer.zero_grad()
            losses.append(fmean(micro))
            micro.clear()
    return {"loss": losses, "state": state(model)}


@scenario
def divided_with_short_last_step():
    return accumulate(lambda loss, _: (loss / 3).backward(), batches=7)


@scenario
def undivided():
    return accumulate(lambda loss, _: torch.autograd.backward(loss))


@scenario
def divided_in_place_on_two_lines():
    def backward(loss, index):
        loss /= 3
        if index % 3 == 2:
            loss.backward()
        else:
            loss.backward()
        loss.detach().zero_()

    return accumulate(backward)


@scenario
def divided_by_something_else():
    facts = accumulate(lambda loss, _: (loss / 5).backward())
    return {"loss_sum": [loss * 3 / 5 for loss in facts.pop("loss")], **facts}


@scenario
def scaled_by_hand():
    facts = accumulate(lambda loss, _: (loss * 1024).backward(), batches=1)
    return {"scaled_loss": [loss * 1024 for loss in facts.pop("loss")], **facts}


@scenario
def grad_scaler():
    (model, optimizer), losses, skipped = setup(), [], []
    scaler = torch.amp.GradScaler("cpu")
    for step in range(6):
        optimizer.zero_grad(set_to_none=False)
        micro = [error_of(model) for _ in range(2)]
        for loss in micro:
            scaler.scale(loss / 2).backward()
        if step == 2:
            model[0].weight.grad.fill_(torch.inf)
        scaler.step(optimizer)
        scaler.update()
        (skipped if step == 2 else losses).append(fmean(loss.item() for loss in micro))
    return {"loss": losses, "skipped": skipped, "state": state(model)}


@scenario
def accelerated():
    from accelerate import Accelerator

    accelerator, losses, micro = Accelerator(cpu=True, gradient_accumulation_steps=2), [], []
    model, optimizer, batches = accelerator.prepare(*setup(), loader(18))
    for _ in range(2):
        for batch in batches:
            with accelerator.accumulate(model):
                loss = error_of(model, batch)
                accelerator.backward(loss)
                optimizer.step()
                optimizer.zero_grad()
            micro.append(loss.item())
            if accelerator.sync_gradients:
                losses.append(fmean(micro))
                micro.clear()
    return {"loss": losses, "state": state(model)}


@scenario
def two_losses():
    (model, optimizer), first, second = setup(), [], []
    for _ in range(3):
        optimizer.zero_grad()
        task_loss, penalty = error_of(model), model[0].weight.square().sum()
        task_loss.backward()
        penalty.backward()
        optimizer.step()
        first.append(task_loss.item())
        second.append(penalty.item())
    return {"task_loss": first, "loss_penalty": second, "state": state(model)}


@scenario
def not_scalar():
    (model, optimizer), means = setup(), []
    for _ in range(3):
        optimizer.zero_grad()
        errors = model(torch.randn(4, 4)).square()
        errors.backward(torch.ones_like(errors))
        optimizer.step()
        means.append(errors.mean().item())
    return {"backward_mean": means, "state": state(model)}


@scenario
def closures():
    (model, optimizer), losses, batch = setup(LBFGS), [], (torch.randn(9, 4), torch.randn(9, 1))

    def closure():
        optimizer.zero_grad()
        loss = error_of(model, batch)
        loss.backward()
        return loss

    for _ in range(3):
        losses.append(optimizer.step(closure).item())
    return {"loss": losses, "state": state(model)}


@scenario
def raw_tensors():
    weight, losses = torch.ones(4, requires_grad=True), []
    optimizer = SGD([weight], lr=0.1)
    for _ in range(4):
        losses.append(update(lambda x: (x @ weight)[:, None], optimizer))
    return {"loss": losses, "state": weight.tolist()}


@scenario
def compiled():
    (model, optimizer), losses = setup(), []
    fast = torch.compile(model, backend="eager")
    for _ in range(5):
        losses.append(update(fast, optimizer))
    return {"loss": losses, "state": state(model)}


@scenario
def compiled_step():
    (model, optimizer), losses = setup(), []

    @torch.compile(backend="eager")
    def step(x, y):
        loss = (model(x) - y).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    for _ in range(5):
        losses.append(step(torch.randn(4, 4), torch.randn(4, 1)).item())
    return {"loss": losses, "state": state(model)}


@scenario
def two_optimizers_of_one_model():
    model, losses = network(), []
    parts = [SGD(model[0].parameters(), lr=0.01), Adam(model[3].parameters())]
    for _ in range(4):
        model.zero_grad()
        loss = error_of(model)
        loss.backward()
        for optimizer in parts:
            optimizer.step()
        losses.append(loss.item())
    return {"loss": losses, "state": state(model)}


@scenario
def replaced_optimizer():
    model, optimizer = setup()
    unused = Adam(model.parameters())
    losses = [update(model, optimizer) for _ in range(3)]
    losses += [update(model, unused) for _ in range(3)]
    return {"loss": losses, "state": state(model)}


@scenario
def attacked():
    (model, optimizer), losses = setup(), []
    for x, y in loader(12):
        change = torch.zeros_like(x, requires_grad=True)
        attack = SGD([change], lr=0.1)
        (-error_of(model, (x + change, y))).backward()
        attack.step()
        losses.append(update(model, optimizer, (x + change.detach(), y)))
    return {"loss": losses, "state": state(model)}


def gan(batches, draws=False):
    maker, (critic, of_critic), facts = nn.Linear(2, 4), setup(), {"d_loss": [], "g_loss": []}
    of_maker = SGD(maker.parameters(), lr=0.02)
    for real, _ in batches:
        with torch.no_grad():
            fake = maker(torch.randn(4, 2))
        d_loss = critic(fake).mean() - critic(real).mean()
        of_critic.zero_grad()
        d_loss.backward()
        of_critic.step()
        g_loss = -critic(maker(torch.randn(4, 2))).mean()
        of_maker.zero_grad()
        g_loss.backward()
        of_maker.step()
        if draws and len(facts["d_loss"]) % 3 == 0:
            maker(torch.ones(7, 2))
        facts["d_loss"].append(d_loss.item())
        facts["g_loss"].append(g_loss.item())
    return {**facts, "state": state(maker, critic)}


@scenario
def gan_with_loader():
    return gan(loader(24))


@scenario
def gan_that_draws():
    return gan(loader(24), draws=True)


@scenario
def gan_without_loader():
    return gan(list(loader(24)))


@scenario
def delayed_actor():
    (critic, of_critic), actor, alpha = setup(), nn.Linear(4, 4), torch.ones(1, requires_grad=True)
    of_actor, of_alpha, facts = Adam(actor.parameters()), Adam([alpha]), {"loss": [], "later": []}
    for step in range(8):
        facts["loss"].append(update(critic, of_critic))
        if step % 2:
            actor_loss = -critic(actor(torch.randn(4, 4))).mean()
            of_actor.zero_grad()
            actor_loss.backward()
            of_actor.step()
            alpha_loss = alpha.square().sum()
            of_alpha.zero_grad()
            alpha_loss.backward()
            of_alpha.step()
            facts["later"].append([step, actor_loss.item(), alpha_loss.item()])
    return {**facts, "state": state(critic, actor)}


@scenario
def a_new_iterator_each_step():
    (model, optimizer), batches = setup(), loader()
    return {"loss": [update(model, optimizer, next(iter(batches))) for _ in range(4)], "state": state(model)}


@scenario
def folds():
    losses = []
    for _ in range(3):
        model, optimizer = setup()
        losses.append([update(model, optimizer, batch) for batch in loader(20)])
    return {"each": losses, "state": state(model)}


@scenario
def fresh_weights_in_one_model():
    """A fold's reset and a range test's restore begin a training. Going back to a checkpoint does not."""
    model = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1))
    initial, each = copy.deepcopy(model.state_dict()), []

    def train():
        optimizer = SGD(model.parameters(), lr=0.01)
        return [update(model, optimizer, batch) for batch in loader(20)]

    each.append(train())
    model.load_state_dict(initial)
    each.append(train())
    model.apply(lambda layer: isinstance(layer, nn.Linear) and layer.reset_parameters())
    each.append(train())
    best = copy.deepcopy(model.state_dict())
    each[-1] += train()
    model.load_state_dict(best)
    each[-1] += train()
    return {"each": each, "state": state(model)}


@scenario
def built_beforehand():
    pairs = [setup(), setup()]
    losses = [[update(*pair) for _ in range(6)] for pair in pairs]
    return {"each": losses, "state": state(pairs[1][0])}


@scenario
def probed_midway():
    model, optimizer = setup()
    losses = [update(model, optimizer) for _ in range(5)]
    probe = setup()
    probed = [update(*probe) for _ in range(5)]
    losses += [update(model, optimizer) for _ in range(5)]
    return {"each": [losses, probed], "state": state(model)}


@scenario
def only_evaluates():
    model, _ = setup()
    error_of(model).backward()
    return {"each": [], "state": state(model)}


if __name__ == "__main__":
    each_in_a_process([one for one in SCENARIOS if one.__name__ in sys.argv[1:] or not sys.argv[1:]])
