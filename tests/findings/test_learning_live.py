"""The rules about learning give the same however the data is cut up, from a state that stays small."""

import numpy as np
import pytest

from torsh_widget.analysis.engine.curve import Curve
from torsh_widget.history import plain_data
from torsh_widget.history.store import History
from torsh_widget.run.state import RunState
from torsh_widget.sources.sink import Sink

from ..streams import Script
from .curves import INNOCENT, SICK, STEPS, T, falling, in_tokens, noisy, pairs, run_of, thinned
from .jobs import feed, state_of


def eventful(seed):
    loss = noisy(falling(), seed)
    for step in np.random.default_rng(seed).integers(50, 1900, 12):
        loss[step : step + step % 30] *= 4
    loss = np.where(T < 2600, loss * (1 + 20 * (T > 2000)), np.nan)
    norms = noisy(1 + 9.0 * (T > 1990), seed)
    return {"loss": loss, "grad_norm": norms, "lr": T / 1e6, "f1": np.where(T % 700 == 9, np.nan, 1)}


SHAPES = {name: columns for name, (_, columns) in SICK.items()} | INNOCENT | {"eventful": eventful}


def cut_up(columns, random, *place, first=-1):
    script = Script(*place, total_steps=2 * STEPS)
    steps = np.unique(np.concatenate([own for own, _ in columns.values()]))
    cuts = np.unique([first, *steps[:3], *random.choice(steps, 25), steps[-1]])
    for low, high in zip(cuts[cuts >= first], cuts[cuts > first], strict=False):
        for name, (own, values) in columns.items():
            if (inside := (own > low) & (own <= high)).any():
                script.rows(own[inside], times=np.zeros(inside.sum()), **{name: values[inside]})
    return script.goodbye()


def watched(frames):
    live = RunState(Sink("job"))
    live._sink.freeze()
    for frame in frames:
        feed(live, [frame]).judgement()
    return live


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("seed", "shape"), list(enumerate([*SHAPES, *["eventful"] * 5])))
def test_live_equals_loaded(seed, shape):
    random = np.random.default_rng(seed)
    form, world = [pairs, pairs, in_tokens, lambda c: thinned(c, 40)][random.integers(4)], 1 + seed % 2
    scripts = [cut_up(form(SHAPES[shape](seed + rank)), random, rank, world) for rank in range(world)]
    if seed % 3 == 0:
        columns = form(SHAPES[shape](seed + 9))
        first = int(np.median(next(iter(columns.values()))[0]))
        scripts += [cut_up(columns, random, rank, world, 1, first=first) for rank in range(world)]
    arrivals = sorted(
        (1000 * script.journal.attempt + number + 4 * random.random(), frame)
        for script in scripts
        for number, frame in enumerate(script.frames)
    )
    assert watched(frame for _, frame in arrivals).judgement() == state_of(scripts).judgement()


@pytest.mark.parametrize("seed", range(5))
def test_a_curve_does_not_depend_on_its_pages(seed):
    random = np.random.default_rng(seed)
    steps, values, pieces = np.arange(20_000), random.random(20_000), Curve()
    for part in np.split(steps, np.sort(random.integers(0, 20_000, 200))):
        pieces = pieces.extended("loss", part, values[part])
    assert plain_data.encode(pieces) == plain_data.encode(Curve().extended("loss", steps, values))


def test_the_state_is_saved_and_does_not_grow_with_the_run():
    sizes = []
    for repeats in (3, 100):
        state = run_of({name: np.tile(values, repeats) for name, values in eventful(0).items()})
        state.findings()
        (saved,) = (one for key, one in state.history.summaries.saved().items() if "Learning" in key)
        sizes.append(len(plain_data.encode(plain_data.decode(saved.attributes)[0][-1]).arrays))
    assert max(sizes) < 30_000


def test_a_refresh_of_a_diverged_run_reads_only_the_new_steps(monkeypatch):
    script, loss = Script(), noisy(np.where(T < 1500, falling(), 585), 0)
    for rows in (slice(2990), slice(2990, None)):
        script.rows(T[rows], loss=loss[rows], lr=0.1, grad_norm=1.0)
    state = watched(script.frames[:-1])
    read, points = [], History.points
    monkeypatch.setattr(History, "points", lambda *args: read.append(args[3]) or points(*args))
    assert [finding.last_step for finding in feed(state, script.frames[-1:]).findings()] == [2999]
    assert min(read) == 2990


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_absurd_curves_break_nothing(seed):
    random = np.random.default_rng(seed)
    absurd = [np.nan, np.inf, 0.0, -5.0, 1e308, -1e308, 1e-320, 1.0, 1e9]
    for size in (1, 2, 3, 7, 60, 900):
        columns = {
            name: np.repeat(random.choice(random.choice(absurd, 3), size), run)[:size]
            for name in ("loss", "val_loss", "lr", "grad_norm", "epoch")
            if (run := random.choice([0, 1, 5, 200]))
        }
        for finding in run_of(columns, np.arange(size) - 60 * (seed % 2), total_epochs=5).findings():
            assert finding.first_step <= finding.last_step
