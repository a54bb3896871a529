"""A batch's samples are right or absent."""

import random
from collections import UserDict, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import zeros
from torch.nn.utils.rnn import pack_sequence
from torch.utils.data import DataLoader

import torsh_widget as tw
from torsh_widget.worker.values.loader_samples import LoaderSamples
from torsh_widget.worker.values.plain_batches import array_types, plain_samples_in
from torsh_widget.worker.values.samples import samples_in, samples_in_call

LABELS = zeros(8, dtype=torch.long)
IMAGES = [zeros(3, 20 + index, 20) for index in range(8)]
RAGGED = [zeros(50 - index, 4) for index in range(8)]
TARGETS = [{"boxes": zeros(index + 1, 4)} for index in range(8)]
POSITIONS = torch.cat([torch.arange(5 + index) for index in range(8)])[None]
FLATTENED = {"input_ids": POSITIONS + 1, "labels": POSITIONS + 1, "position_ids": POSITIONS}


@dataclass
class Fields:
    x: object
    y: object


class PygBatch:
    num_nodes, num_graphs = 240, 8


class DglGraph:
    num_nodes = batch_num_nodes = None

    def __init__(self, batch_size):
        self.batch_size = batch_size


EIGHT = {
    "array": np.zeros((8, 3)),
    "pair": [zeros(8, 3), LABELS],
    "pair of one shape": [zeros(8, 5), zeros(8, 5)],
    "four fields of one shape": [zeros(8, 5, dtype=torch.long)] * 4,
    "views": ([zeros(8, 3, 9, 9)] * 10, LABELS),
    "two views": [[zeros(8, 3, 9, 9)] * 2, LABELS],
    "two loaders": [[zeros(8, 3), LABELS], [zeros(8, 3), LABELS]],
    "images": IMAGES,
    "images of one size": [zeros(3, 20, 20)] * 8,
    "images with channels last": [np.zeros((20, 20, 3))] * 8,
    "images and labels": (IMAGES, LABELS),
    "detection": (tuple(IMAGES), tuple(TARGETS)),
    "stack and boxes": (zeros(8, 3, 9, 9), zeros(37, 6)),
    "stack and targets": (zeros(8, 3, 9, 9), TARGETS),
    "ragged": RAGGED,
    "ragged and labels": (RAGGED, LABELS),
    "ragged and a list of labels": (RAGGED, [0] * 8),
    "equal sequences and labels": ([zeros(50)] * 8, LABELS),
    "packed": pack_sequence(RAGGED),
    "packed and labels": (pack_sequence(RAGGED), LABELS),
    "jagged": torch.nested.nested_tensor(RAGGED, layout=torch.jagged),
    "pyg": PygBatch(),
    "dgl": (DglGraph(8), zeros(240)),
    "strings": ["text"] * 8,
    "strings and labels": [("text",) * 8, LABELS],
    "token lists": {"input_ids": [[1, 2, 3]] * 8},
    "not collated": [(image, 1) for image in IMAGES],
    "dicts": [{"image": image, "height": 20} for image in IMAGES],
    "dataclass": Fields(zeros(8, 3), LABELS),
    "named tuple": namedtuple("Pair", "x y")(zeros(8, 3), LABELS),
    "encoding": UserDict(pixel_values=zeros(90, 4), input_ids=zeros(8, 5)),
    "broadcast mask": {"x": zeros(8, 5), "mask": zeros(1, 5, 5)},
    "padding-free": FLATTENED,
    "padding-free with ends": {"input_ids": POSITIONS.to("meta"), "cu_seq_lens_q": zeros(9, device="meta")},
}
ABSENT = {
    "number": 3,
    "text": "text",
    "empty": [],
    "sequence first": (zeros(50, 8, 4), LABELS),
    "two lengths": (zeros(50, 8), zeros(40, 8)),
    "disagreeing": {"nodes": zeros(240, 4), "edges": zeros(2, 900), "y": LABELS},
    "one whole graph": (DglGraph(1), zeros(240)),
    "equal sequences": [zeros(50)] * 8,
    "four sequences or four fields": [zeros(100, 40)] * 4,
    "one sequence": [zeros(36)],
    "small images": [zeros(3, 6, 6)] * 2,
    "pairs of sequences": [(zeros(7), zeros(7))] * 3,
    "pairs of texts": [("hi", "salut")] * 3,
    "sequence first with one label": (zeros(50, 1, 4), LABELS[:1]),
    "two images or two fields": IMAGES[:2],
    "padding-free on a device": {name: value.to("meta") for name, value in FLATTENED.items()},
}


@pytest.mark.parametrize("name", EIGHT)
def test_a_batch_of_eight(name):
    assert samples_in(EIGHT[name]) == samples_in_call((EIGHT[name],), {}) == 8


@pytest.mark.parametrize("name", ABSENT)
def test_what_cannot_be_known_is_absent(name):
    assert samples_in(ABSENT[name]) is None


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_a_short_last_batch(size):
    assert samples_in((tuple(IMAGES[:size]), tuple(TARGETS[:size]))) == size
    assert samples_in((IMAGES[:size], LABELS[:size])) == size
    assert samples_in([zeros(size, 3, 20, 20), LABELS[:size]]) == size
    assert samples_in({"input_ids": zeros(size, 5), "attention_mask": zeros(size, 5)}) == size


def random_field(choose, rows):
    shape = choose(
        [(), (2,), (rows,), (rows,), (rows, 5), (rows, 5), (rows, 9, 9), (rows, 9, 3), (rows, 3, 9, 9)]
    )
    odd = choose([np.zeros(shape), zeros(shape, dtype=torch.long), EIGHT["jagged"], "text", None, [1, 2]])
    return choose([zeros(shape)] * 6 + [odd])


def random_batch(choose, kind, rows, length):
    fields = [random_field(choose, rows) for _ in range(length)]
    if kind is dict:
        names = choose([("x", "y", "z"), ("input_ids", "labels", "mask"), ("input_ids", "position_ids")])
        return dict(zip(names, fields, strict=False))
    return kind(fields) if kind else fields[0]


def test_the_short_ways_to_count_agree_with_the_long_one():
    choose, plain = random.Random(0).choice, 0
    for _ in range(1_000):
        counter = LoaderSamples(None)
        like = choose([tuple, list, dict, None]), choose([0, 1, 3, 8]), choose([1, 2, 2, 3, 4])
        batches = [random_batch(choose, *like) for _ in range(8)]
        for batch in [*batches, *batches, choose([*EIGHT.values(), *ABSENT.values()])]:
            assert counter.count(batch) == samples_in(batch), batch
            plain += plain_samples_in(batch, array_types()) is not None
    assert plain > 2_000


def test_a_batch_that_is_changed_in_place_is_counted_anew():
    counter, batch = LoaderSamples(None), [zeros(8, 3), zeros(8)]
    assert counter.count(batch) == counter.count(batch) == 8
    batch[0].resize_(5, 3), batch[1].resize_(5)
    assert counter.count(batch) == 5


def test_a_models_arguments():
    assert samples_in_call((), FLATTENED) == samples_in_call((IMAGES, TARGETS), {}) == 8
    assert samples_in_call((zeros(240, 4), zeros(2, 900)), {"batch": zeros(240)}) is None


def test_a_step_with_a_batch_that_cannot_be_counted_has_no_samples():
    with tw.Publisher("run") as pub:
        for batches in ([LABELS, LABELS], [LABELS, "text"], ["text", LABELS]):
            with pub.step():
                list(pub.batches(batches))
    assert tw.load("run").series("samples").to_dict() == {0: 16}


class TakesAnything(torch.nn.Linear):
    def forward(self, batch):
        return self.weight.sum()


def counted(loader, how):
    model = TakesAnything(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with tw.Publisher("run") as pub:
        if how != "wrapped":
            tw.watch(pub, model, optimizer)
        for batch in loader if how == "watched" else pub.batches(loader):
            model(batch).backward()
            optimizer.step()
    run = tw.load("run")
    return run.series("samples").to_dict() if "samples" in run.metrics else {}


ITEMS = {
    "features": lambda index: zeros(100, 40),
    "pair": lambda index: (zeros(7), zeros(7)),
    "tokens": lambda index: torch.arange(20 + index),
    "texts": lambda index: ("hi", "salut"),
    "image": lambda index: zeros(3, 6, 6),
    "four fields": lambda index: (zeros(5),) * 4,
}
ROUTES = pytest.mark.parametrize("how", ["wrapped", "watched", "both"])


@ROUTES
@pytest.mark.parametrize("item", ITEMS)
@pytest.mark.parametrize("sizes", [(4, 4, 1), (3, 3, 2), (8, 8, 3)], ids=str)
@pytest.mark.parametrize("collate", [list, lambda items: items], ids=["list", "lambda"])
def test_batches_that_are_not_collated(how, item, sizes, collate):
    items = [ITEMS[item](index) for index in range(sum(sizes))]
    samples, true = counted(DataLoader(items, sizes[0], collate_fn=collate), how), dict(enumerate(sizes))
    assert samples == true if collate is list and how != "watched" else samples.items() <= true.items()


@pytest.mark.parametrize("item", ["texts", "four fields"])
def test_a_loader_settles_what_pytorch_has_collated(item):
    assert counted(DataLoader([ITEMS[item](0)] * 11, 8), "wrapped") == {0: 8, 1: 3}


@ROUTES
@pytest.mark.parametrize("length", [5, 50])
def test_a_loader_rules_out_the_length_of_sequences(how, length):
    loader = DataLoader(range(17), 8, collate_fn=lambda items: (zeros(length, len(items)),) * 2)
    assert counted(loader, how) == {}
