"""GPU figures that cannot be read, with stand-ins for PyTorch's CUDA and for NVML."""

import ctypes
import sys
from types import SimpleNamespace

import pytest

import torsh_widget as tw
from torsh_widget.worker.health.gpu import GpuSampler
from torsh_widget.worker.warn_once import WarnOnce

ALL = {"gpu_percent": 90, "gpu_memory_mb": 3, "gpu_temperature_c": 60, "gpu_power_w": 250}
ALL |= {"gpu_clock_mhz": 1410, "gpu_throttle_reasons": 0x20}
ALL |= {"gpu_memory_left_mb": 5 + 2, "gpu_tensor_peak_mb": 1}
STATISTICS = {"allocated_bytes": {"all": {"peak": 1 << 20}}, "reserved_bytes": {"all": {"current": 3 << 20}}}


def only_for(wanted, value, cause="Not Supported"):
    def call(given=None, *_):
        if given != wanted:
            raise RuntimeError(cause)
        return value

    return call


@pytest.fixture
def nvml(monkeypatch):
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 1,
        memory_reserved=lambda index: 1,
        memory_stats_as_nested_dict=only_for(0, STATISTICS),
        get_device_properties=lambda index: SimpleNamespace(uuid="abc"),
    )
    nvml = SimpleNamespace(
        NVML_TEMPERATURE_GPU=0,
        NVML_CLOCK_SM=1,
        nvmlInit=lambda: None,
        nvmlDeviceGetHandleByUUID=only_for("GPU-abc", "card", "Not Found"),
        nvmlDeviceGetDeviceHandleFromMigDeviceHandle=only_for("partition", "card"),
        nvmlDeviceGetUtilizationRates=only_for("card", SimpleNamespace(gpu=90)),
        nvmlDeviceGetMemoryInfo=lambda device: SimpleNamespace(used=3 << 20, free=5 << 20),
        nvmlDeviceGetTemperature=only_for("card", 60),
        nvmlDeviceGetPowerUsage=only_for("card", 250_000),
        nvmlDeviceGetClockInfo=lambda device, clock: {("card", 1): 1410}[device, clock],
        nvmlDeviceGetCurrentClocksEventReasons=only_for("card", 0x20),
    )
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    return nvml


def test_a_whole_gpu_gives_no_warning_even_if_a_sensor_fails_later(nvml):
    sampler = GpuSampler(WarnOnce())
    assert sampler.sample() == ALL
    nvml.nvmlDeviceGetPowerUsage = only_for(None, 0)
    assert sampler.sample().keys() == ALL.keys() - {"gpu_power_w"}


@pytest.mark.parametrize("call", ["cuDeviceGetUuid_v2", "cuDeviceGetUuid"])
def test_the_driver_names_the_gpu_for_a_pytorch_that_does_not(nvml, monkeypatch, call):
    def get(device, index):
        device[0] = 40 + index
        return 0

    def get_uuid(uuid, device):
        uuid.raw = {40: bytes(range(16))}[device.value]
        return 0

    driver = SimpleNamespace(cuDeviceGet=get, **{call: get_uuid})
    monkeypatch.setattr(ctypes, "CDLL", lambda name: driver)
    sys.modules["torch.cuda"].get_device_properties = lambda index: SimpleNamespace(name="A100")
    nvml.nvmlDeviceGetHandleByUUID = only_for("GPU-00010203-0405-0607-0809-0a0b0c0d0e0f", "card")
    assert GpuSampler(WarnOnce()).sample() == ALL

    driver.cuDeviceGet = lambda device, index: 101
    with pytest.warns(tw.TorshWidgetWarning, match="error 101"):
        assert GpuSampler(WarnOnce()).sample() == {}


def test_an_old_driver_gives_the_reasons_by_their_old_name(nvml):
    nvml.nvmlDeviceGetCurrentClocksEventReasons = only_for(None, 0, "Function Not Found")
    nvml.nvmlDeviceGetCurrentClocksThrottleReasons = only_for("card", 0x4)
    assert GpuSampler(WarnOnce()).sample()["gpu_throttle_reasons"] == 0x4


def test_the_clock_is_in_every_sample_and_read_at_every_fifth(nvml):
    clocks = iter([1980, 1200])
    nvml.nvmlDeviceGetClockInfo = lambda device, clock: next(clocks)
    sampler = GpuSampler(WarnOnce())
    assert [sampler.sample()["gpu_clock_mhz"] for _ in range(10)] == [1980] * 5 + [1200] * 5


def test_a_partition_gives_what_it_has_and_names_the_rest_once(nvml):
    nvml.nvmlDeviceGetHandleByUUID = only_for("MIG-abc", "partition", "Not Found")
    sampler = GpuSampler(WarnOnce())
    with pytest.warns(tw.TorshWidgetWarning, match=r"MIG partition.*: gpu_percent \(Not Supported\)$"):
        figures = sampler.sample()
    assert figures == sampler.sample() == {name: ALL[name] for name in ALL if name != "gpu_percent"}


def test_a_refusal_is_told_in_the_job_and_in_the_run(nvml):
    nvml.nvmlInit = only_for("root", None, "Insufficient Permissions")
    with pytest.warns(tw.TorshWidgetWarning, match="Insufficient Permissions") as caught:
        tw.Publisher("job").close()
    assert len(caught) == 1
    with pytest.warns(tw.TorshWidgetWarning, match="Insufficient Permissions"):
        tw.load("job")


@pytest.mark.parametrize(
    ("module", "stand_in"),
    [("pynvml", None), ("torch.cuda", None), ("torch.version", SimpleNamespace(hip="6.2"))],
    ids=["no extra", "no GPU", "AMD"],
)
def test_nothing_is_said_where_nothing_was_to_be_read(nvml, monkeypatch, module, stand_in):
    nvml.nvmlInit = only_for("never", None)
    monkeypatch.setitem(sys.modules, module, stand_in)
    assert GpuSampler(WarnOnce()).sample() == {}
