"""Two ranks, of which one has a slow line. One launch runs them all."""

import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from .planted import Items, Net, train

STEPS, DELAY = 50, 0.06


def main():
    delay = DELAY * dist.get_rank()

    def run(name, model, items, **options):
        train(name, DistributedDataParallel(model), DataLoader(items, **options))

    run("loader", Net(0.005), Items(STEPS, decoding=delay))
    run("forward", Net(0.005, delay), Items(STEPS))
    # Both ranks' workers read for longer than the slow one's decode, which only the slow one cannot hide.
    for method in ("fork", "spawn"):
        items = Items(2 * STEPS, reading=0.03, decoding=0.025 * dist.get_rank())
        run(method, Net(0.06), items, batch_size=2, num_workers=1, multiprocessing_context=method)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main()
    dist.barrier()
    dist.destroy_process_group()
