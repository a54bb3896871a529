"""Media that reach a callback through its framework's own way to log."""

import pytest

from ..worker.conftest import execute, start  # noqa: F401
from .round_trip import loaded

# ruff: noqa: F811

pytestmark = pytest.mark.slow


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
