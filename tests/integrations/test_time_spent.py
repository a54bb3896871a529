"""`run.time_spent` of real loops. A sleep can only last longer than planted, so bounds are from below."""

import gc
import subprocess
import sys
import time

import pytest
import torch
from torch.utils.data import DataLoader

import torsh_widget as tw
from torsh_widget.dashboard.choices import Choices
from torsh_widget.dashboard.panels.phases import phases
from torsh_widget.dashboard.panels.time_spent import time_spent as time_bar
from torsh_widget.dashboard.scene import Scene

from ..findings.pause_jobs import SlowGarbage, SlowToSave, watched
from ..waiting import wait_until

LOADER = DataLoader(torch.zeros(32, 4), 8)


def spent(name, **planted):
    """Each planted part is there, and no part is counted twice: then the steps would have been cut down."""
    run = tw.load(name)
    seconds, stream = run.time_spent, next(iter(run._state.history.streams.values()))
    assert seconds.sum() == pytest.approx(stream.heartbeat.time - stream.started)
    assert {
        part: min(seconds.get(part, 0) / least, 0.97) for part, least in planted.items()
    } == dict.fromkeys(planted, 0.97)
    assert seconds.get("other", 0) > 0
    return seconds


def infer(model, seconds, batch=None):
    with torch.no_grad():
        model(torch.zeros(1, 4) if batch is None else batch)
    time.sleep(seconds)


def validate(model, loader=LOADER):
    model.eval()
    for batch in loader:
        infer(model, 0.03, batch)
    model.train()


@pytest.mark.parametrize("wraps", [False, True])
@pytest.mark.parametrize("logs", [False, True])
def test_a_usual_loop(wraps, logs, tmp_path):
    with watched("usual") as (pub, model, update):
        time.sleep(0.1)
        for _ in range(2):
            for batch in pub.batches(LOADER) if wraps else LOADER:
                update(0.01, batch)
            time.sleep(0.05)
            validate(model, pub.batches(LOADER) if wraps else LOADER)
            torch.save([model.state_dict(), SlowToSave(0.08)], tmp_path / "model.pt")
            if logs:
                pub.log(val_loss=1.0)
    seconds = spent("usual", training=0.08, validation=0.24, checkpoints=0.16, other=0.1, **{"start-up": 0.1})
    assert "inference" not in seconds


@pytest.mark.slow
@pytest.mark.parametrize(("logged", "part"), [("episode_reward", "rollouts"), ("best_loss", "inference")])
def test_forwards_between_updates_are_not_called_validation(logged, part):
    with watched("agent") as (pub, model, update):
        for _ in range(4):
            model.eval()
            for _ in range(10):
                infer(model, 0.02)
            model.train()
            pub.log({logged: 1.0})
            update(0.005)
    seconds = spent("agent", **{part: 0.8 if part == "rollouts" else 0.72})
    assert "validation" not in seconds
    assert f"leaves out {part} (" in phases(Scene([tw.load("agent")._state], Choices())).note


def test_an_agents_evaluation_is_told_from_its_rollouts():
    with watched("both") as (pub, model, update):
        for _ in range(3):
            infer(model, 0.05)
            update(0)
            for _ in range(3):
                infer(model, 0.03)
            pub.log(reward=1.0, eval_return=2.0)
    spent("both", rollouts=0.15, validation=0.27)


def test_a_phase_keeps_all_that_it_holds_from_before_the_first_step_to_after_the_last(tmp_path):
    with watched("phases") as (pub, model, update):
        for _ in range(3):
            with pub.phase("rollout"):
                for _ in range(3):
                    infer(model, 0.02)
            update(0)
        with pub.phase("validation"):
            validate(model)
            torch.save(SlowToSave(0.05), tmp_path / "model.pt")
        pub.log(val_loss=1.0)
    seconds = spent("phases", rollout=0.18, validation=0.17)
    assert {"inference", "checkpoints"}.isdisjoint(seconds.index)


def test_a_phase_between_forwards_is_taken_out_of_them():
    with watched("env") as (pub, model, update):
        for _ in range(3):
            for _ in range(4):
                infer(model, 0.01)
                with pub.phase("environment"):
                    time.sleep(0.02)
            update(0)
            pub.log(reward=1.0)
    spent("env", rollouts=0.12, environment=0.24)


def test_the_validation_of_another_model_counts_once_its_result_is_logged():
    with watched("copy") as (pub, _, update):
        for _ in range(2):
            for batch in LOADER:
                update(0, batch)
            validate(torch.nn.Linear(4, 1))
            pub.log(val_loss=1.0)
    spent("copy", validation=0.24)


class SlowModel(torch.nn.Module):
    def forward(self, seconds):
        time.sleep(seconds)


@pytest.mark.parametrize("has_loaders", [False, True])
def test_other_models_validations_before_a_checkpoint_all_count(has_loaders, tmp_path):
    with watched("copies") as (pub, model, update):
        for batch in LOADER:
            update(0, batch)
        for _ in range(2):
            for _ in LOADER if has_loaders else range(4):
                SlowModel()(0.05)
        torch.save(model.state_dict(), tmp_path / "model.pt")
        time.sleep(0.1)
        pub.log(val_loss=1.0)
    spent("copies", validation=0.4, other=0.1)


def test_reading_the_state_at_each_step_is_no_checkpoint():
    with watched("average") as (_, model, update):
        for _ in range(5):
            update(0)
            model.state_dict()
            time.sleep(0.02)
    assert "checkpoints" not in spent("average", other=0.1)


@pytest.mark.parametrize("logs_first", [False, True])
@pytest.mark.parametrize("averages", [False, True])
def test_a_checkpoint_is_only_its_own_call_and_ends_the_validation(averages, logs_first, tmp_path):
    with watched("saves") as (pub, model, update):
        for _ in range(2):
            for batch in LOADER:
                update(0.01, batch)
                state = model.state_dict()
            validate(torch.nn.Linear(4, 1) if averages else model)
            if logs_first:
                pub.log(val_loss=1.0)
                time.sleep(0.15)
            torch.save(state, tmp_path / "model.pt")
            if not logs_first:
                time.sleep(0.15)
                pub.log(val_loss=1.0)
    spent("saves", training=0.08, validation=0.24, other=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("watches", [False, True])
def test_a_collection_between_steps_is_no_validation(watches):
    with watched("watched") as (pub, model, update), tw.Publisher("plain") as plain:
        pub = pub if watches else plain
        for _ in range(3):
            for batch in pub.batches(LOADER):
                update(0.01, batch)
            validate(model)
            SlowGarbage(0.4)
            gc.collect(1)
            pub.log(val_loss=1.0)
            time.sleep(0.01)
    spent("watched" if watches else "plain", training=0.12, validation=0.36, **{"garbage collection": 1.2})


@pytest.mark.slow
def test_the_bar_of_a_step_has_only_the_phases_within_it_and_each_phase_has_its_colour():
    with watched("bars") as (pub, _, update):
        for _ in range(2):
            for batch in LOADER:
                with pub.phase("mixup"):
                    time.sleep(0.01)
                update(0, batch)
            for phase in ("epoch_end", "export", "plots", "upload"):
                with pub.phase(phase):
                    time.sleep(0.1)
    run = tw.load("bars")
    step, whole = (panel(Scene([run._state], Choices())) for panel in (phases, time_bar))
    assert [label for label, _ in step.legend] == [
        "data",
        "forward",
        "backward",
        "optimizer",
        "mixup",
        "other",
    ]
    assert sum(step.data[0]["values"]) == pytest.approx(run.series("batch_time_ms").mean())
    assert len({piece["colour"] for piece in whole.data}) == len(whole.data)


@pytest.mark.slow
def test_a_first_epoch_or_rollout_that_was_not_timed_is_no_start_up():
    with tw.Publisher("epochs") as pub:
        for _ in range(3):
            time.sleep(0.2)
            pub.log(loss=1.0)
    spent("epochs", training=0.4, other=0.19)
    with watched("actor") as (pub, model, update):
        for _ in range(4):
            time.sleep(0.2)
            update(0)
            model.state_dict()
            pub.log(reward=1.0)
    spent("actor", other=0.8)


def test_batches_with_no_watch():
    def loader():
        for _ in range(4):
            time.sleep(0.01)
            yield 1

    with tw.Publisher("batches") as pub:
        time.sleep(0.05)
        for _ in range(2):
            for _ in pub.batches(loader()):
                time.sleep(0.02)
                pub.log(loss=1.0)
            time.sleep(0.1)
            pub.log(val_loss=1.0)
    spent("batches", training=0.16, validation=0.2, **{"start-up": 0.05, "waiting for data": 0.08})


def test_a_job_that_only_logs_now_and_then():
    with tw.Publisher("logs") as pub:
        with pub.phase("download"):
            time.sleep(0.05)
        for step in range(31):
            time.sleep(0.005)
            if step % 10 == 0:
                pub.log(step=step, loss=1.0)
        with pub.phase("export"):
            time.sleep(0.05)
    spent("logs", training=0.15, download=0.05, export=0.05)


KILLED_WHILE_SAVING = """
import torch
from tests.findings.pause_jobs import SlowToSave, watched
with watched("killed") as (_, model, update):
    for _ in range(5):
        update(0.02)
    torch.save(SlowToSave(600), %r)
"""


@pytest.mark.slow
def test_a_checkpoint_shows_while_it_goes_on_and_after_a_kill(tmp_path, request):
    script = KILLED_WHILE_SAVING % str(tmp_path / "model.pt")
    with subprocess.Popen([sys.executable, "-c", script], cwd=request.config.rootpath) as job:
        try:
            with tw.attach("killed") as live:
                wait_until(lambda: live.time_spent.get("checkpoints", 0) > 1, timeout=120)
        finally:
            job.kill()
    seconds = tw.load("killed").time_spent
    assert seconds["checkpoints"] > 1
    assert seconds["training"] > 0.095
