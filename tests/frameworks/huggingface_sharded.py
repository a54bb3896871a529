"""The Trainer with FSDP2 or DeepSpeed on two ranks. Accelerate chooses neither on a CPU, so it is told to."""

import json
import sys
from pathlib import Path

import accelerate
import transformers

from torsh_widget.integrations.huggingface import TorshCallback

from . import slow_rank
from .huggingface_jobs import dataset, trainer


class Sharding(transformers.Trainer):
    def create_accelerator_and_postprocess(self):
        super().create_accelerator_and_postprocess()
        state = accelerate.state.AcceleratorState()
        state.fsdp_plugin = accelerate.FullyShardedDataParallelPlugin(
            fsdp_version=2, auto_wrap_policy="transformer_based_wrap"
        )
        state.distributed_type, self.is_fsdp_enabled = accelerate.DistributedType.FSDP, True


def train(name, folder, kind, **options):
    """Two micro-batches a step. It trains again without the callback, which must change nothing."""
    items, logs = dataset(slow_rank.SAMPLES), []
    options |= {"per_device_train_batch_size": 1, "gradient_accumulation_steps": slow_rank.BATCH}
    callback = TorshCallback(name, dir=folder / "sharded")
    for callbacks, data in (([callback], slow_rank.SlowOnOneRank(items)), ([], items)):
        fitter = trainer(callbacks, folder, kind, data, num_train_epochs=1, eval_strategy="epoch", **options)
        fitter.train()
        logs.append([(row.get("loss"), row.get("eval_loss")) for row in fitter.state.log_history])
    assert logs[0] == logs[1]
    if fitter.is_world_process_zero():
        (folder / f"{name}.json").write_text(json.dumps(fitter.state.log_history))


def with_fsdp2(folder):
    train("fsdp2", folder, Sharding, ddp_backend="gloo")


def with_deepspeed(folder):
    accelerate.PartialState._prepare_backend = lambda *_: ("gloo", accelerate.DistributedType.NO)
    sizes = ("train_micro_batch_size_per_gpu", "gradient_accumulation_steps", "gradient_clipping")
    for stage in (1, 2, 3):
        zero = {"stage": stage, "reduce_bucket_size": 10_000, "allgather_bucket_size": 10_000}
        config = {"zero_optimization": zero} | dict.fromkeys(sizes, "auto")
        options = {"deepspeed": config, "use_cpu": False, "optim": "adamw_torch"}
        train(f"zero{stage}", folder, transformers.Trainer, **options)


if __name__ == "__main__":
    with_deepspeed(Path(sys.argv[1]))
    slow_rank.end_together()
