"""Runs a page's Python examples in order, for a reader who has a model and some runs."""

import re
import sys
import warnings
from pathlib import Path

import zmq

import torsh_widget as tw

from .pages import blocks


def a_job():
    import torch

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    net, inputs = torch.nn.Linear(4, 1), torch.randn(8, 4)
    optimizer = torch.optim.SGD(net.parameters(), 0.1)

    def train_step(x, y):
        optimizer.zero_grad()
        loss = (names["model"](x) - y).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    names = {
        "model": net,
        "optimizer": optimizer,
        "loader": [(inputs, inputs[:, :1])] * 3,
        "train_step": train_step,
        "evaluate": lambda: 0.5,
        "DistributedDataParallel": torch.nn.parallel.DistributedDataParallel,
    }
    return names


def on_our_own_ports(example, sockets):
    """An example must not call whatever listens on the ports that it names."""

    def address(_):
        sockets.append(zmq.Context.instance().socket(zmq.PUB))
        return f"tcp://127.0.0.1:{sockets[-1].bind_to_random_port('tcp://127.0.0.1')}"

    return re.sub(r"tcp://[\w.]+:\d+", address, example)


if __name__ == "__main__":
    page, sockets = Path(sys.argv[1]), []
    examples = blocks(page, "python")
    names = a_job() if any("train_step" in example for example in examples) else {}
    names.update(tw=tw, send_to_chat=print, __name__="__main__")
    warnings.simplefilter("error", tw.TorshWidgetWarning)
    for example in examples:
        exec(compile(on_our_own_ports(example, sockets), page.name, "exec"), names)
