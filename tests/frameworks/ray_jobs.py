"""Ray Train on a local cluster: `ray_jobs FOLDER`. This process is the driver, and the viewer."""

# ruff: noqa: E402

import os
import pickle
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from benchmarks.isolation import leave_the_network

leave_the_network()
FOLDER = Path(sys.argv[1])
# Ray asks the clouds' metadata addresses where it runs, even with statistics off, unless this file says.
(FOLDER / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
os.environ.update(
    HOME=str(FOLDER),
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # loopback only, on Linux too
    RAY_TRAIN_HEALTH_CHECK_INTERVAL_S="0.1",  # how often Ray takes a report
    RAY_TRAIN_METRICS_ENABLED="0",
    RAY_memory_monitor_refresh_ms="0",
    RAY_worker_niceness="0",  # or tests that run beside these starve them
)

import ray
import ray.train
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

import torsh_widget as tw
from torsh_widget import integrations
from torsh_widget.integrations.ray import TorshCallback

from ..waiting import wait_until
from .launching import progress_of
from .scenarios import KEY, SETTINGS, record


@contextmanager
def cluster():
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
            yield Path(short)
        finally:
            ray.shutdown()


def fit(trainer, loop, name, callback, config, workers=2):
    run_config = ray.train.RunConfig(
        name=name,
        storage_path=str(FOLDER / "storage"),
        callbacks=[callback],
        failure_config=ray.train.FailureConfig(max_failures=1),
        worker_runtime_env={"env_vars": {"TORSH_WIDGET_DIR": str(FOLDER / "elsewhere")}},
    )
    scaling = ray.train.ScalingConfig(num_workers=workers)
    return trainer(loop, train_loop_config=config, scaling_config=scaling, run_config=run_config).fit()


def report_with_checkpoint(metrics, state):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "state").write_bytes(pickle.dumps(state))
        is_first = ray.train.get_context().get_world_rank() == 0
        ray.train.report(
            metrics, checkpoint=ray.train.Checkpoint.from_directory(folder) if is_first else None
        )


def restored():
    checkpoint = ray.train.get_checkpoint()
    return checkpoint and pickle.loads(Path(checkpoint.path, "state").read_bytes())


def pytorch():
    """Three epochs of 16 steps, of two batches each. Rank 1 loads slowly, and fails once in the second."""
    import torch
    from ray.train.torch import TorchTrainer, prepare_data_loader, prepare_model

    def loop(config):
        rank = ray.train.get_context().get_world_rank()

        def collate(rows):
            time.sleep(0.04 * rank)
            return torch.stack(rows)

        torch.manual_seed(0)
        inputs, inner = torch.randn(256, 3), torch.nn.Linear(3, 1)
        model = prepare_model(inner)
        optimizer = torch.optim.SGD(model.parameters(), config["lr"])
        loader = prepare_data_loader(torch.utils.data.DataLoader(inputs, 4, collate_fn=collate))
        validation = prepare_data_loader(torch.utils.data.DataLoader(inputs[:16], 4))
        first_epoch, weights = restored() or (0, inner.state_dict())
        inner.load_state_dict(weights)
        for epoch in range(first_epoch, config["num_epochs"]):
            loader.sampler.set_epoch(epoch)
            losses = []
            for batch, x in enumerate(loader):
                if (rank, first_epoch, epoch, batch) == (1, 0, 1, 6):
                    raise ValueError("a bad batch")
                losses.append((model(x) - x.sum(1, keepdim=True)).square().mean())
                (losses[-1] / 2).backward()
                if batch % 2:
                    optimizer.step()
                    optimizer.zero_grad()
                    loss = (losses[-2] + losses[-1]).item() / 2
                    ray.train.report({"loss": loss, "stage": "train"})
                    with Path(config["folder"], f"losses{rank}").open("a") as file:
                        print(epoch * 16 + batch // 2, loss, file=file)
            with torch.no_grad():
                val_loss = sum(model(x).square().mean().item() for x in validation)
            integrations.log(sample=tw.Text(str(epoch)), rank_seen=rank)
            report_with_checkpoint({"val_loss": val_loss}, (epoch + 1, inner.state_dict()))

    midway = []

    def look(run):
        now = progress_of(run)
        if 24 <= (now.steps_done or 0) < 44 and now.seconds_left:
            midway.append((now.steps_done, now.total_steps, now.seconds_left))
        return midway

    callback = TorshCallback("pytorch", key=KEY, tags="on ray")
    config = {"lr": 0.05, "num_epochs": 3, "folder": str(FOLDER), **SETTINGS}
    with tw.attach("pytorch", key=KEY) as run, ThreadPoolExecutor() as pool:
        fitting = pool.submit(fit, TorchTrainer, loop, "pytorch", callback, config)
        wait_until(lambda: look(run) or fitting.done(), timeout=400)
        result = fitting.result()
        wait_until(lambda: run.status == "finished")
        live = {rank: len(run.series("loss", rank=rank)) for rank in (0, 1)}
    files = sorted(os.listdir(result.checkpoint.path))
    return {"midway": midway, "live": live, "metrics": result.metrics, "files": files, "repr": repr(callback)}


def counting(config):
    """No PyTorch, so each report is a step."""
    first = (config["resumes"] and restored()) or 0
    for step in range(first, 6):
        if step == config["fails_at"]:
            if ray.train.get_context().get_world_rank() == 0:
                time.sleep(600)
            raise ValueError("a bad batch")
        metrics = {"loss": step + config["offset"], "epoch": step, "sizes": [1, 2], "sample": tw.Text("a")}
        report_with_checkpoint(metrics, step + 1) if step == 1 else ray.train.report(metrics)


def counted(workers, **config):
    with suppress(ray.train.TrainingFailedError):
        config = {"epochs": 6} | config
        fit(DataParallelTrainer, counting, "counted", TorshCallback(), config, workers)
    run = tw.load("counted")
    return {"status": run.status, "error": run.error, "losses": list(run.series("loss"))}


def leaks(logs):
    paths = [*logs.glob("session_2*/logs/**/*"), *FOLDER.glob("storage/**/*"), *FOLDER.glob("runs/**/*")]
    files = [path for path in paths if path.is_file()]
    return {"files": len(files), "leaks": [str(path) for path in files if KEY.encode() in path.read_bytes()]}


if __name__ == "__main__":
    with cluster() as logs:
        scenarios = {
            "pytorch": pytorch,
            "crashed": partial(counted, 2, offset=0, resumes=False, fails_at=4),
            "resumed": partial(counted, 1, offset=10, resumes=True, fails_at=None),
            "leaks": partial(leaks, logs),
        }
        record(scenarios, FOLDER)
