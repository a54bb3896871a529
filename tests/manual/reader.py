"""Follows a page from top to bottom, as its reader would: `python -m tests.manual.reader FOLDER PAGE`.

- A `python` block is run, in one namespace for the page. One that begins `# NAME.py` is saved as that file.
- An `sh` block is run line by line. A line that ends in `&` runs until the page is done.
- A `text` block directly after either is what it must print, where `...` stands for anything.
"""

import doctest
import io
import os
import re
import shlex
import socket
import subprocess
import sys
import warnings
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import torsh_widget as tw

from .pages import examples
from .stand_ins import names_for

# On its own, torchrun would meet on a fixed port.
TORCHRUN = "torchrun --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1"


class Reader:
    def __init__(self, page, cleanup):
        self.page, self.cleanup = page, cleanup
        self.names = names_for(page)
        self.names["__name__"] = "__main__"
        self.addresses = {}

    def follow(self, example):
        run = self.run_python if example.language == "python" else self.run_shell
        printed = run(re.sub(r"tcp://[\w.*]+:(\d+)", self.own_address, example.code))
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        if example.output and not doctest.OutputChecker().check_output(example.output, printed, flags):
            sys.exit(f"{example.code}\nshould print\n{example.output}\nbut printed\n{printed}")

    def own_address(self, written):
        """An example must not call the hosts and ports that it names, so each port becomes one of ours."""
        if written[1] not in self.addresses:
            # A socket that does not listen keeps the port from others, and still lets the example bind it.
            holder = self.cleanup.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
            self.addresses[written[1]] = f"tcp://127.0.0.1:{holder.getsockname()[1]}"
        return self.addresses[written[1]]

    def run_python(self, code):
        if script := re.match(r"# (\w+\.py)\n", code):
            Path(script[1]).write_text(code, encoding="utf-8")
            return ""
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, self.page.name, "exec"), self.names)
        return printed.getvalue()

    def run_shell(self, code):
        return "".join(self.run_command(line) for line in code.splitlines())

    def run_command(self, line):
        program, *arguments = shlex.split(line, comments=True)
        if program == "export":
            os.environ.update(argument.split("=", 1) for argument in arguments)
            return ""
        assert program in ("torsh-widget", "torchrun"), f"put this in a bash block, which is not run: {line}"
        if arguments[-1] == "&":
            server = subprocess.Popen([program, *arguments[:-1]], stdout=subprocess.PIPE, text=True)
            self.cleanup.enter_context(server)
            self.cleanup.callback(server.terminate)
            return server.stdout.readline()  # a relay's first line says that it listens
        command = re.sub("^torchrun", TORCHRUN, line).partition(" | ")[0]  # jq may not be installed
        return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout


def main(page):
    with ExitStack() as cleanup:
        if any("import ray" in example.code for example in examples(page)):
            # That module keeps Ray on loopback, with its files in the current folder.
            from ..frameworks.ray_cluster import cluster

            cleanup.enter_context(cluster())
        reader = Reader(page, cleanup)
        warnings.simplefilter("error", tw.TorshWidgetWarning)
        for example in examples(page):
            reader.follow(example)


if __name__ == "__main__":
    main(Path(sys.argv[2]))
