import transformers

from torsh_widget.integrations.huggingface import TorshCallback as Callback

from ..huggingface_cases import SCENARIOS
from ..huggingface_jobs import dataset, trainer
from . import SAMPLES_A_STEP, STEPS_AN_EPOCH, Result

__all__ = ["SCENARIOS", "Callback", "evaluate", "train"]


class Hook(transformers.TrainerCallback):
    def __init__(self, job):
        self.job = job

    def on_step_begin(self, args, state, control, **_):
        self.job.before_step(state.global_step)

    def on_step_end(self, args, state, control, **_):
        self.job.after_step(state.global_step)


def train(callbacks, job):
    fitter = trainer(
        [Hook(job), *callbacks],
        job.folder,
        per_device_train_batch_size=SAMPLES_A_STEP // job.accumulate,
        gradient_accumulation_steps=job.accumulate,
        eval_strategy="epoch",
        save_strategy="epoch",
    )
    fitter.train(str(job.folder / f"checkpoint-{STEPS_AN_EPOCH}") if job.resume else None)
    rows = fitter.state.log_history
    return Result(
        {row["step"]: row["loss"] for row in rows if "loss" in row},
        [row["eval_loss"] for row in rows if "eval_loss" in row],
        [value for parameter in fitter.model.parameters() for value in parameter.flatten().tolist()],
    )


def evaluate(callbacks, job):
    evaluator = trainer(callbacks, job.folder)
    evaluator.evaluate()
    evaluator.predict(dataset())
