"""Media in event files follow the scalars' restarts, and change nothing of them."""

import pytest

import torsh_widget as tw

from ..logs.reading import logged
from ..logs.test_events import scalar, write
from ..logs.test_following import follower
from ..waiting import wait_until
from .event_files import items, purge, text


def launch(file, steps, at, word, *, is_text_first=False):
    """Each event with its file. A step has a loss and a text."""
    for time, step in enumerate(steps, at):
        yield from sorted(
            [
                (file, scalar(step, 1, at=time)),
                (file, text(step, word, time + (-0.2 if is_text_first else 0.2))),
            ],
            key=lambda written: written[1].wall_time,
        )


def texts(word, *steps):
    return [(step, word) for step in steps]


OLD = list(launch("1", range(4), 10, "old"))
ONLY = [("1", text(step, "old")) for step in range(3)]
CASES = {
    "a resume": ([*OLD, *launch("2", [2], 20, "new")], texts("old", 0, 1) + texts("new", 2)),
    "a resume at the last step": ([*OLD, *launch("2", [3], 20, "new")], [*texts("old", 0, 1, 2), (3, "new")]),
    "a rerun that samples first": ([*OLD, *launch("2", [0], 20, "new", is_text_first=True)], [(0, "new")]),
    "the same in one file": ([*OLD, *launch("1", [0], 20, "new", is_text_first=True)], [(0, "new")]),
    "a sample of the checkpoint": (
        [*OLD, ("2", text(1, "new", 19)), ("2", scalar(2, 1, at=20))],
        [*texts("old", 0, 1), (1, "new"), (2, "old")],
    ),
    "a rate before the loss": (
        [*OLD, ("2", text(0, "new", 18)), ("2", scalar(0, 1, "lr", 19)), ("2", scalar(0, 1, at=20))],
        [(0, "new")],
    ),
    "a writer for media alone": (
        [*OLD, ("3", text(9, "late", 14)), ("4", text(1, "new", 19)), ("2", scalar(1, 1, at=20))],
        [(0, "old"), (1, "new")],
    ),
    "a purge": ([*OLD, ("2", purge(1, 19)), ("2", text(3, "new", 20))], [(0, "old"), (3, "new")]),
    "a purge with no scalars": (
        [("1", text(0, "old")), ("1", text(2, "old")), ("2", purge(1, 19)), ("2", text(3, "new", 20))],
        [(0, "old"), (3, "new")],
    ),
    "a resume of only media": (
        [*ONLY, ("2", text(1, "new", 20)), ("2", text(2, "new", 21))],
        [(0, "old"), *texts("new", 1, 2)],
    ),
    "only media, carried on": ([*ONLY, ("2", text(3, "new", 20))], [*texts("old", 0, 1, 2), (3, "new")]),
    "only media, side by side": (
        [*ONLY[:2], ("2", text(0, "b", 1.5)), ONLY[2]],
        [(0, "old"), (0, "b"), *texts("old", 1, 2)],
    ),
    "only media, until a scalar": (
        [*ONLY, ("2", text(2, "a", 20)), ("3", text(1, "b", 21)), ("3", scalar(1, 1, at=22))],
        [*texts("old", 0, 1), (1, "b"), (2, "old"), (2, "a")],
    ),
    "a purge before the first scalar": (
        [("1", text(0, "old")), ("2", purge(0, 18)), *launch("2", [0, 1], 20, "new")],
        texts("new", 0, 1),
    ),
    "media that go back": (
        [*OLD, ("2", text(0, "new", 20))],
        [(0, "old"), (0, "new"), *texts("old", 1, 2, 3)],
    ),
    "two ranks": (
        [
            ("1", scalar(0, 1, at=1)),
            ("1", text(0, "a", 2)),
            ("2", text(0, "b", 3)),
            ("2", scalar(0, 3, at=4)),
        ],
        [(0, "a"), (0, "b")],
    ),
    "a text long before the training": (
        [("1", text(0, "plan", 1)), ("1", scalar(0, 1, at=90))],
        [(0, "plan")],
    ),
}


def is_text(event):
    return any(value.HasField("tensor") for value in event.summary.value)


def numbers(run):
    history = run.history(superseded=True)
    return history.to_csv(), run._state.progress(), run.findings, run.status


def write_all(folder, events):
    for file, event in events:
        place, _, name = file.rpartition("/")
        write(folder / place / f"events.out.tfevents.{name}", event)
    return folder


@pytest.mark.parametrize("case", CASES)
def test_loaded_or_followed(case, tmp_path):
    events, expected = CASES[case]
    followed, look = follower(tmp_path / "all")
    for written in events:
        write_all(tmp_path / "all", [written])
        look()
    loaded = tw.load(tmp_path / "all")
    assert items(loaded) == items(followed) == expected
    assert logged(loaded) == logged(followed)
    if loaded.metrics:
        without = write_all(tmp_path / "plain", [written for written in events if not is_text(written[1])])
        assert numbers(loaded) == numbers(tw.load(without))


def test_an_earlier_attempt_of_only_media_keeps_its_own(tmp_path):
    folder = write_all(tmp_path / "fit", CASES["a resume of only media"][0])
    assert items(tw.load(folder, attempt=0)) == texts("old", 0, 1, 2)


def test_an_earlier_attempt_keeps_its_own(tmp_path):
    folder = write_all(tmp_path / "fit", CASES["a rerun that samples first"][0])
    assert items(tw.load(folder, attempt=0)) == texts("old", 0, 1, 2, 3)
    assert items(tw.load(folder, attempt=1)) == [(0, "new")]


def test_subfolders_prefix_names_and_restart_as_their_scalars_do(tmp_path):
    events = [
        *launch("train/1", range(3), 10, "old"),
        *(("validation/1", text(step, "old", 10.5 + step)) for step in range(3)),
        ("validation/2", text(1, "new", 19)),
        *launch("train/2", [1], 20, "new"),
        ("gallery/1", text(2, "own", 5)),
    ]
    run = tw.load(write_all(tmp_path / "all", events))
    assert items(run, "train/sample") == items(run, "validation/sample") == [(0, "old"), (1, "new")]
    assert items(run, "gallery/sample") == [(2, "own")]
    without = write_all(tmp_path / "plain", [(file, e) for file, e in events if not is_text(e)])
    write_all(without, [("validation/1", purge(0, 0))])  # so that the names keep their prefix
    assert numbers(run) == numbers(tw.load(without))


def test_a_file_is_followed_while_a_record_is_half_written(tmp_path):
    data = write(tmp_path / "whole", text(0, "first"), scalar(1, 2), text(1, "second")).read_bytes()
    (tmp_path / "fit").mkdir()
    (path := tmp_path / "fit/events.out.tfevents.1").write_bytes(data[:-9])
    with tw.attach(tmp_path / "fit") as run:
        wait_until(lambda: run.media_names)
        assert items(run) == [(0, "first")]
        with path.open("ab") as file:
            file.write(data[-9:])
        wait_until(lambda: items(run) == [(0, "first"), (1, "second")])
        assert run.status == "running"
