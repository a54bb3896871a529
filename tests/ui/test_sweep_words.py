"""What is said of a whole sweep: its best group, its badge, its link and the notices that runs share."""

import os
import time
from contextlib import ExitStack, closing, suppress

import pytest
from msgspec.structs import replace
from tensorboardX import SummaryWriter

import torsh_widget as tw
from torsh_widget.dashboard import standings
from torsh_widget.dashboard.best_group import best_group
from torsh_widget.dashboard.sweep_header import _condition
from torsh_widget.run.sweep.row import RunRow
from torsh_widget.widget import wanted

from ..relays import serving_relay
from ..waiting import wait_until
from .test_standings import TrialPruned, header_of, trial
from .test_sweep_monitor import rows_of, screen_of

SCORES = {0.1: (0.9, 0.1), 0.01: (0.7, 0.8)}  # the best run is in the worst group


def test_grouped_the_text_names_the_best_group_and_not_the_luckiest_run():
    for decay, scores in SCORES.items():
        for fold, score in enumerate(scores):
            with tw.Publisher(f"cv/{decay}-{fold}", config={"optim": {"decay": decay}, "fold": fold}) as pub:
                pub.log(loss=1 - decay, val_acc=score)
    with closing(tw.Monitor("cv/*", group_by=["decay"])) as monitor:
        wait_until(lambda: "4 finished" in repr(monitor))
        line = "Best group: optim.decay=0.01, with mean best val_acc 0.750 ± 0.0707 over 2 runs"
        assert line in repr(monitor).splitlines()
        assert "cv/0.1-0" not in repr(monitor)
        monitor._filtered_out = [rows_of(monitor)["cv/0.1-1"].key]
        assert "Best group of those filtered: optim.decay=0.1," in repr(monitor)
        monitor.group_by = ["rate"]
        assert "Best: cv/0.1-0," in repr(monitor)


def scored(key, group, score, loss=1.0):
    ends = {"score": "max", "loss": "min"}
    row = RunRow(key, key, "finished", "finished", config={"g": group}, best_end=ends)
    return replace(row, summary={"score": score, "loss": loss})


@pytest.mark.parametrize(
    ("choices", "start"),
    [
        ({}, "Best group: g=2, with mean score 0.750"),
        ({"filtered_out": ["b"]}, "Best group of those filtered: g=1, with mean score 0.900 over 1 run"),
        ({"leaderboard": {"result": "summary.loss"}}, "Best group: g=1, with mean loss 0.500"),
        ({"headline": ["loss"]}, "Best group: g=1, with mean loss 0.500"),
        ({"filtered_out": list("abcd")}, "Best group of those filtered: none is marked"),
    ],
)
def test_the_best_group_follows_the_table_s_filter_and_order(choices, start):
    rows = [scored("a", 1, 0.9, 0.5), scored("b", 1, 0.1, 0.5), scored("c", 2, 0.7), scored("d", 2, 0.8)]
    assert best_group(rows, {"group_by": ["g"], **choices}, may_change=False).startswith(start)


def test_a_doubt_about_the_best_group_is_told_and_loses_a_tie():
    failed = replace(scored("a", 1, 0.5), status="failed", condition="failed")
    rows = [failed, scored("b", 1, float("nan"))]
    by_group = {"group_by": ["g"], "leaderboard": {"result": "summary.score"}}
    assert "so far: g=1 (1 failed, 1 with no value)," in best_group(rows, by_group, may_change=True)
    tied = best_group([*rows, scored("c", 2, 0.5)], by_group, may_change=False)
    assert tied == "Best group: g=2, with mean score 0.500 over 1 run, level with 1 other"


@pytest.mark.parametrize(
    ("words", "badge"),
    [
        (["finished", "finished"], "finished"),
        (["log ended", "log ended"], "log ended"),
        (["ended early", "ended early"], "ended early"),
        (["finished", "log ended"], "ended"),
        (["finished", "ended early"], "ended"),
        (["finished", "pruned"], "ended"),
        (["finished", "out of contact"], "out of contact"),
        (["finished", "unreadable"], "incomplete"),
    ],
)
def test_the_badge_claims_no_more_than_the_runs_do(words, badge):
    assert _condition([RunRow(word, word, "finished", word) for word in words]) == badge


def test_a_sweep_with_a_divergence_has_no_green_badge():
    assert _condition([scored("a", 1, 0.5), replace(scored("b", 1, 0.5), has_diverged=True)]) == "ended"


def test_tensorboard_logs_have_only_ended_and_share_their_remark(tmp_path):
    long_ago = time.time() - 86_400
    for number in range(6):
        with SummaryWriter(str(tmp_path / "tb" / f"r{number}")) as writer:
            for step in range(20):
                writer.add_scalar("loss", 1 / (1 + step), step, long_ago + step)
            writer.add_hparams({"lr": number / 10}, {"hparam/accuracy": 0.5 + number / 16})
    for path in (tmp_path / "tb").rglob("*"):
        os.utime(path, (long_ago, long_ago))
    header = header_of(str(tmp_path / "tb"))
    assert header["condition"] == "log ended"
    (line,) = [one for one in header["notices"] if "add_hparams" in one["text"]]
    number = int(line["words"][0][0].strip("“r”"))
    assert f"= {0.5 + number / 16}. Likewise, with other figures: " in line["text"]
    assert line["text"].endswith(" and 1 more.")


def test_only_notices_that_say_the_same_share_a_line():
    for number in range(4):
        with suppress(TrialPruned), tw.Publisher(f"search-2027/p{number}") as pub:
            for step in range(5 + number):
                pub.log(step=step, loss=1.0)
            raise TrialPruned
    trial(9, 0.1, MemoryError())
    texts = [one["text"] for one in header_of()["notices"]]
    (pruned,) = [text for text in texts if "pruned this trial" in text]
    assert all(f"p{number}”" in pruned for number in range(4))
    assert any("MemoryError" in text and "Likewise" not in text for text in texts)


@pytest.mark.slow
def test_a_relay_that_is_down_is_told_first_and_once_and_no_run_is_blamed(tmp_path, monkeypatch):
    monkeypatch.setattr(wanted, "MOST_OPEN", 2)  # so that one live run is only listed
    with ExitStack() as stack:
        with serving_relay("tcp://127.0.0.1", tmp_path / "relay") as relay:
            for name in "abc":
                pub = tw.Publisher(f"cv/{name}", dir=tmp_path / "worker", relay=relay.address)
                stack.enter_context(pub).log(loss=1.0)
            monitor = stack.enter_context(closing(tw.Monitor(f"{relay.address}/cv/*")))
            # A run that is opened only after the relay has gone waits, and is not disconnected.
            wait_until(
                lambda: [state.liveness().status for state in monitor._shown.states] == ["running"] * 2
            )
            wait_until(lambda: [row.status for row in rows_of(monitor).values()] == ["running"] * 3)
        wait_until(lambda: "3 disconnected" in repr(monitor), what=lambda: repr(monitor))
        wait_until(lambda: monitor._shown.lineup.listing.notices)
        first, *others = [one["text"] for one in screen_of(monitor._shown)["header"]["notices"]]
        assert "The relay is out of reach" in first
        assert all(f"{name}”" in first for name in "abc")
        assert not [text for text in others if relay.address in text or "trouble." in text or "relay" in text]
        _, second, *rest = repr(monitor).splitlines()
        assert "The relay is out of reach" in second
        assert relay.address not in "".join(rest)


def test_a_run_keeps_its_own_trouble_while_its_link_is_down():
    cut_off = RunRow("a", "a", "running", "disconnected", True, problem="No relay.", link_trouble="No relay.")
    assert standings.trouble(cut_off) is None
    assert standings.caveat(cut_off) == "disconnected"
    assert standings.trouble(replace(cut_off, problem="No relay. Torn.")) == ("incomplete", "Torn.")
    silent = RunRow("a", "a", "lost", "out of contact", verdict="lost", verdict_severity="warning")
    assert standings.caveat(silent) == "out of contact"
