"""A sweep that the Monitor does not have whole: too many runs, runs still to come, or a refused key."""

import base64
import gzip
import json
import re
from collections import Counter
from contextlib import closing

import pytest

import torsh_widget as tw
from torsh_widget.dashboard.panels import events
from torsh_widget.dashboard.sampling import sample_of_groups
from torsh_widget.run.sweep.row import RunRow
from torsh_widget.widget import sweep, sweep_watch, wanted
from torsh_widget.widget.shown import ShownRuns

from ..waiting import wait_until
from .test_picker import publish
from .test_sweep_monitor import open_names, refreshed, rows_of, screen_of, train


def test_a_sample_has_every_group_and_favours_no_end_of_one():
    rows = [RunRow(f"run{at}", f"run{at}", "finished", config={"size": at // 1000}) for at in range(3003)]
    sample = [int(key[3:]) for key in sample_of_groups(rows, ["size", "unknown"], {"run3000"}, 302)]
    assert Counter(at // 1000 for at in sample) == {0: 100, 1: 100, 2: 100, 3: 2}
    assert sum(at % 1000 for at in sample) / len(sample) == pytest.approx(500, abs=50)


def test_with_no_page_to_ask_the_sample_of_the_groups_is_open(monkeypatch):
    monkeypatch.setattr(wanted, "MOST_OPEN", 2)
    for name, loss, size in (("a", 1.0, 8), ("b", 2.0, 8), ("c", 3.0, 16)):
        publish(name, loss, config={"size": size})
    with closing(tw.Monitor("?")) as monitor:
        wait_until(lambda: open_names(monitor) == ["a", "b"])
        monitor._left_out = [rows_of(monitor)["c"].key]  # as a page last said, before the cell began
        monitor.group_by = ["size"]
        wait_until(lambda: open_names(monitor) in (["a", "c"], ["b", "c"]))


def test_runs_in_trouble_are_in_the_events_and_first_in_a_report(tmp_path, monkeypatch):
    monkeypatch.setattr(wanted, "MOST_OPEN", 2)
    monkeypatch.setattr(wanted, "MOST_IN_REPORT", 3)
    for name, floor in (("a", 0.1), ("b", 0.2), ("c", 0.3)):
        train(name, floor)
    train("n", 9.0, diverges=True)
    with closing(tw.Monitor("?")) as monitor:
        monitor.save_html(tmp_path / "report.html")
        assert open_names(monitor) == ["a", "b"]
        rows, listed = rows_of(monitor), screen_of(monitor._shown)["events"]
    assert "the events of 2 of 4 runs" in listed["note"]
    assert [one["text"] for one in listed["data"] if one.get("run") == "n"] == [rows["n"].verdict_message]
    packed = re.search(r"H4sI[\w+/=]+", (tmp_path / "report.html").read_text())[0]
    parts = json.loads(gzip.decompress(base64.b64decode(packed)))["parts"]
    assert [name for name, row in rows.items() if f"{row.key}\nheader" in parts] == ["a", "b", "n"]


def test_the_starts_and_ends_of_many_runs_push_out_no_finding(monkeypatch):
    monkeypatch.setattr(events, "_MOST_EVENTS", 2)
    with tw.Publisher("n") as pub:
        for step in range(100):
            pub.log(step=step, loss=float("nan") if step == 50 else 4 / (step + 1))
    publish("a", 1.0)
    [finding] = tw.load("n").findings
    with refreshed("?") as shown:
        assert finding.message in [one["text"] for one in screen_of(shown)["events"]["data"]]


def test_a_list_that_is_not_all_read_is_not_finished(monkeypatch):
    monkeypatch.setattr(sweep, "_SLICE", 0)
    for name in "abcd":
        publish(name, 1.0)
    said, polls, poll = {}, [], sweep.Sweep.poll
    monkeypatch.setattr(sweep.Sweep, "poll", lambda *args: polls.append(poll(*args)))

    def note():
        header = screen_of(shown)["header"]
        said[header.get("tally")] = header["condition"]

    with closing(ShownRuns(("?",))) as shown:
        shown.refresh(note)
    assert (said["2 runs: 2 finished"], said["4 runs: 4 finished"]) == ("loading", "finished")
    assert len(polls) == 4  # each reads a new run, though those that were read may be due again


def test_runs_that_a_cell_trains_are_not_all_until_it_ends_and_then_come_at_once(monkeypatch):
    monkeypatch.setattr(sweep_watch, "_INTERVAL", 3600)
    monkeypatch.setattr(sweep_watch, "_LONGEST_INTERVAL", 3600)

    def header():
        found = screen_of(monitor._shown)["header"]
        return found["condition"], found["tally"]

    with closing(tw.Monitor("?")) as monitor:
        assert monitor._watch._has_looked.wait(60)
        monitor._cells._began(None)
        publish("a", 1.0)
        publish("b", 1.0)
        repr(monitor)
        assert header() == ("waiting", "2 runs: 2 finished")
        publish("c", 1.0)
        monitor._cells._ended(None)
        wait_until(lambda: header() == ("finished", "3 runs: 3 finished"))


def test_a_sweeps_live_run_that_refuses_the_key_is_read_from_its_journal(monkeypatch):
    publish("a", 2.0)
    monkeypatch.setenv("TORSH_WIDGET_KEY", "wrong")
    with tw.Publisher("b", key="right") as pub, closing(tw.Monitor("?")) as monitor:

        def header():
            return screen_of(monitor._shown)["header"]

        pub.log(loss=3.0)
        wait_until(lambda: any("refused this key" in one["text"] for one in header()["notices"]))
        pub.log(loss=1.0)
        wait_until(lambda: header()["figures"][0][1] == "b")
        assert header()["tally"] == "2 runs: 1 running, 1 finished"


def test_a_run_that_cannot_be_reached_for_its_key_is_unreadable_and_not_waiting():
    publish("a", 2.0)
    with tw.Publisher("b", key="right") as pub, closing(tw.Monitor("a", pub.address)) as monitor:
        wait_until(lambda: "1 unreadable" in repr(monitor))
        assert "refused this key" in screen_of(monitor._shown)["header"]["notices"][0]["text"]
