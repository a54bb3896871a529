"""Two jobs that are alive under one name are told, and are never spliced into one attempt."""

import threading
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

import torsh_widget as tw
from torsh_widget.protocol import folders
from torsh_widget.protocol.claims import Claim, claim_attempt
from torsh_widget.protocol.endpoint import Endpoint
from torsh_widget.worker import rivals

from ..every_warning import every_warning
from ..relays import serving_relay
from ..waiting import wait_until

RIVAL = "another job is running"
PORTS = [{"MASTER_ADDR": "node1", "MASTER_PORT": port} for port in "12"]
HOSTS = [{"MASTER_ADDR": host, "MASTER_PORT": "1"} for host in "ab"]
RUN_IDS = [{"TORCHELASTIC_RUN_ID": run_id} for run_id in "ab"]
AGENTS = [{"TORCHELASTIC_ERROR_FILE": f"/logs/{agent}/attempt_0/0/error.json"} for agent in "ab"]
STEPS = [{"SLURM_JOB_ID": "7", "SLURM_STEP_ID": n, "SLURM_PROCID": "0", "SLURM_NTASKS": "2"} for n in "01"]


@pytest.fixture
def caught():
    with every_warning() as seen:
        yield lambda: [warning for warning in seen if RIVAL in str(warning.message)]


@pytest.fixture
def rank_of(monkeypatch):
    def rank_of(job, rank, **options):
        with monkeypatch.context() as patch:
            for name, value in {**job, "RANK": str(rank), "WORLD_SIZE": "2"}.items():
                patch.setenv(name, value)
            return tw.Publisher("job", **options)

    return rank_of


def losses_by_attempt(**options):
    rows = tw.load("job", **options).history("loss", superseded=True)
    return {attempt: own.set_index("rank")["loss"].to_dict() for attempt, own in rows.groupby("attempt")}


def test_a_publisher_in_its_with_block_goes_on_and_both_the_job_and_the_run_are_told(caught):
    with tw.Publisher("job") as first:
        first.log(loss=1.0)
        tw.Publisher("job").close()
        first.log(loss=2.0)
        first.flush()
        assert len(caught()) == 1
        assert tw.load("job", attempt=0).status == "running"
        assert RIVAL in repr(tw.load("job"))
    assert tw.load("job", attempt=0).series("loss").tolist() == [1.0, 2.0]


def test_a_cell_that_is_run_again_replaces_its_publisher(caught):
    first = tw.Publisher("job")
    with tw.Publisher("job"):
        assert tw.load(first.name).attempts["status"].tolist() == ["finished", "running"]
    assert not caught()


@pytest.mark.parametrize("jobs", [PORTS, HOSTS, RUN_IDS, AGENTS, STEPS])
@pytest.mark.parametrize("order", [[(0, 0), (1, 1), (1, 0), (0, 1)], [(0, 0), (1, 0), (0, 1), (1, 1)]])
def test_ranks_of_two_launches_are_never_spliced(rank_of, caught, jobs, order):
    with ExitStack() as stack:
        for job, rank in order:
            stack.enter_context(rank_of(jobs[job], rank)).log(loss=job)
    assert caught()
    assert losses_by_attempt() == {0: {0: 0, 1: 0}, 1: {0: 1, 1: 1}}


def test_nor_are_they_on_a_relay(rank_of, caught, tmp_path):
    with serving_relay("tcp://127.0.0.1:0", tmp_path / "relay") as relay, ExitStack() as stack:
        for place, (job, rank) in enumerate([(0, 0), (1, 1), (1, 0), (0, 1)]):
            pub = rank_of(PORTS[job], rank, relay=relay.address, dir=tmp_path / f"host{place}")
            stack.enter_context(pub).log(loss=job)
            wait_until(lambda place=place: len(folders.journals_in(relay.root / "job")) > place)
        wait_until(caught)
    assert losses_by_attempt(dir=relay.root) == {0: {0: 0, 1: 0}, 1: {0: 1, 1: 1}}
    assert RIVAL in repr(tw.load("job", dir=relay.root))


def test_late_ranks_and_elastic_restarts_are_neither_split_nor_told(rank_of, caught):
    for restart in range(2):
        with ExitStack() as stack:
            for rank, master in enumerate(["localhost", "node1"]):
                job = {
                    "TORCHELASTIC_RUN_ID": "elastic",
                    "TORCHELASTIC_RESTART_COUNT": str(restart * rank),  # only the failed host counts it
                    "TORCHELASTIC_ERROR_FILE": f"/logs/host{rank}/attempt_{restart}/0/error.json",
                    "GROUP_RANK": str(rank),
                    "SLURM_JOB_ID": str(rank),
                    "MASTER_ADDR": master,
                    "MASTER_PORT": str(1 + restart),
                }
                stack.enter_context(rank_of(job, rank, start_step=restart)).log(loss=restart)
    assert not caught()
    assert losses_by_attempt() == {0: {0: 0, 1: 0}, 1: {0: 1, 1: 1}}


def test_workers_that_start_at_one_moment_are_sorted_by_their_claims(tmp_path):
    def claim(job, rank):
        elsewhere = replace(Endpoint.of_this_process("", marks={"port": job}), machine="another")
        return claim_attempt(tmp_path, Claim(rank, 2, elsewhere))

    claims = [claim("a", 0), claim("b", 1), claim("a", 1), claim("b", 0)]
    assert claims == [(0, False), (1, True), (0, False), (1, True)]


def test_the_claim_of_deleted_journals_is_taken_over(runs_dir):
    tw.Publisher("job").close()
    next((runs_dir / "job").glob("*.journal")).unlink()
    tw.Publisher("job").close()
    assert tw.load("job").attempts["attempt"].tolist() == [0]


@pytest.mark.slow
@pytest.mark.parametrize("goes_on", [True, False])
def test_a_job_on_another_host_is_a_rival_only_if_it_still_writes(runs_dir, caught, monkeypatch, goes_on):
    monkeypatch.setattr(rivals, "_LOOK_AGAIN_AFTER", 1.5 if goes_on else 0.01)
    with tw.Publisher("source") as source:
        source.flush()
        (own,) = (runs_dir / "source").glob("*.journal")
        (journal := runs_dir / "job" / own.name).parent.mkdir()
        journal.hardlink_to(own) if goes_on else journal.write_bytes(own.read_bytes())
        replace(Endpoint.read(own), machine="another").write(journal)
        with tw.Publisher("job"):
            wait_until(lambda: all(t.name != "torsh_widget rivals" for t in threading.enumerate()))
    assert bool(caught()) == goes_on


@pytest.mark.slow
def test_another_process_is_a_rival_until_it_is_killed(start, caught):
    first = start("pub = tw.Publisher('job')\npub.flush()\nprint('ready')\nsys.stdin.read()")
    first.stdout.readline()
    tw.Publisher("job").close()
    assert len(caught()) == 1
    first.kill()
    first.wait()
    tw.Publisher("job").close()
    assert len(caught()) == 1


LIKE_DEEPSPEED = '''
import subprocess
job = dict(MASTER_ADDR="127.0.0.1", MASTER_PORT="29500", WORLD_SIZE="2", CROSS_RANK="0", CROSS_SIZE="1")
source = """
import os, sys, torsh_widget as tw
pubs = [tw.Publisher("job"), tw.Publisher()]
for pub in pubs:
    pub.log(loss={loss})
os.write(1, b"ready" + os.linesep.encode())
sys.stdin.read()
"""
command = [sys.executable, "-c", source]
ranks = [subprocess.Popen(command, env={{**os.environ, **job, "RANK": rank}}) for rank in "01"]
sys.exit(sum(rank.wait() for rank in ranks))
'''


@pytest.mark.slow
def test_two_launchers_that_start_together_on_one_port_keep_their_ranks(start, caught):
    launchers = [start(LIKE_DEEPSPEED.format(loss=loss)) for loss in range(2)]
    for launcher in launchers * 2:
        launcher.stdout.readline()
    assert RIVAL in "".join(launcher.communicate(timeout=100)[1] for launcher in launchers)
    assert sorted(tuple(of_ranks.values()) for of_ranks in losses_by_attempt().values()) == [(0, 0), (1, 1)]
    unnamed = set(tw.runs()["name"]) - {"job"}
    assert sorted(tw.load(name).history()["loss"].tolist() for name in unnamed) == [[0, 0], [1, 1]]
