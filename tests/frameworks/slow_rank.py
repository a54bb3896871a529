"""A job of two ranks, in which one has a slow loader."""

import time

import torch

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


def assert_slow_loader_is_named(run):
    assert run.status == "finished"
    assert list(run.history().groupby("rank")["batch_time_ms"].count()) == [STEPS, STEPS]
    stragglers = [(finding.ranks, finding.phase) for finding in run.findings if finding.kind == "straggler"]
    assert ((SLOW_RANK,), "data") in stragglers
    assert run.series("communication_time_ms", rank=1 - SLOW_RANK).median() > 1000 * _DELAY / 2
