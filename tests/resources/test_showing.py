"""Where a loader's memory, a shortage and a GPU that is held back show."""

import numpy as np

from torsh_widget.dashboard.choices import Choices
from torsh_widget.dashboard.layout import TABS
from torsh_widget.dashboard.scene import Scene
from torsh_widget.run.notices import notices
from torsh_widget.run.rank_rows import rank_rows

from ..findings.jobs import state_of
from .simulated import worker

T = np.arange(120)


def leaking_loader(taken=5 * T, room=2000):
    figures = {"memory_mb": 300, "held_memory_mb": 200, "memory_left_mb": room - taken}
    return state_of([worker(T, loader_memory_mb=20 + taken, **figures)])


def drawn(state, key):
    return TABS["System"].panels[key].content(Scene([state], Choices(), tabs=TABS))


def test_memory_includes_the_loader_in_the_plot_and_the_table():
    state = leaking_loader()
    memory = drawn(state, "memory")
    assert (memory.note, memory.data["curves"][0]["value"][-1]) == ("MB, with DataLoader workers", 915)
    assert memory.sources["findings"]["text"] == ["memory growth"]
    assert drawn(state, "memory_left").sources["findings"]["text"] == ["running out"]
    (row,) = rank_rows(state.history, state.liveness())
    assert (915, "915 MB") in row.cells


def test_a_leak_that_runs_out_is_listed_as_both_and_told_once():
    state = leaking_loader()
    assert {finding.kind for finding in state.findings()} == {"memory_growth", "running_out"}
    told = [notice.found.finding.kind for notice in notices(state, with_findings=True) if notice.found]
    assert told == ["running_out"]


def test_what_ran_out_leads_the_crash():
    script = worker(T, held_memory_mb=200 + 5 * T, memory_left_mb=600 - 5 * T).goodbye("MemoryError")
    told = [
        notice.found.finding.kind
        for notice in notices(state_of([script]), with_findings=True)
        if notice.found
    ]
    assert told == ["running_out", "crash"]


def test_workers_that_leak_anew_in_each_epoch_are_one_finding():
    (leak,) = leaking_loader(10 * (T % 30), room=50_000).findings()
    assert (leak.kind, "and again after it was given back" in leak.message) == ("memory_growth", True)


def test_throttling_is_drawn_with_its_reasons_and_idleness_is_none():
    masks = np.select([T < 40, T < 80], [0x1, 0x4], 0x20)
    content = drawn(state_of([worker(T, gpu_throttle_reasons=masks)]), "gpu_throttling")
    assert content.note.endswith("by heat or the power cap")
    assert content.data["curves"][0]["value"].tolist() == [0] * 40 + [1] * 80
