"""The step rules, and what is measured of each step. Times are only bounded from below, or compared."""

import time

import numpy as np
import pytest
import torch

import torsh_widget as tw

from .reading import frames_in, journal_of, stored


def by_logs(pub, count):
    yield from range(count)


def by_batches(pub, count):
    yield from pub.batches(range(count))


def by_hand(pub, count):
    for index in range(count):
        with pub.step():
            yield index


in_every_mode = pytest.mark.parametrize("steps", [by_logs, by_batches, by_hand])
when_delimited = pytest.mark.parametrize("steps", [by_batches, by_hand])


def total_steps():
    return [plan for frame in frames_in(journal_of()) if (plan := frame.body().plan)][-1].total_steps


@in_every_mode
@pytest.mark.parametrize("start_step", [0, 100])
def test_steps_count_from_start_step(steps, start_step):
    with tw.Publisher("job", start_step=start_step) as pub:
        for index in steps(pub, 600):
            pub.log(loss=float(index))
            pub.log(accuracy=index)
    assert stored("loss") == stored("accuracy") == {start_step + index: index for index in range(600)}


@in_every_mode
def test_a_log_between_steps_belongs_to_the_step_just_done(pub, steps):
    for epoch in range(2):
        for _ in steps(pub, 3):
            pub.log(loss=1.0)
        pub.log(val_loss=float(epoch))
    pub.close()
    assert list(stored("loss")) == list(range(6))
    assert stored("val_loss") == {2: 0.0, 5: 1.0}


@in_every_mode
def test_a_baseline_shares_the_first_step(pub, steps):
    pub.log(val_loss=9.0)
    for index in steps(pub, 2):
        pub.log(loss=float(index))
    pub.close()
    assert (stored("val_loss"), stored("loss")) == ({0: 9.0}, {0: 0.0, 1: 1.0})


@in_every_mode
def test_an_explicit_step_wins(pub, steps):
    for index in steps(pub, 3):
        pub.log(loss=float(index), step=np.int64(10 * index) if index % 2 else 10 * index)
    pub.close()
    assert stored("loss") == {0: 0.0, 10: 1.0, 20: 2.0}
    assert set(stored("batch_time_ms")) - {0} == {10, 20}


@in_every_mode
def test_a_late_point_is_inserted_and_is_no_restart(pub, steps):
    for index in steps(pub, 5):
        pub.log(loss=float(index))
        if index == 3:
            pub.log(val_loss=7.0, step=1)
    pub.close()
    assert stored("val_loss") == {1: 7.0}
    assert stored("loss") == {index: index for index in range(5)}
    assert not tw.load("job").history(superseded=True)["superseded"].any()


@in_every_mode
def test_repeats_at_a_stated_step_are_averaged(pub, steps):
    for index in steps(pub, 2):
        pub.log(loss=index + 1.0, step=index)
        pub.flush()
        pub.log(loss=index + 2.0, step=index)
    pub.close()
    assert stored("loss") == {0: 1.5, 1: 2.5}


@when_delimited
def test_micro_batches_are_averaged_and_their_samples_added(pub, steps):
    for _ in steps(pub, 2):
        for loss in (1.0, 2.0, 6.0):
            pub.log(loss=loss, samples=8)
    pub.close()
    assert stored("loss") == {0: 3.0, 1: 3.0}
    assert stored("samples") == {0: 24, 1: 24}


def test_a_rank_that_logs_more_stays_aligned():
    for rank in range(2):
        with tw.Publisher("job", rank=rank, world_size=2) as pub:
            for index in range(4):
                pub.log(loss=float(index))
                if rank == 0 and index % 2:
                    pub.log(val_loss=0.5)
    assert stored("loss", rank=0) == stored("loss", rank=1) == {index: index for index in range(4)}
    assert list(stored("val_loss")) == [1, 3]


def test_step_outranks_batches(pub):
    batches = iter(pub.batches([np.zeros(4)] * 6))
    for index in range(3):
        with pub.step():
            next(batches), next(batches)
            pub.log(loss=float(index))
    pub.close()
    assert stored("loss") == {0: 0.0, 1: 1.0, 2: 2.0}
    assert stored("samples") == {0: 8, 1: 8, 2: 8}


def test_step_inside_batches_counts_once(pub):
    for index in pub.batches(range(3)):
        with pub.step(), pub.step():
            pub.log(loss=float(index))
    pub.close()
    assert stored("loss") == {0: 0.0, 1: 1.0, 2: 2.0}


@in_every_mode
def test_step_time_and_throughput_agree(pub, steps):
    began = time.perf_counter()
    for _ in steps(pub, 4):
        time.sleep(0.01)
        pub.log(loss=1.0, samples=32)
    elapsed = time.perf_counter() - began
    pub.close()
    times = stored("batch_time_ms")
    assert list(times) == [0, 1, 2, 3][steps is by_logs :]  # nothing tells when a bare first step began
    assert min(times.values()) >= 10
    assert sum(times.values()) <= elapsed * 1000
    assert stored("throughput_samples_per_sec") == pytest.approx({s: 32_000 / ms for s, ms in times.items()})


@in_every_mode
def test_what_was_not_measured_is_absent(pub, steps):
    for _ in steps(pub, 3):
        pub.log(loss=1.0)
    pub.close()
    absent = {"samples", "throughput_samples_per_sec", "communication_time_ms", "computation_time_ms"}
    assert absent.isdisjoint(tw.load("job").metrics)


@in_every_mode
def test_a_value_logged_by_hand_replaces_the_measured_one(pub, steps):
    for _ in steps(pub, 3):
        pub.log(batch_time_ms=123.0)
    pub.close()
    assert stored("batch_time_ms") == {0: 123.0, 1: 123.0, 2: 123.0}


@in_every_mode
def test_phases_add_up_and_never_count_time_twice(pub, steps):
    for _ in steps(pub, 3):
        for phase in ("data", "forward", "forward", "augment"):
            with pub.phase(phase):
                time.sleep(0.002)
        with pub.phase("backward"), pub.phase("wait"):
            time.sleep(0.004)
        pub.log(loss=1.0)
    pub.close()
    table = tw.load("job").history(steps=(1, 2))
    least = {"data": 2, "forward": 4, "augment": 2, "backward": 0, "communication": 4}
    phases = table[[f"{phase}_time_ms" for phase in least]]
    assert len(table) == 2
    assert (phases >= list(least.values())).all(axis=None)
    assert (phases.sum(axis=1) <= table["batch_time_ms"] + 1e-6).all()


def test_the_wait_for_a_batch_is_data_time(pub):
    def slow():
        for index in range(3):
            time.sleep(0.01)
            yield index

    assert list(pub.batches(slow())) == [0, 1, 2]
    pub.close()
    waits, times = stored("data_time_ms"), stored("batch_time_ms")
    assert [10 <= waits[step] <= times[step] for step in range(3)] == [True] * 3


def test_batches_are_passed_on_and_counted(pub):
    items = [np.zeros((5, 2)), (torch.zeros(4, 9), torch.zeros(4)), {"ids": torch.zeros(3, 7)}, "no array"]
    wrapped = pub.batches(items)
    assert len(wrapped) == 4
    assert all(got is given for got, given in zip(wrapped, items, strict=True))
    pub.close()
    assert stored("samples") == {0: 5, 1: 4, 2: 3}


def test_the_users_errors_pass_through_and_steps_go_on(pub):
    def broken():
        yield 0
        raise OSError("bad shard")

    with pytest.raises(OSError, match="bad shard"):
        list(pub.batches(broken()))
    with pytest.raises(ZeroDivisionError), pub.step(), pub.phase("forward"):
        pub.log(loss=1 / 0)
    with pub.step(samples=2):
        pub.log(loss=1.0)
    pub.close()
    assert (stored("loss"), stored("samples")) == ({2: 1.0}, {2: 2})


def test_each_pass_is_an_epoch_and_gives_the_total():
    with tw.Publisher("job", total_epochs=5) as pub:
        loader = pub.batches(range(3))
        for _ in range(2):
            list(loader)
    assert stored("epoch") == {0: 0, 1: 0, 2: 0, 3: 1, 4: 1, 5: 1}
    assert (total_steps(), tw.load("job").progress.total_epochs) == (15, 5)


def test_a_pass_left_early_ends_its_step(pub):
    for _ in range(2):
        for index in pub.batches(range(9)):
            pub.log(loss=float(index))
            if index == 1:
                break
    pub.close()
    assert stored("loss") == {0: 0, 1: 1, 2: 0, 3: 1}
    assert stored("epoch") == {0: 0, 1: 0, 2: 1, 3: 1}


def test_a_resumed_job_goes_on_in_its_epoch():
    with tw.Publisher("job", start_step=6) as pub:
        list(pub.batches(range(3)))
    assert stored("epoch") == {6: 2, 7: 2, 8: 2}


@pytest.mark.parametrize(
    ("options", "total"),
    [({"total_epochs": 10}, 40), ({"total_epochs": 10, "total_steps": 7}, 7), ({}, None)],
)
def test_the_total_is_stated_or_learnt_from_logged_epochs(options, total):
    with tw.Publisher("job", **options) as pub:
        for step in range(6):
            pub.log(loss=1.0, epoch=step // 4)
    assert total_steps() == total


def test_a_new_publisher_supersedes_from_its_first_step():
    abandoned = tw.Publisher("job")
    for _ in range(5):
        abandoned.log(loss=1.0)
    with tw.Publisher("job", start_step=3) as pub:
        pub.log(loss=2.0)
    assert stored("loss") == {0: 1.0, 1: 1.0, 2: 1.0, 3: 2.0}
    assert tw.load("job").history("loss", superseded=True).query("superseded")["step"].tolist() == [3, 4]


def test_a_wrapped_validation_loader_is_no_part_of_steps_by_hand():
    with tw.Publisher("job", total_epochs=2) as pub:
        for length in (3, 4):
            for _ in pub.batches(np.zeros((length, 8))):
                with pub.step():
                    pass
            for _ in pub.batches(np.zeros((2, 8))):
                pass
    run = tw.load("job")
    assert run.series("samples").tolist() == [8] * 7
    assert run.series("epoch").tolist() == [0] * 3 + [1] * 4
