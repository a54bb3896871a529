"""A watched model trains, saves, copies and compiles as it did before."""

import copy
import gc
import io
import pickle
import subprocess
import sys
import threading
import weakref

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import torsh_widget as tw
from torsh_widget.integrations.pytorch.memory import MemoryGauge

from ..versions import needs_cpu_scaler, needs_torch
from ..waiting import wait_until

STEPS = 4


def make(optimizer=torch.optim.AdamW):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
    return model, optimizer(model.parameters(), lr=0.01)


def plain(model, optimizer):
    for _ in range(STEPS):
        optimizer.zero_grad()
        model(torch.randn(6, 4)).square().mean().backward()
        optimizer.step()


def autocast(model, optimizer):
    with torch.autocast("cpu", torch.bfloat16):
        plain(model, optimizer)


def checkpointed(model, optimizer):
    def call(x):
        return checkpoint(model, x.requires_grad_(), use_reentrant=True)

    plain(call, optimizer)


def with_closure(model, optimizer):
    def closure():
        optimizer.zero_grad()
        loss = model(torch.randn(6, 4)).square().mean()
        loss.backward()
        return loss

    for _ in range(STEPS):
        optimizer.step(closure)


def compiled_model(model, optimizer):
    plain(torch.compile(model, backend="aot_eager", fullgraph=True), optimizer)


def compiled_step(model, optimizer):
    @torch.compile(backend="eager")
    def step(x):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    for _ in range(STEPS):
        step(torch.randn(6, 4))


class Subclass(torch.optim.SGD):
    def step(self, closure=None):
        return super().step(closure)


def subclass_of_one_in_use(parameters, lr):
    torch.optim.SGD([torch.zeros(1, requires_grad=True)])  # which makes the parent's step run hooks too
    return Subclass(parameters, lr=lr)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*forward was not seen")
@pytest.mark.parametrize(
    ("train", "optimizer"),
    [
        (plain, torch.optim.AdamW),
        (plain, subclass_of_one_in_use),
        (autocast, torch.optim.AdamW),
        (checkpointed, torch.optim.AdamW),
        (with_closure, torch.optim.LBFGS),
        (compiled_model, torch.optim.SGD),
        (compiled_step, torch.optim.SGD),
    ],
)
def test_weights_are_bit_identical(train, optimizer):
    reference = make(optimizer)
    train(*reference)
    torch.compiler.reset()
    watched = make(optimizer)
    with tw.Publisher("run") as pub:
        tw.watch(pub, *watched, norms_every=1)
        train(*watched)
    torch.testing.assert_close(watched[0].state_dict(), reference[0].state_dict(), rtol=0, atol=0)
    table = tw.load("run").history(["backward_time_ms", "optimizer_time_ms", "gradient_norm_after"]).dropna()
    assert table.step.tolist() == list(range(STEPS))


@pytest.mark.slow
def test_a_compiled_model_is_one_graph_and_is_timed():
    graphs = []
    model, optimizer = make()
    torch.compiler.reset()
    model = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, optimizer)
        plain(model, optimizer)
    assert len(graphs) == 1
    assert len(tw.load("run").series("forward_time_ms")) == STEPS


@pytest.mark.slow
def test_a_compiled_optimizer_step_still_ends_each_step():
    model, optimizer = make()
    torch.compiler.reset()
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, optimizer)
        step = optimizer.step
        optimizer.step = torch.compile(lambda: step(), backend="eager")
        plain(model, optimizer)
    assert list(tw.load("run").series("optimizer_time_ms").index) == list(range(STEPS))


def test_copies_carry_nothing_of_the_watch():
    model, optimizer = make()
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, optimizer)
        plain(model, optimizer)
        saved = io.BytesIO()
        torch.save((model, optimizer), saved)
        assert b"torsh_widget" not in saved.getvalue()
        saved.seek(0)
        copies = [
            torch.load(saved, weights_only=False),
            copy.deepcopy((model, optimizer)),
            pickle.loads(pickle.dumps((model, optimizer))),
        ]
        for other in copies:
            plain(*other)
            assert other[0].state_dict().keys() == model.state_dict().keys()
    assert tw.load("run").history().step.tolist() == list(range(STEPS))


def test_norms_are_sampled_and_come_before_clipping():
    model, optimizer = make()
    expected = {}
    with tw.Publisher("run", start_step=10) as pub:
        tw.watch(pub, model, optimizer, norms_every=3)
        for step in range(10, 17):
            optimizer.zero_grad()
            model(torch.randn(6, 4)).square().mean().backward()
            expected[step] = nn.utils.clip_grad_norm_(model.parameters(), 1e-3).item()
            optimizer.step()
    for name in ("gradient_norm_before", "gradient_norm_after"):
        got = tw.load("run").series(name).to_dict()
        assert got == pytest.approx({step: expected[step] for step in (10, 13, 16)}, rel=1e-5)


@pytest.mark.parametrize("fused", [False, True])
@needs_torch("2.4", "a scaler and fused steps on the CPU")
def test_a_grad_scaler_that_skips_a_step(fused):
    model, optimizer = make(lambda parameters, lr: torch.optim.SGD(parameters, lr, fused=fused))
    scaler = torch.amp.GradScaler("cpu")
    expected = []
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, optimizer, norms_every=1)
        for overflow in (1.0, 1e38, 1.0):
            optimizer.zero_grad()
            scaler.scale(model(torch.randn(6, 4)).square().mean() * overflow).backward()
            norm = nn.utils.parameters_to_vector(one.grad for one in model.parameters()).norm()
            expected.append(norm.item() / scaler.get_scale())
            scaler.step(optimizer)
            scaler.update()
    run = tw.load("run")
    assert run.series("samples").tolist() == ([6, 6, 6] if fused else [6, 12])
    assert run.series("gradient_norm_after").tolist() == pytest.approx(expected[::2], rel=1e-5)


@needs_cpu_scaler
def test_a_sharded_scalers_scale_is_taken_out_of_the_norm():
    from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

    model = nn.Linear(4, 1, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, optimizer)
        ShardedGradScaler("cpu").scale(model(torch.ones(1, 4)).sum()).backward()
        optimizer.step()
    assert tw.load("run").series("gradient_norm_after").tolist() == [2]


def test_sparse_and_half_precision_gradients():
    model = nn.ModuleList([nn.Embedding(5, 2, sparse=True), nn.Linear(2, 2, bias=False).half()])
    optimizer = torch.optim.SGD(model.parameters(), lr=torch.tensor(0.25))
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, optimizer)
        (model[0](torch.tensor([1, 1])).sum() * 15_000 + model[1].weight.float().sum() * 60_000).backward()
        with pytest.warns(tw.TorshWidgetWarning, match="forward was not seen"):
            optimizer.step()
    row = tw.load("run").history().iloc[0]
    assert row.gradient_norm_after == pytest.approx((2 * 30_000**2 + 4 * 60_000**2) ** 0.5)
    assert row.learning_rate == 0.25


@needs_torch("2.6", "8-bit floats on the CPU")
def test_a_gradient_that_has_no_norm_raises_nothing_into_the_backward():
    model = nn.Linear(2, 2)
    model.table = nn.Parameter(torch.ones(2, dtype=torch.float8_e4m3fn))
    with tw.Publisher("run", world_size=2) as pub:
        tw.watch(pub, model, torch.optim.SGD([model.weight], 0.1))
        with pytest.warns(tw.TorshWidgetWarning) as warned:
            (model(torch.ones(2)) + model.table.float()).sum().backward()
    assert "watch() failed and training goes on" in str(warned[-1].message)
    assert model.table.grad.float().tolist() == [1, 1]


def patched():
    return torch.autograd.backward, vars(torch.distributed.Work)["wait"], torch.utils.data.DataLoader.__iter__


def hooks(model, optimizer):
    found = [model._forward_pre_hooks, model._forward_hooks, model._state_dict_pre_hooks]
    found += [optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks]
    return sum(map(len, found))


@pytest.mark.parametrize("end", [lambda pub, watch: watch.remove(), lambda pub, watch: pub.close()])
def test_ending_a_watch_leaves_pytorch_as_it_was(end):
    before, (model, optimizer) = patched(), make()
    with tw.Publisher("run") as pub:
        watch = tw.watch(pub, model, optimizer)
        assert hooks(model, optimizer) == 5
        plain(model, optimizer)
        end(pub, watch)
        end(pub, watch)
        assert (patched(), hooks(model, optimizer)) == (before, 0)
        plain(model, optimizer)
    assert len(tw.load("run").history()) == STEPS


@pytest.mark.slow
def test_a_dropped_model_is_freed_and_its_run_ends():
    before, (model, optimizer) = patched(), make()
    tw.watch(tw.Publisher("run"), model, optimizer)
    gc.collect()
    plain(model, optimizer)
    weight = weakref.ref(model[0].weight)
    del model, optimizer
    wait_until(lambda: gc.collect() >= 0 and tw.load("run").status == "finished", timeout=20)
    assert (weight(), patched()) == (None, before)
    assert len(tw.load("run").history()) == STEPS


def test_a_second_watch_replaces_the_first():
    model, optimizer = make()
    with tw.Publisher("run") as pub:
        first = tw.watch(pub, model, optimizer)
        plain(model, optimizer)
        with pytest.warns(tw.TorshWidgetWarning, match="one watch"):
            tw.watch(pub, model, optimizer)
        first.remove()
        plain(model, optimizer)
    assert tw.load("run").series("samples").tolist() == [6] * 2 * STEPS


def test_two_jobs_in_one_process():
    def job(name):
        model, optimizer = make()
        with tw.Publisher(name) as pub:
            tw.watch(pub, model, optimizer)
            together.wait()
            plain(model, optimizer)
            together.wait()

    together = threading.Barrier(2, timeout=60)
    other = threading.Thread(target=job, args=["other"])
    other.start()
    job("run")
    other.join()
    assert [len(tw.load(name).series("backward_time_ms")) for name in ("run", "other")] == [STEPS] * 2


def test_a_disabled_publisher_installs_nothing(monkeypatch):
    monkeypatch.setenv("TORSH_WIDGET_DISABLED", "1")
    before, (model, optimizer) = patched(), make()
    watch = tw.watch(tw.Publisher("run"), model, optimizer)
    assert (patched(), hooks(model, optimizer)) == (before, 0)
    watch.remove()


def test_the_handle_offers_only_remove():
    with tw.Publisher("run") as pub:
        assert [name for name in dir(tw.watch(pub, *make())) if not name.startswith("_")] == ["remove"]


def test_a_fault_in_measuring_ends_the_watch_not_the_job(monkeypatch):
    model, optimizer = make()
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, optimizer)
        plain(model, optimizer)
        monkeypatch.delattr(MemoryGauge, "read")
        with pytest.warns(tw.TorshWidgetWarning, match="training goes on") as warned:
            plain(model, optimizer)
        assert len(warned) == 1
        for _ in pub.batches(range(2)):
            pub.log(loss=1.0)
    run = tw.load("run")
    assert (len(run.series("forward_time_ms")), len(run.series("loss"))) == (STEPS, 2)


@pytest.mark.slow
def test_the_wrong_optimizer_is_pointed_out():
    model, _ = make()
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, make()[1], norms_every=0)
        with pytest.warns(tw.TorshWidgetWarning, match="optimizer that the loop uses"):
            [model(torch.ones(2, 4)).sum().backward() for _ in range(300)]


def test_bad_arguments_name_their_cause():
    model, optimizer = make()
    with tw.Publisher("run") as pub:
        with pytest.raises(TypeError, match="Publisher first, not a Sequential"):
            tw.watch(model, optimizer, pub)
        with pytest.raises(TypeError, match="Module as its model, not a AdamW"):
            tw.watch(pub, optimizer, model)
        with pytest.raises(TypeError, match="Optimizer as its optimizer, not a Sequential"):
            tw.watch(pub, model, [optimizer, model])
        with pytest.raises(ValueError, match="at least one model"):
            tw.watch(pub, [], optimizer)
        with pytest.raises(ValueError, match="norms_every"):
            tw.watch(pub, model, optimizer, norms_every=-1)
    assert hooks(model, optimizer) == 0


@pytest.mark.slow
def test_only_calling_watch_imports_torch():
    script = (
        "import sys, torsh_widget as tw; tw.watch; tw.Publisher().close(); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
