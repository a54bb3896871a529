"""What `running_out` foretells from chosen courses of memory and disk."""

import gc
import math
import re
import weakref

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.run.all_clear import all_clear
from torsh_widget.run.state import RunState
from torsh_widget.sources.sink import Sink

from ..findings.jobs import feed, state_of
from .simulated import PACE, disk, memory, running_out, worker

T = np.arange(300)
LONG = {"total_steps": 1_000_000}


def noise(size, seed=0, count=300):
    return np.random.default_rng(seed).uniform(0, size, count)


def full_at(finding):
    return int(re.search(r"near step ([\d,]+)", finding.message)[1].replace(",", ""))


def verdicts(script):
    """After each frame of a live job."""
    state = RunState(Sink("job"))
    state._sink.freeze()
    return [
        [f for f in feed(state, [frame]).findings() if f.kind == "running_out"] for frame in script.frames
    ]


def test_a_leak_names_the_rank_the_limit_and_the_time():
    limited = {"memory_limit_mb": 8192, "memory_left_mb": 4000 - 5 * T, "plan": LONG}
    scripts = [worker(T, rank, 2, held_memory_mb=500 + 5 * T * rank, **limited) for rank in range(2)]
    (finding,) = running_out(*scripts)
    assert (finding.ranks, finding.severity, finding.active) == ((1,), "warning", True)
    assert finding.message == (
        "Host memory (the cgroup's limit of 8,192 MB) will be full in about 8 min 30 s, near step 8,040 of "
        "1,000,000. Rank 1 has taken 0.50 MB a step since step 10, with 2,530 MB left: look for something "
        "that is kept from every step, such as losses that are not detached."
    )


LEAKS = {
    "even": 5 * T,
    "noisy": 5 * T + noise(100),
    "after start-up": 5 * T + np.minimum(100 * T, 600),
    "begun late": 10 * np.maximum(T - 200, 0),
    "with a jump": 5 * T + 150 * (T > 140),
    "with spikes": 5 * T + 700 * (T % 50 > 44),
    "in chunks": 100 * (T // 20),
    "under a sawtooth": 5 * T + 8 * (T % 25),
}


@pytest.mark.parametrize("shape", LEAKS)
def test_a_leak_is_told_early_and_steadily_with_a_fair_time(shape):
    told = verdicts(worker(T, plan=LONG, **memory(LEAKS[shape])))
    first = next(place for place, found in enumerate(told) if found)
    assert LEAKS[shape][:first].min() < 1500
    assert np.mean([bool(found) for found in told[first:]]) > 0.8
    rate = 10 if shape == "begun late" else 5
    left = 4000 - (LEAKS[shape] + rate * (T[-1] - T))[-50:].max()  # at its peaks
    assert full_at(told[-1][0]) == pytest.approx(PACE * (T[-1] + left / rate), rel=0.15)


HEALTHY = {
    "level": memory(noise(150)),
    "start-up": memory(np.minimum(300 * T, 1800) + noise(20)),
    "a cache that slows": memory(900 * (1 - np.exp(-T / 40)) + noise(4)),
    "an allocator": memory(250 * np.log1p(T) + noise(10)),
    "jumps": memory(600 * (T > 60) + 600 * (T > 130) + 600 * (T > 250) + noise(10)),
    "a neighbour's memory": {"held_memory_mb": 500, "memory_left_mb": 4000 - 15 * T * (T < 250)},
    "a neighbour's files": disk(15 * T * (T < 250), 4000, written=T / 10),
    "rotating checkpoints": disk(
        500 * (np.minimum(T // 20, 3) + (T % 20 == 19)), 4000, 500 * ((T + 1) // 20)
    ),
    "rotating beside a neighbour": disk(10 * T, 4000, written=500 * (T // 30)),
}


@pytest.mark.parametrize("shape", HEALTHY)
def test_a_healthy_job_is_never_warned(shape):
    assert not any(verdicts(worker(T, **HEALTHY[shape])))


@pytest.mark.parametrize("figure", ["held_memory_mb", "loader_memory_mb"])
@pytest.mark.parametrize("taken", [15 * (T % 70), 15 * np.minimum(T, 70)], ids=["emptied", "kept"])
def test_what_fills_for_one_epoch_is_no_leak(figure, taken):
    plan = LONG | {"epoch_steps": 70.0 * PACE}
    assert not any(verdicts(worker(T, plan=plan, **memory(taken, figure=figure))))


def test_a_first_epoch_that_will_not_fit_is_told():
    plan = LONG | {"epoch_steps": 1000.0 * PACE}
    (finding,) = running_out(worker(T, plan=plan, **memory(5 * T, figure="loader_memory_mb")))
    assert "The DataLoader workers of rank 0 have taken 0.50 MB a step" in finding.message


def test_the_warning_is_withdrawn_when_the_growth_stops():
    told = verdicts(worker(T, **memory(10 * np.minimum(T, 100))))
    assert (bool(told[100]), any(told[150:])) == (True, False)


@pytest.mark.parametrize(("plan", "is_told"), [({"total_steps": 7000}, False), ({"total_steps": 9000}, True)])
def test_a_job_that_ends_first_is_not_warned(plan, is_told):
    assert bool(running_out(worker(T, plan=plan, **memory(5 * T)))) == is_told


@pytest.mark.parametrize(("hours", "is_told"), [(0.1, False), (0.2, True), (math.inf, False)])
def test_an_unknown_end_is_taken_to_be_the_horizon(hours, is_told):
    state = state_of([worker(T, **memory(5 * T))])
    state.thresholds = tw.Thresholds(running_out_hours=hours)
    assert ("running_out" in [finding.kind for finding in state.findings()]) == is_told


def test_the_ranks_of_a_host_fill_it_together():
    def on(host, rank, sharers):
        figures = {"held_memory_mb": 500 + T, "memory_left_mb": 4000 - sharers * T}
        return worker(T, rank, 5, host=host, plan={"total_steps": 20_000}, **figures)

    (finding,) = running_out(*(on("a", rank, 4) for rank in range(4)), on("b", 4, 1))
    assert (finding.ranks, finding.message[:25]) == ((0, 1, 2, 3), "Host memory on a will be ")
    assert full_at(finding) == pytest.approx(10_000, rel=0.05)


@pytest.mark.parametrize(("room", "told_by"), [(2600, 4), (5000, 7), (40_000, 9)])
def test_checkpoints_that_pile_up_are_told_before_the_disk_is_full(room, told_by):
    seconds = np.arange(min(room // 500 * 20, 300))
    taken = 500 * (seconds // 20) + seconds / 10
    told = verdicts(worker(seconds, plan=LONG, **disk(taken, room)))
    assert all(told[told_by * 20 + 5 :])
    assert full_at(told[-20][0]) == pytest.approx(room / 500 * 20 * PACE, abs=250, rel=0.03)


def test_the_rank_that_writes_is_named():
    taken = 500 * (T // 20)
    scripts = [worker(T, rank, 3, **disk(taken, 20_000, taken * (rank == 1) + T / 9)) for rank in range(3)]
    (finding,) = running_out(*scripts)
    assert (finding.ranks, finding.message[:29]) == ((1,), "The working disk will be full")


def test_a_neighbour_that_keeps_on_is_told_as_one():
    seconds = np.arange(0, 1200, 3)
    (finding,) = running_out(worker(seconds, **disk(2 * seconds, 4000, written=0)))
    assert (finding.ranks, "Something other than this job's writes" in finding.message) == ((), True)


def test_tensors_that_fill_a_gpu_are_told():
    (finding,) = running_out(worker(T, gpu_tensor_peak_mb=9000 + 20 * T, gpu_memory_left_mb=30_000 - 20 * T))
    assert (finding.message[:23], finding.ranks) == ("GPU memory will be full", (0,))


@pytest.mark.parametrize(
    ("room", "error", "severity", "words"),
    [
        (1510, None, "error", "ran out near step 2,990,"),
        (1900, "RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.", "error", "ran out"),
        (4000, None, "warning", "would have been full"),
        (1510, "KeyError: 3", "warning", "would have been full"),
        (1490, "KeyError: 3", "warning", "was nearly full"),
    ],
)
def test_it_outlives_the_job_and_says_if_it_ended_it(room, error, severity, words):
    script = worker(T, **memory(5 * T * (T[-1] != T), room))
    (finding,) = running_out(script.goodbye(error) if error else script, dead=True)
    assert (finding.severity, words in finding.message, finding.active) == (severity, True, False)


def test_what_is_full_has_not_levelled_off():
    (finding,) = running_out(worker(T, **disk(10 * T, 1000)))
    assert finding.message.startswith("The working disk has had next to no room left since step 1,000. Rank")


def test_no_step_is_foretold_when_next_to_nothing_is_left():
    (finding,) = running_out(worker(T, **memory(5 * T, 1500)))
    assert finding.message.startswith("Host memory may be full at any moment. Rank 0 has taken")


def test_an_earlier_attempt_keeps_its_finding():
    (finding,) = running_out(worker(T, **memory(5 * T, 1510)), worker(T[:30], attempt=1, **memory(0)))
    assert (finding.severity, finding.active) == ("error", False)


def test_a_week_gives_the_same_live_and_loaded(runs_dir):
    seconds = np.arange(0, 7 * 86_400, 60)
    taken = 5000 * (seconds // 14_400)
    figures = disk(taken, 300_000) | memory(seconds / 200 + noise(30, count=len(seconds)), 5000)
    script = worker(seconds, plan={"total_steps": 14 * 86_400 * PACE}, **figures).goodbye("KeyError: 3")
    live = RunState(Sink("job"))
    for start in range(0, len(script.frames), 1000):
        feed(live, script.frames[start : start + 1000]).findings()
    script.write(runs_dir / "job")
    assert len(next(iter(live.history.streams.values())).heartbeats) < len(seconds) / 2
    assert tw.load("job").findings == tw.load("job").findings == live.findings()
    days = sorted(full_at(one) / PACE / 86_400 for one in live.findings() if one.kind == "running_out")
    assert days == pytest.approx([10, 11.6], rel=0.05)


def test_a_run_that_was_judged_can_be_freed():
    state = state_of([worker(T, **memory(5 * T))])
    assert state.findings()
    stream = weakref.ref(next(iter(state.history.streams.values())))
    del state
    gc.collect()
    assert stream() is None


@pytest.mark.parametrize(
    ("seconds", "figures", "words"),
    [
        (60, memory(0) | disk(0, 900), r"No sign of [^.]*running out of host memory or disk"),
        (60, memory(0) | {"gpu_memory_left_mb": 9}, r"No sign of [^.]*running out of memory so far"),
        (10, memory(0), r"Too early to judge [^.]*running out of host memory"),
        (60, {"memory_mb": 500}, r"^(?!.*running out)"),
    ],
)
def test_the_all_clear_names_what_was_measured(seconds, figures, words):
    assert re.search(words, all_clear({"job": state_of([worker(T[:seconds], **figures)])}).text)


@pytest.mark.parametrize("figure", ["address_space_left_mb", "loader_address_space_left_mb"])
@pytest.mark.parametrize("seconds", [8, 12])
@pytest.mark.parametrize(
    ("error", "expected"), [("MemoryError", [("error", (0,))]), ("ValueError: a bad batch", [])]
)
def test_a_leak_too_brief_for_a_forecast_is_told_once_the_job_dies_of_it(figure, seconds, error, expected):
    left = np.maximum(60 * (seconds - 2 - T[:seconds]), 1)
    script = worker(T[:seconds], plan=LONG, **{figure: left}).goodbye(error)
    found = [one for one in running_out(script, dead=True) if expected or one.severity == "error"]
    assert [(one.severity, one.ranks) for one in found] == expected
