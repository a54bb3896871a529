import math
import random

import pytest
from torch.utils.data import BatchSampler, DataLoader, Sampler

from torsh_widget.worker.values.sampler_length import has_harmless_length


class Plain(Sampler):
    def __init__(self):
        self.buckets, self.size, self.random = [[0, 1], [2]], 2, random.Random(0)

    def __iter__(self):
        return iter(range(3))

    def __len__(self):
        return sum(math.ceil(len(bucket) / self.size) for bucket in self.buckets)


class Shuffling(Plain):
    def __len__(self):
        self.random.shuffle(self.buckets)
        return 2


class Counting(Plain):
    def __len__(self):
        self.size += 1
        return 2


@pytest.mark.parametrize("kind", [Plain, Shuffling, Counting])
def test_only_a_sampler_that_reads_its_fields_is_asked(kind):
    loaders = (
        DataLoader(range(3), sampler=kind()),
        DataLoader(range(3), batch_sampler=BatchSampler(kind(), 2, False)),
    )
    for sized in (*loaders, *map(iter, loaders)):
        assert has_harmless_length(sized) == (kind is Plain)
