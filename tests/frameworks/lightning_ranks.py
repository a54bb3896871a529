"""Two ranks that Lightning spawns, then two that it launches, with `pytorch_lightning` alone installed."""

import os

from .not_installed import hide

hide("lightning", "matplotlib", "scipy", "transformers")  # torchmetrics imports the last three if it can

import torch  # noqa: E402
from torch.distributed import fsdp  # noqa: E402
from torch.utils.data import DataLoader  # noqa: E402

import torsh_widget as tw  # noqa: E402
from torsh_widget import integrations  # noqa: E402
from torsh_widget.integrations.lightning import TorshCallback  # noqa: E402

from . import slow_rank  # noqa: E402
from .lightning_jobs import Model, dataset, loader, pl, trainer  # noqa: E402


class Sampling(Model):
    def validation_step(self, batch, index):
        super().validation_step(batch, index)
        if index == 0:
            integrations.log(sample=tw.Text(str(self.global_rank)), done=self.global_step)


class Sharded(Model):
    """The sanity check leaves its parameters gathered, and the first backward frees them."""

    def configure_model(self):
        fsdp.fully_shard(self.net, mesh=self.device_mesh["data_parallel"])


class Fsdp1(pl.strategies.FSDPStrategy):
    """Lightning's own asks for a GPU."""

    def _setup_model(self, model):
        return fsdp.FullyShardedDataParallel(model, device_id=torch.device("cpu"), use_orig_params=True)


def fsdp2():
    return pl.strategies.ModelParallelStrategy(data_parallel_size=2, tensor_parallel_size=1)


def fit(callbacks, strategy, data, kind=Model):
    model = kind()
    trainer(callbacks, strategy=strategy, devices=2, max_epochs=1).fit(model, data, loader())
    return [getattr(one, "_local_tensor", one).tolist() for one in model.parameters()]


if __name__ == "__main__":
    if "LOCAL_RANK" not in os.environ:  # a launched rank runs this script again
        fit([TorshCallback("spawned", config={"from": "the parent"})], "ddp_spawn", loader(), Sampling)
    items = dataset(slow_rank.SAMPLES)
    slow, quick = (DataLoader(one, slow_rank.BATCH) for one in (slow_rank.SlowOnOneRank(items), items))
    fits = {"launched": (lambda: "ddp", Model), "fsdp1": (Fsdp1, Model), "fsdp2": (fsdp2, Sharded)}
    for name, (strategy, kind) in fits.items():
        if name != "fsdp2" or hasattr(fsdp, "fully_shard"):
            assert fit([TorshCallback(name)], strategy(), slow, kind) == fit([], strategy(), quick, kind)
    slow_rank.end_together()
