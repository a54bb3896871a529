"""The Details tab, as the kernel draws it."""

import base64
import gzip
import json
import re

import pytest

import torsh_widget as tw
from torsh_widget.cli import main
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.dashboard.listing import rows_now
from torsh_widget.dashboard.panels.details import _as_logged, _extent
from torsh_widget.dashboard.panels.side_by_side import flattened, table

from ..relays import serving_relay
from ..waiting import wait_until
from .edited_jobs import Repository
from .test_dashboard import decode, draw


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    """The runs' folder. "a" has two attempts, and "b" the code of the first."""
    home = tmp_path_factory.mktemp("edited")
    repository = Repository(home / "code")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORSH_WIDGET_DIR", str(home / "runs"))
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        for name, lr, line in (("a", 0.1, "drop = 111"), ("b", 0.2, "drop = 111"), ("a", 0.1, "drop = 222")):
            repository.train(name, lr, line)
    return home / "runs"


def details_of(*runs):
    return draw(Dashboard(*(run._state for run in runs)))["details"]["data"]


def cells(*configs, of_logs=False):
    rows = table([flattened(config, of_logs=of_logs) for config in configs], only_differing=True).rows
    return [[name, *("–" if at is None else texts[at] for at in which)] for name, texts, which in rows]


@pytest.mark.slow
def test_each_attempt_tells_what_made_it_and_what_changed(edited):
    data = details_of(run := tw.load("a", dir=edited))
    first, second = ({name: text for name, text, _ in attempt["rows"]} for attempt in data["attempts"])
    assert first == second
    assert (first["commit"], first["branch"]) == (run.info["git_commit"], "main")
    assert (first["command"], first["uncommitted changes"]) == (run.info["command"], "2 files, +3 −3")
    assert [name for name, _, differs in data["attempts"][1]["rows"] if differs] == ["uncommitted changes"]
    assert data["diffs"]["texts"][data["diffs"]["which"][data["shown"]]] == run.info["git_diff"]
    assert (data["tags"], data["summary"]["rows"]) == (["mnist"], [["test_acc", ["0.9"], [0]]])


@pytest.mark.slow
def test_changes_of_one_size_differ_if_their_text_does(edited):
    def differing(attempt):
        data = details_of(tw.load("a", dir=edited, attempt=attempt), tw.load("b", dir=edited))
        return {name: texts for part in ("settings", "info") for name, texts, _ in data[part]["rows"]}

    assert list(differing(0)) == ["lr", "command"]
    assert differing(1)["uncommitted changes"] == [f"2 files, +3 −3 (version {n})" for n in (1, 2)]


def all_in(report):
    packed = max(re.findall(r"[A-Za-z0-9+/=]{1000,}", report.read_text()), key=len)
    contents = json.loads(gzip.decompress(base64.b64decode(packed)))
    parts = b"".join(map(base64.b64decode, contents.pop("parts").values()))
    return parts + json.dumps(contents).encode() + report.read_bytes().replace(packed.encode(), b"")


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_a_report_holds_the_diff_only_if_asked(edited, tmp_path, names):
    path, monitor = tmp_path / "report.html", tw.Monitor(*names, dir=edited)
    try:
        assert "drop = " not in json.dumps([repr(monitor), monitor.get_state()], default=str)
        for options in ({}, {"diff": True}):
            monitor.save_html(path, **options)
            assert (b"drop = 222" in all_in(path), b"model.py" in all_in(path)) == (bool(options),) * 2
        with pytest.raises(tw.TorshWidgetError, match="True or False"):
            monitor.save_html(path, diff="no")
    finally:
        monitor.close()
    for options in ([], ["--diff"]):
        assert main(["report", *names, "--dir", str(edited), "-o", str(path), *options]) == 0
        assert (b"drop = 222" in all_in(path), b"uncommitted changes" in all_in(path)) == (
            bool(options),
            True,
        )


@pytest.mark.parametrize("others", [0, 1])
def test_anothers_tag_redraws_a_run_at_rest(others):
    for name in "ab":
        with tw.Publisher(name) as pub:
            pub.log(loss=1.0)
    dashboard = Dashboard(*(tw.load(name)._state for name in "ab"[: 1 + others]))
    dashboard.choose({"tab": "Details"})
    draw(dashboard)
    assert "details" not in dashboard.parts()
    tw.load("a").tags.append("new")
    part = decode(dashboard.parts()["details"])["data"]
    assert others or part["tags"] == ["new"]


@pytest.mark.slow
@pytest.mark.parametrize("is_relayed", [False, True])
def test_a_run_of_a_sweep_is_tagged_from_the_page(runs_dir, is_relayed):
    for name in ("sweep/a", "sweep/b"):
        with tw.Publisher(name) as pub:
            pub.log(loss=1.0)
    with serving_relay("tcp://127.0.0.1:*", runs_dir) as relay:
        monitor = tw.Monitor(f"{relay.address}/sweep/*" if is_relayed else "sweep/*")
        try:
            shown = monitor._runs()
            wait_until(lambda: len(shown.lineup[1].keys) == 2)
            key = next(row.key for row in shown.lineup[1].rows if row.name == "sweep/b")
            for request in ({"id": "1", "key": key}, {"id": "2", "key": "gone"}):
                monitor._on_message(None, {"type": "relabel", "add": ["best"], "note": "n"} | request, [])
            assert monitor._relabelling.answers == {"1": "", "2": "This Monitor no longer has that run open."}
            assert (shown.run_of(key).tags, tw.load("sweep/b").note) == (["best"], "n")
            tw.load("sweep/a").tags.append("theirs")

            def tags():
                states, listing = shown.lineup
                return [row.tags for row in rows_now(listing, states)], [state.tags for state in states]

            wanted = [("theirs",), ("best",)], [["theirs"], ["best"]]
            wait_until(lambda: tags() == wanted, what=tags)
        finally:
            monitor.close()


@pytest.mark.parametrize(
    ("mark", "extent"),
    [
        ("… the changes to this file are left out, as it may hold secrets", "1 file, at least +1 −0"),
        ("… the diff is cut here, and any further files are left out", "at least 1 file, +1 −0"),
        ("… this file changed after the process started, so what ran may differ", "1 file, +1 −0"),
    ],
)
def test_only_a_count_that_may_be_short_says_so(mark, extent):
    assert _extent(f"diff --git a/x b/x\n@@ -0,0 +1 @@\n+x\n{mark}\n") == extent


def test_a_logged_number_has_the_digits_that_it_was_given():
    assert list(map(_as_logged, [0.6000000238418579, 0.1234567891, 2.0**30])) == [0.6, 0.1234567891, 2.0**30]


def test_settings_that_differ_look_different():
    long = "x" * 500
    first = {"lr": 1.00001e-4, "layers": 2, "prompt": long + "cat", "name": "a", "same": 1}
    second = {"lr": 1.00002e-4, "layers": "2", "prompt": long + "dog", "name": "", "same": 1}
    assert cells(first, second) == [
        ["lr", "0.000100001", "0.000100002"],
        ["layers", "2", '"2"'],
        ["prompt", f"…{long[:20]}cat", f"…{long[:20]}dog"],
        ["name", "a", '""'],
    ]
    assert cells(first, first) == []


def test_of_too_many_settings_the_least_nested_are_kept():
    config = {"labels": {str(n): n for n in range(1000)}, "lr": 0.1}
    rows, _, left_out = table([flattened(config)], only_differing=False)
    assert (len(rows), rows[-1], left_out) == (300, ("lr", ["0.1"], [0]), 701)


def test_a_run_without_settings_differs_from_no_other():
    assert cells({}, {"lr": 0.1, "n": 1}, {"lr": 0.1}) == [["n", "–", "1", "–"]]


def test_one_job_does_not_differ_from_itself_in_another_log():
    of_yaml = {"opt": {"lr": 0.1}, "amp": True, "clip": None, "size": [3, 4], "decay": 0.0}
    of_events = {"opt/lr": 0.1, "amp": 1, "clip": "None", "size": "(3, 4)", "decay": 0}
    assert cells(of_yaml, of_events, of_logs=True) == []
    assert cells(of_yaml, of_events | {"opt/lr": 0.2}, of_logs=True) == [["opt.lr", "0.1", "0.2"]]
