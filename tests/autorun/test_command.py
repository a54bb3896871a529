"""The command is as it would be without us. An empty `torch` stands in where only its import matters."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import torsh_widget as tw
from torsh_widget.cli import main

from .launching import RUN, Job, environment

pytestmark = pytest.mark.slow

PACKAGE = Path(tw.__file__).parent
LOGS_A_LOSS = """
from tensorboardX import SummaryWriter
with SummaryWriter("board") as writer:
    for step in range(3):
        writer.add_scalar("loss", 1 / (step + 1), step)
"""


def python(folder, code, *arguments, **options):
    return Job(folder, sys.executable, "-c", code, *arguments, **options)


def bare_python(folder):
    venv.create(folder, symlinks=True)
    return folder / "bin" / "python", Path(sysconfig.get_path("purelib", vars={"base": folder}))


def test_input_output_arguments_paths_and_the_exit_code_are_the_scripts(tmp_path):
    code = "import sys; print(sys.stdin.read(), sys.argv, sys.path); sys.exit(7)"
    job, plain = (
        python(tmp_path, code, "--name", "--", "a b", stdin="typed", options=options)
        for options in (["--name", "job"], None)
    )
    assert (job.code, job.output) == (7, plain.output)
    assert job.errors.splitlines()[1].startswith("torsh-widget: no run was made, since no optimizer step")
    assert not (tmp_path / "runs").exists()


def test_a_python_that_imports_no_framework_loads_nothing_more(tmp_path):
    code = "import sys; print(*sys.modules)"
    added = set(python(tmp_path, code).output.split()) - set(
        python(tmp_path, code, options=None).output.split()
    )
    hook = {"torsh_widget", "torsh_widget.exit_calls", "torsh_widget.autorun", "torsh_widget.autorun.boot"}
    assert added <= {"atexit", "importlib", "warnings", *hook, "torsh_widget.autorun.boot.sitecustomize"} | {
        name for name in added if name.startswith("importlib.")
    }


def test_the_line_for_the_notebook_can_be_pasted(tmp_path):
    name = 'it\'s "mine"\n\x1b[31m\\'
    job = Job(tmp_path, "true", options=["--name", name, "--dir", "my runs"])
    line = job.errors.rstrip("\n").partition("import torsh_widget as tw; tw.")[2]
    assert "\x1b" not in line
    assert eval(line, {"Monitor": lambda name, dir: (name, dir)}) == (name, str(tmp_path / "my runs"))


def test_the_users_own_sitecustomize_runs_once_and_keeps_its_name(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("print('customized'); MINE = 1")
    code = "import sitecustomize; print(sitecustomize.MINE)"
    job = python(tmp_path, code, PYTHONPATH=os.pathsep.join([str(tmp_path / "site"), str(PACKAGE.parent)]))
    assert job.output.split() == ["customized", "customized", "1"]  # the first is the command's own


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_it_as_it_would_the_command(tmp_path, number):
    command = [*RUN, "--", "sh", "-c", "echo ready; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment(tmp_path), **pipes) as job:
        assert job.stdout.readline() == b"ready\n"
        job.send_signal(number)
        assert job.wait() == -number


def test_it_keeps_its_process_its_terminal_and_the_usual_handling_of_a_closed_pipe(tmp_path):
    ours, theirs = pty.openpty()
    script = "test -t 0 && echo $$; (yes; echo $? >&2) | head -n 0"
    pipes = {"stdin": theirs, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*RUN, "--", "sh", "-c", script], env=environment(tmp_path), **pipes) as job:
        output, errors = job.communicate()
    os.close(ours)
    os.close(theirs)
    assert (int(output), int(errors.split()[-1])) == (job.pid, 128 + signal.SIGPIPE)


def test_a_command_that_cannot_be_run_is_told_as_by_a_shell(tmp_path):
    (tmp_path / "train.py").touch()
    missing, script = Job(tmp_path, "no-such-program"), Job(tmp_path, "./train.py")
    assert (missing.code, script.code) == (127, 126)
    assert missing.errors == "torsh-widget: cannot run 'no-such-program': No such file or directory.\n"
    assert "-- python ./train.py" in script.errors


def test_no_command_is_a_bad_argument(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", "--name", "job", "--"])
    assert "give the command after --" in capsys.readouterr().err


def test_an_interpreter_without_the_package_says_so_and_runs_on(tmp_path):
    interpreter, site = bare_python(tmp_path / "other")
    (site / "torch.py").touch()
    script = f"PYTHONPATH=${{PYTHONPATH%%:*}} {interpreter} -c 'import torch; print(torch.__loader__.name)'"
    job = Job(tmp_path, "sh", "-c", script)
    assert (job.code, job.output) == (0, "torch\n")
    assert f"{interpreter} cannot load torsh_widget, so its training is not recorded" in job.errors
    isolated = Job(tmp_path, interpreter, "-uI", "-c", "print('ran')")
    assert isolated.output == "ran\n"
    assert "nothing will be recorded" in isolated.errors


def test_once_installed_it_reaches_a_python_that_loses_pythonpath(tmp_path):
    interpreter, site = bare_python(tmp_path / "installed")
    (site / "borrowed.pth").write_text(f"{PACKAGE.parent}\n{sysconfig.get_path('purelib')}\n")
    shutil.copy(PACKAGE / "autorun" / "torsh_widget_run.pth", site)
    (tmp_path / "train.py").write_text(LOGS_A_LOSS)
    job = Job(tmp_path, "sh", "-c", f"PYTHONPATH=. {interpreter} -m train && {interpreter} -I train.py")
    assert [(run.name, len(run.series("loss"))) for run in job.runs()] == [("job", 3), ("job/2", 3)]


def test_a_second_launch_is_a_new_run_or_is_told_to_be_an_attempt(tmp_path):
    (tmp_path / "train.py").write_text(LOGS_A_LOSS)
    jobs = [Job(tmp_path, sys.executable, "train.py", options=[]) for _ in range(2)]
    names = [run.name for run in jobs[1].runs()]
    assert len(names) == 2
    assert all(name.startswith("train-") and repr(name) in jobs[0].errors + jobs[1].errors for name in names)
    again = Job(tmp_path, "true", options=["--name", names[0]])
    assert f"the run {names[0]!r} exists, so this launch is its next attempt" in again.errors
    assert list(tmp_path.glob("torsh-widget-run-*")) == []
