import pytest

from torsh_widget.worker.steps import laps, watched, work_clock

from .loops import Clock, Loop


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only when a test says so, which makes each phase exact."""
    clock = Clock()
    monkeypatch.setattr(watched, "clock", clock.read)
    monkeypatch.setattr(work_clock, "clock", clock.read)
    monkeypatch.setattr(laps, "clock", clock.read)
    return clock


@pytest.fixture
def start(clock):
    """Makes a watched `Loop`."""
    loops = []

    def start(**options):
        loops.append(Loop(clock, **options))
        return loops[-1]

    yield start
    for loop in loops:
        loop.pub.close()
