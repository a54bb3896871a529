"""A local Ray cluster that stays on loopback, with its files in the current folder. Import it before Ray."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.isolation import leave_the_network

leave_the_network()
FOLDER = Path.cwd()
# Ray asks the clouds' metadata addresses where it runs, even with statistics off, unless this file says.
(FOLDER / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
os.environ.update(
    HOME=str(FOLDER),
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # loopback only, on Linux too
    RAY_TRAIN_HEALTH_CHECK_INTERVAL_S="0.1",  # how often Ray takes a report
    RAY_TRAIN_METRICS_ENABLED="0",
    RAY_TRAIN_ENABLE_PREEMPTION_WATCHER="0",  # one more process a fit
    RAY_enable_worker_prestart="0",  # idle workers that no actor would take
    RAY_prestart_worker_first_driver="0",
    RAY_memory_monitor_refresh_ms="0",
    RAY_worker_niceness="0",  # or tests that run beside these starve them
)


@contextmanager
def cluster():
    import ray

    with tempfile.TemporaryDirectory(prefix="ray") as short:  # its sockets' paths must be short
        ray.init(
            address="local",
            num_cpus=2,
            num_gpus=0,
            resources={"TPU": 0},  # or it may ask a metadata address which TPU it has
            include_dashboard=False,
            object_store_memory=80 << 20,
            _temp_dir=short,
        )
        try:
            (FOLDER / "ray").symlink_to(short)
            yield
        finally:
            ray.shutdown()
