"""Journals that are cut, damaged, growing or newer, read as users read them."""

import itertools

import pytest
from hypothesis import given, strategies as st

import torsh_widget as tw
from torsh_widget.errors import ignoring
from torsh_widget.history.whole import WholeHistory
from torsh_widget.protocol import frames
from torsh_widget.sources.folder.journals import JournalFile

from ..streams import Script
from ..waiting import wait_until


def a_frame_a_step(steps=5):
    script = Script()
    for step in range(steps):
        script.rows([step], loss=step / 3)
    return script.goodbye()


SCRIPT = a_frame_a_step()
WHOLE = b"".join(SCRIPT.frames)
ENDS = list(itertools.accumulate(map(len, SCRIPT.frames)))


def losses(run):
    return run.series("loss").to_dict()


@pytest.mark.slow
def test_a_journal_cut_at_any_byte_gives_its_whole_frames_and_no_warning(runs_dir):
    for size in range(len(WHOLE) + 1):
        SCRIPT.write(runs_dir / "job", WHOLE[:size])
        run = tw.load("job")
        assert losses(run) == {step: step / 3 for step in range(5) if ENDS[step + 1] <= size}
        assert (run.status == "finished") == (size == len(WHOLE))


@given(cuts=st.lists(st.integers(0, len(WHOLE)), max_size=8))
def test_a_journal_that_grows_by_any_pieces_gives_each_frame_once(tmp_path, cuts):
    journal, seen = JournalFile(SCRIPT.write(tmp_path, b""), SCRIPT.journal.stream), []
    for size in [*sorted(cuts), len(WHOLE)]:
        SCRIPT.write(tmp_path, WHOLE[:size])
        seen += [body for batch in journal.new_batches(WholeHistory()) for _, body in batch.bodies]
    assert (seen, journal.problem) == ([frames.decode(frame).body() for frame in SCRIPT.frames], None)


@given(place=st.integers(0, len(WHOLE) - 1), bit=st.integers(0, 7))
def test_a_flipped_bit_costs_one_frame_and_is_told(runs_dir, place, bit):
    damaged = bytearray(WHOLE)
    damaged[place] ^= 1 << bit
    SCRIPT.write(runs_dir / "job", damaged)
    with pytest.warns(tw.TorshWidgetWarning, match=r"journal attempt0\S+ is damaged"):
        run = tw.load("job")
    hit = sum(end <= place for end in ENDS) - 1
    assert losses(run) == {step: step / 3 for step in range(5) if step != hit}


@pytest.mark.slow
@given(edits=st.lists(st.tuples(st.integers(0, len(WHOLE)), st.integers(0, 60), st.binary()), max_size=3))
def test_no_edit_makes_up_a_value(runs_dir, edits):
    data = WHOLE
    for place, removed, added in edits:
        data = data[:place] + added + data[place + removed :]
    SCRIPT.write(runs_dir / "job", data)
    with ignoring(Warning):
        run = tw.load("job")
    intact = {step: step / 3 for step in range(5) if SCRIPT.frames[step + 1] in data}
    assert (losses(run) if run.metrics else {}) == intact


def test_a_malformed_frame_among_sound_ones_costs_only_itself(runs_dir):
    malformed = frames.encode(SCRIPT.journal.stream, 3, {"rank": "none"}, (2, 2))
    SCRIPT.write(runs_dir / "job", WHOLE[: ENDS[2]] + malformed + WHOLE[ENDS[3] :])
    with pytest.warns(tw.TorshWidgetWarning, match="Frame 3 is malformed"):
        run = tw.load("job")
    assert losses(run) == {step: step / 3 for step in (0, 1, 3, 4)}


def test_a_file_with_no_frame_is_an_error_and_does_not_hide_other_runs(runs_dir):
    SCRIPT.write(runs_dir / "job")
    SCRIPT.write(runs_dir / "junk", b"step,loss\n" * 50)
    with pytest.raises(tw.FormatError, match=r"No frame of .*junk can be read.*damaged"):
        tw.load("junk")
    assert tw.runs().set_index("name").status.to_dict() == {"job": "finished", "junk": "unreadable"}


def test_a_newer_format_asks_for_an_upgrade(runs_dir, monkeypatch):
    waiting = tw.attach("job")
    with monkeypatch.context() as patch:
        patch.setattr(frames, "VERSION", frames.JOURNAL_VERSION + 1)
        newer = a_frame_a_step()
    newer.write(runs_dir / "job")
    for open_run in (tw.load, tw.attach, lambda _: waiting.wait(60)):
        with pytest.raises(tw.FormatError, match=r"format version 3.*Upgrade"):
            open_run("job")
    assert "Upgrade" in tw.runs().problem[0]


def test_a_journal_that_a_copy_rewrites_is_followed_without_repeats(runs_dir):
    SCRIPT.write(runs_dir / "job", WHOLE[: ENDS[3]])
    with tw.attach("job") as run:
        SCRIPT.write(runs_dir / "job", WHOLE[: ENDS[1]])
        assert not run.wait(0)
        SCRIPT.write(runs_dir / "job")
        wait_until(lambda: run.status == "finished")
        assert losses(run) == {step: step / 3 for step in range(5)}
