import subprocess
import sys
import textwrap

import pytest

import torsh_widget as tw


@pytest.fixture
def pub():
    with tw.Publisher("job") as publisher:
        yield publisher


@pytest.fixture
def start(tmp_path):
    """Starts a script in its own process, with pipes to talk through. None outlives the test."""
    started = []

    def start(source, *options):
        path = tmp_path / f"script{len(started)}.py"
        path.write_text("import os, sys\nimport torsh_widget as tw\n" + textwrap.dedent(source))
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen([sys.executable, "-u", *options, path], text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def execute(start):
    """Runs a script to its end, and returns its output and its error output."""

    def execute(source, *options, code=0):
        process = start(source, *options)
        output, errors = process.communicate(timeout=180)
        assert process.returncode == code, errors
        return output, errors

    return execute
