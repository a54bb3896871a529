import torsh_widget as tw


def publish_ranks(name, *, ranks, steps, slow_rank=None, slow_from=0):
    """A stored synchronous job: 5 ms of data and 40 ms of compute a step, and 30 ms more data when slow."""
    for rank in range(ranks):
        with tw.Publisher(name, rank=rank, world_size=ranks, total_steps=steps) as pub:
            for step in range(steps):
                delay = 30.0 * (slow_rank is not None and step >= slow_from)
                extra = delay * (rank == slow_rank)
                pub.log(
                    step=step,
                    loss=2 / (1 + step / 50) + rank / 1000,
                    batch_time_ms=47 + delay,
                    data_time_ms=5 + extra,
                    computation_time_ms=40.0,
                    communication_time_ms=2 + delay - extra,
                    throughput_samples_per_sec=32_000 / (47 + delay),
                )
