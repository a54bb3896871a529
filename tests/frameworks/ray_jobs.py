"""Ray Train on a local cluster. This process is the driver, and the viewer."""

import os
import pickle
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ray.train

import torsh_widget as tw
from torsh_widget import integrations
from torsh_widget.integrations.ray import TorshCallback

from ..waiting import wait_until
from .launching import progress_of
from .scenarios import KEY, SETTINGS


def fit(trainer, loop, folder, callbacks, config, workers, **options):
    run_config = ray.train.RunConfig(
        name=folder.name, storage_path=str(folder.parent / "storage"), callbacks=callbacks, **options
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


def pytorch(folder):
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
    config = {"lr": 0.05, "num_epochs": 3, "folder": str(folder.parent), **SETTINGS}
    options = {
        "failure_config": ray.train.FailureConfig(max_failures=1),
        "worker_runtime_env": {"env_vars": {"TORSH_WIDGET_DIR": str(folder.parent / "elsewhere")}},
    }
    with tw.attach("pytorch", key=KEY) as run, ThreadPoolExecutor() as pool:
        fitting = pool.submit(fit, TorchTrainer, loop, folder, [callback], config, 2, **options)
        wait_until(lambda: look(run) or fitting.done(), timeout=400)
        result = fitting.result()
        wait_until(lambda: run.status == "finished")
        live = {rank: len(run.series("loss", rank=rank)) for rank in (0, 1)}
    files = sorted(os.listdir(result.checkpoint.path))
    return {"midway": midway, "live": live, "metrics": result.metrics, "files": files, "repr": repr(callback)}


def leaks(folder):
    paths = [
        path
        for part in ("ray/session_2*/logs", "storage", "runs")
        for path in folder.parent.glob(f"{part}/**/*")
    ]
    files = [path for path in paths if path.is_file()]
    return {"files": len(files), "leaks": [str(path) for path in files if KEY.encode() in path.read_bytes()]}
