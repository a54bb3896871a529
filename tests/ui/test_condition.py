"""The word that the screen has for a run, where `run.status` would mislead."""

import os
import time

import pytest

import torsh_widget as tw
from torsh_widget.run import condition


def train(steps, every=1, error=None):
    with tw.Publisher("job", total_steps=1000) as pub:
        for step in range(0, steps, every):
            pub.log(loss=1.0, step=step)
        if error:
            raise error


def test_a_clean_exit_far_from_the_total_ended_early():
    train(50)
    run = tw.load("job")
    assert run.status == "finished"
    assert ": ended early, step 50 / 1,000, 5%" in repr(run)
    assert "after 50 of its 1,000 steps" in repr(run)


@pytest.mark.parametrize(("epochs", "word"), [(3, "ended early"), (10, "finished")])
def test_a_job_that_states_only_its_epochs(epochs, word):
    with tw.Publisher("job", total_epochs=10) as pub:
        for step in range(5 * epochs):
            pub.log(loss=1.0, epoch=step // 5)
    assert f": {word}, epoch {epochs}/10" in repr(tw.load("job"))


def test_sparse_logging_is_no_early_end():
    train(1000, every=100)
    assert ": finished" in repr(tw.load("job"))


def test_ctrl_c_is_an_interruption():
    with pytest.raises(KeyboardInterrupt):
        train(50, error=KeyboardInterrupt())
    run = tw.load("job")
    assert run.status == "failed"
    assert ": interrupted" in repr(run)
    assert run.findings[0].message.startswith("Rank 0 was interrupted after step 49")


def test_training_past_the_plan_shows_where_it_really_is():
    with tw.Publisher("job", total_epochs=2, total_steps=10) as pub:
        for step in range(20):
            pub.log(loss=1.0, epoch=step // 5)
    assert "epoch 4 (2 planned), step 20 (10 planned)" in repr(tw.load("job"))


def test_a_loaded_run_that_was_running_becomes_a_snapshot(monkeypatch):
    with tw.Publisher("job", total_steps=1000) as pub:
        for _ in range(30):
            pub.log(loss=1.0)
        pub.flush()
        run = tw.load("job")
    monkeypatch.setattr(condition, "_FRESH_SECONDS", 0.0)
    assert run.status == "running"
    assert ": snapshot" in repr(run)
    assert f"as it was at {time.strftime('%Y')}" in repr(run)
    assert "ETA" not in repr(run)


def test_a_log_that_lies_still_is_not_said_to_have_finished(tmp_path):
    (path := tmp_path / "metrics.csv").write_text("step,loss\n0,2\n1,1\n")
    os.utime(path, (0, 0))
    run = tw.load(path)
    assert run.status == "finished"
    assert ": log ended" in repr(run)
