"""Tags and a note, which users give a run from outside its job."""

import copy
import json
import os
import pickle
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from hypothesis import given, strategies as st

import torsh_widget as tw
from torsh_widget.protocol import relabelling, relay as messages
from torsh_widget.protocol.labels import Change, Labels

from .relays import serving_relay
from .waiting import wait_until


def train(name, **options):
    with tw.Publisher(name, **options) as pub:
        pub.log(loss=1.0)


@pytest.fixture
def run():
    train("trial")
    return tw.load("trial")


@pytest.fixture
def relay(runs_dir):
    with serving_relay("tcp://127.0.0.1:*", runs_dir) as served:
        yield served


@pytest.mark.parametrize(
    "change",
    [
        "tags = ['c', 'a']",
        "tags += ['c']",
        "tags.append('c')",
        "tags.extend(['d', 'c'])",
        "tags.insert(0, 'c')",
        "tags.remove('a')",
        "tags.pop()",
        "tags.clear()",
        "tags.sort()",
        "tags.reverse()",
        "tags[0] = 'c'",
        "tags[:] = ['<b>é</b>']",
        "tags *= 0",
    ],
)
def test_what_changes_a_list_is_stored(run, change):
    run.tags = ["b", "a"]
    plain = {"tags": ["b", "a"]}
    exec(change, plain)
    exec(f"run.{change}", {"run": run})
    assert run.tags == tw.load("trial").tags == plain["tags"] != ["b", "a"]


def test_a_string_is_one_tag_and_each_is_kept_once(run):
    run.tags = "best"
    run.tags += "old"
    run.tags.append("best")
    assert run.tags == ["best", "old"]
    del run.tags[0]
    assert tw.load("trial").tags == ["old"]


def test_a_copy_of_the_tags_is_a_plain_list(run):
    run.tags = ["a"]
    for other in (copy.copy(run.tags), copy.deepcopy(run.tags), pickle.loads(pickle.dumps(run.tags))):
        other.append("b")
        assert (type(other), other, run.tags) == (list, ["a", "b"], ["a"])


@given(st.lists(st.tuples(st.booleans(), st.sampled_from("abcd"))))
def test_the_jobs_tags_are_changed_like_the_users(changes):
    labels, job_tags, expected = Labels(), ("a", "b"), ["a", "b"]
    for adds, tag in changes:
        labels = labels.changed(Change((tag,) * adds, (tag,) * (not adds), job_tags))
        expected = list(dict.fromkeys([*expected, tag])) if adds else [t for t in expected if t != tag]
        assert labels.tags(job_tags) == expected


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("run.tags = None", "list of strings"),
        ("run.tags = ['ok', 3]", "printable text"),
        ("run.tags.append(' ')", "printable text"),
        ("run.tags.append('a\\nb')", "one line"),
        ("run.tags.append('x' * 101)", "up to 100 characters"),
        ("run.tags += map(str, range(100))", "100 tags"),
        ("run.tags += map(str, range(10**12))", "100 tags"),
        ("run.tags = map(str, range(10**12))", "100 tags"),
        ("run.tags.remove('absent')", "no tag 'absent'"),
        ("run.note = None", "is a string"),
        ("run.note = 'x' * 10_001", "10,000"),
        ("run.note = 'a\\udcff'", "character 2"),
    ],
)
def test_bad_input_changes_nothing(run, runs_dir, change, cause):
    run.tags, run.note = ["kept"], "kept"
    with pytest.raises(tw.TorshWidgetError, match=cause):
        exec(change, {"run": run})
    assert (run.tags, run.note) == (["kept"], "kept")
    assert not (runs_dir / "trial" / relabelling.DRAFT).exists()


def test_no_journal_is_touched_and_the_order_of_runs_stays(run, runs_dir):
    os.utime(runs_dir / "trial", (1e9, 1e9))
    train("later")
    os.utime(runs_dir / "later", (1.1e9, 1.1e9))
    before = {path: path.read_bytes() for path in (runs_dir / "trial").iterdir()}
    run.tags, run.note = ["a"], "two\nlines"
    assert all(path.read_bytes() == data for path, data in before.items())
    with tw.attach() as newest:
        assert newest.name == "later"
    train("trial")
    with tw.attach() as newest:
        assert (newest.name, newest.tags, newest.note) == ("trial", ["a"], "two\nlines")


@pytest.mark.slow
def test_a_live_run_sees_another_process(runs_dir):
    with tw.Publisher("trial") as pub, tw.attach("trial") as live:
        pub.log(loss=1.0)
        wait_until(lambda: live.status == "running")
        loaded, held = tw.load("trial"), live.tags
        code = "import torsh_widget as tw; r = tw.load('trial'); r.tags += ['theirs']; r.note = 'n'"
        subprocess.run([sys.executable, "-c", code], check=True)
        held.append("ours")
        assert held == live.tags == loaded.tags == ["theirs", "ours"]
        assert live.note == loaded.note == "n"


def test_tags_that_are_added_at_once_are_all_kept(run):
    runs = [tw.load("trial") for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: runs[n % 8].tags.append(str(n)), range(40)))
    assert sorted(map(int, run.tags)) == list(range(40))


def test_a_killed_writers_draft_is_removed(run, runs_dir, monkeypatch):
    monkeypatch.setattr(relabelling, "_ABANDONED_AFTER", 0.05)
    (runs_dir / "trial" / relabelling.DRAFT).write_text("{")
    run.note = "stored"
    assert tw.load("trial").note == "stored"


def test_a_disk_that_refuses_leaves_the_labels_as_they_were(run):
    run.note = "kept"
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        with pytest.raises(tw.TorshWidgetError, match=r"Cannot store the tags .* too large"):
            run.note = "x" * 9000
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert run.note == "kept"


@pytest.mark.parametrize(("content", "cause"), [("{", "damaged"), ('{"version": 2, "note": 5}', "newer")])
def test_a_file_that_cannot_be_read_is_told_of_and_kept(run, runs_dir, content, cause):
    (file := runs_dir / "trial" / "labels.json").write_text(content)
    with pytest.warns(tw.TorshWidgetWarning, match=cause):
        assert tw.load("trial").series("loss").tolist() == [1.0]
    with pytest.raises(tw.FormatError, match=cause):
        run.tags.append("a")
    assert file.read_text() == content


def test_unknown_fields_are_passed_over(run, runs_dir):
    (runs_dir / "trial" / "labels.json").write_text(json.dumps({"version": 1, "added": ["a"], "later": 1}))
    assert run.tags == ["a"]


def test_a_run_that_took_the_name_is_another(run, runs_dir):
    run.note = "first"
    assert run.note == "first"
    (runs_dir / "trial").rename(runs_dir / "old")
    train("trial")
    tw.load("trial").note = "second"
    with pytest.raises(tw.TorshWidgetError, match="no longer in"):
        run.note = "third"
    assert (run.note, tw.load("old").note, tw.load("trial").note) == ("first", "first", "second")


def test_runs_with_no_folder_say_so(tmp_path):
    (log := tmp_path / "log.csv").write_text("step,loss\n0,1\n")
    with tw.Publisher("trial") as pub, tw.attach(pub.address) as bare, tw.attach("absent") as waiting:
        wait_until(lambda: bare.status == "running")
        causes = [
            (tw.load(log), "tool's log"),
            (tw.load(pd.read_csv(log)), "tool's log"),
            (bare, "by its name"),
            (waiting, "not started"),
        ]
        for run, cause in causes:
            with pytest.raises(tw.TorshWidgetError, match=cause):
                run.tags.append("a")
            assert (run.tags, run.note) == ([], "")


def test_a_relay_stores_them_for_all_its_viewers(run, relay):
    with tw.attach(f"{relay.address}/trial") as one, tw.attach(relay.address) as other:
        assert one.wait(60)
        one.tags += ["a"]
        one.note = "far"
        assert (one.tags, one.note, run.tags, run.note) == (["a"], "far", ["a"], "far")
        run.tags.append("b")
        wait_until(lambda: (other.tags, other.note) == (["a", "b"], "far"))


@pytest.mark.slow
def test_an_older_relay_is_named_as_the_cause(run, relay, monkeypatch):
    monkeypatch.delitem(messages._KINDS, "relabel")
    monkeypatch.setattr("torsh_widget.sources.relay.questions.PATIENCE", 1.5)
    with tw.attach(relay.address) as remote:
        assert remote.wait(60)
        with pytest.raises(tw.TorshWidgetError, match="not confirmed"):
            remote.note = "far"
    assert run.note == ""
