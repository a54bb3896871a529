"""Figures and words that are true by themselves, for a reader who looks no further."""

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.cli import main
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.run.summary import summarise

from ..findings.jobs import state_of
from ..streams import Script
from .test_all_clear import healthy
from .test_dashboard import draw
from .test_sweep_monitor import refreshed, screen_of

STEPS = np.arange(40)
PRINTED = "".join(f"step={step} loss={1 / (1 + step):.3f}\n" for step in range(5))
TRACEBACK = """\
Traceback (most recent call last):
  File "train.py", line 3, in <module>
    except ValueError:
RuntimeError: CUDA out of memory.
"""


def screen(*scripts):
    return draw(Dashboard(state_of(scripts)))


def timed(script, seconds_apart=0.01, **values):
    return script.rows(STEPS, STEPS * seconds_apart, measured=True, batch_time_ms=10.0, **values).goodbye()


@pytest.mark.parametrize(("seconds_apart", "scope"), [(0.011, ""), (0.5, " within steps")])
def test_a_rate_far_from_that_by_the_clock_says_what_it_is(seconds_apart, scope):
    drawn = screen(timed(Script(), seconds_apart, throughput_samples_per_sec=2000.0))
    assert [f"samples/s{scope}", "2,000"] in drawn["header"]["figures"]
    assert drawn["throughput"]["note"] == f"samples/s{scope}"
    assert summarise(state_of([timed(Script(), seconds_apart)])).figures[f"steps/s{scope}"] == "100"


@pytest.mark.parametrize(("counting", "label"), [(2, "samples/s"), (1, "samples/s, 1 of 4 ranks")])
def test_a_whole_stage_counts_for_its_pipeline(counting, label):
    rates = [{"throughput_samples_per_sec": 50.0} if rank < counting else {} for rank in range(4)]
    scripts = [timed(Script(rank, 4), pipeline_stage=rank // 2, **rates[rank]) for rank in range(4)]
    assert label in summarise(state_of(scripts)).figures


def test_runs_are_ranked_by_what_they_share_and_a_lone_result_is_not_the_best(tmp_path, capsys):
    logs = {"a": "loss,val_loss\n0,0.9,1\n1,0.7,0.8", "b": "loss\n0,1\n1,0.2", "c": "acc\n0,0.1\n1,0.2"}
    for name, text in logs.items():
        (tmp_path / f"{name}.csv").write_text(f"step,{text}\n")
    a, b, c = (str(tmp_path / f"{name}.csv") for name in logs)
    with refreshed(a, b) as shown:
        assert list(screen_of(shown)["header"]["figures"][1]) == ["its last loss", "0.200"]
    with refreshed(a, c) as shown:
        assert screen_of(shown)["header"]["figures"][0][0].startswith("only run with val_loss")
    main(["compare", a, c])
    assert "no other run has it" in capsys.readouterr().out


def test_a_gan_has_both_losses_on_the_overview():
    def gan(name):
        return state_of([timed(Script(name=name).rows(STEPS, d_loss=0.5, g_loss=1.5, lr=0.1))])

    alone = draw(Dashboard(gan("a")))
    assert [label for label, _ in alone["loss"]["legend"]] == ["d_loss", "g_loss"]
    assert "g_loss" not in alone["overview"]["data"]["usual"]
    assert draw(Dashboard(gan("a"), gan("b")))["overview"]["data"]["usual"][:2] == ["Loss", "g_loss"]


def test_a_brief_all_clear_keeps_what_was_not_judged():
    [line] = screen(healthy(steps=30))["header"]["notices"]
    assert line["brief"] == (
        "No sign of trouble so far, by 11 checks. 3 not judged: slowdowns, leaks and loss spikes."
    )


@pytest.mark.parametrize("prefix", ["", "[rank0]: "])
def test_console_output_that_ends_in_a_traceback_says_so(tmp_path, prefix):
    own = "".join(prefix + line for line in TRACEBACK.splitlines(keepends=True))
    (log := tmp_path / "job.out").write_text(PRINTED + own + TRACEBACK.replace("Runtime", "ChildFailed"))
    summary = summarise(tw.load(log)._state)
    assert (summary.condition, summary.all_clear) == ("error in log", None)
    assert summary.notices[0].text == (
        "The log has a traceback at line 6 and no metrics after it: RuntimeError: CUDA out of memory."
    )


@pytest.mark.parametrize("end", [TRACEBACK + "step=5 loss=0.1\n", "Exception ignored in: <f>\n" + TRACEBACK])
def test_a_traceback_that_the_job_outlived_is_no_error(tmp_path, end):
    (log := tmp_path / "job.out").write_text(PRINTED + end)
    assert summarise(tw.load(log)._state).condition == "log ended"


def test_a_log_is_not_told_to_call_a_publisher(tmp_path):
    (log := tmp_path / "log.csv").write_text("step,num_tokens\n0,1\n1,2\n")
    drawn = draw(Dashboard(tw.load(log)._state))
    assert drawn["loss"]["empty"] == drawn["overview"]["data"]["hint"] == ["No loss has been logged.", ""]


def test_details_round_a_computed_result():
    with tw.Publisher("job") as pub:
        pub.summary.update(test_loss=0.7105058849305146, accuracy=0.25, count=1234567)
    rows = draw(Dashboard(tw.load("job")._state))["details"]["data"]["summary"]["rows"]
    assert [row[1] for row in rows] == [["0.7105"], ["0.25"], ["1234567"]]
