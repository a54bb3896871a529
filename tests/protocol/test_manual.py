import re
from pathlib import Path

import torsh_widget as tw
from torsh_widget.protocol import frames

MANUAL = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text(encoding="utf-8")


def test_the_manual_describes_this_version():
    assert f"This is format version {frames.VERSION}." in MANUAL
    assert f"A {frames.HEADER_BYTES}-byte little-endian header" in MANUAL


def test_the_manuals_example_writes_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    exec(example, {})
    run = tw.load("by hand", dir=tmp_path)
    assert (run.status, run.series("loss").to_dict()) == ("finished", {0: 0.9, 1: 0.7})
