import pytest

from ..frameworks.launching import TORCHRUN, Launch
from .planted import Items, Net, line, train
from .rank_jobs import DELAY

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

DECODES = line("decodes", Items.__getitem__)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    launch = Launch(tmp_path_factory.mktemp("lines"), "tests.lines.rank_jobs", launcher=TORCHRUN)
    assert launch.code == 0, launch.output
    assert "torsh_widget:" not in launch.output
    return launch


@pytest.mark.parametrize(
    ("name", "phase", "where"),
    [
        ("loader", "data", DECODES),
        ("forward", "forward", line("extra", Net.forward)),
        ("fork", "data", DECODES),
        ("spawn", "data", DECODES),
    ],
)
def test_a_straggler_names_its_line(jobs, name, phase, where):
    found = [one for one in jobs.run(name).findings if one.kind == "straggler"]
    slow = max(found, key=lambda one: one.last_step - one.first_step)
    assert (slow.ranks, slow.phase, slow.where) == ((1,), phase, where)
    assert f"look at {where}" in slow.message
    assert ("in the loader's workers" in slow.message) == (name in ("fork", "spawn"))


def test_the_profile_has_the_line_on_the_slow_rank_and_the_wait_on_the_other(jobs):
    run = jobs.run("loader")
    top = run.profile().groupby("rank").head(1).set_index("rank")
    assert list(top["where"]) == [line("backward", train), DECODES]
    assert top["ms_per_step"][1] == pytest.approx(run.series("data_time_ms", rank=1).mean(), rel=0.35)
    assert top["ms_per_step"][1] > 600 * DELAY
    assert DECODES not in set(run.profile(ranks=0)["where"])
