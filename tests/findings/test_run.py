"""Findings as users get them: real publishers, callbacks, thresholds and the summary."""

import math
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import get_args

import pytest

import torsh_widget as tw
from torsh_widget.analysis.finding import Kind
from torsh_widget.run.summary import summarise

from ..streams import Script
from ..waiting import wait_until
from .jobs import Job, alarms, brief, state_of, troubled


def log_steps(publishers, steps, slow_ms=30):
    for step in steps:
        for rank, pub in enumerate(publishers):
            late = slow_ms * (rank == 1)
            pub.log(
                step=step,
                batch_time_ms=50 + slow_ms,
                data_time_ms=2 + late,
                communication_time_ms=slow_ms - late,
            )


@pytest.fixture
def publishers():
    with (
        tw.Publisher("job", rank=0, world_size=2) as first,
        tw.Publisher("job", rank=1, world_size=2) as second,
    ):
        yield first, second


def close(publishers):
    for pub in publishers:
        pub.close()


def test_a_callback_hears_once_of_a_hand_logged_straggler(publishers):
    heard = []
    with tw.attach("job") as run:
        assert run.on_finding(heard.append) == heard.append
        log_steps(publishers, range(50))
        wait_until(lambda: heard)
        assert heard[0].active
        log_steps(publishers, range(50, 100))
        log_steps(publishers, range(100, 150), slow_ms=0)
        wait_until(lambda: not run.findings[0].active)
        close(publishers)
        assert run.wait(30)
        assert brief(heard) == brief(run.findings) == [("straggler", (1,), "data")]
        assert run.findings == tw.load("job").findings
        assert (run.findings[0].last_step, run.findings[0].speedup) == (99, 1.6)


def test_a_failing_callback_breaks_nothing(publishers, caplog):
    heard = []
    with tw.attach("job") as run:
        run.on_finding(lambda finding: 1 / 0)
        run.on_finding(lambda finding: heard.append(run.findings))
        log_steps(publishers, range(50))
        close(publishers)
        assert run.wait(30)
        assert (len(heard), run.status) == (1, "finished")
        assert "ZeroDivisionError" in repr(run)
        assert "ZeroDivisionError" in caplog.text


@pytest.mark.slow
def test_a_callback_hears_again_when_a_finding_gets_graver():
    heard = []
    with tw.attach("job") as run:
        run.on_finding(lambda finding: heard.append((finding.kind, finding.severity)))
        with tw.Publisher("job") as pub:
            pub.log(loss=1.0, grad_norm=math.inf)
            wait_until(lambda: heard)
            pub.log(loss=math.nan, grad_norm=math.nan)
        assert run.wait(30)
    assert heard == [("non_finite", "info"), ("non_finite", "error")]


def test_each_attempt_s_crash_is_told_with_its_line():
    heard = []
    with tw.attach("job") as run:
        run.on_finding(heard.append)
        for _ in range(2):
            with pytest.raises(ZeroDivisionError), tw.Publisher("job") as pub:
                pub.log(loss=pub.log(epochs=0) or 1 / 0)
            assert run.wait(30)
    assert brief(heard) == [("crash", (0,), None)] * 2
    assert f"start at {__file__}:" in heard[1].message


def test_a_loaded_run_calls_back_at_once_and_obeys_thresholds(publishers):
    log_steps(publishers, range(50))
    close(publishers)
    run, heard = tw.load("job"), []
    run.on_finding(heard.append)
    assert heard == run.findings != []
    run.thresholds = tw.Thresholds(straggler_ms=math.inf)
    assert run.findings == []
    run.thresholds = tw.Thresholds()
    assert run.findings == heard


@pytest.mark.slow
def test_a_phase_of_the_user_s_own_is_named():
    barrier = threading.Barrier(2, timeout=60)

    def work(rank):
        with tw.Publisher("job", rank=rank, world_size=2) as pub:
            for _ in pub.batches(range(40)):
                with pub.phase("augment"):
                    time.sleep(0.002 + 0.04 * rank)
                with pub.phase("wait"):
                    barrier.wait()

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, range(2)))
    assert brief(alarms(tw.load("job").findings)) == [("straggler", (1,), "augment")]


@pytest.mark.parametrize("value", [0, -1, math.nan, "3", None, True])
def test_bad_thresholds_are_refused(value):
    with pytest.raises(tw.TorshWidgetError, match="hang_seconds must be a number above 0"):
        tw.Thresholds(hang_seconds=value)


def test_bad_arguments_are_refused():
    async def never_awaited(finding): ...

    run = tw.Run(state_of([]), None)
    with pytest.raises(tw.TorshWidgetError, match=r"must be a torsh_widget\.Thresholds"):
        run.thresholds = {"hang_seconds": 3}
    for callback in (None, never_awaited):
        with pytest.raises(tw.TorshWidgetError, match="plain function"):
            run.on_finding(callback)


def notices(job, **options):
    return [(n.level, n.step) for n in summarise(state_of(job.scripts(**options))).notices]


def test_notices_put_active_findings_first_and_keep_a_finished_run_s_main_ones():
    job = Job(steps=600)
    job.metrics["loss"][20] = math.nan
    job.metrics["loss"][90] *= 5
    job.phases["forward"][100:150, 2] += 30
    job.phases["forward"][200:, 1] += 30
    assert notices(job, ended=False) == [("warning", 200), ("info", 20)]
    assert notices(job) == [("error", 20), ("warning", 200)]


def test_many_active_findings_are_counted():
    job = Job(12)
    job.hosts = list("abcdefghijkl")
    job.phases["forward"][:, :5] += 30
    *first, last = summarise(state_of(job.scripts(ended=False))).notices
    assert (len(first), last.text) == (3, "run.findings has 2 more active findings.")


@pytest.mark.parametrize(("ranks", "expected"), [(1, []), (2, [("info", None)])])
def test_a_notice_says_when_waits_cannot_be_seen(ranks, expected):
    job = Job(ranks)
    job.omit = {"communication_time_ms"}
    assert notices(job) == expected


def test_no_eta_at_the_end_and_no_uptime_under_a_second():
    done = Script(total_steps=50).rows(range(50), batch_time_ms=20)
    assert summarise(state_of([done])).timing == ""
    assert summarise(state_of([done.pulse(step=49)])).timing == "up 2.0 s"


def test_the_manual_has_every_kind_and_every_default():
    manual = (Path(__file__).parents[2] / "docs" / "reference" / "findings.md").read_text()
    assert {name: float(value) for name, value in re.findall(r"`(\w+)` \| ([\d.]+) ", manual)} == asdict(
        tw.Thresholds()
    )
    headings = " ".join(re.findall(r"^### (.*)", manual, re.MULTILINE))
    assert [kind for kind in get_args(Kind) if kind not in headings] == []


def test_infinite_thresholds_turn_their_rules_off():
    state = state_of(troubled(0).scripts())
    state.thresholds = tw.Thresholds(**dict.fromkeys(asdict(tw.Thresholds()), math.inf))
    assert [finding.kind for finding in state.findings()] == ["non_finite"]
