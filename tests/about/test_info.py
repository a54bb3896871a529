"""`run.info`, of real scripts in real repositories."""

import json
import os
import platform
import shlex
import socket
import subprocess
import sys
import textwrap
import types

import nbclient
import nbformat
import numpy as np
import psutil
import pytest

import torsh_widget as tw
from torsh_widget.run.run import state_of
from torsh_widget.worker.about import info as gathering, question
from torsh_widget.worker.about.since_start import head_at_start

from ..versions import is_older
from ..waiting import wait_until

UNKNOWN = {"command": None, "cwd": None, "git_commit": None}
JOB = 'import torsh_widget as tw\nwith tw.Publisher("job") as pub:\n    pub.log(loss=1.0)\n'


@pytest.fixture(autouse=True)
def plain_and_patient_git(monkeypatch):
    monkeypatch.setattr(gathering, "_CLOSE_WAIT", 5.0)  # for a loaded machine
    monkeypatch.setattr("torsh_widget.worker.sending.sender._DEVICE_WAIT", 4.0)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.git("init", "-b", "trunk")

    def git(self, *arguments):
        command = ["git", "-C", self.path, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.run(
            [*command, *arguments], check=True, capture_output=True, text=True
        ).stdout.strip()

    def write(self, name, text):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(text))
        return self.path / name

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "A change")
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """It is the working directory, so it is that of a job in this process too."""
    repository = Repository(tmp_path.resolve() / "repo")
    repository.write("model.py", "lr = 0.1\n")
    repository.commit()
    monkeypatch.chdir(repository.path)
    return repository


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=240, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def brief_job(name="job", **options):
    with tw.Publisher(name, **options) as pub:
        pub.log(loss=1.0, step=options.get("start_step", 0))
    return tw.load(name).info


def test_a_script_is_described_by_its_own_repository(repo, tmp_path, monkeypatch):
    script = repo.write(
        "src/train.py", JOB + "import sys; print('numpy' in sys.modules, 'torch' in sys.modules)"
    )
    commit = repo.commit()
    repo.write("model.py", "lr = 0.2\n")
    repo.write("notes.txt", "")
    elsewhere = Repository(tmp_path.resolve() / "elsewhere")
    elsewhere.commit()
    monkeypatch.setenv("SLURM_JOB_ID", "4242")
    monkeypatch.setenv("GIT_DIR", str(elsewhere.path / ".git"))
    assert python(script, "--name", "two words", cwd=elsewhere.path) == "False False\n"
    info = tw.load("job").info
    assert "-lr = 0.1\n+lr = 0.2\n" in info.pop("git_diff")
    assert info.pop("packages")["numpy"] == np.__version__
    assert info.pop("devices")[0].startswith("CPU: ")
    assert info == {
        "command": shlex.join([sys.executable, str(script), "--name", "two words"]),
        "cwd": str(elsewhere.path),
        "script": str(script),
        "git_root": str(repo.path),
        "git_commit": commit,
        "git_branch": "trunk",
        "git_untracked": ["notes.txt"],
        "python": platform.python_version(),
        "host": socket.gethostname(),
        "launcher": "SLURM",
        "job_id": "4242",
    }


@pytest.mark.slow
def test_a_module_keeps_its_command_without_secrets_and_says_that_it_is_untracked(repo, runs_dir):
    repo.write("train.py", JOB.replace('"job"', '"job", key="it\'s hunter2"'))
    secrets = "--api-key hunter2 --token=hunter2,hunter2 +logger.token=hunter2 --data s3://me:hunter2@host/x"
    python("-m", "train", *secrets.split(), "--k", "it's hunter2", "--max-tokens", "5", os.fsdecode(b"\xff"))
    info = tw.load("job").info
    assert shlex.split(info["command"])[1:] == [
        *["-m", "train", "--api-key", "…", "--token=…", "+logger.token=…", "--data", "s3://me:…@host/x"],
        *["--k", "<secret>", "--max-tokens", "5", "\\udcff"],
    ]
    assert info["git_warning"] == "Git does not track train.py, so the commit and the diff lack it."
    assert not any(b"hunter2" in path.read_bytes() for path in runs_dir.glob("job/*"))


def test_each_brief_job_of_a_sweep_has_the_code_of_its_moment(repo):
    for trial in range(3):
        repo.write("model.py", f"lr = {trial}\n")
        dirty = brief_job(f"dirty{trial}")
        commit = repo.commit()
        clean = brief_job(f"clean{trial}")
        assert f"+lr = {trial}\n" in dirty["git_diff"]
        assert (clean["git_commit"], clean["git_diff"], clean["git_untracked"]) == (commit, "", [])
        assert dirty["git_commit"] != commit


def test_each_attempt_has_its_own_and_the_run_that_of_its_last_training(repo):
    commits = []
    for start in range(2):
        commits.append(repo.commit())
        brief_job(start_step=start)
    commits.append(repo.commit())
    with tw.Publisher("job") as pub:
        pub.summary["test_acc"] = 0.9
    assert [tw.load("job", attempt=n).info["git_commit"] for n in range(3)] == commits
    assert [one["git_commit"] for one in state_of(tw.load("job")).info_by_attempt().values()] == commits
    assert tw.load("job").info["git_commit"] == commits[1]


def test_what_is_unknown_is_not_guessed(repo, tmp_path, monkeypatch):
    repo.git("checkout", "--detach")
    assert "git_branch" not in brief_job("detached")
    monkeypatch.chdir(tmp_path)
    outside = brief_job("outside")
    assert [name for name in outside if name.startswith(("git", "job"))] == ["git_commit"]
    monkeypatch.chdir(Repository(tmp_path / "empty").path)
    empty = brief_job("empty")
    assert "gave no commit" in empty["git_warning"]
    monkeypatch.setenv("PATH", "")
    no_git = brief_job("no git")
    assert "not installed" in no_git["git_warning"]
    assert [(one["git_commit"], "git_diff" in one) for one in (outside, empty, no_git)] == [(None, False)] * 3


def test_it_can_be_turned_off(repo, monkeypatch):
    assert brief_job("by argument", info=False) == UNKNOWN
    with pytest.raises(ValueError, match="info must be True or False"):
        tw.Publisher("job", info={"a": 1})
    monkeypatch.setenv("TORSH_WIDGET_INFO", "0")
    assert brief_job("by variable") == UNKNOWN


def test_the_repository_is_left_alone(repo, tmp_path):
    hook = tmp_path / "hook"
    hook.write_text(f"#!/bin/sh\ntouch {tmp_path}/called\n")
    hook.chmod(0o755)
    repo.write(".gitattributes", "*.py diff=own\n")
    repo.write("same.txt", "same")
    repo.commit()
    for setting in ("core.fsmonitor", "diff.external", "diff.own.textconv", "core.pager"):
        repo.git("config", setting, str(hook))
    repo.write("model.py", "lr = 0.2\n")
    os.utime(repo.path / "same.txt", (1, 1))
    index = (repo.path / ".git/index").stat()
    diff = brief_job()["git_diff"]
    assert ("+lr = 0.2" in diff, "same.txt" in diff, (tmp_path / "called").exists()) == (True, False, False)
    assert (repo.path / ".git/index").stat().st_mtime_ns == index.st_mtime_ns


def test_a_huge_diff_and_many_untracked_files_are_cut(repo, monkeypatch):
    monkeypatch.setattr(question, "_MOST_BYTES", 300_000)
    repo.write("model.py", "x = 1\n" * 200_000)
    for number in range(60):
        repo.write(f"{number:02}.txt", "")
    with tw.Publisher("job"):
        info = wait_until(
            lambda: (now := tw.load("job").info).keys() >= {"git_diff", "git_untracked"} and now
        )
    assert len(info["git_diff"]) < 101_000
    assert "cut" in info["git_diff"][-100:]
    assert "cut" in info["git_warning"]
    assert info["git_untracked"][-2:] == ["48.txt", "… and 11 more"]


def test_huge_files_do_not_hide_the_small_ones_after_them(repo, monkeypatch):
    monkeypatch.setattr(question, "_MOST_BYTES", 300_000)
    huge = ['a "[1]".ipynb', "n é.ipynb"]
    for name in [*huge, "z.py"]:
        repo.write(name, "")
    repo.commit()
    for name in huge:
        repo.write(name, "some output\n" * 50_000)
    repo.write("model.py", "lr = 0.2\n")
    repo.write("z.py", "depth = 3\n")
    diff = brief_job()["git_diff"]
    assert ("+lr = 0.2\n" in diff, diff.endswith("+depth = 3\n")) == (True, True)
    assert (diff.count("diff --git"), diff.count("this file's diff is cut")) == (4, 2)


def test_the_edits_in_a_submodule_are_recorded(repo, tmp_path):
    library = Repository(tmp_path / "library")
    library.write("layers.py", "width = 1\n")
    library.commit()
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "lib")
    repo.git("config", "submodule.lib.ignore", "dirty")
    repo.commit()
    repo.write("lib/layers.py", 'width = 2\nAPI_KEY = "hunter2"\n')
    info = brief_job()
    assert info["git_diff"].startswith("diff --git a/lib/layers.py b/lib/layers.py\n")
    assert info["git_diff"].endswith('-width = 1\n+width = 2\n+API_KEY = "…"\n')
    assert "git_warning" not in info


@pytest.mark.slow
def test_a_commit_made_while_the_job_starts_is_not_its_commit(repo):
    repo.write("train.py", "import model, torsh_widget.worker.publisher\nprint(flush=True)\ninput()\n" + JOB)
    repo.write(".gitignore", "__pycache__\n")
    ran = repo.commit()
    with subprocess.Popen([sys.executable, "train.py"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        repo.write("model.py", "lr = 0.9\n")
        later = repo.commit()
        job.communicate(b"\n")
    info = tw.load("job").info
    assert (info["git_commit"], info["git_branch"]) == (ran, "trunk")
    assert "may not be what ran: model.py changed after the process started" in info["git_warning"]
    assert f"HEAD moved to {later[:7]}" in info["git_warning"]
    assert info["git_diff"].endswith(
        "+lr = 0.9\n… this file changed after the process started, so what ran may differ\n"
    )


def test_the_reflog_gives_the_branch_of_the_start(tmp_path):
    reflog = "ccc HEAD@{9999999999} commit: x\nbbb HEAD@{9999999998} checkout: moving from trunk to next\n"
    assert head_at_start(reflog, tmp_path / "log", "ccc", "next") == ("ccc", "next")
    assert head_at_start(reflog + "aaa HEAD@{1} commit: x", tmp_path / "log", "ccc", "next") == (
        "aaa",
        "trunk",
    )


SWEEP = """
    import importlib, os, pathlib, sys, torsh_widget as tw
    sys.dont_write_bytecode = False
    import model

    def job(name):
        with tw.Publisher(name) as pub:
            pub.log(loss=1.0)

    job("before")
    pathlib.Path("plot.py").write_text("never_imported = 2")
    job("unrelated")
    pathlib.Path("model.py").write_text("lr = 0.5555")  # Python misses a quick edit of the same size
    job("edited")
    importlib.reload(model)
    job("reloaded")
    pathlib.Path("model.py").write_text("lr = 0.1\\n")
    job("undone")
    """


@pytest.mark.parametrize(
    ("first_line", "doubted"),
    [("", ["edited", "reloaded", "undone"]), ("import sys; sys.ps1 = '>'", ["edited", "undone"])],
    ids=["script", "interactive"],
)
@pytest.mark.slow
def test_an_edit_to_loaded_code_during_a_sweep_is_told(repo, first_line, doubted):
    repo.write("sweep.py", first_line + textwrap.dedent(SWEEP))
    repo.write("plot.py", "")
    repo.commit()
    python("sweep.py")
    infos = {name: tw.load(name).info for name in ("before", "unrelated", "edited", "reloaded", "undone")}
    warning = "The commit and the diff may not be what ran: model.py changed after the process started."
    assert {
        name: info["git_warning"] for name, info in infos.items() if "git_warning" in info
    } == dict.fromkeys(doubted, warning)
    assert "b/model.py\n… this file changed after" in infos["undone"]["git_diff"]


@pytest.mark.parametrize("words", [["src/train.py"], ["./src/train.py"], ["-m", "src.train"]])
@pytest.mark.slow
def test_the_folder_is_that_of_the_command_also_after_chdir(repo, words, monkeypatch):
    monkeypatch.setenv("PWD", str(repo.path))
    repo.write("src/train.py", "import os; os.chdir('src')\n" + JOB)
    python(*words, "--opts", "WANDB.API_KEY", "hunter2")
    info = tw.load("job").info
    assert (info["cwd"], shlex.split(info["command"])[-1]) == (str(repo.path), "…")


def test_a_token_is_cut_from_the_summary_under_any_name():
    with tw.Publisher("job") as pub:
        pub.summary.update(who="hf_" + "aB3" * 11, wandb={"key": "hunter2"}, data={"key": "image"})
    assert tw.load("job").summary == {"who": "…", "wandb/key": "…", "data/key": "image"}


def test_a_git_that_hangs_holds_up_no_step_and_is_ended_with_its_children(repo, monkeypatch):
    monkeypatch.setattr(gathering, "_CLOSE_WAIT", 0.0)
    monkeypatch.setattr(gathering, "_FLUSH_WAIT", 0.0)
    repo.write(".gitattributes", "*.py filter=stuck\n")
    commit = repo.commit()
    repo.git("config", "filter.stuck.clean", "exec sleep 600")
    repo.write("model.py", "lr = 0.2\n")
    before = set(psutil.Process().children(recursive=True))

    def started():
        return set(psutil.Process().children(recursive=True)) - before

    with tw.Publisher("job") as pub:
        pub.log(loss=1.0)
        wait_until(lambda: "git_untracked" in tw.load("job").info and len(started()) == 2)
        assert tw.load("job").series("loss").tolist() == [1.0]
        stuck = started()
    assert not started()
    wait_until(lambda: all(map(has_ended, stuck)))
    info = tw.load("job").info
    assert (info["git_commit"], "git_diff" in info) == (commit, False)
    assert info["git_warning"] == "Git was too slow to tell of the diff."


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_only_the_first_rank_to_start_asks_git(repo):
    ranks = [tw.Publisher("job", rank=rank, world_size=4) for rank in (3, 1)]
    for pub in ranks:
        pub.close()
    run = tw.load("job")
    told = {stream.rank: stream.about.info.values for stream in state_of(run).history.streams.values()}
    assert [rank for rank, info in told.items() if info.keys() & {"git_commit", "packages"}] == [3]
    assert run.info["git_commit"] == repo.git("rev-parse", "HEAD")


def test_devices_are_named_once_the_job_has_started_them(monkeypatch):
    asked = []
    cuda = types.SimpleNamespace(
        _initialized=False,
        is_initialized=lambda: False,
        device_count=lambda: asked.append(True) or 2,
        get_device_name=lambda index: "Some GPU",
    )
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    with tw.Publisher("job") as pub:
        pub.flush()
        assert (len(tw.load("job").info["devices"]), asked) == (1, [])
        cuda._initialized = True
    assert tw.load("job").info["devices"][0] == "2 × Some GPU"


@pytest.mark.slow
def test_spawned_ranks_and_forked_workers(repo):
    """The forked worker outlives the Publisher, and must not keep its answers from it."""
    source = """
        import multiprocessing, os, torsh_widget as tw

        def train():
            with tw.Publisher("job") as pub:
                read, write = os.pipe()
                if (worker := os.fork()) == 0:
                    os.read(read, 1)
                    os._exit(0)
                pub.log(loss=1.0)
            os.write(write, b"x")
            os.waitpid(worker, 0)

        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=train).start()
        """
    repo.write("train.py", source)
    commit = repo.commit()
    python("train.py", "--lr=1")
    info = tw.load("job").info
    assert (info["command"], info["git_commit"]) == (f"{sys.executable} train.py --lr=1", commit)


@pytest.mark.slow
def test_under_torchrun_the_command_is_torchruns(repo):
    repo.write("train.py", JOB)
    commit = repo.commit()
    words = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--rdzv-id=abc"]
    words += ["--local-addr=127.0.0.1", "train.py", "--lr", "1"]
    python(os.path.join(os.path.dirname(sys.executable), "torchrun"), *words)
    info = tw.load("job").info
    assert info["command"] == shlex.join(["torchrun", *words])
    assert (info["git_commit"], info["launcher"], info["job_id"]) == (commit, "torchrun", "abc")


@pytest.mark.slow
@pytest.mark.skipif(is_older("ipykernel", "6.22"), reason="the kernel does not know its notebook")
def test_a_notebook_is_named(repo, tmp_path, monkeypatch):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(JOB)])
    path = repo.write("try it.ipynb", json.dumps(notebook))
    commit = repo.commit()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JPY_SESSION_NAME", str(path))  # as Jupyter's server sets it
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path / "runtime"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    nbclient.NotebookClient(notebook, timeout=120).execute()
    info = tw.load("job").info
    assert (info["command"], info["notebook"]) == (f"jupyter execute '{path}'", str(path))
    assert info["git_commit"] == commit
