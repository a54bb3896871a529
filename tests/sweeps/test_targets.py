"""Every way to name some runs."""

import shutil

import pandas as pd
import pytest

import torsh_widget as tw
from torsh_widget.protocol.folders import run_folder
from torsh_widget.run.sweep.run_set import is_several

from ..relays import serving_relay
from ..streams import Script
from ..waiting import wait_until
from .jobs import names, train


def store(root, name, loss=1.0, started=1.7e9):
    Script(name=name, started=started).rows([0], loss=loss).goodbye().write(run_folder(root, name))


@pytest.fixture
def sweep(runs_dir):
    for age, name in enumerate(["sweep/b", "sweep/a", "lr[0.1]", "lr0", "what?", "whats"]):
        store(runs_dir, name, loss=float(age), started=1.7e9 + age)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("sweep/*", ["sweep/b", "sweep/a"]),
        ("sweep/[a-a]", ["sweep/a"]),
        ("lr[0.1]", ["lr[0.1]"]),
        ("lr[0.1]*", ["lr[0.1]", "lr0"]),
        ("what?", ["what?"]),
        ("wha??", ["what?", "whats"]),
        (["lr0", ("sweep/a", "sweep/*"), "lr0"], ["lr0", "sweep/a", "sweep/b"]),
        ([], []),
    ],
)
def test_names_and_patterns(sweep, target, expected):
    assert names(target) == expected


def test_no_target_and_the_folder_itself_are_every_run(sweep, runs_dir, tmp_path):
    assert names() == names(runs_dir) == names(str(runs_dir)) == list(tw.runs()["name"])[::-1]
    assert list(tw.compare(dir=tmp_path / "none").columns) == ["name", "status", "verdict", "tags"]


def test_a_run_given_in_several_ways_is_one_row(sweep, runs_dir, tmp_path):
    (tmp_path / "link").symlink_to(runs_dir)
    assert names("lr0", runs_dir / "lr0", tw.load("lr0"), tmp_path / "link" / "lr0", "lr?") == ["lr0"]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("swep/*", r"No run matches 'swep/\*' in .*Near it: .*'sweep/a'"),
        ("sweep", r"Did you mean 'sweep/\*'"),
        ("lr1", "no run named 'lr1'.*Did you mean 'lr0'"),
        ("zzz*", "The newest there"),
        (3, "not by 3"),
        ("", "not by ''"),
        ({"a": 1}, "not by {'a': 1}"),
        (pd.Series([1.5]), "name is a string, not 1.5"),
    ],
)
def test_what_stands_for_no_run_is_an_error(sweep, target, message):
    with pytest.raises(tw.TorshWidgetError, match=message):
        tw.compare("lr0", target)


def test_a_name_too_long_for_its_folder_is_matched_whole(runs_dir):
    long = "x" * 300
    store(runs_dir, f"{long}/a")
    store(runs_dir, f"{long}/b")
    assert names("*/b") == names(tw.compare().tail(1)) == [f"{long}/b"]


@pytest.mark.parametrize("listing", [tw.runs, tw.compare])
def test_rows_lead_to_their_own_folder(sweep, tmp_path, listing):
    for loss, name in enumerate(["lr0", "lr[0.1]", "other"], 10):
        store(tmp_path / "elsewhere", name, float(loss))
    table = listing(dir=tmp_path / "elsewhere").sort_values("name").query("name != 'other'")
    for rows in (
        table,
        table["name"],
        table[["name"]],
        table.set_index("name"),
        [r for _, r in table.iterrows()],
    ):
        assert list(tw.compare(rows)["last.loss"]) == [10, 11]
    for row in (table.iloc[1], table.set_index("name").iloc[1]):
        assert list(tw.compare(row)["last.loss"]) == [11]
    assert names(table.iloc[:0]) == []
    with pytest.raises(tw.TorshWidgetError, match="Keep the column 'name'"):
        tw.compare(table[["status"]])


def test_runs_of_one_name_and_attempts_have_telling_names(tmp_path):
    train("job", [5.0, 4.0], config={"lr": 1})
    train("job", [3.0], config={"lr": 2})
    train("job", [9.0], dir=tmp_path / "old")
    table = tw.compare(tw.load("job", attempt=0), tw.load("job", attempt=-1), tw.load("job", attempt=1))
    assert list(table["name"]) == ["job (attempt 0)", "job (attempt 1)"]
    assert (list(table["config.lr"]), list(table["last.loss"])) == ([1, 2], [4, 3])
    pd.testing.assert_frame_equal(tw.compare(table), table)
    both = tw.compare("job", tmp_path / "old" / "job")
    assert list(both["name"]) == ["job (runs)", "job (old)"]
    assert list(tw.compare(both.tail(1))["last.loss"]) == [9]


def test_a_dataframe_that_is_a_log_is_one_run():
    log = pd.DataFrame({"step": [1, 2], "name": "a", "status": "ok", "loss": [2.0, 1.0]})
    assert list(tw.compare(log, log * 1)["name"]) == ["DataFrame", "DataFrame (2)"]
    run = tw.load(log)
    assert list(tw.compare(tw.compare(run))["last.loss"]) == [1]


@pytest.mark.slow
def test_addresses_of_workers_are_one_run():
    with tw.Publisher("job", rank=0, world_size=2) as one, tw.Publisher("job", rank=1, world_size=2) as two:
        one.log(loss=1.0, step=0)
        two.log(loss=3.0, step=0)
        wait_until(lambda: tw.compare([one.address, two.address]).get("last.loss", pd.Series()).sum() == 2)
        assert list(tw.compare(one.address)[["name", "status", "last.loss"]].iloc[0]) == ["job", "running", 1]


def test_a_relay(sweep, runs_dir, tmp_path):
    served = shutil.move(runs_dir, tmp_path / "served")
    with serving_relay("tcp://127.0.0.1:0", served) as relay:
        address, here = relay.address, tw.compare(dir=served)
        for table in (tw.compare(address), tw.compare(dir=address), tw.compare(tw.compare(address))):
            pd.testing.assert_frame_equal(table, here)
        assert names(f"{address}/sweep/*") == names("sweep/*", dir=address) == ["sweep/b", "sweep/a"]
        assert names(f"{address}/what?", [f"{address}/lr0", f"{address}/lr[0.1]"]) == [
            "what?",
            "lr0",
            "lr[0.1]",
        ]
        assert names(tw.runs(address).query("loss == 3")) == ["lr0"]
        with pytest.raises(tw.RunNotFoundError, match=r"on the relay.*Near it"):
            tw.compare(f"{address}/swep/*")
        with pytest.raises(tw.KeyRefusedError):
            tw.compare(address, key="another key than that of the relay")


def test_an_unreadable_run_says_why_beside_the_others(sweep, runs_dir):
    Script().write(runs_dir / "sweep%2Fbad", b"not a journal" * 20)
    table = tw.compare("sweep/*").set_index("name")
    assert dict(table["status"]) == {"sweep/b": "finished", "sweep/a": "finished", "sweep/bad": "unreadable"}
    assert "is damaged" in table["problem"]["sweep/bad"]
    assert table["problem"]["sweep/a"] == ""
    assert "problem" not in tw.compare("lr0")


def test_a_folder_that_cannot_be_listed_is_a_row(sweep, runs_dir):
    (runs_dir / "loop").symlink_to("loop")
    for table in (tw.compare("l[or][o0]*"), tw.compare("lr0", "loop")):
        assert list(table["status"]) == ["finished", "unreadable"]
        assert "symbolic links" in table["problem"][1]


def test_which_targets_take_a_set(sweep, runs_dir):
    log, address = pd.DataFrame({"step": [1], "loss": [1.0]}), "tcp://127.0.0.1:1"
    several = [
        "sweep/*",
        "new/*",
        "sweep/[ab]",
        ["lr0"],
        tw.runs(),
        tw.compare()["name"],
        runs_dir,
        f"{address}/a*",
    ]
    single = [
        None,
        "lr0",
        "what?",
        "lr[1.2]",
        "new",
        runs_dir / "lr0",
        log,
        [address],
        address,
        tw.load("lr0"),
    ]
    assert [is_several(target, runs_dir) for target in several] == [True] * len(several)
    assert [is_several(target, runs_dir) for target in single] == [False] * len(single)
