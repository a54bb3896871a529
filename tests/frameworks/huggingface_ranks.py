"""The Trainer under torchrun, with a slow loader on one rank."""

import json
import sys
from pathlib import Path

import torch

from torsh_widget.integrations.huggingface import TorshCallback

from . import slow_rank
from .huggingface_jobs import dataset, trainer

if __name__ == "__main__":
    folder, items = Path(sys.argv[1]), dataset(slow_rank.SAMPLES)
    options = {"per_device_train_batch_size": slow_rank.BATCH, "num_train_epochs": 1, "ddp_backend": "gloo"}
    watched = trainer(
        [TorshCallback()], folder, data=slow_rank.SlowOnOneRank(items), eval_strategy="epoch", **options
    )
    watched.train()
    bare = trainer([], folder, data=items, **options)
    bare.train()
    assert all(map(torch.equal, watched.model.parameters(), bare.model.parameters()))
    if watched.is_world_process_zero():
        (folder / "log.json").write_text(json.dumps(watched.state.log_history))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
