"""When a finding names a line and when it does not, on simulated jobs whose samples are exact."""

import random

import msgspec
import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.protocol import definitions, profile as kinds
from torsh_widget.protocol.profile import LineTime, ProfileWindow
from torsh_widget.run.state import RunState
from torsh_widget.sources.sink import Sink

from ..findings.jobs import PHASES, Job, feed, state_of
from ..streams import EPOCH, Script

SLOW, WINDOW = "/code/model.py:31 in forward", 20
USUAL = [(f"/code/train.py:{10 * number} in main", *phase) for number, phase in enumerate(PHASES.items(), 1)]


def window(first, lines, rate=25, steps=WINDOW):
    """Each of `lines` is where, the phase, milliseconds a step, and perhaps the kind of time."""
    times = [
        LineTime(index, phase, round(1000 * ms * steps), max(round(ms * steps * rate / 1000), 1), *kind)
        for index, (_, phase, ms, *kind) in enumerate(lines)
    ]
    packed = definitions.pack_names(msgspec.msgpack.encode([line[0] for line in lines]))
    return ProfileWindow(first, first + steps - 1, steps, EPOCH + first, packed, times)


def sampled(job, lines_of, **options):
    scripts = job.scripts(ended=False)
    for rank, script in enumerate(scripts):
        for first in job.steps[::WINDOW].tolist():
            script._add(profile=[window(first, lines_of(rank, first), **options)])
        script.goodbye()
    return scripts


def finding(scripts, kind):
    (found,) = [one for one in state_of(scripts).findings() if one.kind == kind]
    assert (found.where is not None and found.where in found.message) == ("look at" in found.message)
    return found


def straggling(lines, phase="forward", usual=USUAL, steps=200, **options):
    job = Job(4, steps)
    job.phases[phase][:, 2] += 30
    return sampled(job, lambda rank, _: lines if rank == 2 else usual, **options)


def test_the_line_that_peers_lack_is_named_and_not_the_longest():
    long = "/code/model.py:90 in forward", "forward", 200
    found = finding(straggling([*USUAL, long, (SLOW, "forward", 30)], usual=[*USUAL, long]), "straggler")
    assert found.message.endswith(
        f"look at {SLOW}, which takes about 30 ms a step, against next to none on the others."
    )


def test_a_loop_is_named_by_its_longest_line():
    loop = [
        (f"/code/model.py:{number} in forward", "forward", ms) for number, ms in ((30, 8), (31, 12), (32, 10))
    ]
    found = finding(straggling([*USUAL, *loop]), "straggler")
    assert f"{SLOW} and the lines beside it, which take about 30 ms" in found.message


@pytest.mark.parametrize(
    "lines",
    [
        [*USUAL, (SLOW, "forward", 30, kinds.MAY_AWAIT_DEVICE)],
        [*USUAL, (SLOW, "forward", 30, kinds.BETWEEN_STEPS)],
        [*USUAL, (SLOW, "wait", 30)],
        [*USUAL, (SLOW, "data", 30)],
        [*USUAL, (SLOW, "forward", 30, 99)],
        [*USUAL, *((f"/code/model.py:{100 * part} in forward", "forward", 10) for part in range(3))],
    ],
    ids=["device", "validation", "wait", "another phase", "unknown kind", "far apart"],
)
def test_no_line_is_named_whose_time_is_not_the_excess(lines):
    assert finding(straggling(lines), "straggler").where is None


def test_two_lines_that_share_the_excess_are_both_named():
    other = "/code/blocks.py:7 in attend"
    found = finding(straggling([*USUAL, (other, "forward", 14), (SLOW, "forward", 16)]), "straggler")
    assert found.where == SLOW
    assert f"{SLOW} and {other}, which take about 30 ms" in found.message


def test_garbage_collection_is_named_in_place_of_a_line():
    found = finding(straggling([*USUAL, (kinds.COLLECTION, "forward", 30)]), "straggler")
    assert found.where is None
    assert "garbage collection takes about 30 ms a step" in found.message


def test_slow_input_to_a_pipeline_names_the_stage_and_its_line():
    job = Job(4, 200)
    job.phases["data"][:, :2] += 60
    job.metrics["pipeline_stage"] = np.array([0, 0, 1, 1])
    found = finding(
        sampled(job, lambda rank, _: [*USUAL, (SLOW, "data", 60)][: 5 - rank // 2]), "input_bound"
    )
    assert found.where == SLOW
    assert "step, in stage 0)" in found.message


def test_no_line_is_named_from_few_samples():
    assert finding(straggling([*USUAL, (SLOW, "forward", 30)], steps=60, rate=4), "straggler").where is None


def test_no_line_is_named_where_every_line_is_slower():
    job = Job(4, 400)
    for times in job.phases.values():
        times[:, 2] *= 2
    scripts = sampled(job, lambda rank, _: [(*line[:2], line[2] * (2 if rank == 2 else 1)) for line in USUAL])
    assert finding(scripts, "straggler").where is None


def test_waiting_for_workers_that_were_not_sampled_names_no_line():
    waits = "/code/train.py:5 in main", "data", 30, kinds.AWAITING_LOADER_WORKERS
    assert finding(straggling([*USUAL, waits], "data"), "straggler").where is None


def test_a_slowdown_is_compared_with_the_jobs_own_past():
    job = Job(2, 400)
    job.phases["forward"][200:] += 30
    found = finding(
        sampled(job, lambda _, step: [*USUAL, (SLOW, "forward", 2 + 30 * (step >= 200))]), "slowdown"
    )
    assert found.message.endswith(f"look at {SLOW}, which takes about 32 ms a step, up from 2 ms.")
    assert found.severity == "warning"  # it has cost 6 s, which would be info if it might be the host's doing


def test_any_order_of_frames_gives_the_same_line():
    scripts = straggling([*USUAL, (SLOW, "forward", 30)])
    frames, state = [frame for script in scripts for frame in script.frames], RunState(Sink("job"))
    random.Random(0).shuffle(frames)
    for frame in frames:
        feed(state, [frame]).findings()
    state._sink.freeze()
    assert state.findings() == state_of(scripts).findings()
    assert [one.where for one in state.findings()] == [SLOW]


def test_the_profile_follows_ranges_and_restarts(runs_dir):
    for attempt, first, ms in ((0, 0, 10), (1, 30, 40)):
        script = Script(attempt=attempt, started=EPOCH + attempt).rows(range(first, first + 40), loss=1.0)
        for step in (first, first + WINDOW):
            script._add(profile=[window(step, [(SLOW, "forward", ms)])])
        script.goodbye().write(runs_dir / "job")

    def ms(run, **options):
        return run.profile(**options)["ms_per_step"].tolist()

    run = tw.load("job")
    assert ms(run) == pytest.approx([(30 * 10 + 40 * 40) / 70])
    assert (ms(run, steps=(5, 29)), ms(run, steps=(30, None))) == ([10], [40])
    assert ms(run, steps=(70, 99)) == ms(run, ranks=[3]) == []
    assert ms(tw.load("job", attempt=0)) == [10]


@pytest.mark.parametrize(
    "spoil",
    [{"lines": b"no definition"}, {"last_step": -5}, {"times": []}, {"times": [LineTime(9, None, 1, 1)]}],
)
def test_a_window_that_makes_no_sense_costs_only_itself(runs_dir, spoil):
    script = Script().rows(range(40), loss=1.0)
    script._add(
        profile=[msgspec.structs.replace(window(0, USUAL), **spoil), window(20, [(SLOW, "forward", 7)])]
    )
    script.goodbye().write(runs_dir / "job")
    with pytest.warns(tw.TorshWidgetWarning, match="sampled lines"):
        run = tw.load("job")
    assert run.profile().to_numpy().tolist() == [[0, SLOW, 7]]
