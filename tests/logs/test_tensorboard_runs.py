"""Event files as PyTorch's SummaryWriter writes them."""

import itertools
import warnings

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

import torsh_widget as tw

from .reading import logged, values_in
from .test_events import scalar, write
from .test_following import follower

SUFFIXES = (f".{number:04}" for number in itertools.count())


def writer(folder, **options):
    return SummaryWriter(folder, filename_suffix=next(SUFFIXES), **options)


def train(folder, steps, value, tags=("loss",), **options):
    with writer(folder, **options) as events:
        for step, tag in itertools.product(steps, tags):
            events.add_scalar(tag, value, step)


def curve(*parts):
    return {step: value for steps, value in parts for step in steps}


@pytest.mark.parametrize("restarted", ["a", "z", "test_run", "loss_mse", "sweep/a"])
@pytest.mark.parametrize("tags", [("loss", "lr"), ("reward",), ("reward", "entropy")])
def test_a_restart_leaves_the_neighbours_alone(tmp_path, restarted, tags):
    run, look = follower(tmp_path)
    train(tmp_path / "m", range(10), 5, tags)
    train(tmp_path / restarted, range(10), 1, tags)
    look()
    train(tmp_path / restarted, range(3, 6), 2, tags)
    look()
    train(tmp_path / "n", range(2), 7, tags)
    look()
    curves = {
        "m": curve((range(10), 5)),
        restarted: curve((range(3), 1), (range(3, 6), 2)),
        "n": {0: 7, 1: 7},
    }
    expected = {f"{folder}/{tag}": points for folder, points in curves.items() for tag in tags}
    assert values_in(tmp_path) == logged(run) == expected
    assert (run.status, run.findings, len(run.history())) == ("running", [], 10)
    assert len(run.attempts) == 2
    assert logged(tw.load(tmp_path, attempt=0))[f"{restarted}/{tags[0]}"] == curve((range(10), 1))


def test_a_resume_at_the_last_step_replaces_it(tmp_path):
    train(tmp_path, [50, 100], 9)
    train(tmp_path, [100, 150], 1)
    assert values_in(tmp_path) == {"loss": {50: 9, 100: 1, 150: 1}}


def test_a_sweep_of_many_runs(tmp_path):
    for trial in range(30):
        events = [
            scalar(0, 1, "lr"),
            *(scalar(step, trial, at=at) for at, step in enumerate([0, 1, 2, 1], 1)),
        ]
        write(tmp_path / str(trial) / "events.out.tfevents.1", *events)
    run = tw.load(tmp_path)
    assert [logged(run)[f"{trial}/loss"] for trial in (0, 29)] == [{0: 0, 1: 0}, {0: 29, 1: 29}]
    assert (run.status, run.findings) == ("finished", [])


def test_the_folders_of_a_split_restart_together_and_apart_from_other_runs(tmp_path):
    for name, steps, value in (("a", range(4), 9), ("b", range(4), 5), ("a", [1], 2)):
        with writer(tmp_path / name / "train") as one, writer(tmp_path / name / "validation") as other:
            for step, events in itertools.product(steps, (one, other)):
                events.add_scalar("epoch_loss", value, step)
    assert values_in(tmp_path) == {
        f"{name}/{split}/epoch_loss": points
        for name, points in (("a", {0: 9, 1: 2}), ("b", curve((range(4), 5))))
        for split in ("train", "validation")
    }


def test_a_restart_that_is_flushed_after_its_validation(tmp_path):
    run, look = follower(tmp_path)
    write(tmp_path / "train/events.out.tfevents.1", *(scalar(step, 9) for step in range(4)))
    write(tmp_path / "validation/events.out.tfevents.2", scalar(2, 3, at=11))
    look()
    write(tmp_path / "train/events.out.tfevents.2", scalar(2, 2, at=10))
    look()
    assert logged(run) == values_in(tmp_path) == {"train/loss": {0: 9, 1: 9, 2: 2}, "validation/loss": {2: 3}}


@pytest.mark.parametrize(
    ("steps", "tags"), [([150], ["loss"]), ([200], ["loss", "acc"]), ([], []), ([120], ["acc"])]
)
@pytest.mark.parametrize("purge_step", [0, 100, 101])
def test_a_purge_means_what_it_does_to_tensorboard(tmp_path, steps, tags, purge_step):
    run, look = follower(tmp_path)
    train(tmp_path / "other", [50, 150], 4)
    train(tmp_path / "job", [50, 100, 150], 3, ["loss", "acc"], purge_step=0)
    # TensorBoard reads files in the order of their names, which within one second is not that of writing.
    next((tmp_path / "job").iterdir()).rename(tmp_path / "job/events.out.tfevents.0")
    look()
    train(tmp_path / "job", steps, 1, tags, purge_step=purge_step)
    look()
    theirs = EventAccumulator(str(tmp_path / "job")).Reload()
    expected = {f"job/{tag}": {e.step: e.value for e in theirs.Scalars(tag)} for tag in ("loss", "acc")}
    assert values_in(tmp_path) == logged(run) == expected | {"other/loss": {50: 4, 150: 4}}


def test_hparams_are_settings_even_when_they_come_last(tmp_path):
    run, look = follower(tmp_path)
    settings = {"lr": 0.1, "layers": 3, "optimizer": "adam", "amp": True}
    with writer(tmp_path) as events:
        events.add_scalar("Loss/train", 2, 5)
        events.flush()
        look()
        events.add_hparams(settings, {"hparam/loss": 0.25, "accuracy": 0.5})
    look()
    for each in (run, tw.load(tmp_path)):
        assert (logged(each), each.config) == ({"Loss/train": {5: 2}}, settings)
        assert "hparam/loss = 0.25, accuracy = 0.5" in repr(each)


def test_each_run_keeps_its_settings_and_the_curves_that_it_declared(tmp_path):
    for name, rate in (("a", 0.5), ("b", 0.25)):
        with writer(tmp_path / name) as events:
            events.add_scalar("loss", 1, 0)
            events.add_hparams({"lr": rate}, {"best": 1})
    with writer(tmp_path / "c") as events:  # as Stable Baselines3 does
        for summary in hparams({"lr": 2}, {"reward": 0}):
            events.file_writer.add_summary(summary)
        events.add_scalar("reward", 1, 1)
        events.add_scalar("reward", 2, 2)
    run = tw.load(tmp_path)
    assert run.config == {"a/lr": 0.5, "b/lr": 0.25, "c/lr": 2}
    assert logged(run) == {"a/loss": {0: 1}, "b/loss": {0: 1}, "c/reward": {1: 1, 2: 2}}


@pytest.mark.parametrize(
    ("tag", "keys"),
    [
        ("loss", ("train", "val")),
        ("data/losses", ("train", "test")),
        ("Training vs. Validation Loss", ("Training", "Validation")),
    ],
)
def test_add_scalars_gives_both_losses_of_one_run(tmp_path, tag, keys):
    for steps, value in ((range(6), 9), ([2, 3], 1)):
        with writer(tmp_path) as events:
            for step in steps:
                events.add_scalars(tag, dict(zip(keys, (value, value + 1), strict=True)), step)
                events.add_scalar("lr", value, step)
    run = tw.load(tmp_path)
    assert (run.progress.training_loss, run.progress.validation_loss) == (1, 2)
    assert [list(points) for points in logged(run).values()] == [[0, 1, 2, 3]] * 3
    assert f"{tag.replace('/', '_')}_{keys[1]}/{tag}" in run.metrics


@pytest.mark.parametrize("counts_within_epochs", [False, True])
def test_a_loss_by_step_shows_the_restart_beside_one_by_epoch(tmp_path, counts_within_epochs):
    for epochs in (range(5), range(3, 6)):
        with writer(tmp_path) as events:
            for epoch in epochs:
                for batch in range(10):
                    events.add_scalar("batch_loss", 1, batch + (0 if counts_within_epochs else 10 * epoch))
                events.add_scalar("loss", 1, epoch)
    with warnings.catch_warnings(record=True):
        warnings.simplefilter("always")
        run = tw.load(tmp_path)
    assert run._state.history.restart_steps() == [3 if counts_within_epochs else 30]
    assert list(logged(run)["loss"]) == list(range(6))
    assert counts_within_epochs or list(logged(run)["batch_loss"]) == list(range(60))


def test_the_test_loss_stands_in_for_a_validation_loss(tmp_path):
    train(tmp_path, [0], 2, ["Loss/train"])
    train(tmp_path, [0], 3, ["Loss/test"])
    progress = tw.load(tmp_path).progress
    assert (progress.training_loss, progress.validation_loss) == (2, 3)
