"""The example publisher, built offline from Debian's crates."""

import shutil
import subprocess
from pathlib import Path

import pytest

import torsh_widget as tw

from .publishers import values

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "rust_publisher"
CRATES = Path("/usr/share/cargo/registry")


@pytest.fixture
def program(tmp_path, monkeypatch):
    if shutil.which("cargo") is None:
        pytest.skip("Rust is not installed: there is no cargo on PATH")
    if not (any(CRATES.glob("serde_json-*")) and any(CRATES.glob("zmq-0*"))):
        pytest.skip("Debian's librust-serde-json-dev and librust-zmq-dev are not installed")
    project = shutil.copytree(
        EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("target", "*.lock")
    )
    monkeypatch.setenv("CARGO_TARGET_DIR", str(project / "target"))
    monkeypatch.setenv("CARGO_PROFILE_DEV_DEBUG", "0")
    sources = ['source.crates-io.replace-with="debian"', f'source.debian.directory="{CRATES}"']
    command = ["cargo", "build", "--offline", *(f"--config={source}" for source in sources)]
    built = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
    assert built.returncode == 0, built.stderr
    return project / "target" / "debug" / "rust_publisher"


def test_rust_workers_are_followed_and_recorded(program):
    command = [program, "tcp://127.0.0.1:*", "3", "--wait"]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    try:
        with tw.attach([worker.stdout.readline().strip() for worker in workers], format="json") as run:
            run.record("rust")
            printed = [worker.communicate(timeout=60)[0] for worker in workers]
            assert run.wait(60)
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    for rank, lines in enumerate(printed):
        losses = [float(line.split()[-1]) for line in lines.splitlines()]
        assert values(run, "val_loss", rank) == dict(zip((19, 39, 59), losses, strict=True))
        assert list(values(run, rank=rank)) == list(range(60))
    assert (run.status, values(run)[59] < values(run)[0] / 10) == ("finished", True)
    assert tw.load("rust").history().equals(run.history())
