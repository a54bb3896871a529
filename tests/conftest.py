import gc
import os
import signal
import stat
import sys
import threading
import warnings
from collections import defaultdict
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, settings

from .checkout import ROOT, without_git
from .versions import connections
from .waiting import wait_until

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile("brief", settings.get_profile("seeded"), max_examples=20)
settings.load_profile("seeded")

# Idle threads spin, on cores that other tests need. A folder's conftest may import PyTorch before any hook.
os.environ.setdefault("OMP_NUM_THREADS", "1")

LAUNCHER_PREFIXES = (
    "TORSH_WIDGET_",
    "TORCHELASTIC_",
    "SLURM_",
    "OMPI_",
    "PMIX_",
    "PMI_",
    "PALS_",
    "I_MPI_",
    "CROSS_",
    "MASTER_",
)


def spare_needless_work():
    """For this process, and for the hundreds that it starts."""
    sys.dont_write_bytecode = False
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    paths = [str(ROOT / "tests" / "children"), os.getenv("PYTHONPATH"), str(ROOT)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The test files import a million lasting objects, which each collection of garbage would search."""
    spare_needless_work()
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share their jobs, so one xdist worker runs them. The browser's all share one page."""
    for item in items:
        is_in_browser = item.path.parent.name == "browser"
        if not item.get_closest_marker("xdist_group"):  # tests that share across files name their own
            group = "browser" if is_in_browser else item.nodeid.partition("::")[0]
            item.add_marker(pytest.mark.xdist_group(group))
        if is_in_browser:
            item.add_marker(pytest.mark.slow)
    keep_three_cases_fast(items)


def keep_three_cases_fast(items):
    """All but the first, the middle and the last case of a test are slow. Pages are cheap, and stay."""
    tests = defaultdict(list)
    for item in items:
        if not item.get_closest_marker("slow") and item.path.parent.name != "manual":
            tests[item.nodeid.partition("[")[0]].append(item)
    for cases in tests.values():
        middle = len(cases) // 2
        for case in cases[1:middle] + cases[middle + 1 : -1]:
            case.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True, scope="session")
def no_git_about_this_checkout():
    """Tests of git make repositories of their own."""
    with without_git():
        yield


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_is_not_ignored():
    """A shell's background job ignores it, and so would each process that a test means to interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def no_cache_at_home(tmp_path_factory):
    """For the fixtures that several tests share, and that are made before `runs_dir`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORSH_WIDGET_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="module")
def lasting_objects_are_not_searched():
    """Tests import large libraries too, after those that `pytest_collection` sets aside."""
    yield
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)  # it would fail whichever test came last
        gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def runs_dir(tmp_path, monkeypatch):
    """Every test has its own runs and its own key file."""
    for name in list(os.environ):
        if name.startswith(LAUNCHER_PREFIXES) or name in ("RANK", "WORLD_SIZE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("TORSH_WIDGET_DIR", str(tmp_path / "runs"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("TORSH_WIDGET_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "runs"


def open_sockets():
    """The inode of each of this process's sockets, by descriptor."""
    inodes = {}
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # closed meanwhile
            if stat.S_ISSOCK((status := os.fstat(descriptor)).st_mode):
                inodes[descriptor] = status.st_ino
    return inodes


@pytest.fixture(autouse=True)
def no_leaks():
    """No test leaves a thread of the package, or a listening socket, behind."""
    old_threads, old_sockets = set(threading.enumerate()), open_sockets().items()

    def held():
        threads = [
            one for one in {*threading.enumerate()} - old_threads if one.name.startswith("torsh_widget")
        ]
        new = dict(open_sockets().items() - old_sockets)
        sockets = connections(os.getpid(), "tcp") if new else []  # that takes longer than most tests do
        return threads + [one.laddr for one in sockets if one.fd in new and one.status == "LISTEN"]

    def released():
        return not held() or (gc.collect() < 0)

    yield
    wait_until(released, timeout=10, what=lambda: f"the release of {held()}")
