"""The banner claims no more than the rules checked, and tells every run's trouble."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.analysis.engine.checks import check
from torsh_widget.analysis.engine.rule import StepRule
from torsh_widget.analysis.rules import RULES
from torsh_widget.cli import views
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.protocol.training import TrainingChecks
from torsh_widget.run.summary import summarise

from ..findings.jobs import Job, state_of
from ..streams import Script
from ..waiting import wait_until
from .test_dashboard import draw

LEARNING = "divergence, failure to learn, overfitting, a collapsed learning rate"
LEARNING += ", stale gradients, eval mode, untrained layers"


def banner(*states):
    return [(line["level"], line["text"]) for line in draw(Dashboard(*states))["header"]["notices"]]


def healthy(name="job", steps=300, rank=0, world=1, attempt=0, first=0):
    script = Script(rank, world, attempt, name=name)
    for start in range(first, first + steps, 10):
        rows = np.arange(start, start + 10)
        values = {"loss": 1 + 0.99**rows, "val_loss": 1.1 + 0.99**rows, "lr": 0.1}
        script.rows(rows, measured=True, batch_time_ms=50.0, data_time_ms=1.0, **values)
        script.pulse(step=start + 9, idle=0.01, system={"memory_mb": 500.0})
    return script.checks(TrainingChecks(steps, ["stale_gradients", "eval_mode", "untrained_parameters"]))


def test_an_all_clear_names_what_was_checked_everywhere():
    state = state_of([healthy().goodbye()])
    text = f"No sign of slow input, slowdowns, leaks, NaN, loss spikes, {LEARNING}, hangs or crashes."
    assert banner(state) == [("calm", text)]
    assert draw(Dashboard(state))["events"]["data"][0]["text"] == text
    assert summarise(state).text().endswith(text)
    assert views.status(tw.Run(state, None))[-2].plain.endswith(text)


def test_a_young_job_says_what_it_is_too_early_for():
    assert banner(state_of([healthy(steps=30)])) == [
        (
            "calm",
            f"No sign of slow input, NaN, {LEARNING}, hangs or crashes so far. "
            "Too early to judge slowdowns, leaks or loss spikes.",
        )
    ]


def test_a_log_with_only_a_loss_claims_nothing_else(tmp_path):
    (path := tmp_path / "log.csv").write_text("step,loss\n" + "".join(f"{step},1\n" for step in range(99)))
    text = (
        "No sign of NaN, loss spikes or divergence. Too short to judge failure to learn. "
        "No data on slow input, slowdowns, leaks, overfitting, a collapsed learning rate, "
        "mistakes in the loop, hangs or crashes."
    )
    assert banner(tw.load(path)._state) == [("info", text)]


@pytest.mark.parametrize("parts", [["val/loss_a", "val/loss_b"], ["val/kl_loss"]])
def test_parts_of_a_validation_loss_are_not_called_no_data(parts):
    rows = np.arange(50)
    script = Script().rows(rows, **dict.fromkeys(["loss", *parts], 1 + 0.9**rows)).goodbye()
    [(_, text)] = banner(state_of([script]))
    assert "named as the main one, such as “val_loss”, so no verdict on overfitting." in text
    assert text.count("overfitting") == 1


def test_ranks_are_compared_only_where_there_is_data():
    job = Job()
    job.metrics["gradient_norm_after"] = np.ones(job.shape)
    [(_, text)] = banner(state_of(job.scripts()))
    checked, _, unknown = text.partition("No data on")
    assert "slow ranks" in checked
    assert "desync" in checked
    assert "odd gradients" in unknown


def test_a_rule_that_is_off_or_found_something_minor_is_not_claimed():
    job = Job(1)
    job.metrics["loss"][90] *= 5
    state = state_of(job.scripts())
    state.thresholds = tw.Thresholds(slowdown_ms=math.inf)
    [(_, text)] = banner(state)
    assert text.startswith(
        "No sign of slow input, NaN, divergence or failure to learn. Minor, and over: loss spike."
    )
    assert text.endswith("Turned off: slowdowns.")


def test_a_new_rule_speaks_for_itself(monkeypatch):
    @dataclass(frozen=True)
    class Gremlins(StepRule):
        def advanced(self, page):
            return self

        def findings(self, job):
            return []

        def checks(self, job):
            return [check("gremlins", has_data="water" in job.history.metrics)]

    monkeypatch.setattr("torsh_widget.run.state.RULES", (*RULES, Gremlins()))
    assert banner(state_of([healthy()]))[0][1].endswith("No data on gremlins.")


@pytest.mark.parametrize(("seconds", "level"), [(5, "info"), (35, "warning")])
def test_a_standstill_in_the_first_batch_says_how_long_and_where(seconds, level):
    scripts = [Script(rank, 3) for rank in range(3)]
    for rank, script in enumerate(scripts):
        phase, call = ("data", "data.py:7 in read") if rank == 1 else ("wait", "train.py:30 in main")
        for idle in range(3, seconds + 1):
            script.pulse(idle=float(idle), phase=phase, stack=[call])
    [(shown, text)] = banner(state_of(scripts))
    assert shown == level
    assert f"for {seconds}" in text
    assert "rank 1 in data loading at data.py:7 in read, ranks 0, 2 in communication at train.py:30" in text


def test_nothing_is_ruled_out_before_the_first_step():
    assert banner(state_of([Script()])) == [("info", "Nothing can be judged before the first step.")]


def test_ranks_that_never_appeared_are_named_and_get_no_tick():
    state = state_of([healthy(rank=rank, world=4) for rank in (0, 2)])
    lines = banner(state)
    assert {level for level, _ in lines} == {"info"}
    assert lines[0][1].startswith("Ranks 1, 3 have not appeared, so only 2 of 4 ranks can be judged.")
    assert " on ranks 0, 2 so far." in lines[-1][1]
    assert summarise(state).figures["ranks seen"] == "2/4"


@pytest.mark.parametrize(
    ("may_be_alone", "figure"), [(True, ("logged by", "rank 0 only")), (False, ("ranks seen", "1/2"))]
)
def test_a_crash_of_the_one_rank_that_logs_says_nothing_of_the_others(may_be_alone, figure):
    script = Script(0, 2, may_be_alone=may_be_alone).rows([0], loss=1).goodbye("OSError: disk")
    assert list(summarise(state_of([script])).figures.items())[-1] == figure


def test_an_overlay_tells_each_runs_trouble_by_name():
    good, bad = state_of([healthy("good").goodbye()]), state_of([healthy("bad").goodbye("OSError: disk")])
    (first_level, first), (last_level, last) = banner(good, bad)
    assert (first_level, last_level) == ("error", "info")
    assert first.startswith("“bad”: Rank 0 failed after step 299")
    assert last.endswith(" in “good”.")
    crashes = [row for row in draw(Dashboard(good, bad))["events"]["data"] if row.get("kind") == "crash"]
    assert [row["run"] for row in crashes] == ["bad"]


def test_an_overlays_all_clear_claims_only_what_holds_for_all():
    [(level, text)] = banner(*(state_of([healthy(*run).goodbye()]) for run in [("long", 300), ("short", 40)]))
    assert (level, text) == (
        "calm",
        f"No sign of slow input, NaN, loss spikes, {LEARNING}, hangs or crashes in “long” or “short”. "
        "For “short”, too short to judge slowdowns or leaks.",
    )


def test_after_a_clean_resume_the_crash_is_an_earlier_attempts():
    crashed = healthy(steps=190).goodbye("OSError: disk")
    clear, past = banner(state_of([crashed, healthy(attempt=1, first=150).goodbye()]))
    assert clear[0] == "calm"
    assert clear[1].endswith(" since the restart.")
    assert past == ("info", "The earlier attempt 0 crashed.")


def test_what_the_rules_saw_before_a_restart_is_not_claimed_for_after_it():
    resumed = Script(attempt=1).rows(range(300, 303), measured=True, loss=1.0, batch_time_ms=50.0)
    [(_, text)] = banner(state_of([healthy().goodbye(), resumed]))
    assert text.startswith("No sign of NaN since the restart, so far.")


def test_an_alarm_comes_before_a_remark_on_how_the_job_ended():
    script = Script(total_steps=1000).rows(range(50), loss=[1.0] * 49 + [math.nan]).goodbye()
    (level, first), (_, second) = banner(state_of([script]))
    assert (level, "became NaN" in first, "ended early" in second) == ("error", True, True)


def test_a_snapshot_has_no_tick_no_uptime_and_no_route():
    state = state_of([healthy()])
    state._sink.report.route, state._sink.report.stopped_at = "relay", 0.0
    summary = summarise(state)
    assert (summary.condition, summary.timing, summary.route) == ("snapshot", "", "")
    assert {level for level, _ in banner(state)} == {"info"}


def test_a_caveat_of_one_run_has_its_own_sentence_and_tense():
    going = state_of([Script(name="going").rows(range(15), loss=1.0, batch_memory_mb=100.0)])
    ended = state_of([Script(name="ended").rows(range(15), loss=1.0, batch_time_ms=5.0).goodbye()])
    text = banner(going, ended)[-1][1]
    assert "For “ended”, too short to judge slowdowns." in text
    assert "For “going”, too early to judge leaks." in text


def test_total_epochs_with_no_epoch_is_explained_beside_the_all_clear():
    hint, clear = banner(state_of([Script(total_epochs=3).rows(range(50), loss=1.0)]))
    assert hint[1].startswith("total_epochs gives no progress or ETA")
    assert clear[0] == "calm"
    assert len(banner(state_of([Script(total_epochs=3).rows(range(50), loss=1.0, epoch=0)]))) == 1


def result_job(name, values, **others):
    return Script().rows(range(len(values)), **{name: values}, **others)


@pytest.mark.parametrize("name", ["episode_return", "reward", "val/acc", "pass@1"])
@pytest.mark.parametrize(("since", "has_ended"), [(150, False), (150, True), (299, True), (0, False)])
def test_a_main_result_that_stays_nan_is_trouble(name, since, has_ended):
    script = result_job(name, np.where(np.arange(300) < since, 0.5, np.nan), entropy=0.5)
    [(level, text)] = banner(state_of([script.goodbye() if has_ended else script]))
    assert level == "warning"
    assert f"no finite value since step {since}," in text


@pytest.mark.parametrize("name", ["entropy", "iou/class_7"])
def test_another_metric_that_is_still_nan_is_not_over(name):
    script = healthy().rows(range(300), **{name: np.where(np.arange(300) < 150, 0.5, np.nan)})
    [(level, text)] = banner(state_of([script.goodbye()]))
    assert (level, "and over" in text) == ("info", False)
    assert text.startswith(f"Still NaN or infinite at the last value: “{name}”. No sign of slow input")


def test_a_return_that_is_nan_whenever_no_episode_ended_is_no_alarm():
    for steps, words in [(301, "Minor, and over: non finite"), (305, "Still NaN")]:
        script = result_job("episode_return", np.where(np.arange(steps) % 10, np.nan, 1.0))
        [(level, text)] = banner(state_of([script.goodbye()]))
        assert (level, words in text) == ("info", True)
    assert banner(state_of([result_job("episode_return", [np.nan] * 20)]))[0][0] == "info"


@pytest.mark.slow
def test_a_streak_of_nan_is_counted_across_updates():
    with tw.Publisher("job") as pub, tw.attach("job") as run:
        for step, value in enumerate([1.0, math.nan, math.nan, 1.0, *[math.nan] * 5]):
            pub.log(step=step, reward=value)
            wait_until(lambda step=step: "reward" in run.metrics and len(run.series("reward")) > step)
            assert ("warning" in {one.severity for one in run.findings}) == (step == 8)


@pytest.mark.parametrize(("name", "has_loss"), [("reward", True), ("avg_return", True), ("acc", False)])
def test_a_job_that_goes_by_a_reward_or_a_score_gets_no_tick(name, has_loss):
    script = healthy() if has_loss else Script().pulse(step=0, idle=0.01)
    script.rows(range(300), **{name: np.linspace(0.8, 0.02, 300)})
    [(level, text)] = banner(state_of([script.goodbye()]))
    assert (level, "failure to learn" in text) == ("info", False)
    assert text.startswith(f"Whether it is learning was not judged, as no rule reads the course of “{name}”.")


def test_a_score_beside_a_loss_keeps_the_tick():
    assert banner(state_of([healthy().rows(range(300), val_acc=0.9).goodbye()]))[0][0] == "calm"


def job_of_losses(first_steps):
    script = Script().pulse(step=0, idle=0.01)
    for first in sorted(set(first_steps.values())):
        losses = {name: 1 + 0.99 ** np.arange(300) for name, step in first_steps.items() if step == first}
        script.rows(range(first, first + 300), **losses)
    return state_of([script.goodbye()])


@pytest.mark.parametrize(
    ("judged", "other", "first"),
    [
        ("fold0/train_loss", "fold1/train_loss", 0),
        ("fold_0/total_loss", "fold_1/total_loss", 0),
        ("box_loss", "cls_loss", 0),
        ("loss", "finetune_loss", 300),
    ],
)
def test_a_loss_that_no_rule_reads_takes_the_tick(judged, other, first):
    [(level, text)] = banner(job_of_losses({judged: 0, other: first}))
    assert text.startswith(f"Learning was judged only by “{judged}”, not by “{other}”.")
    assert level == "info"
    assert not any(word in text for word in ("spikes", "divergence", "failure to learn", "overfitting"))


@pytest.mark.parametrize(
    "losses", [("loss", "box_loss"), ("fold0/loss", "fold0/box_loss"), ("ce_loss", "aux_loss")]
)
def test_a_part_of_the_loss_keeps_the_tick(losses):
    assert banner(job_of_losses(dict.fromkeys(losses, 0)))[0][0] == "calm"
