"""Real processes with a bad disk, no descriptors, or more to say than anyone can hear."""

import signal

import numpy as np
import pytest

import torsh_widget as tw

from ..waiting import wait_until
from .reading import stored

pytestmark = pytest.mark.slow

# A limit on the size of files makes writes stop partway and then fail, as on a full disk.
FULL_DISK = """
import resource
def allow(size): resource.setrlimit(resource.RLIMIT_FSIZE, (size, UNLIMITED))
UNLIMITED = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
def spoil(): allow(1000)
def mend(): allow(UNLIMITED)
"""
READ_ONLY_DISK = """
import encodings.idna
root, me = os.environ["TORSH_WIDGET_DIR"], os.geteuid()
tw.Publisher("loads what is imported late").close()
def spoil():
    os.chmod(root, 0o555)
    os.seteuid(me or 65534)  # root may write anywhere
def mend():
    os.seteuid(me)
    os.chmod(root, 0o755)
"""
TWO_HUNDRED_STEPS = """
spoil()
with tw.Publisher("job", key="k") as pub:
    for step in range(200):
        pub.log(loss=float(step))
        if step % 20 == 0:
            pub.flush()
    print(pub.address)
    if input() == "mend":
        mend()
"""
MEMORY = """
import psutil
def megabytes(): return psutil.Process().memory_info().rss >> 20
"""
bad_disks = pytest.mark.parametrize("disk", [FULL_DISK, READ_ONLY_DISK], ids=["full", "read-only"])


@bad_disks
def test_with_a_bad_disk_the_job_warns_once_publishes_and_exits(start, disk):
    job = start(disk + TWO_HUNDRED_STEPS)
    with tw.attach(job.stdout.readline().strip(), key="k") as run:
        wait_until(lambda: len(run.series("loss")) == 200)
        _, errors = job.communicate("\n", timeout=60)
        assert run.wait(60)
    assert (job.returncode, errors.count("cannot write"), run.status) == (0, 1, "finished")
    assert run.series("loss").tolist() == list(range(200))


@bad_disks
def test_nothing_is_lost_when_the_disk_recovers(start, disk):
    _, errors = start(disk + TWO_HUNDRED_STEPS).communicate("mend\n", timeout=60)
    assert errors.count("cannot write") == 1
    assert (tw.load("job").status, stored("loss")) == ("finished", {step: step for step in range(200)})


def test_a_long_outage_keeps_memory_bounded_and_the_loss_is_shown(execute):
    output, _ = execute(
        FULL_DISK
        + MEMORY
        + """
allow(20)
values = {f"{index:01000}": 1.0 for index in range(500)}
with tw.Publisher("job", config={"lr": 1}) as pub:
    for step in range(400):  # 200 MB
        pub.log(values, loss=float(step))
        pub.flush()
        before = megabytes() if step == 50 else step > 50 and before
    print(megabytes() - before)
    mend()
"""
    )
    assert int(output) < 30
    with pytest.warns(tw.TorshWidgetWarning, match="[Mm]issing"):
        run = tw.load("job")
    assert (run.status, run.config) == ("finished", {"lr": 1})
    assert run.series("loss").tolist()[-20:] == list(range(380, 400))


def test_a_disk_that_hangs_holds_up_neither_the_job_nor_its_exit(execute):
    output, errors = execute(
        MEMORY
        + """
pub = tw.Publisher("job")
(journal,) = (file for file in psutil.Process().open_files() if file.path.endswith(".journal"))
unread, pipe = os.pipe()
os.dup2(pipe, journal.fd)  # a write to a full pipe never returns
values = {str(index): 1.0 for index in range(1000)}
before = megabytes()
for step in range(30_000):  # 800 MB, were it all queued
    pub.log(values)
print(megabytes() - before)
"""
    )
    assert int(output) < 250
    assert (errors.count("some are dropped"), errors.count("the disk does not answer")) == (1, 1)


def test_running_out_of_descriptors_loses_nothing(execute):
    execute(
        """
        import resource
        with tw.Publisher("job") as pub:
            resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
            held = []
            try:
                while True:
                    held.append(os.dup(0))
            except OSError:
                pub.log(loss=1.0)
        """
    )
    assert (tw.load("job").status, stored("loss")) == ("finished", {0: 1.0})


def test_a_hot_loop_loses_nothing_and_memory_levels_off(execute):
    output, errors = execute(
        MEMORY
        + """
with tw.Publisher("job") as pub:
    for step in range(600_000):
        x = float(step)
        pub.log(loss=x, b=x, c=x, d=x, e=x, f=x, g=x, h=x)
        if step % 100_000 == 99_999:
            pub.flush()
            print(sys.getallocatedblocks())
"""
    )
    blocks = list(map(int, output.split()))
    assert errors == ""
    assert min(blocks[-3:]) - blocks[0] < 20_000
    assert np.array_equal(tw.load("job").series("loss"), np.arange(600_000))


def test_a_stuck_viewer_costs_the_job_little_and_catches_up(start):
    job = start(
        MEMORY
        + """
values = {f"{index:01000}": 1.0 for index in range(200)}
with tw.Publisher("job") as pub:
    print(pub.address)
    input()
    before = megabytes()
    for step in range(600):  # 120 MB
        pub.log(values, loss=float(step))
        pub.flush()
    print(megabytes() - before)
    input()
"""
    )
    viewer = start(
        f"""
        import time
        with tw.attach({job.stdout.readline().strip()!r}) as run:
            time.sleep(0.5)  # the live socket connects after the first reply
            print()
            while len(run.series("loss")) < 600:
                time.sleep(0.05)
            print(run.series("loss").tolist() == list(range(600)))
        """
    )
    viewer.stdout.readline()
    viewer.send_signal(signal.SIGSTOP)
    print(file=job.stdin, flush=True)
    assert int(job.stdout.readline()) < 50
    viewer.send_signal(signal.SIGCONT)
    assert viewer.stdout.readline() == "True\n"


def test_a_stuck_viewer_does_not_keep_the_job_from_exiting(start):
    job = start(
        """
        pub = tw.Publisher("job")
        print(pub.address)
        input()
        for step in range(100):
            pub.log({f"{index:x>2000}": 1.0 for index in range(100)})
            pub.flush()
        """
    )
    viewer = start(f"run = tw.attach({job.stdout.readline().strip()!r})\nprint()\ninput()")
    viewer.stdout.readline()
    viewer.send_signal(signal.SIGSTOP)
    assert job.communicate("\n", timeout=60) == ("", "")
    assert tw.load("job").status == "finished"
