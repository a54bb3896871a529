"""One attempt opens by itself, under one number, by every route."""

import json
import math
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import zmq

import torsh_widget as tw
from torsh_widget.errors import ignoring
from torsh_widget.protocol import folders
from torsh_widget.protocol.content import Hello
from torsh_widget.run.run import state_of
from torsh_widget.run.summary import summarise

from .jsonstream.publishers import GOODBYE, Plain
from .relays import serving_relay
from .streams import EPOCH, Script
from .waiting import wait_until

RECORDS = [{"step": step, "loss": loss} for loss, steps in ((1.0, 30), (2.0, 3)) for step in range(steps)]


def train(steps, loss, metric="loss", **options):
    with tw.Publisher("job", start_step=steps[0], **options) as pub:
        for step in steps:
            pub.log({metric: loss}, step=step)


def crash_and_resume(**options):
    with suppress(ZeroDivisionError), tw.Publisher("job", config={"lr": 1}, total_steps=9, **options) as pub:
        for step in range(6):
            pub.log(loss=1.0 if step < 5 else math.nan, old=step)
        raise ZeroDivisionError("boom")
    train(range(4, 8), 2.0, config={"lr": 2}, total_steps=8, **options)


def check_both(open_attempt):
    with open_attempt(0) as first, open_attempt(-1) as last:
        assert first.wait(20)
        assert last.wait(20)
        assert (first.status, first.config, first.error) == ("failed", {"lr": 1}, "ZeroDivisionError: boom")
        assert (last.status, last.config, last.error) == ("finished", {"lr": 2}, None)
        assert first.series("loss").index.tolist() == list(range(6))
        assert last.series("loss").to_dict() == dict.fromkeys(range(4, 8), 2.0)
        assert {finding.kind for finding in first.findings} == {"crash", "non_finite"}
        assert not last.findings
        assert "old" in first.metrics
        assert "old" not in last.metrics
        assert "step 6 / 9" in repr(first)
        assert "This is attempt 1" in repr(last)
        assert set(last.history(superseded=True)["attempt"]) == {1}
        assert first.attempts["status"].tolist() == ["failed", "finished"]


@pytest.mark.parametrize("opener", [tw.load, tw.attach])
def test_an_attempt_in_a_folder_has_its_own_settings_status_and_findings(opener):
    crash_and_resume()
    check_both(lambda attempt: opener("job", attempt=attempt))


def test_an_attempt_on_a_relay(tmp_path):
    with serving_relay("tcp://127.0.0.1:0", tmp_path / "relay") as relay:
        crash_and_resume(relay=relay.address)
        check_both(lambda attempt: tw.attach(f"{relay.address}/job", attempt=attempt))
        with pytest.raises(tw.RunNotFoundError, match="attempts are 0 and 1"):
            tw.attach(f"{relay.address}/job", attempt=7)


def test_the_table_of_attempts():
    crash_and_resume()
    table = tw.load("job").attempts
    assert table.drop(columns=["started", "loss"]).to_numpy().tolist() == [
        [0, "failed", 0, 5, 1, "ZeroDivisionError: boom"],
        [1, "finished", 4, 7, 1, None],
    ]
    assert table["started"].is_monotonic_increasing
    assert table["started"].notna().all()
    np.testing.assert_equal(table["loss"].to_numpy(), [np.nan, 2.0])
    assert tw.load("job", attempt=table["attempt"].iloc[0]).status == "failed"
    with tw.attach("not yet") as waiting:
        assert waiting.attempts.empty
        assert list(waiting.attempts) == list(table)


def test_a_workers_address_has_the_number_that_the_folder_has():
    train(range(3), 1.0)
    with tw.Publisher("job", start_step=3) as pub, tw.attach(pub.address, attempt=1) as run:
        pub.log(loss=2.0)
        wait_until(lambda: run.series("loss").to_dict() == {3: 2.0})
        assert run.attempts["attempt"].tolist() == [1]
        with pytest.raises(tw.RunNotFoundError, match="Only attempt 1 is here"):
            tw.attach(pub.address, attempt=0)


@pytest.mark.slow
def test_the_next_attempt_is_awaited_and_followed_live():
    train(range(3), 1.0)
    with tw.attach("job", attempt=1) as run, tw.attach("job", attempt=0) as first:
        assert run.status == "waiting"
        assert "Waiting for attempt 1" in repr(run)
        with tw.Publisher("job", start_step=1) as pub:
            for steps in ([1], [1, 2], [1, 2, 3]):
                pub.log(loss=2.0 if len(steps) < 3 else math.nan)
                wait_until(lambda steps=steps: run.series("loss", max_points=99).index.tolist() == steps)
            wait_until(lambda: [finding.kind for finding in run.findings] == ["non_finite"])
            assert run.status == "running"
            assert first.wait(20)
            assert first.series("loss").tolist() == [1.0] * 3


@pytest.mark.parametrize("opener", [tw.load, tw.attach])
@pytest.mark.parametrize("is_file", [True, False])
def test_an_attempt_of_a_log(tmp_path, opener, is_file):
    (path := tmp_path / "log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in RECORDS))
    for attempt, losses in ((0, [1.0] * 30), (1, [2.0] * 3), (-2, [1.0] * 30)):
        with opener(path if is_file else pd.DataFrame(RECORDS), attempt=attempt) as run:
            assert run.series("loss").tolist() == losses
            assert run.attempts["last_step"].tolist() == [29, 2]


@pytest.mark.parametrize(("attempt", "losses"), [(0, [1.0] * 30), (1, [2.0] * 3)])
def test_an_attempt_of_a_json_stream(attempt, losses):
    with zmq.Context() as context:
        sender = Plain(context)
        with sender.socket, tw.attach(sender.address, format="json", attempt=attempt) as run:
            sender.await_viewer().send(*RECORDS, GOODBYE)
            assert run.wait(30)
            assert run.series("loss").tolist() == losses


@pytest.mark.parametrize("opener", [tw.load, tw.attach])
def test_a_bad_attempt_is_refused(opener):
    crash_and_resume()
    for missing in (3, -3, 10**30):
        with pytest.raises(
            tw.RunNotFoundError, match=f"no attempt {missing}. The run's attempts are 0 and 1"
        ):
            opener("job", attempt=missing)
    for bad in ("0", 0.5, True, [0], math.nan):
        with pytest.raises(tw.TorshWidgetError, match="attempt must be a whole number"):
            opener("job", attempt=bad)


@pytest.mark.parametrize(("stored", "numbers"), [([0, 2, 5], [0, 2, 5]), ([0, 0, 0], [0, 1, 2])])
def test_the_numbers_agree_everywhere(runs_dir, stored, numbers):
    for place, attempt in enumerate(stored):
        script = Script(0, 1, attempt)
        script.journal, script.frames = folders.JournalName(attempt, 0, 1, 9 - place), []
        script._plan.first_step = 0
        script._add(hello=Hello("job", "node", "host", EPOCH + place))
        script.rows(range(3), loss=float(place)).goodbye().write(runs_dir / "job")
    run = tw.load("job")
    assert run.attempts["attempt"].tolist() == numbers
    assert run.history(superseded=True).groupby("attempt")["loss"].mean().to_dict() == {
        number: place for place, number in enumerate(numbers)
    }
    assert [tw.load("job", attempt=number).series("loss")[0] for number in numbers] == [0, 1, 2]
    assert f"attempt={numbers[1]} " in repr(run)
    with pytest.warns(tw.TorshWidgetWarning, match=rf"attempt={numbers[2]}\)"):
        train(range(3), 9.0)
    assert f"attempt={numbers[2]} " in repr(tw.load("job"))


def test_a_resume_that_respells_its_metrics_is_judged_by_both_spellings():
    with tw.Publisher("job") as pub:
        for step in range(40):
            pub.log(loss=math.nan if step == 5 else 1.0, val_loss=3.0)
    with tw.Publisher("job", start_step=40) as pub:
        for step in range(40, 80):
            pub.log({"train/loss": math.inf if step == 60 else 0.25})
    run = tw.load("job")
    assert [(finding.kind, finding.first_step) for finding in run.findings] == [
        ("non_finite", 5),
        ("non_finite", 60),
    ]
    assert "'train/loss'" in run.findings[1].message
    summary = summarise(state_of(run))
    assert (float(summary.figures["loss"]), float(summary.figures["val loss"])) == (0.25, 3.0)


def test_a_rerun_that_respells_its_loss_is_judged_by_the_new_name():
    train(range(100), 1.0)
    with ignoring(Warning):
        train(range(60), math.nan, "train/loss")
    assert [finding.kind for finding in tw.load("job").findings] == ["non_finite"]
