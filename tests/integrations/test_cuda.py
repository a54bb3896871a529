"""On a GPU, times are the device's and the training thread never waits for it."""

import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch import nn

import torsh_widget as tw
from torsh_widget import metric_names as names

from ..waiting import wait_until
from .devices import needs_cuda
from .test_heartbeats import pulses

pytestmark = needs_cuda


@pytest.fixture(scope="module")
def occupy():
    """Queues a kernel that runs for so many milliseconds."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(2):  # the first brings the clock up to speed
        start.record()
        torch.cuda._sleep(500_000_000)
        end.record()
        end.synchronize()
    cycles = 500_000_000 / start.elapsed_time(end)
    return lambda milliseconds: torch.cuda._sleep(int(milliseconds * cycles))


@contextmanager
def no_synchronising():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


class Job:
    def __init__(self, **options):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(16, 16), nn.Dropout(), nn.Linear(16, 1)).cuda()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), **options)
        self.x = torch.randn(8, 16, device="cuda")
        self.scaler = torch.amp.GradScaler(enabled="fused" in options)

    def step(self):
        self.optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = self.model(self.x).float().square().mean()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss


@pytest.mark.parametrize("fused", [False, True])
def test_steps_are_queued_behind_a_long_kernel(occupy, fused):
    options = {"fused": True, "lr": torch.tensor(0.125, device="cuda")} if fused else {"lr": 0.125}
    reference = Job(**options)
    losses = [reference.step().item() for _ in range(6)]
    job = Job(**options)
    with tw.Publisher("run") as pub:
        tw.watch(pub, job.model, job.optimizer, norms_every=1)
        for step in pub.batches(range(6)):
            if step == 1:  # the first step has loaded the kernels, for which CUDA itself waits
                occupy(3000)
                done = torch.cuda.current_stream().record_event()
            with no_synchronising():
                pub.log(loss=job.step())
        assert not done.query()
        torch.cuda.synchronize()
    torch.testing.assert_close(job.model.state_dict(), reference.model.state_dict(), rtol=0, atol=0)
    run = tw.load("run")
    assert run.series("loss").tolist() == losses
    assert run.series("learning_rate").tolist() == [0.125] * 6
    assert run.series("batch_time_ms")[1] > 2500
    assert run.series("gradient_norm_after").between(1e-3, 1e3).all()


def test_a_logged_tensor_keeps_the_value_that_it_had(occupy):
    value = torch.zeros((), device="cuda").add_(1)
    with tw.Publisher("run") as pub:
        occupy(1000)
        done = torch.cuda.current_stream().record_event()
        with no_synchronising():
            for _ in range(200):
                pub.log(count=value.add_(1))
        assert not done.query()
    assert tw.load("run").series("count").tolist() == list(range(2, 202))


def test_phases_are_the_devices_work_not_its_launch(occupy):
    job = Job()

    def forward(module, args, output):
        occupy(20)
        output.register_hook(lambda _: occupy(40))

    def loader(seconds):
        for _ in range(5):
            time.sleep(seconds)
            yield job.x

    job.model[0].register_forward_hook(forward)
    with tw.Publisher("run") as pub:
        tw.watch(pub, job.model, job.optimizer)
        job.optimizer.register_step_pre_hook(lambda *_: occupy(10))
        for seconds in (0.01, 0.2):
            for _ in pub.batches(loader(seconds)):
                job.step()
            torch.cuda.synchronize()
    table = tw.load("run").history().set_index("step")
    usual = table.median(numeric_only=True)
    phases = [usual.forward_time_ms, usual.backward_time_ms, usual.optimizer_time_ms]
    assert phases == pytest.approx([20, 40, 10], rel=0.25)
    assert table.data_time_ms.loc[2:4].median() < 2  # the device had work meanwhile
    assert table.data_time_ms.loc[6:].median() == pytest.approx(200 - 70, rel=0.25)
    assert 0 < usual.batch_memory_mb <= torch.cuda.max_memory_allocated() / 2**20


def test_the_heartbeat_names_the_phase_that_the_device_is_in(occupy):
    job = Job()
    with tw.Publisher("run") as pub:
        tw.watch(pub, job.model, job.optimizer)
        job.step()
        with pub.phase("wait"):
            occupy(4000)
        job.step().item()
    assert [pulse.phase for pulse in pulses() if pulse.stack][:1] == ["wait"]


def test_polling_does_not_spoil_a_graph_capture(occupy):
    job = Job(capturable=True)
    graph, other = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with tw.Publisher("run") as pub, torch.cuda.stream(torch.cuda.Stream()):
        tw.watch(pub, job.model, job.optimizer)
        pub.log(loss=job.step())
        with torch.cuda.stream(other):
            occupy(1500)
            pub.log(late=job.x[0, 0])
        graph.capture_begin()
        job.step()
        wait_until(lambda: "late" in tw.load("run").metrics)
        graph.capture_end()
        graph.replay()
        job.step()
        torch.cuda.synchronize()
    assert tw.load("run").series("batch_time_ms").index.tolist() == [0, 1]


def test_gpu_figures_come_from_nvml():
    pytest.importorskip("pynvml")
    held = torch.empty(2**28, dtype=torch.uint8, device="cuda")
    tw.Publisher("run").close()
    system = pulses()[-1].system
    assert system[names.GPU_MEMORY] > held.numel() / 2**20
    assert 0 <= system[names.GPU_PERCENT] <= 100
    assert 0 < system[names.GPU_TEMPERATURE] < 120
    assert 1 < system[names.GPU_POWER] < 2000
    assert 100 < system[names.GPU_CLOCK] < 5000
    assert system[names.GPU_THROTTLING] in range(1 << 16)
    assert system[names.GPU_TENSOR_PEAK] >= held.numel() / 2**20
    assert 0 < system[names.GPU_MEMORY_LEFT] < torch.cuda.mem_get_info()[1] / 2**20


@pytest.mark.slow
def test_a_job_on_the_cpu_does_not_start_cuda():
    script = """if True:
        import sys, torch, torsh_widget as tw
        model = torch.nn.Linear(2, 2)
        optimizer = torch.optim.SGD(model.parameters())
        with tw.Publisher("run") as pub:
            tw.watch(pub, model, optimizer)
            model(torch.ones(1, 2)).sum().backward()
            optimizer.step()
        sys.exit(torch.cuda.is_initialized())
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    assert names.GPU_MEMORY not in pulses()[-1].system


@pytest.mark.parametrize("trace_nan", [None, True])
def test_a_nan_is_placed_as_far_as_the_waits_allow(trace_nan):
    job = Job()
    with tw.Publisher("run") as pub:
        tw.watch(pub, job.model, job.optimizer, norms_every=1, trace_nan=trace_nan)
        for step in range(6):
            if step == 4:
                job.model[2].register_forward_hook(lambda _, __, output: output * torch.nan)
            with no_synchronising() if step and not trace_nan else nullcontext():
                pub.log(loss=job.step())
    run = tw.load("run")
    (finding,) = (one for one in run.findings if one.kind == "non_finite")
    assert (finding.first_step, finding.phase, finding.where) == (4, "forward", "2" if trace_nan else None)
    assert (run.layers(steps=(1, 3)).update_ratio > 0).tolist() == [True] * 6
