"""Running a command as a user would, with or without `torsh-widget run`, and reading what it left."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torsh_widget as tw

from ..conftest import LAUNCHER_PREFIXES
from ..frameworks.launching import _ENVIRONMENT

SCRIPTS = Path(__file__).with_name("scripts")
RUN = [sys.executable, "-m", "torsh_widget", "run"]


def environment(folder, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(LAUNCHER_PREFIXES)}
    own = {
        "TORSH_WIDGET_DIR": str(folder / "runs"),
        "TMPDIR": str(folder),
        "HF_HOME": str(folder / "hf"),
        "KERAS_HOME": str(folder / "keras"),
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_SILENT": "true",
        **{f"WANDB_{kind}DIR": str(folder) for kind in ("", "CACHE_", "CONFIG_", "DATA_")},
    }
    return inherited | _ENVIRONMENT | own | variables


class Job:
    """Runs to its end. With `options=None` it runs without us."""

    def __init__(self, folder, *command, options=("--name", "job"), stdin=None, **variables):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        words = [*([] if options is None else [*RUN, *options, "--"]), *map(str, command)]
        done = subprocess.run(
            words,
            cwd=folder,
            env=environment(folder, **variables),
            input=stdin,
            capture_output=True,
            text=True,
        )
        self.code, self.output, self.errors = done.returncode, done.stdout, done.stderr

    def runs(self, folder="runs"):
        """In the order in which they began."""
        root = self.folder / folder
        names = list(tw.runs(dir=root)["name"]) if root.exists() else []
        return [tw.load(name, dir=root) for name in sorted(names, key=lambda name: (len(name), name))]

    def run(self, folder="runs"):
        (only,) = self.runs(folder)
        return only

    def facts(self, name):
        path = self.folder / f"{name}.json"
        assert path.exists(), self.errors
        return json.loads(path.read_text())


def values(run, metric, rank=0):
    if metric not in run.metrics:
        return {}
    rows = run.history(metric)
    rows = rows[rows["rank"] == rank].dropna(subset=metric)
    return dict(zip(rows["step"].tolist(), rows[metric].tolist(), strict=True))
