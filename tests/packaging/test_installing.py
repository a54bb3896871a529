"""The package as users get it. Its dependencies are borrowed from the tests' environment, to stay offline."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import expect

import torsh_widget as tw

from ..browser.lab import Lab, Notebook, chromium
from ..waiting import wait_until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
HOOK = "torsh_widget_run.pth"
DEMO = ["torsh-widget", "demo", "--workers=2", "--steps=30"]
PACKAGED = {
    str(path.relative_to(ROOT))
    for path in (ROOT / "torsh_widget").rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
}


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository that holds the working tree's package, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    for name in [*PACKAGED, "pyproject.toml", "README.md", ".gitignore"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Everything")
    return folder


@pytest.fixture(scope="module")
def dist(clone, tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, clone)
    return folder


@pytest.fixture(scope="module")
def lab_and_browser(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PREFER_ENV_PATH", "0")  # so that a test's kernel replaces the default one
        lab = Lab(tmp_path_factory.mktemp("lab"))
    with chromium() as browser:
        yield lab, browser
    lab.close()


def test_the_wheel_and_the_sdist_hold_the_javascript_and_the_types(dist):
    assert {"torsh_widget/py.typed", "torsh_widget/dashboard/static/loader.js"} <= PACKAGED
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        installed = {name for name in wheel.namelist() if ".dist-info/" not in name}
        assert installed == (PACKAGED - {f"torsh_widget/autorun/{HOOK}"}) | {HOOK}
    with tarfile.open(next(dist.glob("*.tar.gz"))) as sdist:
        assert {name.partition("/")[2] for name in sdist.getnames()} >= PACKAGED


def install(source, home, env):
    """Makes an environment with no Node. Returns a function that runs a command in it."""
    venv.create(home, symlinks=True)
    next(home.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (home / "bin" / "git").symlink_to(shutil.which("git"))
    run_there = partial(run, env=env | paths_of(home), cwd=home.parent)
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    run_there("python", "-m", "pip", "install", "--ignore-installed", *offline, source)
    return run_there


def paths_of(home):
    return {"PATH": str(home / "bin"), "PYTHONPATH": ""}


def test_git_installs_the_very_files_of_the_wheel_and_the_demo_works(clone, dist, tmp_path):
    home = tmp_path / "environment"
    run_there = install(f"git+{clone.as_uri()}", home, os.environ)
    packages = next(home.glob("lib/*/site-packages"))
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        for name in wheel.namelist():
            assert ".dist-info/" in name or (packages / name).read_bytes() == wheel.read(name), name
    assert "finished" in run_there(*DEMO)


def test_installed_with_no_node_the_demo_and_the_widget_work(dist, lab_and_browser, tmp_path):
    lab, browser = lab_and_browser
    home = tmp_path / "environment"
    run_there = install(next(dist.glob("*.whl")), home, os.environ | lab.shared)
    assert "finished" in run_there(*DEMO)

    kernel = lab.root.parent / "data" / "kernels" / "python3"
    kernel.mkdir(parents=True, exist_ok=True)
    argv = [str(home / "bin" / "python"), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "Installed", "language": "python", "env": paths_of(home)}
    (kernel / "kernel.json").write_text(json.dumps(spec))
    notebook = Notebook(browser, lab, lab.write(["import torsh_widget as tw\ntw.Monitor('demo')"]))
    try:
        notebook.run(0)
        assert Path(notebook.evaluate("tw.__file__")).is_relative_to(home)
        expect(notebook.monitor().locator(".status")).to_contain_text("finished", timeout=60_000)
        assert wait_until(notebook.monitor().curve) == tw.load("demo", dir=lab.runs).series("loss").to_dict()
    finally:
        notebook.close()
