import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import torsh_widget as tw
from torsh_widget.cli import launching
from torsh_widget.cli.arguments import parser

from ..versions import skip_if_sharded
from .pages import DOCS, HOW_TOS, PAGES, examples, name_of, read
from .stand_ins import store_runs_and_logs

ENVIRONMENT = {
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    "KERAS_HOME": ".",
    "OMP_NUM_THREADS": "1",
}
# Pages outside the how-tos that make runs of their own, with the number of losses in each.
PUBLISHED = {
    "README.md": {"resnet": 30},
    "docs/tour.md": {"first": 400, "second": 400, "demo": 200},
    "docs/reference/json.md": {},
    "docs/reference/publisher.md": {"resnet": 30},
    "docs/reference/steps.md": {},
    "docs/reference/watch.md": {"resnet": 30},
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("home"))


def follow(page):
    command = [sys.executable, "-m", "tests.manual.reader", Path.cwd(), page]
    return subprocess.run(command, env=os.environ | ENVIRONMENT, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.timeout(600)  # Ray starts a dozen processes
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name_of)
def test_the_examples_run_and_print_what_the_page_says(page):
    skip_if_sharded(name_of(page))
    if page not in HOW_TOS and name_of(page) not in PUBLISHED:
        store_runs_and_logs()
    done = follow(page)
    assert done.returncode == 0, done.stderr
    for name, losses in PUBLISHED.get(name_of(page), {}).items():
        run = tw.load(name)
        assert (run.status, len(run.series("loss"))) == ("finished", losses)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python\nprint(1 + 1)\n```\n\n```text\n3\n```\n", "should print\n3\n\nbut printed\n2"),
        ("```python\nmodel\n```\n", "NameError"),
        ("```sh\ntorsh-widget export nothing nothing.csv\n```\n", "exit status 1"),
    ],
)
def test_a_wrong_example_fails(text, complaint):
    Path("page.md").write_text(text)
    done = follow(Path("page.md"))
    assert done.returncode != 0
    assert complaint in done.stderr


@pytest.mark.parametrize("page", [DOCS / "tour.md", DOCS / "reference" / "steps.md", *HOW_TOS], ids=name_of)
def test_the_page_has_code_whose_result_is_checked(page):
    assert any(example.output.strip(". \n") for example in examples(page))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_command_of_ours_is_in_a_block_that_is_not_run(page):
    run = "".join(example.code for example in examples(page)).splitlines()
    for line in read(page).splitlines():
        if line.startswith("torsh-widget ") and line not in run:
            # Only `run` may need the reader's own script and launcher, and its options are still checked.
            assert parser().parse_args(shlex.split(line, comments=True)[1:]).command is launching.run, line
