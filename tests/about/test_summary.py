"""`pub.summary`, `pub.config`, `pub.define` and `tags=`, from the job to a loaded run."""

import argparse
import copy
import math
import pickle

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.errors import ignoring
from torsh_widget.run.run import state_of
from torsh_widget.worker.about import results
from torsh_widget.worker.values.arrays import Pending

from ..every_warning import every_warning
from ..waiting import wait_until

pytestmark = pytest.mark.filterwarnings("error::torsh_widget.TorshWidgetWarning")


def train(steps=3, start_step=0, summary=None, **options):
    with (
        ignoring(Warning),
        tw.Publisher("job", start_step=start_step, **options) as pub,
    ):
        for step in range(steps):
            pub.log(loss=1 / (step + 1))
        pub.summary.update(summary)


def test_a_final_figure_is_not_averaged_with_the_last_epochs():
    with tw.Publisher("job") as pub:
        pub.log(loss=1.0, val_acc=0.5)
        pub.summary["val_acc"] = 0.9
    run = tw.load("job")
    assert (run.summary, run.series("val_acc").tolist()) == ({"val_acc": 0.9}, [0.5])


def test_values_come_back_exactly():
    array = np.array([1.5])
    with tw.Publisher("job") as pub:
        pub.summary.update({"third": 1 / 3, "tokens": 2**62 + 1, "flops": 10**24}, ok=np.True_, note="größer")
        pub.summary.update([("count", np.int64(7)), ("half", np.float32(0.1)), ("none", None)])
        pub.summary.update(array=array, classes=np.arange(2), test={"acc": 0.5, "worst": -math.inf})
        array[0] = 0
        assert (pub.summary["array"], pub.summary["test"]["acc"], len(pub.summary)) == (1.5, 0.5, 11)
    assert repr(tw.load("job").summary) == repr(
        {"third": 1 / 3, "tokens": 2**62 + 1, "flops": 1e24, "ok": True, "note": "größer", "count": 7}
        | {"half": float(np.float32(0.1)), "none": None, "array": 1.5, "classes": [0, 1]}
        | {"test/acc": 0.5, "test/worst": -math.inf}
    )


def test_later_changes_replace_and_remove():
    with tw.Publisher("job") as pub:
        pub.summary.update(a=1, b=2, test={"acc": 1, "f1": 2}, kept=3)
        pub.flush()
        assert tw.load("job").summary == {"a": 1, "b": 2, "test/acc": 1, "test/f1": 2, "kept": 3}
        pub.summary |= {"a": 1.5, "test": {"acc": 4}}
        del pub.summary["b"], pub.summary["never set"]
        pub.summary.setdefault("scores", []).append(0.5)
        pub.summary.best = 2
    assert tw.load("job").summary == {"a": 1.5, "test/acc": 4, "kept": 3, "scores": [0.5], "best": 2}


@pytest.mark.parametrize("value", [object(), 1j, "x" * 10_001, np.zeros(10_001), {"deep": {1}}], ids=type)
def test_a_value_that_is_refused_does_not_leave_the_one_before_it(value):
    with tw.Publisher("job") as pub:
        pub.summary["a"] = 1
        pub.flush()
        with pytest.warns(tw.TorshWidgetWarning, match="'a' is left out of the summary"):
            pub.summary.update(a=value, b=2)
        assert pub.summary["a"] is value
    assert tw.load("job").summary == {"b": 2}


def test_nothing_raises_into_the_job():
    with tw.Publisher("job") as pub, every_warning() as caught:
        pub.summary.update(0.5)
        pub.config.update("lr")
        pub.define("acc", best="high")
        pub.define(None, x="tokens")
        pub.define("acc", x=3)
    assert [one.category for one in caught] == [tw.TorshWidgetWarning] * 5
    assert state_of(tw.load("job")).x_metric("acc") is None


def test_a_device_is_not_waited_for_and_a_newer_value_wins(monkeypatch):
    ready = []
    monkeypatch.setattr(results, "one_element", lambda array: Pending(lambda: bool(ready), array.item))
    with tw.Publisher("job") as pub:
        pub.summary.update(slow=np.array(0.25), replaced=np.array(0.5), quick=1)
        with tw.attach("job") as run:
            assert wait_until(lambda: run.summary) == {"quick": 1}
        pub.summary["replaced"] = 2
        ready.append(True)
    assert tw.load("job").summary == {"slow": 0.25, "replaced": 2, "quick": 1}


def test_a_change_after_the_end_names_the_remedy_which_works():
    with tw.Publisher("job", config={"lr": 0.1}, total_steps=2) as pub:
        pub.log(loss=1.0)
        pub.log(loss=0.5)
        pub.summary.update(train_acc=0.99, draft=1)
    with pytest.warns(tw.TorshWidgetWarning, match=r"closed.*tw.Publisher\('job'\)"):
        pub.summary["test_acc"] = 0.9
    before = tw.load("job")
    with tw.Publisher("job") as again:
        again.summary["test_acc"] = 0.9
        del again.summary["draft"]
        again.config["test_set"] = "v2"
    run = tw.load("job")
    assert run.summary == {"train_acc": 0.99, "test_acc": 0.9}
    assert run.config == {"lr": 0.1, "test_set": "v2"}
    assert (run.series("loss").tolist(), repr(run)) == ([1.0, 0.5], repr(before))
    assert state_of(run).attempt_notices() == []
    assert tw.load("job", attempt=1).summary == {"test_acc": 0.9}


def test_a_publisher_with_no_name_in_the_script_lasts_for_the_assignment():
    train()
    tw.Publisher("job").summary["test_acc"] = 0.9
    wait_until(lambda: tw.load("job").summary == {"test_acc": 0.9} and tw.load("job").status == "finished")


def test_a_rerun_begins_with_no_summary_and_no_tags():
    train(summary={"test_acc": 0.9}, tags="first")
    train(summary={"n": 1}, tags=["second"])
    run, first = tw.load("job"), tw.load("job", attempt=0)
    assert (run.summary, run.tags, first.summary, first.tags) == (
        {"n": 1},
        ["second"],
        {"test_acc": 0.9},
        ["first"],
    )


def test_a_resumed_run_keeps_its_tags_and_tells_of_a_summary_that_is_out_of_date():
    train(summary={"test_acc": 0.9, "n": 1}, tags="first")
    train(start_step=3, summary={"n": 2}, tags=iter(["resumed", "first"]))
    run = tw.load("job")
    assert (run.summary, run.tags) == ({"n": 2}, ["first", "resumed"])
    (notice,) = state_of(run).attempt_notices()
    assert "after attempt 0, so 'test_acc' of its summary is left out" in notice


def test_ranks_that_differ_are_not_merged_in_silence():
    ranks = [tw.Publisher("job", rank=rank, world_size=3) for rank in range(3)]
    for rank, pub in enumerate(ranks):
        pub.summary.update({"same": math.nan, f"own{rank}": rank} | ({"acc": rank / 4} if rank else {}))
        pub.close()
    with pytest.warns(
        tw.TorshWidgetWarning, match="differ in 'acc': 'acc' is 0.25 on rank 1 and 0.5 on rank 2"
    ):
        summary = tw.load("job").summary
    assert math.isnan(summary.pop("same"))
    assert summary == {"acc": 0.25, "own0": 0, "own1": 1, "own2": 2}


def test_settings_that_are_learned_later():
    with tw.Publisher("job", config={"lr": 0.1, "old": 1, "model": {"depth": 2}}) as pub:
        pub.config.update(argparse.Namespace(lr=0.2, api_key="hunter2hunter2"), parameters=np.int64(5))
        pub.config["data"] = "https://me:hunter2@host/x"
        pub.config["model"]["width"] = 8
        del pub.config["old"]
    expected = {"lr": 0.2, "model": {"depth": 2, "width": 8}, "parameters": 5, "data": "https://me:…@host/x"}
    assert tw.load("job").config == expected == pub.config
    assert pickle.loads(pickle.dumps(pub.config)) == copy.deepcopy(pub.config) == expected


def test_secrets_are_cut_from_the_summary():
    with tw.Publisher("job", key="the run's own") as pub:
        pub.summary.update(hub_token="abc", url="s3://me:abc@host", text="it is the run's own", token=5)
    expected = {"hub_token": "…", "url": "s3://me:…@host", "text": "it is <secret>", "token": 5}
    assert tw.load("job").summary == expected


def test_a_summary_that_is_set_at_every_step_takes_few_frames():
    with tw.Publisher("job") as pub:
        pub.summary["same"] = 1
        pub.flush()
        for step in range(5000):
            pub.summary.update(same=1, step=step)
    run = tw.load("job")
    (stream,) = state_of(run).history.streams.values()
    assert run.summary == {"same": 1, "step": 4999}
    assert stream.about.summary.numbers["same"] < stream.about.summary.numbers["step"] < 100


def test_a_full_summary_says_so():
    with pytest.warns(tw.TorshWidgetWarning, match="full at 10,000"), tw.Publisher("job") as pub:
        pub.summary.update({f"id{n}": n for n in range(10_001)})
    with pytest.warns(tw.TorshWidgetWarning, match="full at 10,000"):
        assert len(tw.load("job").summary) == 10_000


def test_a_disabled_publisher_can_still_be_read(monkeypatch, runs_dir):
    monkeypatch.setenv("TORSH_WIDGET_DISABLED", "1")
    with tw.Publisher("job", config={"lr": 0.1}, tags="a") as pub:
        pub.summary["acc"] = pub.config["lr"]
        pub.define("acc", best="max")
    pub.summary["late"] = 1
    assert (pub.summary, runs_dir.exists()) == ({"acc": 0.1, "late": 1}, False)


@pytest.mark.parametrize("tags", [5, [""], ["a", 1], b"ab", "two\nlines"])
def test_bad_tags_raise_when_the_publisher_is_made(tags):
    with pytest.raises(ValueError, match=r"[Tt]ag"):
        tw.Publisher("job", tags=tags)


def test_a_name_comes_before_a_pattern_and_a_later_pattern_before_an_earlier():
    with tw.Publisher("job") as pub:
        pub.define("val/odd[0]", best="min")
        pub.define("*", x="tokens", best="min")
        pub.flush()
        pub.define("val/*", best="max")
        pub.define("env/*", x="env_steps")
        pub.define("lr", x="step")
        pub.log(loss=1.0)
    train(start_step=1)
    state = state_of(tw.load("job"))
    metrics = "val/odd[0]", "val/score", "env/acc", "tokens", "lr"
    assert [state.best_end(name) for name in metrics] == ["min", "max", "min", "min", "min"]
    assert [state.x_metric(name) for name in metrics] == ["tokens", "tokens", "env_steps", None, None]
    train()
    state = state_of(tw.load("job"))
    assert (state.best_end("env/acc"), state.x_metric("env/acc")) == ("max", None)


def test_a_loss_that_is_defined_to_rise_has_not_diverged():
    with tw.Publisher("job") as pub, tw.attach("job") as run:
        for step in range(600):
            pub.log(loss=1 + abs(step - 200) / 50, step=step)
        pub.flush()
        wait_until(lambda: "divergence" in [found.kind for found in run.findings])
        pub.define("loss", best="max")
        pub.close()
        assert run.wait(60)
        for each in (run, tw.load("job")):
            coverage = {check.subject: check.coverage for check in state_of(each).judgement().checks}
            assert (each.findings, coverage["divergence"]) == ([], "need not fall")


@pytest.mark.parametrize(
    ("a_pass", "final", "warns"), [([0.5], [0.9], True), ([0.5], [0.5], False), ([0.4, 0.6], [], False)]
)
def test_a_final_score_that_is_logged_gets_the_summary_as_its_remedy(a_pass, final, warns):
    with every_warning() as caught:
        with tw.Publisher("job") as pub:
            for _ in range(3):
                for _ in pub.batches(range(2)):
                    pub.log(loss=1.0)
                for value in a_pass:
                    pub.log(val_loss=1.0, val_acc=value)
            for value in final:
                pub.log(val_acc=value)
        tw.load("job")
    assert ["pub.summary['val_acc']" in str(one.message) for one in caught] == [True, True] * warns
