"""Simulated pipelines. Each micro-batch is played through its schedule, so no formula gives the step."""

import numpy as np

from .jobs import NETWORK_MS, Job


def _order(schedule, stage, stages, micro_batches):
    forwards, backwards = ([(way, n) for n in range(micro_batches)] for way in ("forward", "backward"))
    ahead = micro_batches if schedule == "GPipe" else min(stages - 1 - stage, micro_batches)
    in_turns = [task for pair in zip(forwards[ahead:], backwards, strict=False) for task in pair]
    return forwards[:ahead] + in_turns + backwards[micro_batches - ahead :]


class PipelineJob(Job):
    """Ranks go stage by stage. Those of the first load the data."""

    def __init__(self, lengths, replicas=2, steps=100, *, schedule="1F1B", micro_batches=8, **options):
        super().__init__(len(lengths) * replicas, steps, **options)
        self.stages = np.repeat(range(len(lengths)), replicas)
        self.schedule, self.micro_batches, self.stage_column = schedule, micro_batches, None
        for way in ("forward", "backward"):
            self.phases[way] *= 4 * np.repeat(lengths, replicas)
        self.phases["data"] *= self.stages == 0

    @property
    def step_ms(self):
        count = self.stages[-1] + 1
        ms = {name: table.reshape(len(table), count, -1) for name, table in self.phases.items()}
        free, done = [ms["data"][:, stage] for stage in range(count)], {}
        queues = [_order(self.schedule, stage, count, self.micro_batches) for stage in range(count)]
        while any(queues):
            for stage, queue in enumerate(queues):
                if queue:
                    way, batch = queue[0]
                    source = stage - 1 if way == "forward" else stage + 1
                    if (ready := done.get((way, batch, source)) if 0 <= source < count else 0) is not None:
                        free[stage] = np.maximum(free[stage], ready) + ms[way][:, stage] / self.micro_batches
                        done[(*queue.pop(0), stage)] = free[stage]
        return (np.stack(free, axis=1) + ms["optimizer"]).max(axis=(1, 2))[:, None] + NETWORK_MS

    def columns(self):
        logged = {self.stage_column: np.broadcast_to(self.stages, self.shape)} if self.stage_column else {}
        return super().columns() | logged

    def scripts(self, starts=None, *, ended=True):
        self.plans = [{} if self.stage_column else {"stage": int(stage)} for stage in self.stages]
        return super().scripts(starts, ended=ended)
