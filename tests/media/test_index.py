"""Which items a run has, whatever the order of its frames, its restarts and its cache."""

import random

import pytest

import torsh_widget as tw
from torsh_widget.history import whole
from torsh_widget.history.media import count_media, media_entries, media_names, media_steps
from torsh_widget.protocol import frames
from torsh_widget.protocol.compactor import Compactor
from torsh_widget.protocol.content import Body
from torsh_widget.protocol.media import HistogramContent
from torsh_widget.sources import journal_cache
from torsh_widget.sources.bulk import reading
from torsh_widget.sources.folder.journals import JournalFile

from .scripts import MediaScript, rows


def trained(steps, mark, **options):
    script = MediaScript(**options)
    for step in steps:
        script.rows([step], loss=1.0).item("sample", step, f"{mark}{step}")
    return script


def test_frames_in_any_order_and_repeated_give_the_same_items():
    scripts = [trained(range(6), "a", rank=rank, world=2) for rank in range(2)]
    scripts += [trained(range(3, 5), "b", rank=rank, world=2, attempt=1) for rank in range(2)]
    scripts[0].item("sample", 1, "second").item("sample", 1, HistogramContent([1], [0, 1]))
    scripts[0].item("superseded", 5, "gone")
    every, found = [frames.decode(frame) for script in scripts for frame in script.frames] * 2, set()
    for seed in range(20):
        random.Random(seed).shuffle(every)
        history = whole.WholeHistory()
        for frame in every:
            history.add(frame)
            media_names(history)
        found.add(tuple(media_entries(history, "sample")))
    (entries,) = found
    assert [(e.rank, e.kind) for e in entries if e.step == 1] == [
        (0, "text"),
        (0, "text"),
        (0, "histogram"),
        (1, "text"),
    ]
    assert [e.stream for e in entries if e.step >= 2] == [1, 2, 1001, 1002, 1001, 1002]
    assert media_steps(history, "sample").tolist() == [0, 1, 2, 3, 4]
    assert (media_names(history), count_media(history)) == ({"sample": {"text", "histogram"}}, 19)


def test_a_restart_supersedes_items_and_each_attempt_opens_by_itself(runs_dir):
    trained(range(4), "a").write(runs_dir / "job")
    trained([2], "b", attempt=1).goodbye().write(runs_dir / "job")
    assert rows(tw.load("job"), "sample") == [(0, 0, "a0"), (1, 0, "a1"), (2, 0, "b2")]
    assert tw.load("job", attempt=0).media("sample").value.tolist() == ["a0", "a1", "a2", "a3"]
    assert rows(tw.load("job", attempt=1), "sample") == [(2, 0, "b2")]
    assert "A restart hides the items of 'sample'" in repr(tw.load("job"))


@pytest.mark.parametrize("first_step", [None, 0])
@pytest.mark.parametrize("error", [None, "RuntimeError: planted"])
def test_an_attempt_with_only_media_adds_to_the_training(runs_dir, first_step, error):
    trained(range(3), "a").goodbye(error).write(runs_dir / "job")
    later = MediaScript(attempt=1, first_step=first_step).item("sample", 1, "new").item("more", 0, "x")
    for script in (later, later.goodbye()):
        script.write(runs_dir / "job")
        run = tw.load("job")
        assert run.media("sample").value.tolist() == ["a0", "a1", "new", "a2"]
        assert "the oldest first. To open one attempt's, pass attempt=0 or attempt=1" in repr(run)
        assert (run.series("loss").index.tolist(), run.media_names) == ([0, 1, 2], ["more", "sample"])


def test_a_job_that_times_its_batches_and_logs_only_media_leaves_the_training(runs_dir):
    trained(range(3), "a").goodbye().write(runs_dir / "job")
    later = MediaScript(attempt=1).rows([0], measured=True, batch_time_ms=1.0)
    later.write(runs_dir / "job")
    with tw.attach("job") as run:
        later.item("more", 0, "x").goodbye().write(runs_dir / "job")
        assert run.wait(20)
    assert (len(run.series("loss")), len(run.media("sample")), len(run.media("more"))) == (3, 3, 1)


def test_a_run_of_only_media_that_is_made_again_is_superseded():
    for name, mark, steps in [("sample", "a", [0, 1, 2, 3]), ("sample", "b", [1, 2]), ("more", "c", [0])]:
        with tw.Publisher("job") as pub:
            for step in steps:
                pub.log({name: tw.Text(f"{mark}{step}")}, step=step)
    assert tw.load("job").media("sample").value.tolist() == ["a0", "b1", "b2"]
    assert "A restart hides the items of 'sample'" in repr(tw.load("job"))


def test_steps_and_ranks_select_items(runs_dir):
    for rank in range(3):
        trained(range(5), rank, rank=rank, world=3).goodbye().write(runs_dir / "job")
    run = tw.load("job")
    assert rows(run, "sample", steps=(3, None), ranks=[2, 0]) == [
        (3, 0, "03"),
        (3, 2, "23"),
        (4, 0, "04"),
        (4, 2, "24"),
    ]
    empty = run.media("sample", ranks=7)
    assert (len(empty), empty.dtypes.astype(str).to_dict()) == (
        0,
        {"step": "int64", "rank": "int64", "value": "object"},
    )


def test_a_run_of_only_media_opens_and_says_so(runs_dir):
    MediaScript().item("sample", 7, "x").goodbye().write(runs_dir / "job")
    run = tw.load("job")
    assert repr(run) == "<Run 'job': finished, only media, to step 7>"
    assert (run.metrics, len(run.history()), run.findings) == ([], 0, [])
    assert tw.runs().status.tolist() == ["finished"]
    with pytest.raises(tw.TorshWidgetError, match="only media"):
        run.export(runs_dir / "out.csv")


def test_a_wrong_name_points_to_the_right_one(runs_dir):
    script = trained([0], "a")
    script.write(runs_dir / "job")
    assert tw.load("job").media("yet to come").empty
    script.goodbye().write(runs_dir / "job")
    run = tw.load("job")
    for call, name, hint in [
        (run.media, "sampel", "Did you mean 'sample'"),
        (run.media, "zzz", "run.media_names"),
        (run.media, "loss", "run.series"),
        (run.media, 3, "is a string"),
        (run.history, "sample", r"run.media\('sample'\)"),
        (run.series, "sample", r"run.media\('sample'\)"),
    ]:
        with pytest.raises(tw.TorshWidgetError, match=hint):
            call(name)


def test_names_beyond_the_limit_are_dropped_and_counted(runs_dir, monkeypatch):
    monkeypatch.setattr(whole, "MAX_MEDIA_NAMES", 2)
    script = MediaScript()
    for name in "abca":
        script.item(name, 0, name)
    script.item("a", 0, b"x", kind="k" * 100).goodbye().write(runs_dir / "job")
    with pytest.warns(
        tw.TorshWidgetWarning, match="1 media item beyond the limit of 2 names; 1 media item of no"
    ):
        run = tw.load("job")
    assert (run.media_names, len(run.media("a"))) == (["a", "b"], 2)


def long_run(steps):
    script = MediaScript()
    for step in range(steps):
        script.rows([step], loss=step / 7)
        if step % 50 == 0:
            script.item("sample", step, str(step))
    return script


@pytest.mark.parametrize("is_compact", [False, True])
def test_the_bulk_reader_takes_a_run_with_media_and_keeps_every_item(runs_dir, monkeypatch, is_compact):
    script, compactor, condensed = long_run(4000).goodbye(), Compactor(), []
    stored = (
        [compactor.compact(frames.decode(frame)) for frame in script.frames] if is_compact else script.frames
    )
    script.write(runs_dir / "job", b"".join(stored))
    condense = reading.condense_at
    monkeypatch.setattr(
        reading, "condense_at", lambda *args: condensed.append(condense(*args)) or condensed[-1]
    )
    assert rows(tw.load("job"), "sample") == [(step, 0, str(step)) for step in range(0, 4000, 50)]
    assert sum(len(batch.numbers) for batch in condensed if batch) > 3900


def test_a_body_is_in_the_shortest_form_on_which_templates_count():
    assert frames.encode_body(Body(0, 1)) == b"\x82\xa4rank\x00\xa5world\x01"


def test_the_cache_keeps_the_items_and_later_ones_are_added(runs_dir, monkeypatch):
    monkeypatch.setattr(journal_cache, "SMALLEST_CACHED", 1)
    script, starts = long_run(200), []
    script.write(runs_dir / "job")
    tw.load("job")
    read, new_batches = len(b"".join(script.frames)), JournalFile.new_batches
    monkeypatch.setattr(
        JournalFile,
        "new_batches",
        lambda self, to: starts.append(self.reader.offset) or new_batches(self, to),
    )
    script.item("sample", 200, "200").goodbye().write(runs_dir / "job")
    assert tw.load("job").media("sample").value.tolist() == ["0", "50", "100", "150", "200"]
    assert starts[0] == read
