import re
from pathlib import Path

import pytest

import torsh_widget as tw
from torsh_widget.protocol import about, content, frames, relay, replay, stored_frames, training
from torsh_widget.protocol.endpoint import Endpoint

MANUAL = (Path(__file__).parents[2] / "docs" / "reference" / "protocol.md").read_text(encoding="utf-8")


def test_the_manual_describes_this_version():
    assert f"This is format version {frames.JOURNAL_VERSION}." in MANUAL
    assert f"A {frames.HEADER_BYTES}-byte little-endian header" in MANUAL


def words_in_code(heading):
    section = MANUAL.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", section))))


@pytest.mark.parametrize(
    ("heading", "module"),
    [("Frames", content), ("Frames", training), ("Frames", about), ("The relay", relay), ("Sockets", replay)],
)
def test_the_manual_names_every_message_and_field(heading, module):
    kinds = [kind for kind in vars(module).values() if getattr(kind, "__struct_fields__", None)]
    fields = {field for kind in kinds for field in kind.__struct_fields__}
    tags = {tag for tag, kind in relay._KINDS.items() if kind in kinds}
    assert len(fields) > 5
    assert (fields | tags) - words_in_code(heading) == set()


def test_the_manual_names_the_keys_of_a_long_frame():
    keys = set(stored_frames.LongBody.__struct_fields__) - set(content.Body.__struct_fields__)
    assert len(keys) == 3
    assert keys <= words_in_code("Journals")


def test_the_manual_names_every_field_of_an_endpoint_file():
    assert set(Endpoint.__struct_fields__) - words_in_code("Folders") == set()


def test_the_manuals_example_writes_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    exec(example, {})
    run = tw.load("by hand", dir=tmp_path)
    assert (run.status, run.series("loss").to_dict()) == ("finished", {0: 0.9, 1: 0.7})
