"""Media that reach a callback through its framework's own way to log."""

import os
import textwrap

import pytest

from ..frameworks.launching import beside_warm_python, warm_python
from .round_trip import loaded

pytestmark = [pytest.mark.slow, beside_warm_python]


@pytest.fixture
def execute(tmp_path):
    """Runs a script to its end in a process of its own, and returns all that it printed."""

    def execute(source):
        script, output = tmp_path / "script.py", tmp_path / "output"
        script.write_text("import torsh_widget as tw\n" + textwrap.dedent(source))
        assert warm_python().run([script], tmp_path, dict(os.environ), output) == 0, output.read_text()
        return output.read_text()

    return execute


def samples(name):
    return loaded(name).media("sample")[["step", "value"]].values.tolist()


def test_the_trainer_and_accelerate_pass_media_on(execute, tmp_path):
    execute(
        f"""
        import accelerate, torch, transformers
        from torsh_widget import integrations
        from torsh_widget.integrations.accelerate import TorshTracker
        from torsh_widget.integrations.huggingface import TorshCallback

        class Model(torch.nn.Linear):
            def forward(self, x):
                return dict(loss=super().forward(x).sum())

        class Sampler(transformers.TrainerCallback):
            def on_epoch_end(self, *_, **__):
                trainer.log(dict(sample=tw.Text("a")))

        options = transformers.TrainingArguments(
            {str(tmp_path)!r}, num_train_epochs=2, save_strategy="epoch", report_to=[], use_cpu=True
        )
        data, callbacks = [dict(x=torch.ones(1))] * 16, [TorshCallback("trainer"), Sampler()]
        trainer = transformers.Trainer(Model(1, 1), options, train_dataset=data, callbacks=callbacks)
        trainer.train()

        accelerator = accelerate.Accelerator(cpu=True, log_with=TorshTracker("tracker"))
        accelerator.init_trackers("project")
        accelerator.log(dict(loss=0.5, sample=tw.Text("b")), step=7)
        integrations.log(sample=tw.Text("c"))
        accelerator.end_training()
        """
    )
    assert samples("trainer") == [[2, "a"], [4, "a"]]
    assert samples("tracker") == [[7, "b"], [7, "c"]]


def test_keras_passes_media_on_and_its_progress_bar_survives(execute, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    execute(
        """
        import keras, numpy as np
        from torsh_widget.integrations.keras import TorshCallback

        model, item = keras.Sequential([keras.layers.Dense(1)]), tw.Text("a")
        model.compile("sgd", "mse")
        sampler = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: logs.update(sample=item))
        model.fit(np.ones((64, 1)), np.ones(64), epochs=2, callbacks=[sampler, TorshCallback("job")])
        """
    )
    assert samples("job") == [[1, "a"], [3, "a"]]


def test_the_trainers_metrics_lose_their_media_and_the_run_outlasts_later_callbacks(execute, tmp_path):
    errors = execute(
        f"""
        import torch, transformers
        from transformers.utils.notebook import NotebookProgressCallback
        from torsh_widget.integrations.huggingface import TorshCallback

        class Model(torch.nn.Linear):
            def forward(self, x, labels):
                return dict(loss=super().forward(x).sum(), logits=x)

        class Last(transformers.TrainerCallback):
            def on_train_end(self, *_, **__):
                self.columns = table.training_tracker.inner_table[0]
                trainer.log(dict(sample=tw.Text("end"), score=3.0))
                trainer.predict(data)

        options = transformers.TrainingArguments(
            {str(tmp_path)!r}, num_train_epochs=2, eval_strategy="epoch", report_to=[], use_cpu=True
        )
        data = [dict(x=torch.ones(1), labels=torch.ones(1))] * 16
        last, table = Last(), NotebookProgressCallback()
        trainer = transformers.Trainer(
            Model(1, 1), options, train_dataset=data, eval_dataset=data,
            callbacks=[TorshCallback("job"), last, table],
            compute_metrics=lambda _: dict(acc=0.5, gens=[tw.Text("a")], deep=dict(one=tw.Text("b"))),
        )
        trainer.train()
        assert last.columns == ["Epoch", "Training Loss", "Validation Loss", "Acc"], last.columns
        for split, metrics in dict(eval=trainer.evaluate(), test=trainer.predict(data).metrics).items():
            assert metrics[split + "_acc"] == 0.5
            trainer.log_metrics(split, metrics)
            trainer.save_metrics(split, metrics)
        trainer.save_state()
        with tw.Publisher("job") as own:
            own.summary["acc"] = trainer.evaluate()["eval_acc"]
        """
    )
    run = loaded("job")
    assert (run.status, samples("job"), run.series("score").to_dict()) == ("finished", [[4, "end"]], {4: 3})
    steps = {name: list(run.media(name)["step"]) for name in ("eval_gens", "eval_deep/one", "test_gens")}
    assert steps == {"eval_gens": [2, 4, 4], "eval_deep/one": [2, 4, 4], "test_gens": [4, 4]}
    assert "'eval_gens' is not recorded, since no training is under way" in errors
    assert ("'test_gens' is not recorded" in errors, run.summary["acc"]) == (False, 0.5)


def test_an_evaluation_as_the_trainer_starts_has_one_step_and_no_notice(execute, tmp_path):
    execute(
        f"""
        import torch, transformers
        from torsh_widget.integrations import log
        from torsh_widget.integrations.huggingface import TorshCallback

        class Model(torch.nn.Linear):
            def forward(self, x, labels):
                return dict(loss=super().forward(x).sum(), logits=x)

        class Sampler(transformers.TrainerCallback):
            def on_evaluate(self, args, state, *_, **__):
                log(sample=tw.Text(str(state.global_step)))

        options = transformers.TrainingArguments(
            {str(tmp_path)!r}, num_train_epochs=2, eval_strategy="epoch", save_strategy="epoch",
            eval_on_start=True, report_to=[], use_cpu=True,
        )
        data = [dict(x=torch.ones(1), labels=torch.ones(1))] * 16
        for checkpoint in (None, {str(tmp_path / "checkpoint-2")!r}):
            transformers.Trainer(
                Model(1, 1), options, train_dataset=data, eval_dataset=data,
                callbacks=[TorshCallback("job"), Sampler()],
            ).train(checkpoint)
        """
    )
    assert samples("job") == [[0, "0"], [2, "2"], [2, "2"], [4, "4"]]
    assert "replaces the training's" not in repr(loaded())


def test_keras_records_what_later_callbacks_log(execute, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    execute(
        """
        import keras, numpy as np
        from torsh_widget.integrations import log
        from torsh_widget.integrations.keras import TorshCallback

        class Later(keras.callbacks.Callback):
            def on_epoch_end(self, epoch, logs):
                logs.update(sample=tw.Text("a"), score=float(epoch))

            def on_train_end(self, logs):
                log(sample=tw.Text("b"))
                logs.update(sample=tw.Text("c"))

        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        fitted = model.fit(np.ones((64, 1)), np.ones(64), epochs=2, callbacks=[TorshCallback("job"), Later()])
        assert set(fitted.history) == {"loss", "score"}
        """
    )
    assert samples("job") == [[1, "a"], [3, "a"], [3, "b"], [3, "c"]]
    assert (loaded("job").status, loaded("job").series("score").to_dict()) == ("finished", {1: 0, 3: 1})


def test_lightning_records_what_is_logged_as_the_fit_ends(execute):
    execute(
        """
        import lightning, torch
        from torsh_widget.integrations import log
        from torsh_widget.integrations.lightning import TorshCallback

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(1, 1)

            def training_step(self, x):
                return self.layer(x).sum()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

            def on_fit_end(self):
                log(sample=tw.Text("module"))

        class Later(lightning.Callback):
            def on_fit_end(self, *_):
                log(sample=tw.Text("callback"))

        lightning.Trainer(
            accelerator="cpu", max_epochs=1, logger=False, enable_checkpointing=False,
            callbacks=[TorshCallback("job"), Later()],
        ).fit(Model(), torch.utils.data.DataLoader(torch.ones(3, 1)))
        assert tw.load("job").status == "finished"
        """
    )
    assert samples("job") == [[2, "callback"], [2, "module"]]
