"""Two ranks that Lightning spawns, then two that it launches, with `pytorch_lightning` alone installed."""

import os
import sys

sys.modules["lightning"] = None

from torch.utils.data import DataLoader  # noqa: E402

import torsh_widget as tw  # noqa: E402
from torsh_widget import integrations  # noqa: E402
from torsh_widget.integrations.lightning import TorshCallback  # noqa: E402

from . import slow_rank  # noqa: E402
from .lightning_jobs import Model, dataset, loader, trainer  # noqa: E402


class Sampling(Model):
    def validation_step(self, batch, index):
        super().validation_step(batch, index)
        if index == 0:
            integrations.log(sample=tw.Text(str(self.global_rank)), done=self.global_step)


def fit(callbacks, strategy, data, kind=Model):
    model = kind()
    trainer(callbacks, strategy=strategy, devices=2, max_epochs=1).fit(model, data, loader())
    return model.net.weight.tolist()


if __name__ == "__main__":
    if "LOCAL_RANK" not in os.environ:  # a launched rank runs this script again
        fit([TorshCallback("spawned", config={"from": "the parent"})], "ddp_spawn", loader(), Sampling)
    items = dataset(slow_rank.SAMPLES)
    watched = fit(
        [TorshCallback("launched")], "ddp", DataLoader(slow_rank.SlowOnOneRank(items), slow_rank.BATCH)
    )
    assert watched == fit([], "ddp", DataLoader(items, slow_rank.BATCH))
