"""A slow rank's finding cites its GPU's clock, where that explains it."""

import pytest

from ..findings.jobs import Job, state_of
from ..streams import Script

HEAT, POWER_CAP, IDLE = 0x20, 0x4, 0x1


def message(slow, peers=(1980, 0)):
    """Each is a clock with a mask of reasons."""
    job = Job(4, 300)
    job.phases["forward"][100:, 2] += 30
    scripts = [Script(rank, 4) for rank in range(4)]
    for rank, script in enumerate(scripts):
        script.rows(job.steps, measured=True, **{name: ms[:, rank] for name, ms in job.columns().items()})
        for step in range(0, 300, 10):
            clock, reasons = slow if rank == 2 and step >= 100 else peers
            system = {"gpu_clock_mhz": clock, "gpu_throttle_reasons": reasons, "gpu_temperature_c": 88}
            script.pulse(step=step, system=system)
    (finding,) = state_of([script.goodbye() for script in scripts]).findings()
    assert (finding.kind, finding.ranks) == ("straggler", (2,))
    return finding.message


def test_a_hot_gpu_is_cited_against_its_peers():
    assert message((1200, HEAT | POWER_CAP)).endswith(
        "its GPU ran at 1,200 MHz against the others' 1,980, held back by heat (88 °C) in 100% of the "
        "readings, so check the cooling."
    )


def test_a_power_cap_is_cited_though_all_have_one():
    assert "held back by the power cap" in message((1100, POWER_CAP), (1700, POWER_CAP))


@pytest.mark.parametrize(
    ("slow", "peers"),
    [((1690, POWER_CAP), (1700, POWER_CAP)), ((345, IDLE), (1980, 0)), ((1410, 0), (1980, 0))],
    ids=["like its peers", "idle", "another model"],
)
def test_a_clock_that_explains_nothing_is_not_cited(slow, peers):
    assert "MHz" not in message(slow, peers)
