"""Windows of samples, over jobs that are simulated so that they can be long."""

import random
from itertools import pairwise

import pytest

from torsh_widget.protocol.profile import IN_STEP
from torsh_widget.worker.outbox import Outbox
from torsh_widget.worker.profiling.windows import Position, WindowBuilder
from torsh_widget.worker.steps.sample import Sample
from torsh_widget.worker.warn_once import WarnOnce


def windows_of(step_at, seconds, world=1):
    """With the times at which the pace was seen to change."""
    outbox, dice, now, changes = Outbox(WarnOnce()), random.Random(0), 0.0, []
    builder = WindowBuilder(outbox, world, Position(0, 1, 0.0))

    def position():
        return Position(int(step_at(now)), int(step_at(now)) + 1, now)

    while now < seconds:
        now += (gap := dice.uniform(0.1, 0.3))
        if builder.add(position(), Sample(now, gap, f"a.py:{dice.randrange(40)} in f", None, IN_STEP)):
            changes.append(now)
    builder.finish(position())
    return list(outbox.profile), changes


@pytest.mark.parametrize("step_seconds", [0.001, 0.05, 2, 90, 5000])
@pytest.mark.parametrize("world", [1, 1024])
def test_windows_hold_every_step_and_all_the_time_once(step_seconds, world):
    windows, changes = windows_of(lambda now: now / step_seconds, 3600, world)
    assert all(one.last_step + 1 == later.first_step for one, later in pairwise(windows))
    assert sum(time.microseconds for one in windows for time in one.times) == pytest.approx(3600e6, rel=1e-3)
    assert len(windows) < 350
    assert changes == []


def test_a_change_of_pace_ends_a_long_window():
    windows, changes = windows_of(lambda now: 20 * min(now, 4000) + 10 * max(now - 4000, 0), 4100)
    assert 4000 < changes[0] < 4031
    assert any(abs(one.first_step - 80_000) <= 300 for one in windows)
