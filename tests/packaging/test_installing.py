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
from pathlib import Path

import pytest
from playwright.sync_api import expect

import torsh_widget as tw

from ..browser.lab import Lab, Notebook, chromium
from ..waiting import wait_until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
HOOK = "torsh_widget_run.pth"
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


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_with_no_node_the_demo_and_the_widget_work(origin, clone, dist, lab_and_browser, tmp_path):
    lab, browser = lab_and_browser
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    next(home.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (home / "bin" / "git").symlink_to(shutil.which("git"))
    env = os.environ | lab.shared | {"PATH": str(home / "bin"), "PYTHONPATH": ""}
    options = {"env": env, "cwd": tmp_path}

    source = next(dist.glob("*.whl")) if origin == "wheel" else f"git+{clone.as_uri()}"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    run("python", "-m", "pip", "install", "--ignore-installed", *offline, source, **options)
    assert "finished" in run("torsh-widget", "demo", "--name", origin, "--workers=2", "--steps=30", **options)

    kernel = lab.root.parent / "data" / "kernels" / "python3"
    kernel.mkdir(parents=True, exist_ok=True)
    argv = [str(home / "bin" / "python"), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    paths = {name: env[name] for name in ("PATH", "PYTHONPATH")}
    spec = {"argv": argv, "display_name": "Installed", "language": "python", "env": paths}
    (kernel / "kernel.json").write_text(json.dumps(spec))
    notebook = Notebook(browser, lab, lab.write([f"import torsh_widget as tw\ntw.Monitor({origin!r})"]))
    try:
        notebook.run(0)
        assert Path(notebook.evaluate("tw.__file__")).is_relative_to(home)
        expect(notebook.monitor().locator(".status")).to_contain_text("finished", timeout=60_000)
        assert wait_until(notebook.monitor().curve) == tw.load(origin, dir=lab.runs).series("loss").to_dict()
    finally:
        notebook.close()
