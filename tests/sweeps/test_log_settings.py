"""What other tools' logs say beside their curves: launches, secrets and placeholders."""

import json
import math

import pytest
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

import torsh_widget as tw

from ..logs.reading import logged
from ..logs.test_folders import fill
from ..logs.test_following import follower
from ..logs.test_tensorboard_runs import writer


def launch(folder, losses, **arguments):
    """As a Trainer's TensorBoardCallback writes."""
    with writer(folder) as events:
        events.add_text("args", json.dumps({"hub_token": "FAKE-1", **arguments}))
        events.add_text("model_config", json.dumps({"hidden_size": 16}))
        for step, loss in losses.items():
            events.add_scalar("train/loss", loss, step)
            events.add_scalar("eval/loss", loss, step)


@pytest.mark.parametrize("sign", ["checkpoint-2/trainer_state.json", "training_args.bin"])
def test_a_resumed_trainer_is_one_run_with_the_settings_that_made_its_results(tmp_path, sign):
    resumed, plain = (fill(tmp_path / "hf" / name, {sign: "{}"}) for name in ("resumed", "plain"))
    launch(resumed / "runs/Mar31_23-00-00_vm", {2: 4, 4: 0.5, 6: 0.25}, epochs=2)
    launch(resumed / "runs/Apr01_01-00-00_vm", {4: 2, 6: 1, 8: 1.5}, epochs=3)
    launch(resumed / "runs/Apr02_01-00-00_vm", {}, epochs=9)
    launch(plain / "runs/Mar31_23-00-00_vm", {2: 4, 4: 3}, epochs=2)
    table = tw.compare(tmp_path / "hf")
    columns = ["name", "config.epochs", "config.model.hidden_size", "best.eval/loss", "last.train/loss"]
    assert table[columns].to_numpy().tolist() == [["plain", 2, 16, 3, 3], ["resumed", 3, 16, 1, 1.5]]
    assert not [name for name in table if "_vm" in name or "token" in name]
    assert "Apr01_01-00-00_vm/eval/loss" in tw.load(resumed).metrics


def test_the_same_folders_with_no_sign_of_a_trainer_are_several_runs(tmp_path):
    for name in ("Mar31_23-00-00_vm", "Apr01_01-00-00_vm"):
        launch(tmp_path / "project/runs" / name, {2: 4})
    assert len(tw.compare(tmp_path / "project")) == 2


SETTINGS = {
    "lr": 0.5,
    "token": "FAKE-1",
    "wandb_api_key": "FAKE-2",
    "hub/token": "FAKE-3",
    "db": "x://me:FAKE-4@h",
}


@pytest.mark.parametrize("kind", ["curves", "only results", "ray"])
def test_secrets_are_cut_before_rows_and_prefixes(tmp_path, kind):
    top = tmp_path / "logs"
    for folder in (top / "a", top / "b"):
        if kind == "ray":
            header = "loss,training_iteration,trial_id,time_this_iter_s," + ",".join(
                f"config/{n}" for n in SETTINGS
            )
            rows = [f"1,{step},t,1," + ",".join(map(str, SETTINGS.values())) for step in (1, 2)]
            fill(folder, {"progress.csv": "\n".join([header, *rows, ""])})
            continue
        with writer(folder) as events:
            if kind == "curves":
                events.add_scalar("loss", 1, 1)
            events.add_hparams(SETTINGS, {"accuracy": 0.5})
    table = tw.compare(top)
    assert (
        table.filter(like="config.").to_dict("records") == [{"config.db": "x://me:…@h", "config.lr": 0.5}] * 2
    )
    if kind == "curves":
        assert set(tw.load(top).config) == {"a/db", "a/lr", "b/db", "b/lr"}


@pytest.mark.parametrize("run_name", [".", None])
@pytest.mark.parametrize("placeholder", [0, -1, math.inf, 100])
def test_a_placeholder_of_add_hparams_is_no_result(tmp_path, run_name, placeholder):
    with SummaryWriter(tmp_path / "tb") as events:
        events.add_hparams({"lr": 1}, {"val_loss": placeholder, "never": 0, "size": 7}, run_name=run_name)
        for step in (1, 2):
            events.add_scalar("val_loss", 1 / step, step)
    table = tw.compare(tmp_path / "tb")
    assert table.filter(regex="^(summary|best|config)").to_dict("records") == [
        {"config.lr": 1, "best.val_loss": 0.5, "summary.size": 7}
    ]


def test_a_job_that_died_after_its_placeholders_has_no_result(tmp_path):
    with writer(tmp_path / "tb") as events:
        events.add_hparams({"lr": 1}, {"val_loss": 0}, run_name=".")
    table = tw.compare(tmp_path / "tb")
    assert table.filter(regex="^(summary|config)").to_dict("records") == [{"config.lr": 1}]


def test_final_results_stay_and_have_no_false_digits(tmp_path):
    results = {"accuracy": 0.6, "errors": 0, "tokens": 2**30}
    with writer(tmp_path) as events:
        events.add_scalar("accuracy", 0.5, 1)
        events.add_hparams({"lr": 1}, results)
    assert tw.load(tmp_path).summary == results


@pytest.mark.parametrize("looks_between", [False, True])
def test_lightnings_placeholders_are_no_values_of_curves(tmp_path, looks_between):
    run, look = follower(tmp_path)
    placeholders = {"hp_metric": -1, "val_loss": 0}
    with writer(tmp_path) as events:
        for tag, value in {"epoch": 0, **placeholders}.items():
            events.add_scalar(tag, value)
        if looks_between:
            events.flush()
            look()
        for summary in hparams({"lr": 1}, placeholders):
            events.file_writer.add_summary(summary)
        events.add_scalar("val_loss", 2, 5)
    look()
    for each in (run, tw.load(tmp_path)):
        assert logged(each) == {"epoch": {0: 0}, "val_loss": {5: 2}}
