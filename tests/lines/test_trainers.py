import pytest

from ..frameworks.launching import Launch, beside_warm_python
from .planted import Items, line

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), beside_warm_python]


def test_the_callbacks_name_a_line_in_a_loaders_worker(tmp_path):
    launch = Launch(tmp_path, "tests.lines.trainer_jobs", warm=True)
    assert launch.code == 0, launch.output
    runs = {name: launch.run(name) for name in ("lightning", "trainer")}
    named = {
        name: [one.where for one in run.findings if one.kind == "input_bound"] for name, run in runs.items()
    }
    assert named["lightning"] == [line("decodes", Items.__getitem__)]
    assert [where.partition(" in ")[2] for where in named["trainer"]] == ["collate"]
    for run in runs.values():  # the line that starts the whole loop says nothing
        assert not run.profile()["where"].str.endswith("in <module>").any()
