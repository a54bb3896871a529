"""A job of two ranks, in which one has a slow loader."""

import os
import time

import torch

from ..learning.small import MISTAKES

SLOW_RANK, STEPS, BATCH = 1, 40, 2
SAMPLES = 2 * STEPS * BATCH
_DELAY = 0.06


class SlowOnOneRank(torch.utils.data.Dataset):
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        time.sleep(_DELAY / BATCH * (torch.distributed.get_rank() == SLOW_RANK))
        return self.items[index]


def end_together():
    """FSDP keeps gloo's threads alive, and one that frees a tensor while Python exits aborts the process."""
    torch.distributed.barrier()
    os._exit(0)


def assert_sharded_fit_is_right(run):
    assert_slow_loader_is_named(run)
    assert [finding.message for finding in run.findings if finding.kind in MISTAKES] == []
    measured = ["loss", "learning_rate", "forward_time_ms", "backward_time_ms", "optimizer_time_ms"]
    assert list(run.history(measured)[measured].count()) == [2 * STEPS] * len(measured)
    assert set(run.history("samples")["samples"]) == {BATCH}


def assert_slow_loader_is_named(run):
    assert run.status == "finished"
    assert list(run.history().groupby("rank")["batch_time_ms"].count()) == [STEPS, STEPS]
    stragglers = [(finding.ranks, finding.phase) for finding in run.findings if finding.kind == "straggler"]
    assert ((SLOW_RANK,), "data") in stragglers
    assert run.series("communication_time_ms", rank=1 - SLOW_RANK).median() > 1000 * _DELAY / 2
