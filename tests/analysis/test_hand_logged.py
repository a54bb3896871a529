"""Timings that the user logs replace the measured ones in everything that follows from them."""

from datetime import datetime, timezone

import pytest

import torsh_widget as tw


def test_throughput_and_the_eta_follow_a_logged_step_time():
    with tw.Publisher("job", total_steps=100) as pub:
        for _ in range(50):
            pub.log(loss=1.0, batch_time_ms=64_000, samples=32)
        pub.flush()
        run = tw.load("job")
        left = run.progress.estimated_completion - datetime.now(timezone.utc)
    assert run.series("throughput_samples_per_sec").tolist() == [0.5] * 50
    assert left.total_seconds() == pytest.approx(50 * 64, abs=60)


def test_throughput_follows_a_step_time_logged_after_the_step():
    with tw.Publisher("job") as pub:
        for _ in range(3):
            with pub.step(samples=8):
                pass
            pub.log(batch_time_ms=500)
    assert tw.load("job").series("throughput_samples_per_sec").tolist() == [16] * 3


def test_balance_comes_from_the_parts_of_a_step():
    for rank, (work, wait) in enumerate([(5e4, 5e4), (1e5, 0)]):
        with tw.Publisher("job", rank=rank, world_size=2) as pub:
            for _ in range(3):
                pub.log(computation_time_ms=work, communication_time_ms=wait)
    assert tw.load("job").stats.load_balance_efficiency == [0.75] * 3
