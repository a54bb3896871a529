"""A folder of TensorBoard's events that holds several runs says so."""

import pytest

import torsh_widget as tw
from torsh_widget import metric_names as names
from torsh_widget.run.summary import summarise

from .test_tensorboard_runs import train


def test_it_says_which_run_is_shown_and_how_to_compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for version in range(2):
        tags = ("train_loss_step", "train_loss_epoch", "val_loss")
        train(tmp_path / "tb" / "logs" / f"version_{version}", range(3), version + 1, tags)
    run = tw.load(tmp_path / "tb")
    assert (
        "This folder holds 2 runs: version_0, version_1. Overview shows only the loss of version_0. "
        "To compare runs: tw.Monitor('tb/logs/version_0', 'tb/logs/version_1')."
    ) in " ".join(summarise(run._state).text().split())
    roles = [run._state.history.role(role) for role in (names.LOSS, names.VALIDATION_LOSS)]
    assert roles == ["version_0/train_loss_step", "version_0/val_loss"]
    assert not tw.load("tb/logs/version_1")._state.report.remark


def test_training_and_validation_folders_are_one_run(tmp_path):
    for split in ("train", "validation"):
        train(tmp_path / split, range(3), 1)
    assert not tw.load(tmp_path)._state.report.remark


@pytest.mark.parametrize(
    ("metrics", "expected"),
    [
        ("a/loss a/val_loss b/loss b/val_loss", "a/val_loss"),
        ("a/train/epoch_loss a/validation/epoch_loss b/train/epoch_loss", "a/validation/epoch_loss"),
        ("version_0/loss version_1/loss version_1/val_loss", None),
    ],
)
def test_the_validation_loss_is_of_the_run_that_gives_the_loss(metrics, expected):
    assert names.find_role(names.VALIDATION_LOSS, metrics.split()) == expected
