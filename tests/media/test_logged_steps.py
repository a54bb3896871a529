"""The steps of media. With or without them, the numbers get the same steps and warnings."""

import pytest
import torch

import torsh_widget as tw

from .round_trip import warnings_told


def steps_of(run, name="x"):
    return run.media(name)["step"].tolist()


def after_the_loss(pub, sample):
    for _ in range(3):
        pub.log(loss=0.5)
        sample()
        sample()
    return [0, 0, 1, 1, 2, 2]


def before_the_loss(pub, sample):
    for _ in range(3):
        sample()
        sample()
        pub.log(loss=0.5)
    return [0, 0, 1, 1, 2, 2]


def before_the_loss_and_after_a_constant(pub, sample):
    pub.log(parameters=7)
    for _ in range(3):
        sample()
        pub.log(loss=0.5)
    return [0, 1, 2]


def before_the_first_step(pub, sample):
    for _ in range(3):
        sample()
        pub.flush()
    for _ in pub.batches(range(3)):
        pub.log(loss=0.5)
    return [0, 0, 0]


def in_evaluations(pub, sample):
    for epoch in range(2):
        for _ in range(3):
            pub.log(loss=0.5)
        sample(epoch=epoch + 1)
        pub.log(val_loss=0.5)
        sample()
    return [2, 2, 5, 5]


def under_batches(pub, sample):
    for _ in range(2):
        for index in pub.batches(range(40)):
            if index == 30:
                sample()
            pub.log(loss=0.5)
        sample()
        sample()
    return [30, 39, 39, 70, 79, 79]


def by_hand(pub, sample):
    for _ in range(2):
        with pub.step():
            sample()
            pub.log(loss=0.5)
        sample()
    return [0, 0, 1, 1]


def stated(pub, sample):
    for step in (100, 50, 100):
        pub.log(loss=0.5)
        sample(step=step)
    pub.log(loss=0.5)
    sample(global_step=7)
    return [7, 50, 100, 100]


def within_epochs(pub, sample):
    for epoch in range(3):
        for batch in range(4):
            pub.log(loss=0.5, step=batch, epoch=epoch)
            if batch == 1:
                sample(step=batch)
    return [1, 5, 9]


def watched(pub, sample):
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    tw.watch(pub, model, optimizer, profile=False)
    sample()
    sample()
    for _ in range(2):
        for x in pub.batches(torch.rand(2, 8, 1)):
            sample()
            (loss := model(x).sum() * 0).backward()
            optimizer.step()
            optimizer.zero_grad()
            pub.log(loss=loss)
        with torch.no_grad():
            model(x)
        sample()
    return [0, 0, 0, 1, 1, 2, 3, 3]


def watched_with_a_forward_for_the_sample(pub, sample):
    model, data = torch.nn.Linear(1, 1), torch.rand(3, 8, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    tw.watch(pub, model, optimizer, profile=False)
    for _ in range(2):
        for index, x in enumerate(pub.batches(data)):
            if index != 1:
                with torch.no_grad():
                    model(x)
                sample()
                pub.log(val_loss=0.5)
                pub.flush()
            (loss := model(x).sum() * 0).backward()
            optimizer.step()
            optimizer.zero_grad()
            pub.log(loss=loss)
        for x in pub.batches(data):  # a validation as long as the training
            with torch.no_grad():
                model(x)
            sample()
    return [0, 2, 2, 2, 2, 3, 5, 5, 5, 5]


@pytest.mark.parametrize(
    "job",
    [
        after_the_loss,
        before_the_loss,
        before_the_loss_and_after_a_constant,
        before_the_first_step,
        in_evaluations,
        under_batches,
        by_hand,
        stated,
        within_epochs,
        watched,
        watched_with_a_forward_for_the_sample,
    ],
)
def test_media_follow_the_numbers_and_move_none(job):
    with tw.Publisher("without", info=False) as pub:
        job(pub, lambda **position: None)
    with warnings_told() as told, tw.Publisher("with", info=False) as pub:
        expected = job(pub, lambda **position: pub.log(x=tw.Text("a"), **position))
    run, plain = tw.load("with"), tw.load("without")
    assert (steps_of(run), told) == (expected, [])
    assert run.metrics == plain.metrics
    for metric in run.metrics:
        assert run.series(metric).index.tolist() == plain.series(metric).index.tolist()


def test_a_job_of_only_media_counts_its_steps():
    with tw.Publisher("job", start_step=10) as pub:
        for text in "ab":
            pub.log(x=[tw.Text(text), tw.Text(text.upper())])
            pub.log({"y": {"z": tw.Text(text)}})
        pub.log(fid=3.0)
    run = tw.load("job")
    assert run.media("x")[["step", "value"]].values.tolist() == [[10, "a"], [10, "A"], [11, "b"], [11, "B"]]
    assert steps_of(run, "y/z") == [10, 11]


def test_media_beside_numbers_share_their_step_and_may_be_called_samples():
    with tw.Publisher("job") as pub:
        for _ in range(2):
            pub.log(loss=0.5, samples=[tw.Text("a")])
    assert steps_of(tw.load("job"), "samples") == [0, 1]


def test_a_reopened_run_is_told_of_media_with_no_step():
    with tw.Publisher("job") as pub:
        pub.log(loss=0.5, x=tw.Text("a"))
    with pytest.warns(tw.TorshWidgetWarning, match="no step in a reopened run"), tw.Publisher("job") as pub:
        pub.log(x=tw.Text("b"))
