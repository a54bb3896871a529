"""The Trainer under torchrun, with a slow loader on one rank."""

import json
import sys
from pathlib import Path

import torch
import transformers
from torch.distributed import fsdp

from torsh_widget.integrations.huggingface import TorshCallback

from . import slow_rank
from .huggingface_jobs import dataset, trainer
from .huggingface_sharded import with_fsdp2


class OwnLoss(transformers.Trainer):
    def compute_loss(self, model, inputs, **_):
        return model(**inputs).loss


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
    # Rank 0 has one token of each row to predict, and rank 1 has five.
    kept = 2 if watched.is_world_process_zero() else 6
    uneven = [row | {"labels": row["labels"].masked_fill(torch.arange(6) >= kept, -100)} for row in dataset()]
    can_average = hasattr(transformers.TrainingArguments, "average_tokens_across_devices")
    for kind in (transformers.Trainer, OwnLoss) if can_average else ():
        callback = TorshCallback(kind.__name__, dir=folder / "uneven")
        trainer([callback], folder, kind, uneven, average_tokens_across_devices=True, **options).train()
    if hasattr(fsdp, "fully_shard"):
        with_fsdp2(folder)
    slow_rank.end_together()
