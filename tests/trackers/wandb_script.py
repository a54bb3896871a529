"""One script for the real wandb and for the stand-in. Run as a program, it uses the real one, tapped."""

import argparse
import datetime
import enum
import json
import struct
from pathlib import Path

import numpy as np
import torch

PICTURE = np.arange(5 * 7 * 3, dtype=np.uint8).reshape(5, 7, 3)


def odd_values():
    """wandb makes them plain, and a script may rely on that."""
    return {
        "path": Path("out"),
        "count": np.int64(3),
        "pair": (1, {2}),
        "choice": enum.Enum("Choice", "first").first,
        "day": datetime.date(2020, 1, 2),
        "array": np.arange(3),
        "tensor": torch.tensor(0.5, requires_grad=True),
        "tensors": [torch.tensor([1.0, 2.0])],
    }


def read_back(wandb):
    """It has to be fit for JSON."""
    settings = odd_values() | {"device": torch.device("cpu"), "layer": torch.nn.ReLU}
    with wandb.init(project="p", name="odd", config=settings) as run:
        run.summary.update(odd_values())
        run.log({"list": [1, 2], "nested": {"text": "a"}})
        artifact = wandb.Artifact("model", type="model", metadata={"epoch": 1})
        with artifact.new_file("weights/model.pt", mode="wb") as file:
            torch.save(dict(run.config), file)
        return {
            "config": dict(run.config),
            "summary": {name: run.summary[name] for name in [*odd_values(), "list"]},
            "text": run.summary["nested"]["text"],
            "has times": run.summary["_timestamp"] > run.summary["_runtime"] >= 0,
            "artifact": [artifact.name, artifact.type, artifact.metadata],
        }


def train(wandb):
    """Gives what the script read back."""
    settings = argparse.Namespace(lr=0.1, model={"depth": 2})
    with wandb.init(project="p", name="n", config=settings, tags=["a", "b"], group="g", notes="why") as run:
        wandb.config.width = 8
        wandb.config["seed"] = 1
        wandb.config.update({"lr": 0.2}, allow_val_change=True)
        wandb.config.setdefaults({"lr": 0.5, "decay": 0.0})
        wandb.define_metric("acc", summary="max")
        wandb.define_metric("score*", summary="min,mean,last,first")
        wandb.define_metric("hidden", summary="none")
        wandb.define_metric("val/*", step_metric="tokens")
        steps = []
        for data, keywords in [
            ({"loss": 1.0, "acc": 0.5, "score_a": 4, "hidden": 1}, {}),
            ({"loss": torch.tensor(0.75, requires_grad=True)}, {"commit": False}),
            ({"nested": {"x": 1, "y": {"z": np.float32(2)}}, "tokens": 100}, {}),
            ({"loss": 0.5}, {"step": 5}),
            ({"acc": 0.875, "score_a": 1}, {"step": 5}),
            ({"val/loss": 0.625}, {}),
            ({"loss": 0.25, "score_a": 2.5}, {"step": 9, "commit": True}),
            ({"acc": 0.75, "_step": 50, "step": 3, "global_step": 7, "_runtime": 4, "epoch": 2}, {}),
            ({}, {}),
            ({"is_best": True, "nothing": None}, {}),
            ({"twice": 1.0}, {"commit": False}),
            ({"twice": 2.0}, {}),
            ({"late": 1.0}, {"step": 2, "commit": True}),
        ]:
            wandb.log(data, **keywords)
            steps.append(run.step)
        table = wandb.Table(columns=["label", "guess"], data=[[7, "one"]])
        table.add_data(3, "three")
        wandb.log(
            {
                "picture": wandb.Image(PICTURE, caption="ramp"),
                "spread": wandb.Histogram(np.linspace(0, 1, 101), num_bins=4),
                "table": table,
                "page": wandb.Html("<b>bold</b>", inject=False),
                "text": "plain",
            }
        )
        model = torch.nn.Linear(2, 1)
        wandb.watch(model, log_freq=2)
        for _ in range(4):
            model(torch.tensor([1.0, 3.0])).backward()
            wandb.log({"loss": 0.125})
        wandb.summary["test_acc"] = 0.95
        read = {name: run.summary[name] for name in ("loss", "test_acc", "tokens", "text", "_step")}
        read |= {name: dict(run.summary[name]) for name in ("acc", "score_a")}
        read |= {"has hidden": "hidden" in dict(run.summary), "x": run.summary["nested"]["x"]}
        seen = {"steps": steps, "summary": read, "config": dict(wandb.config), "is_current": wandb.run is run}
        seen["run"] = [run.name, run.project, run.group, run.notes, list(run.tags), run.resumed, len(run.id)]
        seen["dir"] = run.dir
        wandb.log({"loss": 0.0625}, commit=False)
    return seen | {"after": wandb.run}


def stored_history(path):
    """The rows of a `.wandb` file, which is a LevelDB log of protobuf records."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, record, rows = path.read_bytes(), 7, b"", {}
    while at + 7 <= len(data):
        if (left := -at % 32768) < 7:
            at += left
        _, size, kind = struct.unpack_from("<IHB", data, at)
        record, at = record + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            history, record = Record.FromString(record).history, b""
            for item in history.item:
                name = item.key or "/".join(item.nested_key)
                rows.setdefault(name, {})[history.step.num] = json.loads(item.value_json)
    return rows


if __name__ == "__main__":
    import wandb

    import torsh_widget as tw
    from torsh_widget.integrations.taps import tap_wandb

    Path("read.json").write_text(json.dumps(read_back(wandb)))
    with tw.Publisher("tapped") as pub:
        tap_wandb(wandb, lambda: pub)
        seen = train(wandb)
    (stored,) = Path(seen["dir"]).parent.glob("*.wandb")
    Path("real.json").write_text(json.dumps({"seen": seen, "history": stored_history(stored)}))
