"""A folder that holds one log opens it."""

import json

import pytest

import torsh_widget as tw
from torsh_widget.cli import main

from ..waiting import wait_until
from .reading import logged, values_in

TABLE = "step,loss\n1,3\n2,2\n"
LOSS = {"loss": {1: 3, 2: 2}}


def state(steps):
    return json.dumps({"log_history": [{"step": step, "loss": 4 - step} for step in range(1, steps + 1)]})


MODEL = {
    "config.json": '{\n"loss_type": "ce", "steps": 5\n}',
    "merges.txt": "st ep\nlo ss\n",
    "model.bin": "\0",
}
FOLDERS = {
    "lightning": {"metrics.csv": TABLE, "hparams.yaml": "step: 1\n", "checkpoints/last.ckpt": "PK"},
    "lightning_logs": {"version_0/metrics.csv": TABLE},
    "checkpoint": {"trainer_state.json": state(2), "vocab.json": '{"step": 1, "loss": 2}', **MODEL},
    "training": {"checkpoint-9/trainer_state.json": state(1), "checkpoint-10/trainer_state.json": state(2)},
    "trained": {
        "checkpoint-1/trainer_state.json": state(1),
        "trainer_state.json": state(2),
        "all_results.json": '{\n"epoch": 1, "train_loss": 2.5\n}',
    },
    "sacred": {
        "metrics.json": '{"loss": {"steps": [1, 2], "values": [3, 2]}}',
        "run.json": '{\n"status": "COMPLETED"\n}',
        "cout.txt": "step 1 loss 3\nstep 2 loss 2\n",
    },
    "by hand": {"history.log": TABLE, "labels.csv": "id,label\n1,0\n2,1\n"},
}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("kind", FOLDERS)
def test_a_folder_with_one_log(tmp_path, kind, capsys):
    folder = fill(tmp_path / "out", FOLDERS[kind])
    assert values_in(folder) == values_in(str(folder)) == LOSS
    main(["status", str(folder)])
    assert "loss 2" in capsys.readouterr().out


@pytest.mark.slow
def test_a_trainers_folder_is_followed_from_checkpoint_to_checkpoint(tmp_path):
    with tw.attach(tmp_path / "out") as run:
        fill(tmp_path / "out", {"checkpoint-1/trainer_state.json": state(1)})
        wait_until(lambda: logged(run) == {"loss": {1: 3}})
        fill(tmp_path / "out", {"checkpoint-2/trainer_state.json": state(2)})
        wait_until(lambda: logged(run) == LOSS)


def test_several_logs_are_listed(tmp_path):
    folder = fill(tmp_path / "out", {"version_0/metrics.csv": TABLE, "version_0/old.log": TABLE})
    message = "holds 2 logs: version_0/metrics.csv, version_0/old.log"
    with pytest.raises(tw.FormatError, match=message):
        tw.load(folder)
    with pytest.raises(tw.FormatError, match=message), tw.attach(folder) as run:
        run.wait(10)


def test_a_name_is_a_run_first_and_a_folder_of_runs_is_no_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fill(tmp_path / "job", {"metrics.csv": TABLE})
    assert values_in("job") == LOSS
    with tw.Publisher("job", dir=tmp_path / "runs") as pub:
        pub.log(loss=7)
    assert tw.load("job", dir=tmp_path / "runs").progress.training_loss == 7
    with pytest.raises(tw.RunNotFoundError):
        tw.load(fill(tmp_path / "runs", {"export.csv": TABLE}))
