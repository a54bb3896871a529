"""A small image classifier, trained with DistributedDataParallel on the CPU.

torchrun --nproc-per-node 2 --master-addr 127.0.0.1 --master-port 29511 train_ddp.py
"""

import argparse
import bz2

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

import torsh_widget as tw

SIDE, CLASSES, BATCH = 24, 10, 64


class Shard(Dataset):
    """Shifted, noisy copies of ten patterns. A compressed shard is decoded at every access."""

    def __init__(self, size: int, seed: int, compressed: bool = False) -> None:
        patterns = np.random.default_rng(0).normal(size=(CLASSES, 6, 6)).repeat(4, axis=1).repeat(4, axis=2)
        random = np.random.default_rng(seed)
        self.labels = random.integers(CLASSES, size=size)
        shifted = [np.roll(patterns[label], random.integers(-3, 4, size=2), (0, 1)) for label in self.labels]
        images = (shifted + 3 * random.normal(size=(size, SIDE, SIDE))).astype(np.float32)
        self.images = [bz2.compress(image.tobytes()) for image in images] if compressed else list(images)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image = self.images[index]
        if isinstance(image, bytes):
            image = np.frombuffer(bz2.decompress(image), np.float32)
        return torch.tensor(image).reshape(1, SIDE, SIDE), int(self.labels[index])


def make_model() -> nn.Module:
    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(*stage(1, 16), *stage(16, 32), nn.Flatten(), nn.Linear(32 * 6 * 6, CLASSES))


@torch.no_grad()
def evaluate(model: nn.Module, loader: DataLoader) -> float:
    model.eval()
    losses = [nn.functional.cross_entropy(model(images), labels).item() for images, labels in loader]
    model.train()
    return sum(losses) / len(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--name", default="ddp")
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--lr", type=float, default=2e-4)
    parser.add_argument("--compressed-rank", type=int, help="the rank whose shard is stored compressed")
    parser.add_argument("--verbose", action="store_true", help="print every step's loss")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(0)
    model = DistributedDataParallel(make_model())
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)
    loader = DataLoader(Shard(100 * BATCH, 1 + rank, rank == args.compressed_rank), BATCH, shuffle=True)
    validation = DataLoader(Shard(4 * BATCH, 1000 + rank), BATCH)

    with tw.Publisher(args.name, total_epochs=args.epochs, config=args) as pub:
        tw.watch(pub, model, optimizer)
        for epoch in range(args.epochs):
            for batch, (images, labels) in enumerate(pub.batches(loader)):
                loss = nn.functional.cross_entropy(model(images), labels)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                pub.log(loss=loss)
                if args.verbose:
                    step = epoch * len(loader) + batch
                    print(f"rank {rank} step {step} loss {loss.item()!r}\n", end="", flush=True)
            pub.log(val_loss=evaluate(model.module, validation))


if __name__ == "__main__":
    main()
    # After the model is freed: the other order can deadlock in PyTorch's gloo backend.
    dist.destroy_process_group()
