"""A restart hides only the items that it abandoned, whatever their steps count, and the run says so."""

import pytest

import torsh_widget as tw
from torsh_widget.history.media import media_entries
from torsh_widget.history.media_restarts import training_step

from ..logs.test_events import scalar
from ..logs.test_following import follower
from .event_files import items, text
from .scripts import MediaScript
from .test_event_restarts import launch, write_all

COUNTS = {
    "steps": lambda epoch: 10 * epoch + 9,
    "epochs": lambda epoch: epoch,
    "tokens": lambda epoch: 4096 * (epoch + 1),
    "nothing": lambda epoch: 0,
}


def event_epochs(attempt, epochs, count, folder="", *, with_validation=False):
    for epoch in epochs:
        at = 1000 * attempt + 10 * epoch
        for batch in range(10):
            yield str(attempt), scalar(10 * epoch + batch, 1, at=at + batch)
        if with_validation:
            yield str(attempt), scalar(count(epoch), 100 * attempt + epoch, "val_loss", at + 9.2)
        yield f"{folder}{attempt}", text(count(epoch), f"a{attempt}e{epoch}", at + 9.5)


def publish_epochs(attempt, epochs, count):
    with tw.Publisher("job", start_step=10 * epochs[0]) as pub:
        for epoch in epochs:
            for batch in range(10):
                pub.log(loss=1.0, step=10 * epoch + batch)
            pub.log(sample=tw.Text(f"a{attempt}e{epoch}"), step=count(epoch))


def words(run, name="sample"):
    return run.media(name).value.tolist()


@pytest.mark.parametrize("resumed", [1, 3])
@pytest.mark.parametrize("counted", COUNTS)
@pytest.mark.parametrize("writer", ["publisher", "events", "samples/"])
def test_a_rollback_hides_what_came_after_it_and_nothing_else(tmp_path, writer, counted, resumed):
    count, launches = COUNTS[counted], [range(12), range(resumed, resumed + 2)]
    folder, target = writer if "/" in writer else "", "job" if writer == "publisher" else tmp_path / "fit"
    followed, look = follower(tmp_path / "fit")
    for attempt, epochs in enumerate(launches):
        if writer == "publisher":
            publish_epochs(attempt, epochs, count)
        else:
            write_all(target, event_epochs(attempt, epochs, count, folder))
            look()
    run, name = tw.load(target), f"{folder}sample"
    expected = [f"a0e{epoch}" for epoch in range(resumed)] + [f"a1e{epoch}" for epoch in launches[1]]
    assert words(run, name) == words(run if writer == "publisher" else followed, name) == expected
    assert "went back to. To open those, pass attempt=0 to" in repr(run)
    assert ("a step picked on the loss" in repr(run)) == (counted in ("epochs", "tokens"))
    assert [len(words(tw.load(target, attempt=number), name)) for number in range(2)] == [12, 2]
    history = run._state.history
    logged_at = [training_step(history, entry) for entry in media_entries(history, name)]
    assert logged_at == [None if counted == "steps" else 10 * epoch + 9 for epoch in range(resumed + 2)]


def test_a_late_sample_of_a_step_that_still_counts_is_kept(tmp_path):
    events = [*launch("1", range(30), 0, "old"), ("1", text(19, "late", 31, "slow"))]
    run = tw.load(write_all(tmp_path / "fit", [*events, *launch("2", [20], 50, "new")]))
    assert items(run, "slow") == [(19, "late")]


def test_what_each_launch_logs_before_its_loss_is_kept():
    for attempt, steps in enumerate([range(50), range(30, 60)]):
        with tw.Publisher("job") as pub:
            pub.log(sample=tw.Text(f"before {attempt}"))
            for step in steps:
                pub.log(loss=1.0, step=step)
    run = tw.load("job")
    assert words(run) == ["before 0", "before 1"]
    assert "A restart hides" not in repr(run)


def test_a_folder_of_samples_joins_its_run_also_if_it_is_read_first(tmp_path):
    events = [*event_epochs(0, range(3), COUNTS["steps"], "fake/")]
    followed, look = follower(tmp_path / "fit")
    write_all(tmp_path / "fit", [one for one in events if one[0] != "0"])
    look()
    rest = [*(one for one in events if one[0] == "0"), *event_epochs(1, [1], COUNTS["steps"], "fake/")]
    write_all(tmp_path / "fit", rest)
    look()
    assert words(followed, "fake/sample") == ["a0e0", "a1e1"]


@pytest.mark.parametrize(("again", "kept"), [([2], [0, 1, 2, 2, 3, 4]), ([2, 3], [0, 1, 2, 3])])
@pytest.mark.parametrize("writer", ["publisher", "events"])
def test_a_run_of_only_media_restarts_name_by_name(tmp_path, writer, again, kept):
    for attempt, (names, steps) in enumerate([(["sample", "other"], range(5)), (["sample"], again)]):
        if writer == "events":
            events = [text(step, "x", 10 * attempt + step, name) for step in steps for name in names]
            write_all(tmp_path / "fit", [(str(attempt), event) for event in events])
            continue
        with tw.Publisher("job") as pub:
            for step in steps:
                pub.log({name: tw.Text("x") for name in names}, step=step)
    run = tw.load("job" if writer == "publisher" else tmp_path / "fit")
    assert (run.media("sample").step.tolist(), len(run.media("other"))) == (kept, 5)
    assert ("A restart hides the items of 'sample' " in repr(run)) == (len(again) > 1)
    assert "pass attempt=0" in repr(run)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [([0, 1, 2], [0, 1], ["2:0", "2:1"]), ([19, 59], [29, 39], ["1:19", "2:29", "2:39", "1:59"])],
)
def test_an_evaluation_hides_only_itself_when_it_is_run_again(runs_dir, first, second, expected):
    MediaScript().rows(range(60), loss=1.0).item("sample", 1, "own").goodbye().write(runs_dir / "job")
    for attempt, steps in enumerate([first, second], 1):
        script = MediaScript(attempt=attempt)
        for step in steps:
            script.item("sample", step, f"{attempt}:{step}")
        script.goodbye().write(runs_dir / "job")
    shown = words(tw.load("job"))
    assert ([word for word in shown if word != "own"], shown.count("own")) == (expected, 1)


@pytest.mark.parametrize(("last", "is_outdated"), [(4, True), (7, False)])
def test_the_header_has_no_abandoned_value_of_a_metric_by_epoch(tmp_path, last, is_outdated):
    for attempt, epochs in enumerate([range(8), range(3, last + 1)]):
        write_all(tmp_path / "fit", event_epochs(attempt, epochs, COUNTS["epochs"], with_validation=True))
    run = tw.load(tmp_path / "fit")
    assert run.progress.validation_loss == run.series("val_loss")[last] == 100 + last
    assert tw.compare(tmp_path / "fit")["last.val_loss"].tolist() == [100 + last]
    assert tw.load(tmp_path / "fit", attempt=0).series("val_loss").tolist() == list(range(8))
    assert ("values at steps 5–7 are left from work that a restart abandoned" in repr(run)) == is_outdated
    assert "replaces the training's" not in repr(run)
    assert "pub.summary" not in repr(run)


@pytest.mark.parametrize("runs", [(2, 3), (9, 10)])
def test_an_evaluation_in_two_event_files_is_told_to_be_averaged(tmp_path, runs):
    tests = [(str(run), scalar(step, run, "test/loss", 10 * run + step)) for run in runs for step in (1, 3)]
    write_all(tmp_path / "fit", [*launch("1", range(4), 0, "x"), *tests])
    with pytest.warns(tw.TorshWidgetWarning, match="'test/loss' has a value at step 1 in an earlier file"):
        assert tw.load(tmp_path / "fit").series("test/loss").to_dict() == dict.fromkeys([1, 3], sum(runs) / 2)


@pytest.mark.parametrize(("result", "times"), [("media", 1), ("summary", 1), ("media", 5)])
def test_evaluations_between_trainings_leave_the_epochs(result, times):
    def train(epochs):
        with tw.Publisher("job", total_epochs=5, start_step=20 * epochs[0]) as pub:
            for _ in epochs:
                for _ in pub.batches(range(20)):
                    pub.log(loss=1.0)

    train(range(2))
    for _ in range(times):
        with tw.Publisher("job") as pub:
            for _ in pub.batches(range(3)):
                if result == "media":
                    pub.log(guess=tw.Text("x"), step=39)
            pub.summary.update({"score": 1} if result == "summary" else {})
    train(range(2, 5))
    assert tw.load("job").series("epoch").tolist() == [step // 20 for step in range(100)]
