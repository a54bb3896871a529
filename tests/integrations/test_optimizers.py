"""Steps and samples where optimizers are replaced, are several, or step in parts."""

import pytest
import torch
from torch import nn
from torch.optim import SGD
from torch.utils.data import DataLoader

import torsh_widget as tw


def batch(size=8):
    return torch.randn(size, 4)


def train(model, optimizer, x=None):
    optimizer.zero_grad()
    model(batch() if x is None else x).sum().backward()
    optimizer.step()


def stored(name):
    run = tw.load("run")
    return run.series(name).to_dict() if name in run.metrics else {}


def told_in_run(text):
    with pytest.warns(tw.TorshWidgetWarning, match=text):
        return tw.load("run")


def counting(count):
    return {step: step for step in range(count)}


def feed(pub, how, count):
    batches = [batch() for _ in range(count)]
    if how == "DataLoader":
        return DataLoader(batches, batch_size=None)
    return pub.batches(batches) if how == "wrapped" else batches


FEEDS = pytest.mark.parametrize("how", ["wrapped", "DataLoader", "bare"])


@pytest.fixture
def pub():
    with tw.Publisher("run") as pub:
        yield pub


@pytest.fixture
def model():
    return nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))


@FEEDS
@pytest.mark.parametrize("first", [slice(None), slice(1, None)], ids=["whole", "head"])
@pytest.mark.parametrize("turns", ["aaabbbbb", "abbbbbbb", "bbbbbbbb", "aabbaabb", "aaccccbb"])
def test_a_replaced_optimizer_is_followed(pub, model, how, first, turns):
    optimizers = {
        "a": SGD(model[first].parameters(), 0.1),
        "b": SGD(model.parameters(), 0.2),
        "c": SGD(model[0].parameters(), 0.3),
    }
    tw.watch(pub, model, optimizers["a"])
    for index, x in enumerate(feed(pub, how, len(turns))):
        train(model, optimizers[turns[index]], x)
        pub.log(index=index)
    pub.close()
    assert stored("index") == counting(len(turns))
    assert list(stored("learning_rate").values()) == [optimizers[turn].defaults["lr"] for turn in turns]


@FEEDS
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", ["another model", "another part", "same backward"])
def test_an_optimizer_beside_the_watched_one_ends_no_step(pub, model, how, order, other):
    second = nn.Linear(4, 1) if other == "another model" else model[0]
    pairs = [(model, SGD(model[1].parameters(), 0.1)), (second, SGD(second.parameters(), 0.2))][::order]
    tw.watch(pub, *pairs[::order][0])
    for index, x in enumerate(feed(pub, how, 5)):
        if other == "same backward":
            model(x).sum().backward()
        for net, optimizer in pairs:
            optimizer.step() if other == "same backward" else train(net, optimizer, x)
            if net is model:
                pub.log(index=index)
    pub.close()
    assert stored("index") == counting(5)
    assert set(stored("learning_rate").values()) == {0.1}


@pytest.mark.parametrize("stage", [2, 3])
def test_zero_steps_its_optimizer_once_for_each_group(pub, model, stage):
    """DeepSpeed's stages 1 and 2 show the optimizer one group at a time, and stage 3 empties the others."""
    parts = [torch.zeros(3, requires_grad=True) for _ in range(2)]
    optimizer = SGD([{"params": [part], "lr": rate} for part, rate in zip(parts, (0.1, 0.2), strict=True)])
    groups = optimizer.param_groups
    tw.watch(pub, model, optimizer)
    for index in range(4):
        model(batch()).sum().backward()
        for part, group in zip(parts, groups, strict=True):
            if stage == 2:
                optimizer.param_groups = [group]
            for other in groups:
                other["params"] = [part] if other is group else []
            optimizer.step()
        pub.log(index=index)
    pub.close()
    assert stored("index") == counting(4)
    assert (stored("samples"), stored("learning_rate")) == (
        dict.fromkeys(range(4), 8),
        dict.fromkeys(range(4), 0.1),
    )


class Gan:
    def __init__(self, pub):
        self.generator, self.critic = nn.Linear(4, 4), nn.Linear(4, 1)
        self.optimizers = {
            "g": SGD(self.generator.parameters(), 0.01),
            "d": SGD(self.critic.parameters(), 0.02),
        }
        tw.watch(pub, [self.generator, self.critic], list(self.optimizers.values()), norms_every=1)

    def update(self, which, x):
        self.optimizers[which].zero_grad()
        with torch.set_grad_enabled(which == "g"):
            fake = self.generator(batch(len(x)))
        if which == "d":
            self.critic(x).mean().neg().backward()
        self.critic(fake).mean().backward()
        net = self.generator if which == "g" else self.critic
        norm = nn.utils.parameters_to_vector(one.grad for one in net.parameters()).norm().item()
        self.optimizers[which].step()
        return norm


@FEEDS
@pytest.mark.parametrize("turns", ["dg", "gd", "dddg", "gddd", "dgg"])
def test_a_round_is_a_step(pub, how, turns):
    gan, norms = Gan(pub), {}
    for index, x in enumerate(feed(pub, how, 4)):
        last = {which: gan.update(which, x) for which in turns}
        norms[index] = (last["d"] ** 2 + last["g"] ** 2) ** 0.5
        pub.log(index=index)
    pub.close()
    assert stored("index") == counting(4)
    assert stored("gradient_norm_after") == pytest.approx(norms, rel=1e-5)
    assert stored("learning_rate") == dict.fromkeys(range(4), 0.01)
    assert stored("learning_rate_1") == dict.fromkeys(range(4), 0.02)
    # With no loader, the fakes that follow the real batch could as well be another micro-batch.
    assert stored("samples") == ({} if how == "bare" and turns[0] == "d" else dict.fromkeys(range(4), 8))


def test_a_critic_that_fetches_its_own_batches(pub):
    gan, batches = Gan(pub), iter(feed(pub, "DataLoader", 12))
    for index in range(4):
        for _ in range(3):
            gan.update("d", next(batches))
        gan.update("g", batch())
        pub.log(index=index)
    pub.close()
    assert (stored("index"), stored("samples")) == (counting(4), dict.fromkeys(range(4), 24))


@FEEDS
@pytest.mark.parametrize("logs_first", [False, True])
@pytest.mark.parametrize("steps_at", [range(2, 9, 3), range(0, 9, 3), range(5, 9)], ids=str)
def test_iterations_are_not_merged_while_an_optimizer_is_idle(pub, how, logs_first, steps_at):
    gan = Gan(pub)
    for index, x in enumerate(feed(pub, how, 9)):
        gan.critic(x).sum().backward()
        if logs_first:
            pub.log(index=index)
        gan.optimizers["d"].step()
        if index in steps_at:
            gan.update("g", x)
            pub.log(generator=index)
        if not logs_first:
            pub.log(index=index)
    pub.close()
    assert stored("index") == counting(9)
    assert stored("generator") == {step: step for step in steps_at}
    assert list(stored("optimizer_time_ms")) == list(range(9))
    assert set(stored("samples").values()) == {8}


def test_several_rounds_on_one_batch(pub):
    gan = Gan(pub)
    for index, x in enumerate(feed(pub, "wrapped", 2)):
        for again in range(3):
            gan.update("d", x), gan.update("g", x)
            pub.log(index=3 * index + again)
    pub.close()
    assert stored("index") == counting(6)


@pytest.mark.filterwarnings("ignore:.*cannot be seen")
def test_a_rank_with_peers_says_that_it_merges():
    with tw.Publisher("run", rank=0, world_size=2) as pub:
        gan = Gan(pub)
        gan.update("d", batch())
        pub.log(loss=1.0)
        gan.update("d", batch())
        with pytest.warns(tw.TorshWidgetWarning, match="several times in one round"):
            pub.log(loss=2.0)
    told_in_run("several times in one round")


def test_a_round_does_not_wait_for_ever(pub):
    gan = Gan(pub)
    with pytest.warns(tw.TorshWidgetWarning, match="idle for 128 updates"):
        [gan.update("d", batch()) for _ in range(130)]
    pub.close()
    assert list(told_in_run("idle").series("optimizer_time_ms").index) == [0, 1, 2]


@pytest.mark.parametrize("steps_before", [0, 3])
@pytest.mark.parametrize("habit", ["another model", "by hand"])
def test_backwards_with_no_watched_step_are_told(pub, model, steps_before, habit):
    optimizer, other = SGD(model.parameters(), 0.1), nn.Linear(4, 1)
    tw.watch(pub, model, optimizer)
    for _ in range(steps_before):
        train(model, optimizer)

    def by_hand():
        model(batch()).sum().backward()
        with torch.no_grad():
            model[0].weight -= 0.01

    def another_model():
        train(other, SGD(other.parameters(), 0.1))

    with pytest.warns(tw.TorshWidgetWarning, match="no optimizer step in 101 backward"):
        [by_hand() if habit == "by hand" else another_model() for _ in range(150)]
    pub.close()
    told_in_run("no optimizer step")


def test_long_accumulation_is_no_fault(pub, model):
    optimizer = SGD(model.parameters(), 0.1)
    tw.watch(pub, model, optimizer, norms_every=0)
    for _ in range(2):
        for _ in range(511):
            model(batch()).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    pub.close()
    assert stored("samples") == {0: 511 * 8, 1: 511 * 8}


@FEEDS
def test_a_closure_counts_its_batch_once(pub, model, how):
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=5)
    tw.watch(pub, model, optimizer)
    for x in feed(pub, how, 2):

        def closure(x=x):
            optimizer.zero_grad()
            loss = model(x).square().mean()
            loss.backward()
            return loss

        optimizer.step(closure)
    pub.close()
    assert stored("samples") == {0: 8, 1: 8}


@FEEDS
@pytest.mark.parametrize("clears", [False, True])
def test_two_passes_on_one_batch(pub, model, how, clears):
    optimizer = SGD(model.parameters(), 0.1)
    tw.watch(pub, model, optimizer)
    for x in feed(pub, how, 2):
        model(x).sum().backward()
        if clears:
            optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
    pub.close()
    assert stored("samples") == ({} if how == "bare" and not clears else {0: 8, 1: 8})


def test_batches_that_a_resume_skips_are_not_samples(model):
    optimizer = SGD(model.parameters(), 0.1)
    with tw.Publisher("run", start_step=6) as pub:
        tw.watch(pub, model, optimizer)
        for index, x in enumerate(feed(pub, "wrapped", 10)):
            if index >= 6:
                train(model, optimizer, x)
    assert stored("samples") == dict.fromkeys(range(6, 10), 8)


@FEEDS
def test_micro_batches_that_are_fetched_ahead_all_count(pub, model, how):
    optimizer = SGD(model.parameters(), 0.1)
    tw.watch(pub, model, optimizer)
    batches = iter(feed(pub, how, 6))
    for _ in range(2):
        for x in [next(batches) for _ in range(3)]:
            model(x).sum().backward()
        optimizer.step()
    pub.close()
    assert stored("samples") == {0: 24, 1: 24}


@pytest.mark.parametrize("shape", [(4,), (1, 4), (16, 4)], ids=str)
def test_an_episode_is_not_counted_by_its_first_observation(pub, model, shape):
    optimizer = SGD(model.parameters(), 0.1)
    tw.watch(pub, model, optimizer)
    for _ in range(2):
        sum(model(torch.randn(shape)).sum() for _ in range(10)).backward()
        optimizer.step()
    train(model, optimizer, torch.randn(4))
    train(model, optimizer)
    pub.close()
    assert stored("samples") == {3: 8}


def actor_and_critic(pub):
    pairs = [(net, SGD(net.parameters(), 0.1)) for net in (nn.Linear(4, 1), nn.Linear(4, 1))]
    tw.watch(pub, *map(list, zip(*pairs, strict=True)), norms_every=1)
    return dict(zip("ac", pairs, strict=True))


@pytest.mark.parametrize("logs_every", [1, 3])
@pytest.mark.parametrize("turns", ["ac", "accccc", "aaaaaccccc", "aa.ccc"])
def test_the_last_optimizer_repeats_with_no_loader(pub, turns, logs_every):
    pairs, norms = actor_and_critic(pub), {}
    for index in range(6):
        x = batch(50 + index)
        for which in turns:
            pub.log(actor=index) if which == "." else train(*pairs[which], x)
        gradients = [parameter.grad for net, _ in pairs.values() for parameter in net.parameters()]
        norms[index] = nn.utils.parameters_to_vector(gradients).norm().item()
        if index % logs_every == logs_every - 1:
            pub.log(index=index)
    pub.close()
    assert stored("index") == {step: step for step in range(logs_every - 1, 6, logs_every)}
    assert stored("actor") == (counting(6) if "." in turns else {})
    assert stored("samples") == {step: 50 + step for step in range(6)}
    assert stored("gradient_norm_after") == pytest.approx(norms, rel=1e-5)


def test_a_delayed_actor_leaves_no_step_without_samples(pub):
    pairs = actor_and_critic(pub)
    for index in range(6):
        for which in "ca" if index % 2 else "c":
            train(*pairs[which], batch(32))
        pub.log(index=index)
    pub.close()
    assert (stored("index"), stored("samples")) == (counting(6), dict.fromkeys(range(6), 32))


@pytest.mark.filterwarnings("ignore:.*cannot be seen")
def test_a_rank_with_peers_says_that_it_cuts_a_round():
    with tw.Publisher("run", rank=0, world_size=2) as pub:
        pairs = actor_and_critic(pub)
        with pytest.warns(tw.TorshWidgetWarning, match="the last one stepped again"):
            [train(*pairs[which]) for which in "acc"]
    told_in_run("the last one stepped again")
