"""A process that has imported the trainers, which takes longer than most jobs, and forks each job.

It has imported nothing of this package, and a job ends as a script does, with its exit handlers.
"""

import gc
import json
import os
import runpy
import signal
import subprocess
import sys
from contextlib import suppress
from importlib import import_module

LIBRARIES = ("lightning", "transformers.trainer", "transformers.models.llama.modeling_llama")


class WarmPython:
    """Starts that process at the first job. The libraries see only the variables that are given here."""

    def __init__(self, environment):
        self._environment, self._server = environment, None

    def run(self, arguments, folder, environment, output):
        """The exit code of `python ARGUMENTS`, which are a script, or `-m` and a module, and its own."""
        if self._server is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = [sys.executable, "-m", __name__]
            self._server = subprocess.Popen(command, env=self._environment, start_new_session=True, **pipes)
        try:
            job = json.dumps([arguments, folder, environment, output], default=str)
            print(job, file=self._server.stdin, flush=True)
            return int(self._server.stdout.readline())
        except BaseException:  # such as a test's time-out
            self.close(is_busy=True)
            raise

    def close(self, *, is_busy=False):
        if self._server is not None:
            with self._server as server, suppress(ProcessLookupError):
                self._server = None
                if is_busy:
                    os.killpg(server.pid, signal.SIGKILL)


def serve():
    """Returns in each forked child, with its job."""
    replies = os.dup(1)
    os.dup2(2, 1)
    for library in LIBRARIES:
        import_module(library)
    sys.stdout.flush()
    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            os.close(replies)
            return json.loads(line)
        os.write(replies, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os._exit(0)


def run(arguments, folder, environment, output):
    with open(os.devnull) as nothing, open(output, "w") as file:
        for source, descriptor in ((nothing, 0), (file, 1), (file, 2)):
            os.dup2(source.fileno(), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.orig_argv = [sys.executable, *arguments]
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    run(*serve())
