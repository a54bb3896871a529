import argparse
import copy
import dataclasses
import json
import os
import pickle
import random
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.cli import main
from torsh_widget.integrations import wandb


def names():
    return sorted(tw.runs().name)


def curve(name, metric="loss"):
    return tw.load(name).series(metric).to_dict()


def train(losses, **options):
    with wandb.init(project="p", **options) as run:
        for loss in losses:
            run.log({"loss": loss})
    return run


def test_each_init_is_a_new_run_and_ends_the_one_before():
    state = random.getstate()
    first = wandb.init(project="p", name="n", config={"a": 1})
    wandb.log({"loss": 1.0})
    second = wandb.init(project="p", name="n", id=first.id)
    wandb.log({"loss": 2.0})
    wandb.finish()
    assert (curve("p/n"), curve("p/n-2")) == ({0: 1.0}, {0: 2.0})
    assert (tw.load("p/n").status, tw.load("p/n-2").config) == ("finished", {})
    assert (second.name, second.resumed, random.getstate()) == ("n", False, state)


def test_reinit_can_keep_the_previous_run():
    first = wandb.init(name="a")
    assert wandb.init(name="b", reinit="return_previous") is first
    with wandb.init(name="c", reinit="create_new") as second:
        second.log({"loss": 2.0})
        wandb.log({"loss": 1.0})
    assert wandb.run is first
    wandb.finish()
    assert {name: curve(name) for name in names()} == {
        "uncategorized/a": {0: 1.0},
        "uncategorized/c": {0: 2.0},
    }


def test_a_resumed_run_goes_on_with_its_step_settings_and_summary():
    with wandb.init(project="p", name="n", id="x", resume="allow", config={"lr": 0.1, "bs": 8}) as run:
        wandb.define_metric("acc", summary="max")
        assert not run.resumed
        run.log({"loss": 1.0, "acc": 0.9, "epoch": 3}, step=4)
        run.summary["best"] = 7
    assert main(["rename", "p/n", "kept"]) in (0, None)
    with wandb.init(project="p", id="x", resume="must", config={"lr": 0.2}) as run:
        assert (run.resumed, run.step, dict(run.config)) == (True, 5, {"lr": 0.2, "bs": 8})
        assert (run.summary["best"], run.summary["acc"], [*range(run.summary["epoch"])]) == (
            7,
            {"max": 0.9},
            [0, 1, 2],
        )
        wandb.define_metric("acc", summary="max")
        run.log({"loss": 0.5, "acc": 0.8})
    assert (names(), curve("kept")) == (["kept"], {4: 1.0, 5: 0.5})
    assert tw.load("kept").summary == {"best": 7, "acc/max": 0.9}


def test_a_deleted_run_leaves_nothing_to_resume(runs_dir):
    train([1.0], id="x")
    main(["delete", "p/x", "--yes"])
    assert os.listdir(runs_dir) == []
    with pytest.warns(tw.TorshWidgetWarning, match="no run .* with the id 'x'"):
        assert not train([2.0], id="x", resume="must").resumed


def test_a_resume_from_a_checkpoint_replaces_the_steps_after_it():
    train([1.0, 2.0, 9.0, 9.0], id="x")
    with wandb.init(project="p", id="x", resume="allow"):
        wandb.log({"loss": 3.0}, step=2)
        wandb.log({"acc": 0.5})
    assert curve("p/x", "acc") == {2: 0.5}
    train([4.0], id="x", resume="allow")
    assert curve("p/x") == {0: 1.0, 1: 2.0, 2: 3.0, 3: 4.0}
    train([5.0], resume_from="x?_step=0")
    assert curve("p/x") == {0: 1.0, 1: 5.0}


def test_auto_resumes_only_a_run_that_did_not_finish():
    crashed = wandb.init(project="p", name="n", resume="auto")
    wandb.log({"loss": 1.0})
    wandb.finish(exit_code=3)
    assert tw.load("p/n").status == "failed"
    assert train([2.0], name="n", resume=True).id == crashed.id
    assert not train([3.0], name="n", resume="auto").resumed
    assert (curve("p/n"), curve("p/n-2")) == ({0: 1.0, 1: 2.0}, {0: 3.0})


def test_an_exception_fails_the_run_and_reaches_the_script():
    def finish_in_finally():
        wandb.init(project="p", name="finally")
        try:
            raise KeyError("lost")
        finally:
            wandb.finish()

    with pytest.raises(KeyError), wandb.init(project="p", name="with"):
        raise KeyError("lost")
    with pytest.raises(KeyError):
        finish_in_finally()
    assert [tw.load(name).status for name in names()] == ["failed", "failed"]


def test_the_variables_stand_in_for_arguments(monkeypatch, tmp_path):
    given = {"PROJECT": "p", "NAME": "n", "RUN_ID": "x", "TAGS": "a,b", "NOTES": "why", "RUN_GROUP": "g"}
    for name, value in (given | {"DIR": str(tmp_path / "out"), "RESUME": "allow"}).items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    with wandb.init(settings=wandb.Settings(run_job_type="eval", start_method="thread")) as run:
        run.tags = (*run.tags[1:], "c")
        Path(run.dir, "model.pt").write_bytes(b"")
    stored = tw.load("p/n")
    assert (list(stored.tags), stored.note, run.path) == (["b", "c"], "why", "p/x")
    assert stored.config == {"wandb_group": "g", "wandb_job_type": "eval"}
    assert Path(run.dir).is_relative_to(tmp_path / "out")


@pytest.mark.parametrize(("variable", "value"), [("WANDB_MODE", "disabled"), ("TORSH_WIDGET_DISABLED", "1")])
def test_a_disabled_run_serves_the_script_and_stores_nothing(monkeypatch, runs_dir, variable, value):
    monkeypatch.setenv(variable, value)
    with wandb.init(config={"lr": 0.1}, notes="why", id="x", resume="allow") as run:
        wandb.log({"loss": 1.0, "picture": wandb.Image(np.zeros((4, 4)))})
        assert (wandb.config.lr, run.summary["loss"]) == (0.1, 1.0)
    assert not runs_dir.exists()


def test_the_script_reads_plain_settings_back_and_the_run_has_no_secret():
    @dataclasses.dataclass
    class Given:
        betas: tuple = (0.9, 0.99)
        data: Path = Path("data")
        hub_token: str = "not-for-the-run"
        act: object = Path

    with wandb.init(project="p", name="n", config=Given()):
        wandb.config.update({"sizes": [1], "db": argparse.Namespace(port=1, password="hidden")})
        wandb.config.sizes.append(2)
        for config in (wandb.config, copy.deepcopy(wandb.config), pickle.loads(pickle.dumps(wandb.config))):
            assert json.loads(json.dumps({**config})) == {**config}
            assert (config.betas, config.data, config.hub_token) == ([0.9, 0.99], "data", "not-for-the-run")
        assert (
            getattr(wandb.config, "absent", "default") == wandb.config.get("absent", "default") == "default"
        )
    stored = tw.load("p/n").config
    assert ("hub_token" in stored, stored["sizes"], stored["db"]) == (False, [1, 2], {"port": 1})


def test_settings_come_from_wandbs_files_and_a_sweep_has_the_last_word(monkeypatch):
    Path("config-defaults.yaml").write_text("epochs:\n  desc: how long\n  value: 3\nbs:\n  value: 4\n")
    Path("sweep.yaml").write_text("wandb_version: 1\nlr:\n  value: 0.5\n")
    monkeypatch.setenv("WANDB_SWEEP_PARAM_PATH", "sweep.yaml")
    with wandb.init(config={"lr": 0.1, "bs": 8}) as run:
        run.config.update({"lr": 0.2})
        assert dict(run.config) == {"epochs": 3, "bs": 8, "lr": 0.5}


def test_a_late_value_counts_in_the_summary_as_it_does_in_the_curve():
    with wandb.init(project="p", name="n"):
        wandb.define_metric("acc", summary="max")
        wandb.log({"acc": 0.5}, step=10)
        wandb.log({"acc": 0.75}, step=5)
    assert tw.load("p/n").summary == {"acc/max": 0.75}


def test_define_metric_gives_the_best_end():
    with wandb.init(project="p", name="n"):
        wandb.define_metric("odd[0]/*", step_metric=wandb.define_metric("tokens"), summary="min")
        for tokens, value in enumerate([3.0, 1.0, 2.0]):
            wandb.log({"tokens": tokens, "odd[0]": {"figure": value}})
    assert tw.compare("p/n")["best.odd[0]/figure"].tolist() == [1.0]


def test_what_is_not_served_warns_once_and_does_no_harm():
    with warnings.catch_warnings(record=True) as caught, wandb.init(project="p", name="n") as run:
        warnings.simplefilter("always")
        for _ in range(2):
            assert wandb.login(key="unused")
            artifact = wandb.Artifact("model", type="model")
            artifact.metadata["epoch"] = 1
            with artifact.new_file("notes.txt") as file:
                file.write("text")
            run.log_artifact(artifact, aliases=["best"]).wait()
            assert list(wandb.Api().runs("p")) == []
            wandb.agent(wandb.sweep({}), function=pytest.fail)
            wandb.log({"loss": 1.0, "curve": wandb.plot.line(None), "sounds": [wandb.Audio([0.0])]})
    told = [str(one.message).split()[1] for one in caught]
    calls = ["login", "Artifact", "log_artifact", "Api", "sweep", "agent", "plot.line", "Audio"]
    assert told == [f"wandb.{call}()" for call in calls]
    assert {one.filename for one in caught} == {__file__}
    assert curve("p/n") == {0: 1.0, 1: 1.0}


@pytest.mark.parametrize(
    "use", [open, Path, float, int, range, np.asarray, lambda path: os.path.join(path, "a")]
)
def test_a_value_that_is_not_served_is_not_invented(use):
    with pytest.warns(tw.TorshWidgetWarning):
        downloaded = wandb.use_artifact("data:latest").download()
    with pytest.raises(tw.TorshWidgetError, match=r"needs a value from wandb\.use_artifact"):
        use(downloaded)


def test_mistakes_warn_and_lose_nothing_else():
    with pytest.warns(tw.TorshWidgetWarning, match="has no run"):
        wandb.log({"loss": 9.0})
    with wandb.init(project="p", name="n") as run:
        with pytest.warns(tw.TorshWidgetWarning, match="takes a dict"):
            wandb.log(0.5)
        with pytest.warns(tw.TorshWidgetWarning, match="'odd' was not logged"):
            wandb.log({"loss": 1.0, "odd": object()})
        copied = pickle.loads(pickle.dumps(run))
        with pytest.warns(tw.TorshWidgetWarning, match="is a copy"):
            copied.log({"loss": 9.0})
        copied.finish()
        assert (copied.id, wandb.run) == (run.id, run)
    with pytest.warns(tw.TorshWidgetWarning, match="is finished"):
        run.log({"loss": 9.0})
    assert curve("p/n") == {0: 1.0}


def test_a_table_is_recorded_as_it_is_at_each_call():
    with wandb.init(project="p", name="n"):
        table = wandb.Table(columns=["a"])
        for value in range(2):
            table.add_data(value)
            wandb.log({"table": table})
        table.add_column("b", ["x", "y"])
        wandb.log({"table": wandb.Table(dataframe=table.get_dataframe())})
    tables = [one.to_dict("list") for one in tw.load("p/n").media("table").value]
    assert tables == [{"a": [0]}, {"a": [0, 1]}, {"a": [0, 1], "b": ["x", "y"]}]


@pytest.mark.slow
def test_watch_changes_no_weight_and_leaves_the_model_fit_to_save():
    import torch

    def weights(is_watched):
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 2)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        if is_watched:
            wandb.watch(model, log="all", log_freq=1)
        for _ in range(3):
            model(torch.randn(4, 3)).square().sum().backward()
            optimizer.step()
            wandb.log({"loss": 1.0})
        return pickle.loads(pickle.dumps(model)).weight

    with wandb.init(project="p", name="n"):
        assert torch.equal(weights(False), weights(True))
    assert list(tw.load("p/n").media("parameters/bias").step) == [3, 4, 5]


def test_an_assigned_config_or_summary_is_recorded():
    wandb.init(project="p", name="n", config={"a": 1})
    wandb.config = settings = {"lr": 0.1}
    wandb.summary = {"best": 3}
    wandb.config["later"] = 2
    wandb.finish()
    assert wandb.config is settings
    assert (tw.load("p/n").config, tw.load("p/n").summary) == ({"a": 1, "lr": 0.1, "later": 2}, {"best": 3})


def test_a_failing_exit_code_names_its_line():
    wandb.init(project="p", name="n")
    wandb.finish(1)
    run = tw.load("p/n")
    assert run.error == "SystemExit: wandb.finish(exit_code=1)"
    assert "test_a_failing_exit_code_names_its_line" in run.findings[0].where


def test_status_names_the_run_of_a_later_launch(capsys):
    for _ in range(3):
        train([1.0], name="n")
    main(["status", "p/n"])
    assert "'p/n-3'" in capsys.readouterr().err


def test_a_late_call_leaves_a_steps_epoch_alone():
    with wandb.init(project="p", name="n"):
        for epoch in range(3):
            for _ in range(4):
                wandb.log({"loss": 1.0, "epoch": epoch})
            wandb.log({"val_loss": 1.0, "epoch": epoch}, step=epoch)
    assert curve("p/n", "epoch") == {step: step // 4 for step in range(12)}
    assert list(curve("p/n", "val_loss")) == [0, 1, 2]


def test_a_value_by_epoch_is_drawn_at_the_epoch_that_was_logged():
    with wandb.init(project="p", name="n"):
        wandb.define_metric("val/*", step_metric="epoch")
        for epoch in range(3):
            for _ in range(4):
                wandb.log({"loss": 1.0})
            wandb.log({"val/acc": 0.5, "epoch": epoch})
    with closing(tw.Monitor(tw.load("p/n"))) as monitor:
        figure = monitor.figure("val/acc")
    assert {tuple(one.data_source.data["x"]) for one in figure.renderers} == {(0, 1, 2)}


def test_advice_names_wandbs_calls():
    with wandb.init(), pytest.warns(tw.TorshWidgetWarning, match=r"Wrap it in wandb\.Histogram"):
        wandb.log({"by class": [0.1, 0.2]})
