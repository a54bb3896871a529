"""What a worker reads of the room that is left, and of its loader's workers."""

import sys

import pytest
import torch
from torch.utils.data import DataLoader, Dataset

from torsh_widget.worker.health import procfs
from torsh_widget.worker.health.loader_memory import LoaderMemory
from torsh_widget.worker.health.memory_left import MemoryLeft
from torsh_widget.worker.health.system import SystemSampler
from torsh_widget.worker.warn_once import WarnOnce

from ..waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's files")

MB = procfs.MB


def make_proc(folder, cgroup, mount, files):
    files = {f"cgroup/{name}": text for name, text in files.items()} | {
        "proc/meminfo": f"MemTotal: 99999999 kB\nMemFree: 1 kB\nMemAvailable:   {8000 * 1024} kB",
        "proc/self/cgroup": cgroup,
        "proc/self/mountinfo": f"1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:3 {mount.format(folder / 'cgroup')}",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    return MemoryLeft(str(folder / "proc"))


def version_2(folder, limit, used, cache=0):
    stat = f"anon 1\nfile {9 * cache * MB}\ninactive_file {cache * MB // 2}\nactive_file {cache * MB // 2}"
    files = {"max": limit if limit == "max" else limit * MB, "current": used * MB, "stat": stat}
    return {f"{folder}/memory.{name}": text for name, text in files.items()}


def version_1(folder, limit, used, cache=0):
    stat = f"cache 5\nactive_file 7\ntotal_inactive_file {cache * MB}\ntotal_active_file 0"
    files = {
        "limit_in_bytes": limit * MB if limit else 2**63 - 4096,
        "usage_in_bytes": used * MB,
        "stat": stat,
    }
    return {f"{folder}/memory.{name}": text for name, text in files.items()}


V2, V1 = "/ {} rw shared:9 - cgroup2 cgroup2 rw", "/ {} rw - cgroup cgroup rw,memory"


@pytest.mark.parametrize(
    ("cgroup", "mount", "files", "left", "limit"),
    [
        ("0::/", V2, version_2(".", 1000, 990, cache=600), 610, 1000),
        ("0::/job/task", V2, version_2("job", 2000, 1500) | version_2("job/task", "max", 100), 500, 2000),
        ("0::/job/task", V2, version_2("job", 2000, 1500) | version_2("job/task", 1000, 100), 500, 2000),
        ("0::/job", V2, version_2("job", 64_000, 100), 8000, None),
        ("0::/../other", V2, version_2(".", 1000, 100), 8000, None),
        ("4:memory:/a/b\n0::/", V1, version_1("a", 900, 800, 300) | version_1("a/b", None, 5), 400, 900),
        ("4:memory:/docker/c", f"/docker/c{V1[1:]}", version_1(".", 700, 200), 500, 700),
        ("4:memory:/a", V1, version_1("a", None, 800), 8000, None),
        ("nonsense", V2, {}, 8000, None),
    ],
    ids=["cache", "ancestor", "tightest", "host", "outside", "v1", "v1 container", "v1 unlimited", "garbled"],
)
def test_the_tightest_limit_counts(tmp_path, cgroup, mount, files, left, limit):
    assert make_proc(tmp_path, cgroup, mount, files).read() == (left * MB, limit and limit * MB)


def test_a_limit_that_is_set_later_is_found(tmp_path):
    reader = make_proc(tmp_path, "0::/job", V2, version_2("job", "max", 100))
    (tmp_path / "cgroup/job/memory.max").write_text(f"{300 * MB}\n")
    reader.find_limits()
    assert reader.read().left == 200 * MB


def test_a_deleted_working_directory_costs_only_the_disk(tmp_path, monkeypatch):
    assert SystemSampler(WarnOnce()).sample()["disk_left_mb"] > 0
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    assert SystemSampler(WarnOnce()).sample().keys() >= {"memory_mb", "memory_left_mb", "held_memory_mb"}


class Hoard(Dataset):
    """Its second sample keeps 100 MB, or writes to all that it inherited."""

    def __init__(self, inherited=None):
        self.inherited, self.kept = inherited, []

    def __getitem__(self, index):
        if index and self.inherited is None:
            self.kept.append(b"x" * 100 * MB)
        elif index:
            self.inherited[::4096] = b"y" * len(self.inherited[::4096])
        return torch.zeros(1)


def held_by_workers(reader, memory_left=10_000 * MB):
    return reader.read(procfs.sizes(procfs.read("/proc/self/statm")), memory_left).held / MB


def with_one_worker(dataset, method):
    """Gives a function that has the worker fetch one sample."""
    wanted = []
    options = {"num_workers": 1, "multiprocessing_context": method, "persistent_workers": True}
    loader = DataLoader(dataset, sampler=wanted, **options)

    def fetch(index):
        wanted[:] = [index]
        list(loader)

    return fetch


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_what_a_worker_keeps_is_counted_until_it_ends(method):
    reader, fetch = LoaderMemory(), with_one_worker(Hoard(), method)
    fetch(0)
    before = held_by_workers(reader)
    fetch(1)
    assert held_by_workers(reader) - before == pytest.approx(100, abs=15)
    del fetch
    assert held_by_workers(reader) == 0


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.slow
def test_inherited_pages_count_once_they_are_copied():
    reader, fetch = LoaderMemory(), with_one_worker(Hoard(bytearray(b"x" * 200 * MB)), "fork")
    fetch(0)
    assert held_by_workers(reader) < 100
    fetch(1)
    wait_until(lambda: held_by_workers(reader, memory_left=9_800 * MB) > 200, timeout=120)
