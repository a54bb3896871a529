"""`torsh-widget compare`."""

import csv
import io
import json
import math
from contextlib import suppress
from fnmatch import fnmatchcase

import pandas as pd
import pytest

import torsh_widget as tw

from ..streams import Script
from ..ui.test_standings import TrialPruned

SCORES = {
    (0.1, 0): 0.91231,
    (0.1, 1): 0.91234,
    (0.5, 0): 0.95,
    (0.5, 1): 0.5,
    (2.0, 0): math.nan,
    (2.0, 1): 0.2,
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    root = tmp_path_factory.mktemp("sweep")
    for (lr, seed), score in SCORES.items():
        config = {
            "opt": {"lr": lr},
            "seed": seed,
            "same": "everywhere",
            "data": f"/a/long/path/to/shard-{seed}",
        }
        with tw.Publisher(f"s/{lr}-{seed}", config=config, dir=root) as pub:
            pub.log(loss=lr + seed + 0 * score, val_acc=score, step=0)
    return root


@pytest.fixture
def compare(cli, stored, monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)

    def run(*arguments):
        code, out, errors = cli("compare", "--dir", str(stored), *arguments)
        assert (code, errors) == (0, "")
        return out

    return run


def order(out):
    return [record["name"].removeprefix("s/") for record in json.loads(out)]


def test_the_best_is_first_and_marked_with_digits_that_tell_runs_apart(compare):
    head, *lines = compare("s/*").splitlines()
    assert {"opt.lr", "seed", "best.val_acc", "last.loss"} <= set(head.split())
    assert "same" not in head
    assert [line.split()[:2] for line in lines if line.startswith("*")] == [["*", "s/0.5-0"], ["*", "The"]]
    assert fnmatchcase(lines[1], "*s/0.1-1*0.91234*")
    assert fnmatchcase(lines[2], "*s/0.1-0*0.91231*")
    assert fnmatchcase(lines[5], "*s/2.0-0*non_finite*")


def test_sorting(compare):
    assert order(compare("--json", "--sort", "loss"))[:3] == ["0.1-0", "0.5-0", "0.1-1"]
    assert order(compare("--json", "--sort", "last.val_acc", "--reverse"))[::5] == ["2.0-1", "2.0-0"]
    assert order(compare("s/2*", "--sort", "opt.lr", "s/0.1*", "--json")) == [
        "0.1-0",
        "0.1-1",
        "2.0-0",
        "2.0-1",
    ]
    assert "* The lowest last.loss." in compare("--sort", "loss")


def test_groups_agree_with_pandas(compare, stored):
    groups = pd.read_csv(io.StringIO(compare("--group-by", "opt.lr", "--csv")), index_col="config.opt.lr")
    expected = tw.compare(dir=stored).groupby("config.opt.lr")["last.val_acc"].agg(["mean", "std", "count"])
    pd.testing.assert_frame_equal(
        groups.filter(like="last.val_acc").set_axis(expected.columns, axis=1), expected
    )
    lines = compare("--group-by", "opt.lr").splitlines()
    assert fnmatchcase(lines[1], "[*]*0.1*2*0.912 ± 2.1e-05*")
    assert fnmatchcase(lines[3], "*2.0*2*1 non_finite*0.200 (1 of 2)*")


@pytest.mark.parametrize("width", [50, 72])
def test_it_fits_the_terminal_and_says_what_gave_way(compare, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    out = compare()
    assert max(map(len, out.splitlines())) <= width
    assert "0.91234" in out
    assert fnmatchcase(out, "*Not shown:*config.data*")


def test_a_column_can_be_asked_for(compare):
    assert {"same", "last.val_acc"} <= set(
        compare("--show", "same", "--show", "last.val_acc").split("\n")[0].split()
    )


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["x/*"], 1, "No run matches 'x/*'"),
        (["--sort", "val_ac"], 1, "Did you mean 'val_acc'?"),
        (["--group-by", "rate"], 1, "No run has the setting 'rate'"),
        (["--group-by", "seed", "--sort", "name"], 1, "Groups are sorted by"),
        (["--csv", "--json"], 2, "not allowed with"),
    ],
)
def test_bad_arguments(cli, stored, arguments, code, message):
    result = cli("compare", "--dir", str(stored), *arguments)
    assert result[:2] == (code, "")
    assert message in result[2]


def test_what_a_shell_expands(cli, stored, tmp_path):
    (tmp_path / "README.md").write_text("About the sweep\n")
    code, out, errors = cli("compare", *map(str, [*stored.iterdir(), tmp_path / "README.md"]), "--json")
    assert (code, len(order(out))) == (0, len(SCORES))
    assert "README.md is left out" in errors


def test_text_stays_text_and_numbers_stay_exact(cli):
    with tw.Publisher("=1+1", config={"x": "@a;\x1b[2J", "n": -(2**60) - 1}) as pub:
        pub.log(a=-math.inf, b=0.1 + 0.2, c=math.nan)
    (row,) = csv.DictReader(io.StringIO(cli("compare", "--csv")[1]))
    cells = [row[name] for name in ("name", "config.x", "config.n", "last.a", "last.b", "last.c")]
    assert cells == ["'=1+1", "'@a;\x1b[2J", str(-(2**60) - 1), "-1e999", "0.30000000000000004", "nan"]
    assert json.loads(cli("compare", "--json")[1])[0]["last.c"] is None
    assert "\x1b" not in cli("compare", "--show", "x")[1] + cli("compare", "--json")[1]


def test_no_runs_and_an_unreadable_one(cli, runs_dir):
    assert "There are no runs" in cli("compare")[1]
    assert json.loads(cli("compare", "--json")[1]) == []
    Script().write(runs_dir / "bad", b"not a journal" * 20)
    assert fnmatchcase(cli("compare")[1], "*bad*unreadable*bad: No frame of*")


def test_the_footer_tells_what_is_amiss_with_the_marked_runs(cli):
    for lr, seed, score in [(1, 0, 0.95), (1, 1, None), (1, 2, None), (2, 0, 0.9), (2, 1, 0.9), (3, 0, 0.1)]:
        with suppress(KeyError), tw.Publisher(f"{lr}-{seed}", config={"lr": lr}) as pub:
            pub.log(loss=1.0 if score else 0.5)
            if score is None:
                raise KeyError
            pub.summary["test_acc"] = score
    grouped = " ".join(cli("compare", "--group-by", "lr")[1].split())
    assert "But: 2 crash among the 3 marked runs; the mean is of only 1 of 3 runs." in grouped
    assert "But: 2 crash among the 2 marked runs." in cli("compare", "--sort", "last.loss")[1]
    assert "But" not in cli("compare")[1]


def test_the_state_tells_pruned_and_early_ends_from_finished(cli):
    with suppress(TrialPruned), tw.Publisher("a") as pub:
        pub.log(loss=3.0)
        raise TrialPruned
    for name, total, loss in (("b", 50, 2.0), ("c", 1, 1.0)):
        with tw.Publisher(name, total_steps=total) as pub:
            pub.log(loss=loss)
    saved = pd.read_csv(io.StringIO(cli("compare", "--csv", "--sort", "name")[1]))
    for table in (tw.compare().sort_values("name"), saved):
        assert list(table["status"]) == ["finished"] * 3
        assert list(table["state"]) == ["pruned", "ended early", "finished"]
    assert "1 ended early" in cli("compare", "--group-by", "status")[1]
    groups = json.loads(cli("compare", "--group-by", "state", "--json")[1])
    assert [group["state"] for group in groups] == ["finished", "ended early", "pruned"]


def test_sorted_by_a_result_with_no_direction_no_run_is_marked_and_no_number_is_halved(cli):
    for number in range(2):
        with tw.Publisher(
            f"t{number}", config={"rates": [0.12345, 0.5, 0.25, 987654, 0.125 + number]}
        ) as pub:
            pub.log(loss=1.0 + number)
            pub.summary["objective"] = number
    out = " ".join(cli("compare", "--sort", "objective")[1].split())  # lines wrap at the terminal's width
    assert "*" not in out
    assert 'No best objective is marked: it is not known which way is better. pub.define("objective"' in out
    assert "987654, 0.125]" in out
