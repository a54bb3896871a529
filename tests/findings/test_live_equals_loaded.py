import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from torsh_widget.history.store import History
from torsh_widget.run.state import RunState
from torsh_widget.sources.sink import Sink

from .jobs import Job, feed, state_of, troubled


def test_each_trouble_is_found_once():
    findings = troubled(0).findings()
    assert sorted(finding.kind for finding in findings) == [
        "desync",
        "gradient_outlier",
        "imbalance",
        "input_bound",
        "loss_spike",
        "memory_growth",
        "non_finite",
        "slowdown",
        "straggler",
        "straggler",
    ]
    assert json.loads(json.dumps(list(map(asdict, findings)), allow_nan=False))[0]["ranks"] == [1]


@pytest.mark.slow
@pytest.mark.parametrize("disorder", [0, 3, 1000])
@pytest.mark.parametrize("restart", [False, True])
def test_any_order_of_arrival_gives_the_loaded_findings(disorder, restart):
    seed = disorder + restart
    random = np.random.default_rng(seed)
    jobs = [troubled(seed), *[troubled(seed + 1, first=555, attempt=1)] * restart]
    starts = [0, *sorted(random.choice(np.arange(1, 900), 25, replace=False))]
    scripts = [script for job in jobs for script in job.scripts(starts)]
    arrivals = sorted(
        (100 * script.journal.attempt + number + disorder * random.random(), frame)
        for script in scripts
        for number, frame in enumerate(script.frames)
    )
    live = RunState(Sink("job"))
    live._sink.freeze()
    for _, frame in arrivals:
        feed(live, [frame])
        if random.random() < 0.15:
            live.findings()
    assert live.findings() == state_of(scripts).findings() != []


@pytest.mark.slow
def test_while_ranks_lag_nothing_opens_that_does_not_stay():
    scripts = troubled(0).scripts(range(0, 900, 15))
    final = {(f.kind, f.ranks, f.first_step) for f in state_of(scripts).findings()}
    live, seen = RunState(Sink("job")), set()
    live._sink.freeze()
    for number in range(len(scripts[0].frames) + 12):
        feed(
            live,
            (
                s.frames[at]
                for rank, s in enumerate(scripts)
                if 0 <= (at := number - rank * 4) < len(s.frames)
            ),
        )
        seen |= {(f.kind, f.ranks, f.first_step) for f in live.findings()}
    assert seen == final


def test_a_refresh_reads_only_the_new_steps(monkeypatch):
    job = Job(2, 20_020)
    job.phases["forward"][:, 1] += 30
    scripts = job.scripts([0, 20_000], ended=False)
    state = RunState(Sink("job"))
    state._sink.freeze()
    feed(state, (frame for script in scripts for frame in script.frames[:3])).findings()
    read, points = [], History.points
    monkeypatch.setattr(History, "points", lambda *args: read.append(args[3]) or points(*args))
    state.findings()
    assert read == []
    (finding,) = feed(state, (frame for script in scripts for frame in script.frames[3:])).findings()
    assert (min(read), finding.first_step, finding.last_step) == (20_000, 0, 20_019)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@settings(max_examples=60)
@given(seed=st.integers(0, 10_000), ranks=st.integers(1, 3), share=st.sampled_from([0.02, 0.3, 1.0]))
def test_absurd_values_break_nothing(seed, ranks, share):
    job = troubled(seed) if ranks == 3 else Job(ranks, 120, seed=seed, first=-60)
    absurd = [np.nan, np.inf, -np.inf, 0.0, -5.0, 1e308, -1e308, 1e-320, 1e9]
    columns = dict.fromkeys(["samples", "batch_memory_mb", "gradient_norm_before"], 1.0) | job.columns()
    for name, table in columns.items():
        values = job.random.choice(job.random.choice(absurd, 2), job.shape)
        job.metrics[name] = np.where(
            job.random.random(job.shape) < share * (job.random.random() < 0.6), values, table
        )
    for finding in job.findings():
        assert finding.first_step <= finding.last_step
        assert json.dumps(asdict(finding), allow_nan=False)
