import lightning.pytorch as pl

from torsh_widget.integrations.lightning import TorshCallback as Callback

from ...versions import is_older
from ..lightning_cases import SCENARIOS
from ..lightning_jobs import Model, Rows, loader, trainer
from . import SAMPLES_A_STEP, STEPS_AN_EPOCH, Result

__all__ = ["LEFT_OUT", "SCENARIOS", "Callback", "evaluate", "train"]

LEFT_OUT = {"skipped_by_the_scaler": "the CPU has no scaler"} if is_older("torch", "2.3") else {}


def train(callbacks, job):
    model, logger = Model(), Rows()
    hook = pl.callbacks.LambdaCallback(
        on_train_batch_start=lambda t, *_: job.before_step(t.global_step),
        on_train_batch_end=lambda t, *_: job.after_step(t.global_step),
    )
    saver = pl.callbacks.ModelCheckpoint(job.folder, "{step}", save_top_k=-1, enable_version_counter=False)
    fitter = trainer(
        [hook, *callbacks, saver],
        logger=logger,
        enable_checkpointing=True,
        accumulate_grad_batches=job.accumulate,
    )
    checkpoint = job.folder / f"step={STEPS_AN_EPOCH}.ckpt" if job.resume else None
    fitter.fit(model, loader(SAMPLES_A_STEP // job.accumulate), loader(), ckpt_path=checkpoint)
    weights = [value for parameter in model.parameters() for value in parameter.flatten().tolist()]
    return Result(logger.column("error"), list(logger.column("val_loss").values()), weights)


def evaluate(callbacks, job):
    evaluator = trainer(callbacks)
    for loop in (evaluator.validate, evaluator.test, evaluator.predict):
        loop(Model(), loader())
