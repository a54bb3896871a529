"""What a watched step is, and which time belongs to it."""

import io

import pytest
import torch

import torsh_widget as tw
from torsh_widget import metric_names as names
from torsh_widget.history.whole import WholeHistory

from ..worker.reading import frames_in, journal_of
from .loops import BACKWARD, DATA, FORWARD, OPTIMIZER, WORK, Model

TIMED = ["wrapped", "DataLoader", "both"]


@pytest.mark.slow
@pytest.mark.parametrize("how", TIMED)
def test_every_phase_of_a_step(start, clock, how):
    loop = start()
    clock.spend(1000)
    for x in loop.batches(how, 3):
        clock.spend(1)
        loop.train(x)
    got = loop.columns()
    assert got["step"] == [0, 1, 2]
    assert got["data_time_ms"] == [DATA] * 3
    assert got["forward_time_ms"] == [FORWARD] * 3
    assert got["backward_time_ms"] == [BACKWARD] * 3
    assert got["optimizer_time_ms"] == [OPTIMIZER] * 3
    assert got["computation_time_ms"] == [WORK + 1] * 3
    assert got["batch_time_ms"] == [DATA + WORK + 1] * 3
    assert got["samples"] == [4] * 3
    assert got["learning_rate"] == [0.5] * 3
    assert min(got["batch_memory_mb"]) > 10
    assert "communication_time_ms" not in got


@pytest.mark.parametrize("validation", ["bare", *TIMED])
@pytest.mark.parametrize("how", TIMED)
def test_validation_that_forgets_no_grad_is_no_step(start, clock, how, validation):
    loop = start(total_epochs=3)
    for _ in range(3):
        for x in loop.batches(how, 5):
            loop.train(x)
        for x in loop.batches(validation, 2, size=7):
            loop.model(x)
        loop.pub.log(val_loss=1.0)
        loop.pub.log(val_acc=0.5)
    got = loop.columns()
    assert got["step"] == list(range(15))
    assert got["val_loss"] == [None, None, None, None, 1.0] * 3
    assert got["val_acc"] == [None, None, None, None, 0.5] * 3
    assert got["samples"] == [4] * 15
    assert got["batch_time_ms"] == [DATA + WORK] * 15
    if how != "DataLoader":
        assert got["epoch"] == [0] * 5 + [1] * 5 + [2] * 5
        assert "step 15 / 15" in repr(tw.load("run"))


def test_with_no_loader_in_sight_data_is_the_time_between_batches(start, clock):
    loop = start()
    clock.spend(1000)
    for x in loop.batches("bare", 3):
        loop.train(x)
    got = loop.columns()
    assert got["data_time_ms"] == [None, DATA, DATA]
    assert got["batch_time_ms"] == [WORK, DATA + WORK, DATA + WORK]


def test_time_after_the_optimizer_is_in_a_step_but_is_not_data(start, clock):
    loop = start()
    for x in loop.batches("wrapped", 3):
        loop.train(x)
        clock.spend(20)
    got = loop.columns()
    assert got["data_time_ms"] == [DATA] * 3
    assert got["batch_time_ms"] == [DATA + WORK, DATA + WORK + 20, DATA + WORK + 20]


def validate(loop, how):
    loop.validate(loop.batches(how, 2, size=9))


def validate_without_no_grad(loop, how):
    loop.model.eval()
    for x in loop.batches(how, 2, size=9):
        loop.model(x)
    loop.model.train()


def validate_another_model(loop, how):
    for x in loop.batches("wrapped" if how == "bare" else how, 2, size=9):
        Model(loop.clock)(x)


def checkpoint(loop, how):
    loop.model.state_dict()
    loop.clock.spend(100)


def save_something_else(loop, how):
    loop.clock.spend(100)
    torch.save(torch.ones(1), io.BytesIO())


INTERLUDES = [validate, validate_without_no_grad, validate_another_model, checkpoint, save_something_else]


@pytest.mark.slow
@pytest.mark.parametrize("interlude", INTERLUDES)
@pytest.mark.parametrize("how", [*TIMED, "bare"])
def test_validation_and_checkpoints_are_in_no_step(start, how, interlude):
    loop = start(total_epochs=2)
    interlude(loop, how)
    for _ in range(2):
        for index, x in enumerate(loop.batches(how, 3)):
            loop.train(x)
            if index == 1:
                interlude(loop, how)
        interlude(loop, how)
        loop.pub.log(val_loss=1.0)
    got = loop.columns()
    assert got["samples"] == [4] * 6
    assert got["val_loss"] == [None, None, 1.0] * 2
    assert got["data_time_ms"] == ([None, DATA, None] * 2 if how == "bare" else [DATA] * 6)
    assert got["computation_time_ms"] == [WORK] * 6
    assert max(got["batch_time_ms"]) == DATA + WORK
    if how in ("wrapped", "both"):
        assert got["epoch"] == [0, 0, 0, 1, 1, 1]
        assert total_steps(loop) == 6


def total_steps(loop):
    return loop.pub._session.schedule.plan().total_steps


@pytest.mark.parametrize(("every", "forwards"), [(1, [1, 2, 2, 2, 2, 2]), (2, [1] * 6)])
def test_a_forward_without_gradients_at_every_batch_is_part_of_the_step(start, every, forwards):
    loop = start()
    for index, x in enumerate(loop.batches("wrapped", 6)):
        if index % every == 0:
            with torch.no_grad():
                loop.model(x)
        loop.train(x)
    got = loop.columns()
    assert got["forward_time_ms"] == [count * FORWARD for count in forwards]
    assert got["samples"] == [4] * 6


def test_a_batch_that_is_cut_into_several_steps_is_not_counted_on_top_of_them(start):
    loop = start()
    for x in loop.batches("wrapped", 3, size=8):
        for part in x.split(2):
            loop.train(part)
    assert loop.columns()["samples"][1:] == [2] * 11


@pytest.mark.parametrize("batch_first", [True, False])
def test_a_sequences_length_is_not_taken_for_the_batchs(batch_first):
    model = torch.nn.GRU(3, 1, batch_first=batch_first)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, optimizer)
        for _ in range(3):
            model(torch.ones(10, 4, 3))[0].sum().backward()
            optimizer.step()
    assert ("samples" in tw.load("run").metrics) == batch_first


def test_validation_between_a_fetch_and_its_step(start):
    loop = start()
    for x in loop.batches("wrapped", 3):
        validate(loop, "wrapped")
        loop.train(x)
    got = loop.columns()
    assert (got["samples"], got["epoch"]) == ([4] * 3, [0] * 3)
    assert got["batch_time_ms"] == [DATA + WORK] * 3


@pytest.mark.parametrize("how", TIMED)
def test_accumulation_is_one_step(start, how):
    loop = start()
    for index, x in enumerate(loop.batches(how, 6)):
        loop.learn(x)
        loop.pub.log(before=index)
        if index % 3 == 2:
            loop.optimizer.step()
        loop.pub.log(after=index)
    got = loop.columns()
    assert got["before"] == got["after"] == [1, 4]
    assert got["samples"] == [12, 12]
    assert got["data_time_ms"] == [3 * DATA] * 2
    assert got["batch_time_ms"] == [3 * (DATA + FORWARD + BACKWARD) + OPTIMIZER] * 2


@pytest.mark.parametrize(
    ("steps_after", "first_guess", "steps"),
    [
        (lambda batch, seen: batch % 4 == 0 or batch == 10, 12, 12),
        (lambda batch, seen: batch % 4 == 0, 12, 8),
        (lambda batch, seen: seen % 4 == 0, 12, 10),
        (lambda batch, seen: seen != 2, 40, 39),
    ],
    ids=["short last step", "rest joins the next", "across epochs", "one step skipped"],
)
def test_total_steps_under_accumulation(start, steps_after, first_guess, steps):
    loop = start(total_epochs=4)
    seen = 0
    for _ in range(4):
        for batch, x in enumerate(loop.batches("wrapped", 10), start=1):
            seen += 1
            loop.learn(x)
            if steps_after(batch, seen):
                loop.optimizer.step()
            if seen == 9:
                assert total_steps(loop) == first_guess
    assert total_steps(loop) == steps == len(loop.run().series("batch_time_ms"))


def test_a_log_before_the_forward_belongs_to_the_batch_in_hand(start):
    loop = start()
    loop.pub.log(baseline=1.0)
    for epoch in range(2):
        for index, x in enumerate(loop.batches("wrapped", 2)):
            loop.pub.log(length=2 * epoch + index)
            loop.train(x)
    got = loop.columns()
    assert got["length"] == got["step"] == [0, 1, 2, 3]
    assert got["baseline"] == [1.0, None, None, None]


def test_breaking_after_a_fetch_begins_no_step(start):
    loop = start()
    for index, x in enumerate(loop.batches("wrapped", 5)):
        if index == 2:
            break
        loop.train(x)
    loop.pub.log(val_loss=1.0)
    assert loop.columns()["val_loss"] == [None, 1.0]


def test_steps_by_hand_are_micro_batches(start, clock):
    loop = start()
    for index in range(4):
        with loop.pub.step(samples=10):
            loop.pub.log(index=index)
            with loop.pub.phase("data"):
                clock.spend(DATA)
            loop.learn(torch.ones(4, 3))
            if index % 2:
                loop.optimizer.step()
                clock.spend(1)
    got = loop.columns()
    assert (got["index"], got["samples"]) == ([0.5, 2.5], [20, 20])
    assert got["data_time_ms"] == [2 * DATA] * 2
    assert got["batch_time_ms"] == [2 * (DATA + FORWARD + BACKWARD) + OPTIMIZER + 1] * 2


def test_phases_of_the_users_own(start, clock):
    loop = start()
    for index, x in enumerate(loop.batches("wrapped", 2)):
        with loop.pub.phase("augment"):
            clock.spend(10 + index)
        loop.train(x)
        with loop.pub.phase("average"):
            clock.spend(20 + index)
    with loop.pub.phase("validation"):
        validate(loop, "bare")
    got = loop.columns()
    assert (got["augment_time_ms"], got["average_time_ms"]) == ([10, 11], [20, 21])
    assert got["validation_time_ms"] == [None, 2 * (DATA + FORWARD + 100)]
    assert got["batch_time_ms"] == [DATA + WORK + 30, DATA + WORK + 32]
    assert got["computation_time_ms"] == [WORK] * 2


def test_what_the_user_states_wins(start):
    loop = start()
    for index, x in enumerate(loop.batches("wrapped", 2)):
        loop.train(x)
        loop.pub.log(lr=0.25, step=500 + index, samples=7)
    loop.pub.log(epoch=3)
    got = loop.columns()
    assert (got["step"], got["samples"], got["epoch"]) == ([500, 501], [7, 7], [0, 3])
    assert got["batch_time_ms"] == [DATA + WORK] * 2


def test_a_logged_lr_keeps_its_role(start):
    loop = start()
    loop.train(torch.ones(4, 3))
    loop.pub.log(lr=0.25)
    loop.pub.close()
    history = WholeHistory()
    for frame in frames_in(journal_of("run")):
        history.add(frame)
    assert history.role(names.LEARNING_RATE) == "lr"
    assert (loop.columns()["lr"], loop.columns()["learning_rate"]) == ([0.25], [0.5])


def test_flush_sends_the_step_just_done(start):
    loop = start(start_step=40)
    loop.train(torch.ones(4, 3))
    loop.pub.flush()
    assert tw.load("run").series("forward_time_ms").index.tolist() == [40]


def test_a_model_that_trains_in_eval_mode(start):
    loop = start()
    loop.train(torch.ones(4, 3))
    loop.model.eval()
    for x in loop.batches("wrapped", 3):
        loop.train(x)
    assert loop.columns()["forward_time_ms"][2:] == [FORWARD] * 2


def test_a_target_computed_within_a_step_is_forward(start):
    loop = start()
    for x in loop.batches("DataLoader", 2):
        y = loop.model(x)
        with torch.no_grad():
            target = loop.model(x)
        (y - target).sum().backward()
        loop.optimizer.step()
    got = loop.columns()
    assert (got["forward_time_ms"], got["samples"]) == ([2 * FORWARD] * 2, [4] * 2)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_training_goes_on_after_an_error(start, clock, error):
    loop = start()
    loop.optimizer.error = error
    with pytest.raises(error):
        loop.train(torch.ones(4, 3))
    with pytest.raises(RuntimeError):
        loop.train(torch.ones(4, 9))
    loop.optimizer.error = None
    clock.spend(1000)
    for x in loop.batches("wrapped", 3):
        loop.train(x)
    got = loop.columns()
    assert got["optimizer_time_ms"] == [OPTIMIZER] * 3
    assert got["batch_time_ms"][1:] == [DATA + WORK] * 2


def test_ranks_whose_waits_cannot_be_seen(start):
    loop = start(rank=0, world_size=2)
    with pytest.warns(tw.TorshWidgetWarning, match="cannot be seen.*torch.distributed") as warned:
        [loop.train(x) for x in loop.batches("wrapped", 3)]
    assert len(warned) == 1
    assert {"communication_time_ms", "computation_time_ms", "gradient_norm_after"}.isdisjoint(loop.columns())


@pytest.mark.filterwarnings("ignore:.*cannot be seen")
def test_waits_marked_by_hand(start, clock):
    loop = start(rank=0, world_size=2)
    for index, x in enumerate(loop.batches("wrapped", 2)):
        loop.train(x)
        with loop.pub.phase("wait"):
            clock.spend(30)
        loop.pub.log(loss=1.0, step=index + 1)
    got = loop.columns()
    assert got["communication_time_ms"] == [30, 30, None]  # in line with ranks that do not log
    assert got["computation_time_ms"] == [WORK, WORK, None]


def test_remove_hands_the_steps_back(start):
    loop = start()
    for index, x in enumerate(loop.batches("wrapped", 3)):
        loop.train(x)
        loop.pub.log(index=index)
        loop.watch.remove()
    got = loop.columns()
    assert got["index"] == got["step"] == [0, 1, 2]
    assert got["forward_time_ms"] == [FORWARD, None, None]
