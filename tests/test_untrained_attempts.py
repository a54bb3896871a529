"""An attempt that dies without training takes nothing from the training, and its death is still told."""

import subprocess
import sys
from contextlib import suppress

import pytest

import torsh_widget as tw
from torsh_widget.run.notices import notices
from torsh_widget.run.run import state_of
from torsh_widget.run.summary import summarise

from .findings import jobs
from .streams import Script


def train(error=None, **options):
    with suppress(MemoryError), tw.Publisher("job", **options) as pub:
        for step in range(50):
            pub.log(loss=1 / (step + 1))
        pub.summary["val_acc"] = 0.9
        if error:
            raise error


def crash(work=lambda pub: None, **options):
    with suppress(KeyError), tw.Publisher("job", **options) as pub:
        work(pub)
        raise KeyError("checkpoint")


def row(*columns):
    return tw.compare("job").iloc[0][list(columns)].tolist()


WORK = {
    "nothing": lambda pub: None,
    "summary": lambda pub: pub.summary.update(test_f1=0.5),
    "settings": lambda pub: pub.config.update(lr=5.0),
    "metric": lambda pub: pub.log(test_f1=0.5, step=49),
    "batches": lambda pub: list(pub.batches(range(3))),
}


@pytest.mark.filterwarnings("ignore::torsh_widget.TorshWidgetWarning")
@pytest.mark.parametrize("work", WORK)
def test_a_crashed_evaluation_leaves_the_training_and_a_retry_clears_it(work):
    train(config={"lr": 0.1})
    before = summarise(state_of(tw.load("job")))
    crash(WORK[work], config={"checkpoint": "last"})
    state = state_of(tw.load("job"))
    assert summarise(state).headline()[:2] == before.headline()[:2] == ["finished", "step 50"]
    assert summarise(state).figures.items() >= before.figures.items()
    assert row("verdict", "config.lr", "last.loss", "summary.val_acc") == ["crash", 0.1, 0.02, 0.9]
    first = notices(state, with_findings=True)[0]
    assert (first.level, first.text[:23]) == ("error", "Attempt 1 did not train")
    assert "KeyError" in first.text

    with tw.Publisher("job") as pub:
        pub.summary["test_acc"] = 0.6
    assert row("status", "verdict", "last.loss", "summary.test_acc") == ["finished", "", 0.02, 0.6]
    assert list(tw.load("job").attempts["status"]) == ["finished", "failed", "finished"]


@pytest.mark.parametrize("work", ["nothing", "settings", "metric"])
@pytest.mark.parametrize(
    ("error", "options"), [(MemoryError, {}), (None, {"config": {"lr": 0.5}}), (None, {"total_steps": 90})]
)
def test_a_relaunch_that_dies_is_a_failure_and_its_settings_are_not_those_of_the_results(
    error, options, work
):
    train(error, config={"lr": 0.1})
    crash(WORK[work], **options)
    assert summarise(state_of(tw.load("job"))).headline()[:2] == ["failed", "before its first step"]
    assert row("verdict", "config.lr", "last.loss") == ["crash", 0.1, 0.02]
    with tw.Publisher("job") as pub:
        pub.summary["test_acc"] = 0.6
    assert row("status", "config.lr") == ["failed" if error else "finished", 0.1]


@pytest.mark.slow
@pytest.mark.parametrize(("script", "status"), [("train.py", "failed"), ("evaluate.py", "finished")])
def test_with_no_settings_only_another_script_is_no_relaunch(script, status, tmp_path):
    for name, work, code in (("train.py", "pub.log(loss=1.0)", 0), (script, "raise KeyError", 1)):
        (tmp_path / name).write_text(f"import torsh_widget as tw\nwith tw.Publisher('job') as pub: {work}")
        assert subprocess.run([sys.executable, tmp_path / name], check=False).returncode == code
    assert row("status", "verdict") == [status, "crash"]


def test_a_relaunch_has_the_row_only_from_its_first_step():
    train()
    crash(config={"lr": 0.5}, total_steps=90)
    assert (tw.load("job").config, tw.load("job", attempt=1).config) == ({}, {"lr": 0.5})
    with tw.Publisher("job", config={"lr": 0.2}, start_step=50) as pub:
        pub.flush()
        assert tw.load("job").config == {}
        pub.log(loss=0.01)
    assert row("config.lr", "last.loss") == [0.2, 0.01]


@pytest.mark.parametrize("late", [0, 1])
def test_a_viewer_gets_the_same_whichever_goodbye_comes_last(late):
    training = Script(config={"lr": 0.1}).rows(range(50), loss=1.0).goodbye()
    scripts = [training, Script(attempt=1).pulse().goodbye("KeyError")]
    last = scripts[late].frames.pop()
    state = jobs.state_of(scripts)
    state.liveness()
    jobs.feed(state, [last])
    assert summarise(state).headline()[:2] == ["finished", "step 50"]
