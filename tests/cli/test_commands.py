import json
import math
import os
import subprocess
import sys

import pytest

from torsh_widget.protocol.folders import run_folder

from ..streams import EPOCH, Script

COMMANDS = ["demo", "list", "status", "export", "report", "relay"]
HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\r\n\u202e"


@pytest.fixture
def stored(runs_dir):
    good = Script(name="good", total_steps=2000).rows(range(1500), loss=0.25)
    good.goodbye().write(runs_dir / "good")
    bad = Script(name="bad", started=EPOCH + 1).rows(range(3), loss=[1, 2, math.nan])
    bad.goodbye("ValueError: no").write(runs_dir / "bad")


@pytest.mark.parametrize("arguments", [[], ["--help"], *([command, "-h"] for command in COMMANDS)])
def test_help_has_an_example(cli, arguments):
    code, output, _ = cli(*arguments)
    assert code == 0
    assert "torsh-widget" in output.partition("example:")[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["demo", "--workers", "0"], "'0' is not a whole number from 1 to 64"),
        (["demo", "--steps", "many"], "'many' is not a whole number"),
        (["demo", "--name", ""], "a name cannot be empty"),
        (["export", "job"], "required: FILE"),
        (["relay"], "required: --bind"),
        (["list", "runs"], "For a folder, use --dir"),
        (["lsit"], "invalid choice"),
    ],
)
def test_a_bad_argument_gets_a_sentence(cli, arguments, cause):
    code, output, errors = cli(*arguments)
    assert (code, output) == (2, "")
    assert cause in errors
    assert errors.count("\n") == 1


def test_list_shows_the_newest_first(cli, stored):
    rows = [line.split()[:-2] for line in cli("list")[1].splitlines()[1:]]
    assert rows == [
        ["bad", "failed", "3", "NaN", "1"],
        ["good", "ended", "early", "1,500", "/", "2,000", "0.250", "1"],
    ]


def test_an_empty_list_says_where_it_looked(cli, tmp_path):
    assert f"no runs in {tmp_path / 'other'}" in cli("list", "--dir", str(tmp_path / "other"))[1]


def test_status_shows_progress_or_why_it_cannot(cli, stored):
    code, output, _ = cli("status", "good")
    assert code == 0
    assert all(part in output for part in ("ended early", "step 1,500 / 2,000", "75%", "loss 0.250"))
    code, output, errors = cli("status", "godo", "--json")
    assert (code, output) == (1, "")
    assert "Did you mean 'good'?" in errors


def test_status_with_no_name_is_of_the_newest_run(cli, runs_dir):
    assert cli("status")[0] == 1
    Script(name="only").rows([0], loss=1).goodbye().write(runs_dir / "only")
    assert cli("status")[1].startswith("only   finished")


def test_the_exit_code_tells_the_status(cli, stored, runs_dir):
    Script(name="going").rows([0], loss=1).write(runs_dir / "going")
    os.utime(Script(name="gone").rows([0], loss=1).write(runs_dir / "gone"), (0, 0))
    stuck = Script(name="stuck").rows(range(50), measured=True, batch_time_ms=10)
    stuck.pulse(step=50, idle=100).pulse(step=50, idle=101).write(runs_dir / "stuck")
    Script(name="empty").write(runs_dir / "empty", data=b"")
    codes = {name: cli("status", name)[0] for name in ("good", "going", "bad", "gone", "stuck", "empty")}
    assert codes == {"good": 0, "going": 0, "bad": 3, "gone": 4, "stuck": 5, "empty": 6}
    assert cli("status", "bad", "--json")[0] == 3


def test_status_shows_the_worst_of_many_ranks(cli, runs_dir):
    for rank in range(40):
        wait = 5 if rank == 33 else 45
        script = Script(rank, 40).rows(range(9), measured=True, batch_time_ms=50, communication_time_ms=wait)
        script.goodbye("OSError: gone" if rank == 38 else None).write(runs_dir / "job")
    _, *rows, note, _ = cli("status", "job")[1].partition("\n\n")[2].splitlines()
    by_rank = {int(row.split()[0]): " ".join(row.split()[1:]) for row in rows}
    assert (len(rows), note) == (16, "These are the 16 worst of 40 ranks.")
    assert by_rank[33] == "node33 finished 8 45 ms 5.00 ms 100%"
    assert "failed" in by_rank[38]


def test_columns_line_up_beside_wide_characters(cli, runs_dir):
    for name in ("損失", "abcd"):
        Script(name=name).goodbye().write(runs_dir / name)
    assert {line.split("finished")[0] for line in cli("list")[1].splitlines()[1:]} == {"損失  ", "abcd  "}


def test_status_as_json_is_strict(cli, stored):
    report = json.loads(cli("status", "bad", "--json")[1], parse_constant=pytest.fail)
    assert (report["status"], report["error"], report["steps"]) == ("failed", "ValueError: no", 3)
    assert report["progress"]["training_loss"] is None
    by_kind = {finding["kind"]: finding for finding in report["findings"]}
    assert (by_kind["crash"]["ranks"], by_kind["non_finite"]["first_step"]) == ([0], 2)


@pytest.mark.parametrize(
    "arguments",
    [
        ["list"],
        ["status", HOSTILE],
        ["status", HOSTILE, "--json"],
        ["status", f"{HOSTILE}?"],
        ["list", HOSTILE],
        ["tag", HOSTILE],
        ["rename", HOSTILE, "b"],
        ["delete", HOSTILE, "--yes"],
    ],
)
def test_hostile_text_cannot_drive_the_terminal(cli, runs_dir, arguments):
    Script(name=HOSTILE).rows([0], **{HOSTILE: math.nan}).goodbye(HOSTILE).write(
        run_folder(runs_dir, HOSTILE)
    )
    shown = "".join(cli(*arguments)[1:])
    assert "]0;title" in shown
    assert shown.replace("\n", "").isprintable()


@pytest.mark.slow
def test_an_ascii_terminal_and_a_closed_pipe_give_no_traceback(runs_dir):
    Script(name="é").write(runs_dir / "é")
    command = [sys.executable, "-m", "torsh_widget", "list"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (b"\\xe9" in done.stdout, done.stderr) == (True, b"")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as listing:
        listing.stdout.close()
        assert (listing.stderr.read(), listing.wait()) == (b"", 141)
    done = subprocess.run(["sh", "-c", '"$@" >&-', "sh", *command], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's /dev/full")
def test_output_to_a_full_disk_gets_a_sentence(stored):
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "torsh_widget", "status", "good"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "torsh-widget: No space left on device.\n")


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_a_pipe_gets_names_as_typed_and_on_one_line(cli, runs_dir, monkeypatch, term):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", term)
    name = "[bold]a[/] :smile: [/x] " + "long " * 30 + "end"
    Script(name=name).rows([0], loss=1).goodbye().write(run_folder(runs_dir, name))
    assert cli("list")[1].splitlines()[1].startswith(f"{name}  finished")
    assert cli("status", name)[1].startswith(f"{name}   finished")


@pytest.mark.slow
def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "torsh_widget", "--help"]
    timings = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not {line.split()[-1] for line in timings.splitlines()} & {"rich", "numpy", "pandas"}
