"""Growth that is small beside the room, beside a neighbour's, or over: what is said of it, and when."""

import re

import numpy as np
import pytest

from torsh_widget.run.all_clear import all_clear

from ..findings.jobs import state_of
from .simulated import PACE, disk, memory, running_out, worker
from .test_forecasts import LONG, T, full_at, noise, verdicts


def is_too_early(subject, script):
    text = all_clear({"job": state_of([script])}).text
    is_early = re.search(rf"Too early to judge [^.]*{subject}", text) is not None
    assert is_early != (re.search(rf"No sign of [^.]*{subject}", text) is not None), text
    return is_early


@pytest.mark.parametrize("neighbour", [0, 3])
def test_small_files_that_pile_up_on_a_large_disk_are_told(neighbour):
    own = 16 * (T[:100] // 3)
    taken = own + neighbour * np.maximum(T[:100] - 50, 0)
    told = verdicts(worker(T[:100], plan=LONG, **disk(taken, 76_000, written=own)))
    assert (any(told[:40]), all(told[65:]), told[-1][0].ranks) == (False, True, (0,))
    assert full_at(told[-1][0]) == pytest.approx(76_000 / 16 * 3 * PACE, rel=0.1)


@pytest.mark.parametrize("kept", [3, 5, 10])
def test_a_rotation_on_a_large_disk_is_never_warned_and_is_cleared(kept):
    figures = disk(100 * np.minimum(T // 10, kept) + T / 10, 76_000, 100 * (T // 10) + T / 10)
    script = worker(T, plan=LONG, **figures, **memory(0))
    assert not any(verdicts(script))
    assert not is_too_early("running out", script)


@pytest.mark.parametrize(
    "figures",
    [memory(5 * T[:40], 20_000), memory(0) | disk(100 * (T[:40] // 8), 76_000)],
    ids=["memory", "disk"],
)
@pytest.mark.parametrize(("total", "is_early"), [(1_000_000, True), (2000, False)])
def test_growth_that_would_not_fit_rules_out_the_all_clear_before_it_is_trusted(figures, total, is_early):
    script = worker(T[:40], plan={"total_steps": total}, **figures)
    assert not running_out(script)
    assert is_too_early("running out", script) == is_early


def test_a_warning_outlasts_readings_that_repeat_and_room_that_a_neighbour_frees():
    read_at = np.where(T < 30, T, T // 2 * 2)[:100]
    left = 20_000 - 50 * read_at + 80_000 * (read_at > 50) + noise(300)[read_at]
    told = verdicts(worker(T[:100], plan=LONG, held_memory_mb=500 + 50 * read_at, memory_left_mb=left))
    assert all(told[35:])


def leaking(megabytes):
    seconds = np.arange(len(megabytes))
    script = worker(seconds, memory_mb=300 + megabytes, gpu_memory_mb=1000)  # a level figure clears nothing
    return script, [finding for finding in state_of([script]).findings() if finding.kind == "memory_growth"]


@pytest.mark.parametrize(("pace", "is_early"), [(0, False), (6, True)])
def test_stairs_that_may_become_a_leak_rule_out_the_all_clear(pace, is_early):
    script, found = leaking(pace * T[:12])
    assert (found, is_too_early("leaks", script)) == ([], is_early)


@pytest.mark.parametrize(
    ("seconds", "severity", "words"),
    [(33, "warning", "a step): look"), (50, "warning", "levelled off"), (90, "info", "stayed level")],
)
def test_a_cache_is_minor_once_it_has_been_level_for_longer_than_it_grew(seconds, severity, words):
    _, (finding,) = leaking(10 * np.minimum(T, 30)[:seconds] + noise(3)[:seconds])
    assert (finding.severity, words in finding.message) == (severity, True)


@pytest.mark.parametrize(
    "megabytes", [10 * np.minimum(T % 150, 30) + 300 * (T // 150), 10 * T * (T < 30)], ids=["again", "freed"]
)
def test_what_grows_again_or_is_given_back_stays_a_warning(megabytes):
    assert leaking(megabytes)[1][0].severity == "warning"
