"""The figures in sentences about speed, and what the all-clear may claim."""

import numpy as np
import pandas as pd
import pytest

import torsh_widget as tw
from torsh_widget.run.all_clear import all_clear

from ..streams import Script
from .jobs import Job, state_of
from .pipelines import PipelineJob


def only(job, kind):
    (found,) = [one for one in job.findings() if one.kind == kind]
    return found


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_sharing_work_evenly_gains_only_down_to_its_mean(ranks):
    job = Job(ranks, 400)
    tokens = np.tile(np.r_[300.0, np.full(ranks - 1, 100.0)], (400, 1))
    job.metrics["tokens"] = tokens = job.random.permuted(tokens, axis=1)
    job.phases["forward"] *= tokens / 100
    uneven, found = job.step_ms.mean(), only(job, "imbalance")
    job.phases["forward"] *= tokens.mean() / tokens
    assert found.speedup == pytest.approx(uneven / job.step_ms.mean(), rel=0.04)


def test_long_stages_are_set_against_the_short_one():
    message = only(PipelineJob((4, 4, 4, 1), jitter=0), "stage_imbalance").message
    assert message.startswith("Stages 0–2 ")
    assert "ms of work a step against 175 ms" in message


def test_there_is_no_all_clear_on_slow_ranks_if_most_are_slow():
    job = Job(3, 100)
    assert "slow ranks" in all_clear({"job": state_of(job.scripts())}, of=1).text
    job.phases["forward"][:, :2] += 30
    assert "slow ranks" not in all_clear({"job": state_of(job.scripts())}, of=1).text


def test_a_slowdown_says_that_the_inputs_grew():
    job = Job(2, 200)
    job.metrics["batch_input_size"] = np.where(job.steps < 100, 1000.0, 3000.0)[:, None]
    job.phases["forward"][100:] *= 3
    assert "with inputs 3.0× as large): check whether" in only(job, "slowdown").message


@pytest.mark.parametrize("respell", [str.upper, lambda name: name.replace("_", " ").title()])
def test_timings_in_a_file_are_judged_however_their_headers_are_spelt(respell, tmp_path):
    job = Job(2, 60)
    job.phases["data"][:, 1] += 30
    columns = {"step": job.steps.repeat(2), "rank": [0, 1] * 60}
    columns |= {name: table.ravel() for name, table in job.columns().items()}
    pd.DataFrame(columns).rename(columns=respell).to_csv(tmp_path / "log.csv", index=False)
    run = tw.load(tmp_path / "log.csv")
    assert [(one.kind, one.ranks, one.phase) for one in run.findings] == [("straggler", (1,), "data")]
    assert respell("data_time_ms") in run.metrics


def test_there_is_no_all_clear_where_ranks_are_slow_in_different_phases():
    job = Job(2, 100)
    job.phases["data"][:, 1] += 40
    job.phases["forward"][:, 0] += 40
    text = all_clear({"job": state_of(job.scripts())}, of=1).text
    assert "slow ranks" not in text
    assert "slow input" not in text


def test_a_rank_that_is_slow_in_two_phases_has_both_named():
    job = Job(2, 100)
    job.phases["data"][:, 1] += 44
    job.phases["forward"][:, 1] += 40
    assert "slow in data loading and the forward pass" in only(job, "straggler").message


def test_a_brief_wait_for_data_is_no_warning():
    job = Job(2, 1000)
    job.phases["data"][500:530] += 20
    assert only(job, "input_bound").severity == "info"


@pytest.mark.parametrize(
    ("last", "words"), [(2.76, "2.76 while"), (0.61, "1.70 (the median of its last 3 values) while")]
)
def test_overfitting_quotes_the_last_value_or_says_what_it_quotes(last, words):
    validation = [2.0, 1.2, 0.8, 0.6, 0.7, 0.9, 1.1, 1.3, 1.5, 1.7, 2.2, last]
    script = Script().rows(range(600), loss=0.3 + 2 * 0.993 ** np.arange(600))
    script.rows(range(49, 600, 50), val_loss=np.array(validation))
    assert f"has risen to {words}" in "".join(one.message for one in state_of([script.goodbye()]).findings())
