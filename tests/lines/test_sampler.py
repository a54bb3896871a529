"""The sampler, in a real training loop."""

import gc
import io
import random
import sys
import threading
import time

import pytest
import torch
from torch.utils.data import DataLoader, dataloader

import torsh_widget as tw
from torsh_widget.analysis.profile import Profile
from torsh_widget.history.points import FIRST, LAST
from torsh_widget.protocol import profile as kinds
from torsh_widget.worker.health.frames import calls_of

from ..relays import serving_relay
from ..waiting import wait_until
from .planted import Items, Net, line, train

USUAL = line("usual", Net.forward)


def top_line(run):
    return run.profile()["where"][0]


def spent(name, kind):
    history = tw.load(name)._state.history
    return Profile.of(history, [0], (FIRST, LAST)).by_line(lambda place: place.kind == kind)


def has_sampler():
    return any(thread.name == "torsh_widget sampler" for thread in threading.enumerate())


class Parsed(Items):
    def __getitem__(self, index):
        sum(range(100_000))  # parses
        return torch.ones(8), torch.zeros(1)


@pytest.mark.slow
def test_short_stretches_of_python_are_not_charged_to_the_next_tensor_call():
    before = sys.getswitchinterval()
    train("job", Net(), DataLoader(Parsed(1600), 16))
    lines = tw.load("job").profile().set_index("where")["ms_per_step"]
    assert lines[line("parses", Parsed.__getitem__)] > 0.6 * lines.sum()
    assert sys.getswitchinterval() == before


@pytest.mark.slow
def test_a_collection_is_not_charged_to_a_line(request):
    gc.callbacks.append(as_jax_has := lambda *_: None)
    request.addfinalizer(lambda: gc.callbacks.remove(as_jax_has))
    heap = [[] for _ in range(300_000)]
    train("job", Net(), DataLoader(Items(8)), lambda _: gc.collect() and len(heap))
    assert top_line(tw.load("job")) == "(garbage collection)"


def halved(x):
    return x / 2


class Screened(Items):
    def __getitem__(self, index):
        is_known = index in self.known  # searches
        if is_known:
            time.sleep(1)
        x = self.zeros[:]
        x = halved(x)
        return x + is_known, self.zeros[:1]


@pytest.mark.slow
def test_an_operator_is_not_charged_to_the_function_that_is_called_next():
    items = Screened(60)
    items.known, items.zeros = [-1] * 2_000_000, torch.zeros(8)
    train("job", Net(), DataLoader(items))
    assert top_line(tw.load("job")) == line("searches", Screened.__getitem__)


@pytest.mark.slow
def test_a_save_that_comes_to_follow_every_step_is_a_slowdown():
    def save(step):
        if step >= 60:
            torch.save(step, io.BytesIO())
            time.sleep(0.04)  # uploads

    train("job", Net(0.02), DataLoader(Items(130)), save)
    (found,) = [one for one in tw.load("job").findings if "mostly between steps" in one.message]
    assert (found.kind, found.where) == ("slowdown", line("uploads", save))


def test_the_lines_add_up_to_the_step():
    train("job", Net(0.02), DataLoader(Items(40)))
    run = tw.load("job")
    assert top_line(run) == USUAL
    assert list(run.profile().columns) == ["rank", "where", "ms_per_step"]
    assert run.profile()["ms_per_step"].sum() == pytest.approx(run.series("batch_time_ms").mean(), rel=0.4)


@pytest.mark.slow
def test_steps_that_count_tokens_are_not_taken_for_so_many_steps():
    model = Net(0.02)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with tw.Publisher("job") as pub:
        tw.watch(pub, model, optimizer)
        for step in range(40):
            model(torch.ones(8)).backward()
            optimizer.step()
            pub.log(loss=1.0, step=50_000 + 4096 * step)
    assert tw.load("job").profile().set_index("where")["ms_per_step"][USUAL] > 10


@pytest.mark.slow
def test_validation_and_its_loader_are_no_part_of_a_step():
    model = Net(0.005)

    @torch.no_grad()
    def validate(step):
        for x, _ in DataLoader(Items(6 * (step % 10 == 4), reading=0.06)):
            model(x)

    train("job", model, DataLoader(Items(20)), validate)
    reads = line("reads", Items.__getitem__)
    assert reads in spent("job", kinds.BETWEEN_STEPS)
    assert reads not in spent("job", kinds.IN_STEP)


@pytest.mark.slow
def test_a_slowdown_names_the_line_that_is_new():
    model = Net(0.025)
    train("job", model, DataLoader(Items(120)), lambda step: setattr(model, "extra", 0.07 * (step >= 59)))
    assert line("extra", Net.forward) in [
        one.where for one in tw.load("job").findings if one.kind == "slowdown"
    ]


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_a_job_that_waits_for_data_names_the_line(workers):
    train("job", Net(), DataLoader(Items(50, reading=0.002, decoding=0.05), num_workers=workers))
    (found,) = [one for one in tw.load("job").findings if one.kind == "input_bound"]
    assert found.where == line("decodes", Items.__getitem__)


@pytest.mark.slow
def test_a_teachers_forward_is_not_called_waiting_for_data():
    teacher, x = Net(extra=0.03), torch.ones(8)
    train("job", Net(), ((x, teacher(x).detach()) for _ in range(50)))
    (found,) = [one for one in tw.load("job").findings if one.kind == "input_bound"]
    assert found.severity == "info"
    assert f"a module's forward at {line('extra', Net.forward)}" in found.message


def seed_worker(worker):
    torch.manual_seed(7 + worker)


class Noise(Items):
    def __getitem__(self, index):
        return torch.randn(8), torch.tensor([random.random()])


@pytest.mark.slow
def test_weights_random_numbers_and_the_loader_stay_as_they_are():
    start, results = dataloader._MultiProcessingDataLoaderIter.__init__, []
    for profile in (True, False):
        torch.manual_seed(0)
        random.seed(0)
        model, loader = Net(0.01), DataLoader(Noise(12), num_workers=1, worker_init_fn=seed_worker)
        train(f"{profile}", model, loader, profile=profile)
        results.append((model.layer.weight.tolist(), random.random()))
        assert loader.worker_init_fn is seed_worker
    assert results[0] == results[1]
    assert dataloader._MultiProcessingDataLoaderIter.__init__ is start


@pytest.mark.parametrize("how", ["argument", "variable"])
def test_it_can_be_turned_off(how, monkeypatch):
    monkeypatch.setenv("TORSH_WIDGET_PROFILE", "0" if how == "variable" else "")
    seen = []
    train(
        "job",
        Net(0.02),
        DataLoader(Items(8)),
        lambda _: seen.append(has_sampler()),
        profile=how == "variable",
    )
    assert seen == [False] * 8
    assert tw.load("job").profile().empty


@pytest.mark.slow
def test_a_second_model_is_sampled_too():
    with tw.Publisher("job") as pub:
        for model in (Net(usual=0.02), Net(extra=0.02)):
            optimizer = torch.optim.SGD(model.parameters(), 0.01)
            tw.watch(pub, model, optimizer)
            for _ in range(25):
                model(torch.ones(8)).backward()
                optimizer.step()
    assert {USUAL, line("extra", Net.forward)} <= set(tw.load("job").profile()["where"])


def test_it_ends_with_the_watch():
    model = Net()
    with tw.Publisher("job") as pub:
        watch = tw.watch(pub, model, torch.optim.SGD(model.parameters(), 0.1))
        assert has_sampler()
        watch.remove()
        assert not has_sampler()


def test_the_lines_come_by_every_route(tmp_path):
    with serving_relay("tcp://127.0.0.1:0", tmp_path / "relayed") as relay:
        pub = tw.Publisher("job", relay=relay.address)
        with tw.attach(pub.address, dir=tmp_path / "none") as direct, tw.attach(relay.address) as relayed:
            wait_until(lambda: direct.status == "running")
            train("job", Net(0.02), DataLoader(Items(30)), publisher=pub)
            assert direct.wait(30)
            assert relayed.wait(30)
            assert top_line(direct) == USUAL
            assert direct.profile().equals(tw.load("job").profile())
            assert relayed.profile().equals(direct.profile())


@pytest.mark.parametrize("is_collecting", [True, False])
def test_reading_a_stack_runs_no_collection_and_leaves_the_collector_as_it_was(is_collecting):
    """One that ran within `sys._current_frames` could deadlock Python 3.11."""

    def nest(depth):
        return nest(depth - 1) if depth else (reached.set(), done.wait())

    reached, done, collections, thresholds = threading.Event(), threading.Event(), [], gc.get_threshold()
    thread = threading.Thread(target=nest, args=(400,))
    thread.start()
    reached.wait()
    gc.collect()
    gc.set_threshold(50)
    (gc.enable if is_collecting else gc.disable)()
    gc.callbacks.append(lambda *_: collections.append(time.monotonic()))
    try:
        calls = calls_of(thread.ident)
        assert gc.isenabled() == is_collecting
    finally:
        gc.callbacks.pop()
        gc.set_threshold(*thresholds)
        gc.enable()
        done.set()
        thread.join()
    assert sum(code.co_name == "nest" for code, _ in calls) == 401
    assert len(collections) <= 4  # afterwards, for all the objects at once
    assert calls_of(thread.ident) == []
