import pandas as pd
import pytest

import torsh_widget as tw

from ..waiting import wait_until
from .reading import logged, values_in

PREAMBLE = """\
Overriding config with config/train_gpt2.py:
max_iters = 600000
Namespace(batch=32, epoch=10, lr=0.1, loss_weight=2.0)
{"lr": 0.1, "layers": 12}
Layer  Params
linear 512
  start_step ........ 5
iter: 1000, lr: 0.1, batch_size: 32
Training starts at step 1, with local batch size 8, global batch size 64, total steps 1000 (warmup 200)
"""
PROSE = """\
saving checkpoint at iteration 2 to /data in 3.5 seconds
Resuming from step 500 with loss 2.3
step 2: saving checkpoint 3
Loaded checkpoint (step 500, loss 2.3)
Best so far: step 1 loss 0.1
Step 3: wait 5 minutes
step 2: loss 9.1 exceeds threshold 4.0
Epoch 5: val_loss improved from 0.5 to 0.4
Traceback (most recent call last):
  File "train.py", line 769, in <module>
    step=7, loss=0.1,
RuntimeError: step 5: loss 44.0
"""
LOSS = {1: 2.5, 2: 1.5, 3: "nan"}


def printed(form):
    return "".join(form.format(step=step, loss=loss) + "\n" for step, loss in LOSS.items())


@pytest.mark.parametrize(
    "form",
    [
        "step {step} loss {loss}",
        "step={step} loss={loss}",
        "step\u00a0{step} loss\u00a0{loss}",
        "loss={loss} step={step}",
        "2026-01-01 10:00:00 INFO model.trainer step={step} loss={loss}",
        "Step {step}/1000, loss: {loss}",
        "[step {step}] loss = {loss}",
        "step\t{step}\tloss\t{loss}",
        "step {step:5} | loss {loss} (+0.3z)| 370.2 ms",
        "INFO:root:global_step: {step}; loss: {loss}; device: cuda; eta: 0:12:33",
        "12/25/2026 10:00:01 - INFO - __main__ - step {step}: loss {loss}",
        "I1225 10:00:01.123 4242 train.py:88] step {step}, loss {loss}",
        "\x1b[31mstep: {step}  \x1b[32mloss: {loss}\x1b[39m",
        " 10%|█| 1/10 [00:01<00:09, 1it/s]\r 20%|██| 2/10 [00:02<00:08,  1.00it/s]step {step} loss {loss}",
        "Train:  20%|██  | 2/10 [00:02<00:08,  1.00it/s, loss={loss}, step={step}]",
        "{{'loss': {loss}, 'step': {step}}}",
        "step {step} loss tensor({loss}, device='cuda:0', grad_fn=<NllLossBackward0>)",
    ],
)
def test_pairs_in_any_form_and_nothing_from_the_text_around_them(save, form):
    assert values_in(save(printed(form))) == {"loss": LOSS}
    assert values_in(save(PREAMBLE + printed(form) + PROSE)) == {"loss": LOSS}


def test_nanogpt(save):
    run = tw.load(
        save(
            "step 0: train loss 4.2874, val loss 4.2823\n"
            "iter 0: loss 4.2649, time 35728.83ms, mfu -100.00%\n"
            "iter 10: loss 3.1500, time 101.61ms, mfu 3.50%\n"
        )
    )
    assert logged(run) == {
        "train loss": {0: 4.2874},
        "val loss": {0: 4.2823},
        "loss": {0: 4.2649, 10: 3.15},
        "time": {0: 35728.83, 10: 101.61},
        "mfu": {10: 0.035},
    }
    assert (run.progress.training_loss, run.progress.validation_loss) == (3.15, 4.2823)


def test_torchtitan(save):
    prefix = "[rank0]:[titan] 2026-02-24 19:46:17,508 - root - INFO - "
    run = tw.load(
        save(
            f"{prefix}step:  4  loss:  7.625  grad_norm: 26.5  memory: 66.91GiB(37.51%)  "
            "tps: 10,050  mfu: N/A\n"
            f"{prefix}Dumping profiler traces at step 200\n"
            f"{prefix}validate step:  4  loss:  7.5  memory:  3.00GiB(2.00%)\n"
        )
    )
    values = {
        "loss": 7.625,
        "grad_norm": 26.5,
        "memory": 66.91,
        "tps": 10050,
        "val_loss": 7.5,
        "val_memory": 3,
    }
    assert logged(run) == {name: {4: value} for name, value in values.items()}
    assert run.history()["timestamp"][0] == pd.Timestamp("2026-02-24 19:46:17.508Z")


def test_megatron_after_a_long_list_of_arguments(save):
    arguments = "".join(f"  argument_{number} {'.' * 40} {number}\n" for number in range(3000))
    run = tw.load(
        save(
            f"using world size: 8\n{arguments}"
            " [2026-02-24 19:46:17] iteration      201/  250000 | consumed samples:       205824 | "
            "elapsed time per iteration (ms): 139.4 | learning rate: 1.507E-05 | lm loss: 2.5E+00 | "
            "loss scale: 1.0 | number of nan iterations:   0 |\n"
            " validation loss at iteration 201 | lm loss value: 3.0E+00 | lm loss PPL: 2.0E+01 | \n"
            " validation loss at iteration 201 on test set | lm loss value: 4.0E+00 | \n"
        )
    )
    assert {name: values[201] for name, values in logged(run).items()} == {
        "consumed samples": 205824,
        "elapsed time per iteration (ms)": 139.4,
        "learning rate": 1.507e-5,
        "lm loss": 2.5,
        "loss scale": 1,
        "number of nan iterations": 0,
        "val_loss": 3,
        "val_loss PPL": 20,
        "test_loss": 4,
    }
    assert (run.progress.training_loss, run.progress.validation_loss) == (2.5, 3)


def test_steps_within_epochs_and_each_epochs_summary(save):
    text = "".join(
        f"Epoch [{epoch}/2], Step [1/2], Loss: {4 / epoch}\n"
        f"Epoch [{epoch}/2], Step [2/2], Loss: {3 / epoch}\n"
        f"Epoch {epoch}: Loss: 9 | val: Loss: 7\n"
        for epoch in (1, 2)
    )
    values = values_in(save(text))
    assert values["Loss"] == {1: 4, 2: 3, 3: 2, 4: 1.5}
    assert (values["epoch_Loss"], values["val_Loss"]) == ({2: 9, 4: 9}, {2: 7, 4: 7})


def test_a_name_that_could_be_a_unit(save):
    values = values_in(save("step 1 loss 2.5 tokens/s 12,345 min 0.5 time 3 ms\n"))
    assert values == {"loss": {1: 2.5}, "tokens/s": {1: 12345}, "min": {1: 0.5}, "time": {1: 3}}


def test_a_name_keeps_its_first_unit(save):
    text = "step 1 time 500ms tokens 1.5k mem 512 MiB\nstep 2 time 1.5s tokens 2M mem 1 GiB\n"
    assert values_in(save(text)) == {
        "time": {1: 500, 2: 1500},
        "tokens": {1: 1500, 2: 2e6},
        "mem": {1: 512, 2: 1024},
    }


@pytest.mark.parametrize("label", ["{}: ", "[rank{}]:", "[1,{}]<stdout>:"])
def test_labelled_ranks_are_kept_apart(save, label):
    lines = [f"{label.format(rank)}step {step} loss {step + rank}\n" for rank in (0, 1) for step in (1, 2)]
    run = tw.load(save("".join(lines)))
    assert (run.series("loss", rank=1).to_dict(), logged(run)) == ({1: 2, 2: 3}, {"loss": {1: 1.5, 2: 2.5}})


def test_a_late_copy_from_another_rank_is_no_restart(save):
    run = tw.load(save("".join(f"step {step} loss {9 - step}\n" for step in (1, 1, 2, 3, 3, 2))))
    assert logged(run) == {"loss": {1: 8, 2: 7, 3: 6}}
    assert not run.history(superseded=True)["superseded"].any()


def test_a_restart_in_the_same_file(save):
    text = "step 1 loss 9\nstep 2 loss 8\nstep 3 loss 7\nrequeued\nstep 2 loss 5\n"
    assert values_in(save(text)) == {"loss": {1: 9, 2: 5}}


def test_a_restart_that_begins_with_an_evaluation(save):
    def attempt(first, last, loss):
        return "".join(
            (f"step {step}: train loss {loss}, val loss {loss}\n" if step % 2 == 0 else "")
            + f"iter {step}: loss {loss}\n"
            for step in range(first, last)
        )

    values = values_in(save(attempt(0, 30, 9) + "Resuming training from out\n" + attempt(2, 5, 5)))
    assert values["loss"] == {0: 9, 1: 9, 2: 5, 3: 5, 4: 5}
    assert values["val loss"] == values["train loss"] == {0: 9, 2: 5, 4: 5}


def test_a_job_whose_last_rank_alone_prints(save):
    run = tw.load(save("".join(f"7: iteration {step}/ 90 | lm loss: 2.5 |\n" for step in range(50))))
    assert (len(run.series("lm loss")), run.status, run.findings) == (50, "finished", [])


def test_a_last_line_that_was_cut_is_skipped(save):
    assert values_in(save("step 1 loss 2.125\nstep 2 loss 1.875")) == {"loss": {1: 2.125, 2: 1.875}}
    with pytest.warns(tw.TorshWidgetWarning, match="half-written"):
        assert values_in(save("step 1 loss 2.125\nstep 2 loss 1.")) == {"loss": {1: 2.125}}


@pytest.mark.parametrize(
    "text",
    [PROSE, PREAMBLE.replace('{"', "") + PROSE, "Starting epoch now\nUsing 8 workers\nFound 3 files here\n"],
)
def test_other_text_is_refused_with_its_cause(save, text):
    with pytest.raises(tw.FormatError, match="no line of text with a step and named numbers"):
        tw.load(save(text))


@pytest.mark.parametrize(
    "text",
    [
        "Run at epoch 3, loss 0.5\nstep loss\n1 2.5\n2 1.5\n3 nan\n",
        "# step loss\n1 2.5\n2 1.5\n3 nan\n",
        "# step loss\n7 1 2.5\n8 2 1.5\n9 3 nan\n",
        "step model optimizer loss\n1 a b 2.5\n2 a b 1.5\n3 a b nan\n",
        "step,loss,note\n1,2.5,step 9 loss 9\n2,1.5,step 9 loss 9\n3,nan,step 9 loss 9\n",
        printed('{{"step": {step}, "loss": "{loss}", "note": "a, step 9 loss 9"}}'),
    ],
)
def test_a_table_stays_a_table(save, text):
    assert values_in(save(text)) == {"loss": LOSS}


@pytest.mark.slow
def test_a_job_is_followed_from_its_preamble_on(save):
    path = save("Starting with 8 workers\n")
    with tw.attach(path) as run, path.open("a") as file:
        print("step 1 loss 2.5\nstep 2 loss 1", end="", file=file, flush=True)
        wait_until(lambda: logged(run) == {"loss": {1: 2.5}})
        print(".5", file=file, flush=True)
        wait_until(lambda: logged(run) == {"loss": {1: 2.5, 2: 1.5}})


def test_an_evaluation_before_a_resumed_jobs_first_loss_is_kept_while_following(save):
    earlier = "".join(f"iter {step}: loss 9\n" for step in range(5))
    path = save(f"{earlier}step 2: train loss 5, val loss 6\n")
    with tw.attach(path) as run, path.open("a") as file:
        wait_until(lambda: "loss" in run.metrics)
        print("iter 2: loss 4", file=file, flush=True)
        values = {"loss": {0: 9, 1: 9, 2: 4}, "train loss": {2: 5}, "val loss": {2: 6}}
        wait_until(lambda: logged(run) == values, timeout=20)
