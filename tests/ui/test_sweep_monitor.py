"""A Monitor of many runs: which are listed and open, what is said of all, and what an update costs."""

import shutil
import threading
from contextlib import closing, suppress

import pandas as pd
import pytest
from tensorboardX import SummaryWriter

import torsh_widget as tw
from torsh_widget.dashboard import dashboard, parts, report
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.dashboard.screen import Screen
from torsh_widget.history.summaries.reader import SummaryReader
from torsh_widget.protocol import folders
from torsh_widget.widget import wanted
from torsh_widget.widget.shown import ShownRuns

from ..relays import serving_relay
from ..waiting import wait_until
from .jobs import publish_ranks
from .test_dashboard import decode, draw
from .test_picker import publish


def train(name, floor, *, diverges=False, steps=120):
    with tw.Publisher(name, config={"floor": floor, "width": 8}, total_steps=steps) as pub:
        for step in range(steps):
            is_broken = diverges and step > steps / 2
            pub.log(step=step, loss=float("nan") if is_broken else floor + 4 / (step + 1))


def rows_of(monitor):
    """Unlike `repr`, this does not make the Monitor look."""
    return {row.name: row for row in monitor._shown.lineup.listing.rows}


def open_names(monitor):
    return sorted(state.name for state in monitor._shown.states)


def refreshed(*targets):
    shown = ShownRuns(targets)
    shown.refresh()
    return closing(shown)


def screen_of(shown, **choices):
    board = Dashboard(*shown.states)
    board.show(*shown.lineup)
    board.choose(choices)
    return draw(board)


def feeds():
    return {thread for thread in threading.enumerate() if thread.name == "torsh_widget feed"}


@pytest.mark.slow
def test_runs_come_end_start_again_and_go_by_themselves(runs_dir):
    others = feeds()
    with closing(tw.Monitor("sweep/*")) as monitor:
        assert "Waiting for a run that matches 'sweep/*'" in repr(monitor)
        publish("sweep/a", 1.0)
        publish("elsewhere", 1.0)
        with tw.Publisher("sweep/b") as pub:
            pub.log(loss=2.0)
            wait_until(lambda: open_names(monitor) == ["sweep/a", "sweep/b"] and feeds() - others)
            assert "2 runs: 1 running, 1 finished" in repr(monitor)
            pub.log(loss=0.5)
        wait_until(lambda: not feeds() - others and rows_of(monitor)["sweep/b"].last.get("loss") == 0.5)
        key = rows_of(monitor)["sweep/b"].key
        assert monitor._shown.run_of(key).series("loss").tolist() == [2.0, 0.5]

        place = monitor._shown.lineup.listing.places[key]
        publish("sweep/b", 0.25, start_step=2)
        wait_until(lambda: monitor._shown.run_of(key).series("loss").tolist() == [2.0, 0.5, 0.25])
        publish("sweep/c", 3.0)
        monitor._opened = rows_of(monitor)["sweep/a"].key
        shutil.rmtree(folders.run_folder(runs_dir, "sweep/a"))
        wait_until(lambda: open_names(monitor) == ["sweep/b", "sweep/c"] and monitor._opened == "")
        assert monitor._shown.lineup.listing.places[key] == place
    assert not [thread for thread in threading.enumerate() if thread.name == "torsh_widget sweep"]


def test_every_kind_of_target_and_more_than_eight_names():
    names = [f"job{number}" for number in range(10)]
    for number, name in enumerate(names):
        publish(name, float(number))
    table = tw.runs().sort_values("name")
    for targets in (names, [names], [table], ["job*"], [[tw.load("job0"), "job?"]], ["job0", "job*"]):
        with closing(tw.Monitor(*targets)) as monitor:
            assert "10 runs: 10 finished" in repr(monitor)
            assert open_names(monitor) == names
            assert monitor.run.name == "job0"


def test_a_folder_of_logs_is_a_sweep_on_screen_once_it_has_two_and_one_run_in_python(tmp_path):
    def write(name, loss):
        with closing(SummaryWriter(str(tmp_path / "logs" / name))) as log:
            log.add_scalar("loss", loss, 0)

    write("a", 1.0)
    with closing(tw.Monitor(tmp_path / "logs")) as early:
        whole = early.run
        write("b", 2.0)
        wait_until(lambda: len(early._shown.states) == 2)
        assert early.run is whole
    with closing(tw.Monitor(tmp_path / "logs")) as monitor:
        assert "2 runs" in repr(monitor)
        assert monitor.run.metrics == tw.load(tmp_path / "logs").metrics
        assert {"a/loss", "b/loss"} <= set(monitor.run.metrics)


def test_header_and_banner_speak_for_all():
    for name, floor in (("a", 0.3), ("b", 0.1), ("c", 0.2), ("d", 0.4)):
        train(f"sweep/{name}", floor)
    train("sweep/nan", 0.0, diverges=True)
    with suppress(RuntimeError), tw.Publisher("sweep/crash") as pub:
        pub.log(loss=9.0)
        raise RuntimeError("out of luck")
    with refreshed("sweep/*") as shown:
        screen = screen_of(shown)
        keys = {row.name: row.key for row in shown.lineup.listing.rows}
    header = screen["header"]
    assert header["position"] == ["6 runs: 1 diverged, 1 failed, 4 finished"]
    assert header["figures"] == [["best run", "sweep/b"], ["its last loss", "0.133"], ["floor", "0.1"]]
    assert header["figure_runs"] == [keys["sweep/b"]]
    assert header["tabs"][0] == "Runs"
    assert {"System", "Ranks", "Layers"}.isdisjoint(header["tabs"])
    assert screen["strip"]["value"] == []
    lead = header["notices"][0]
    assert lead["text"].startswith("2 of 6 runs have trouble.")
    assert {key for _, key in lead["words"]} == {"", keys["sweep/nan"], keys["sweep/crash"]}
    [clear] = [notice for notice in header["notices"] if notice.get("is_all_clear")]
    assert clear["level"] == "info"
    assert " in 4 of the 6 runs." in clear["text"]


def test_of_too_many_the_wanted_are_open_and_the_others_are_not_vouched_for(monkeypatch):
    monkeypatch.setattr(wanted, "MOST_OPEN", 2)
    for name, floor in (("a", 0.3), ("b", 0.1), ("c", 0.2)):
        train(name, floor)
    train("n", 0.0, diverges=True)
    with closing(tw.Monitor("?")) as monitor:
        wait_until(lambda: open_names(monitor) == ["b", "c"] and not monitor._shown.lineup.listing.opening)
        header = screen_of(monitor._shown)["header"]
        assert header["timing"] == "curves of 2 of 4"
        trouble, clear = header["notices"]
        assert trouble["text"].startswith("“n”: ")
        assert " in “b” or “c”." in clear["text"]
        keys = {name: row.key for name, row in rows_of(monitor).items()}
        monitor._left_out = [keys["b"], keys["n"]]
        wait_until(lambda: open_names(monitor) == ["a", "c"])
        monitor._opened = keys["n"]
        wait_until(lambda: open_names(monitor) == ["a", "c", "n"])


def test_an_opened_run_is_drawn_as_it_is_alone_and_forgotten_afterwards(monkeypatch):
    monkeypatch.setattr(dashboard, "_HIDDEN_TAB_INTERVAL", 0)
    monkeypatch.setattr(dashboard, "_RANKS_A_SECOND", float("inf"))
    publish_ranks("s/even", ranks=2, steps=100)
    publish_ranks("s/slow", ranks=3, steps=100, slow_rank=1)
    with refreshed("s/*") as shown:
        key = shown.lineup.listing.keys[1]
        screen = Screen(*shown.lineup, {"opened": key})
        sent = screen.parts() | screen.parts()
        own = {name.split("\n")[1]: decode(part) for name, part in sent.items() if "\n" in name}
        alone = draw(Dashboard(tw.load("s/slow")._state))
        for field in ("name", "figures", "notices", "position", "tabs"):
            assert own["header"][field] == alone["header"][field]
        assert own["rank_table"]["data"] == alone["rank_table"]["data"]
        assert own["loss"]["data"]["curves"][0]["value"] == alone["loss"]["data"]["curves"][0]["value"]
        assert decode(sent["header"])["tally"] == "2 runs: 2 finished"
        screen.choose({"opened": ""})
        assert {name for name, part in screen.parts().items() if part is parts.GONE} == {
            f"{key}\n{name}" for name in own
        }


@pytest.mark.parametrize("x_axis", ["step", "elapsed"])
def test_a_live_runs_update_neither_reads_nor_sends_those_that_have_ended(x_axis, monkeypatch):
    for name in "abc":
        train(f"s/{name}", 1.0, steps=20)
    with tw.Publisher("s/live") as pub:

        def advance(step):
            pub.log(step=step, loss=1 / step)
            pub.flush()

        advance(30)
        advance(31)
        with refreshed("s/*") as shown:
            live = shown.open_runs[-1]
            screen = Screen(*shown.lineup, {"tab": "Overview", "x_axis": x_axis})
            before = screen.parts()
            advance(40)
            wait_until(lambda: len(live.series("loss")) == 3)
            read, buckets = set(), SummaryReader.buckets_of_width
            monkeypatch.setattr(dashboard, "_HIDDEN_TAB_INTERVAL", float("inf"))
            monkeypatch.setattr(
                SummaryReader, "buckets_of_width", lambda own, *a: read.add(own.history) or buckets(own, *a)
            )
            changed = {name: part for name, part in screen.parts().items() if before.get(name) != part}
    # The first run's axis goes on in the steps of the longest, so its curve is made again.
    assert read - {shown.states[0].history if x_axis != "step" else None} == {live._state.history}
    pieces = [decode(part) for name, part in changed.items() if name.startswith("piece:")]
    assert {piece["name"].split(" · ")[0] for piece in pieces if piece} == {"s/live"}
    assert None in pieces  # the curve that it replaces
    rows = [decode(part)["rows"] for name, part in changed.items() if name.startswith("run_rows:")]
    assert [row["name"] for of_slice in rows for row in of_slice] == ["s/live"]


@pytest.mark.parametrize("targets", [("again", "other"), ("*",)])
def test_attempts_are_added_and_rows_removed_and_put_back(targets):
    publish("again", 1.0)
    publish("again", 2.0)
    publish("other", 3.0)

    def losses():
        shown.refresh()
        names = screen_of(shown)["header"]["tally"], [run.series("loss").item() for run in shown.open_runs]
        return int(names[0].split()[0]), sorted(names[1])

    with refreshed(*targets) as shown:
        again, other = (
            next(k for k in shown.lineup.listing.keys if shown.run_of(k).name == n)
            for n in ("again", "other")
        )
        assert [shown.pick("attempt", again, 0), shown.pick("attempt", again, 0)] == [True, False]
        assert losses() == (3, [1, 2, 3])
        assert shown.lineup.listing.rows[-1].name == "again (attempt 0)"
        with pytest.raises(tw.TorshWidgetError, match="no attempt 7"):
            shown.pick("attempt", again, 7)
        assert shown.pick("remove", other)
        assert losses() == (2, [1, 2])
        assert shown.offer("OTH") == [("other", "other")]
        assert shown.pick("add", "other")
        assert losses() == (3, [1, 2, 3])


@pytest.mark.slow
def test_a_relay_lists_all_its_runs_with_the_newest_opened(tmp_path):
    with serving_relay("tcp://127.0.0.1", tmp_path / "relay") as relay:

        def send(name):
            publish(name, 1.0, dir=tmp_path / "worker", relay=relay.address)

        def opened():
            run = monitor._shown.run_of(monitor._opened)
            return run and run.name

        send("first")
        send("second")
        with closing(tw.Monitor(relay.address)) as monitor:
            wait_until(lambda: set(rows_of(monitor)) == {"first", "second"} and opened() == "second")
            assert open_names(monitor) == ["second"]
            send("third")
            wait_until(lambda: len(rows_of(monitor)) == 3 and opened() == "third")
            assert monitor.run.name == "third"
            monitor._opened = ""
            wait_until(lambda: open_names(monitor) == ["first", "second", "third"])
            send("fourth")
            wait_until(lambda: monitor.run.name == "fourth" and len(open_names(monitor)) == 4)
            assert monitor._opened == ""


def test_a_report_says_what_it_has_no_room_for(tmp_path, monkeypatch):
    monkeypatch.setattr(wanted, "MOST_OPEN", 2)
    monkeypatch.setattr(wanted, "MOST_IN_REPORT", 2)
    monkeypatch.setattr(report, "_ROOM_FOR_OWN_PARTS", 1)
    for name in "abc":
        publish(name, 1.0)
    with closing(tw.Monitor("?")) as monitor:
        monitor.save_html(tmp_path / "report.html")
    text = "It lists all 3 runs, and has room for the curves of 2 and the own panels of 1."
    assert text in (tmp_path / "report.html").read_text()


def test_a_table_that_is_no_list_of_runs_is_still_one_run():
    with closing(tw.Monitor(pd.DataFrame({"step": [0, 1], "loss": [1.0, 0.5]}))) as monitor:
        assert monitor.run.series("loss").tolist() == [1.0, 0.5]
