"""Simulated synchronous jobs, sent as real frames."""

import numpy as np

from torsh_widget.protocol import frames
from torsh_widget.protocol.content import Heartbeat, Hello
from torsh_widget.run.state import RunState
from torsh_widget.sources.sink import Sink

from ..streams import EPOCH, Script

PHASES = {"data": 2.0, "forward": 15.0, "backward": 28.0, "optimizer": 3.0}
NETWORK_MS = 2.0


class ScriptOnHost(Script):
    def __init__(self, host, rank, *place, **plan):
        super().__init__(rank, *place, **plan)
        self.frames.clear()
        self._add(hello=Hello("job", f"{host}:{rank}", host, EPOCH), pulse=Heartbeat(EPOCH))


class Job:
    """Each rank works through its phases, then waits for the slowest. Tables are steps by ranks."""

    def __init__(self, ranks=4, steps=300, *, jitter=0.03, seed=0, first=0, attempt=0):
        self.random = np.random.default_rng(seed)
        self.shape, self.attempt = (steps, ranks), attempt
        self.steps = np.arange(first, first + steps)
        self.phases = {name: ms * self.noise(jitter) for name, ms in PHASES.items()}
        self.metrics = {"loss": (0.3 + 2 * np.exp(-self.steps / 200))[:, None] * self.noise(0.05)}
        self.hosts = ["host"] * ranks
        self.plans = [{}] * ranks
        self.omit = set()

    def noise(self, sigma):
        return self.random.lognormal(0, sigma, self.shape)

    @property
    def step_ms(self):
        return sum(self.phases.values()).max(axis=1, keepdims=True) + NETWORK_MS

    def columns(self):
        timed = {f"{name}_time_ms": ms for name, ms in self.phases.items()}
        timed |= {"batch_time_ms": self.step_ms, "communication_time_ms": self.step_ms - sum(timed.values())}
        columns = timed | self.metrics
        return {name: np.broadcast_to(columns[name], self.shape) for name in columns if name not in self.omit}

    def scripts(self, starts=None, *, ended=True):
        """`starts` are the rows at which a new frame begins."""
        edges = [*(starts or range(0, len(self.steps), 5000)), len(self.steps)]
        columns, scripts = self.columns(), []
        for rank, host in enumerate(self.hosts):
            script = ScriptOnHost(host, rank, len(self.hosts), self.attempt, **self.plans[rank])
            for rows in map(slice, edges, edges[1:]):
                values = {name: table[rows, rank] for name, table in columns.items()}
                script.rows(self.steps[rows], measured=True, **values).pulse(step=int(self.steps[rows][-1]))
            scripts.append(script.goodbye() if ended else script)
        return scripts

    def findings(self, **options):
        return state_of(self.scripts(**options)).findings()


def feed(state, data):
    for frame in data:
        state._sink.take(frames.decode(frame))
    return state


def state_of(scripts):
    state = feed(RunState(Sink("job")), (frame for script in scripts for frame in script.frames))
    state._sink.freeze()
    return state


def brief(findings):
    return [(finding.kind, finding.ranks, finding.phase) for finding in findings]


def alarms(findings):
    return [finding for finding in findings if finding.severity != "info"]


def troubled(seed, **options):
    """A job with every trouble that steps can show."""
    job = Job(4, 900, seed=seed, jitter=0.1, **options)
    job.phases["forward"][33:160, 1] += 30
    job.phases["backward"][np.arange(200, 300), np.arange(100) % 4] += 40
    job.phases["data"][340:450] += 60
    job.phases["data"][500:700:4, 2] += 150
    job.metrics |= {
        "gradient_norm_before": job.noise(0.2),
        "gradient_norm_after": np.ones(job.shape),
        "batch_memory_mb": 1000 + 3.0 * np.clip(job.steps, 300, 600)[:, None],
    }
    job.metrics["gradient_norm_before"][90:130, 0] *= 20
    job.metrics["gradient_norm_after"][600:620, 3] = 2
    job.metrics["loss"][417:423] *= 6
    job.metrics["loss"][850:, 2] = np.nan
    return job
