"""Media in an attempt that resumes a training, or reopens its run."""

import pytest

import torsh_widget as tw

from .round_trip import loaded, warnings_told
from .scripts import rows


@pytest.mark.parametrize("resumed", [1, 5, 30])
@pytest.mark.parametrize("has_loader", [False, True])
@pytest.mark.parametrize("logged_at", [0, 19])
def test_a_stated_epoch_stays_the_step_after_a_resume(resumed, has_loader, logged_at):
    for epochs in (range(resumed), range(resumed, resumed + 3)):
        with tw.Publisher("job", start_step=20 * epochs[0], info=False) as pub:
            for epoch in epochs:
                for batch in pub.batches(range(20)) if has_loader else range(20):
                    pub.log(loss=1.0, epoch=None if has_loader else epoch)
                    if batch == logged_at:
                        pub.log(x=tw.Text(str(epoch)), step=epoch)
                pub.log(fid=epoch, step=epoch)
    run, epochs = loaded(), range(resumed + 3)
    assert rows(run, "x") == [(epoch, 0, str(epoch)) for epoch in epochs]
    assert run.series("fid").to_dict() == {epoch: epoch for epoch in epochs}


def test_a_stated_batch_is_still_made_global_after_a_resume():
    with tw.Publisher("job", start_step=100) as pub:
        for epoch in (5, 6):
            for batch in range(20):
                pub.log(loss=1.0, epoch=epoch)
                pub.log(x=tw.Text("a"), step=batch)
    assert loaded().media("x").step.tolist() == list(range(100, 140))


@pytest.mark.parametrize("name", ["x", "new"])
@pytest.mark.parametrize("numbers", [{}, {"test_acc": 0.5}])
@pytest.mark.parametrize("step", [None, 19])
def test_an_evaluation_with_a_loader_is_told_of_media_with_no_step(name, numbers, step):
    with tw.Publisher("job", info=False) as pub:
        for _ in pub.batches(range(20)):
            pub.log(loss=1.0, x=tw.Text("a"))
    with warnings_told() as told, tw.Publisher("job", info=False) as pub:
        for _ in pub.batches(range(4)):
            pub.log(guess=tw.Text("a"), step=step)
        pub.log({name: tw.Text("final"), **numbers}, step=step)
    words = f"{name!r} was logged with no step in a reopened run"
    assert (words in "".join(told), words in repr(loaded())) == (step is None, step is None)


def test_the_checkpoints_own_sample_stays_until_it_is_made_again():
    def train(pub, steps):
        for step in steps:
            pub.log(loss=1.0, step=step)
            if step % 10 == 9:
                pub.log(x=tw.Text("trained"), step=step + 1)

    with tw.Publisher("job") as pub:
        train(pub, range(35))
    with tw.Publisher("job", start_step=30) as pub:
        train(pub, range(30, 40))
        pub.flush()
        assert loaded().media("x").step.tolist() == [10, 20, 30, 40]
        assert "A restart hides" not in repr(loaded())
        pub.log(x=tw.Text("again"), step=30)
    assert [row for row in rows(loaded(), "x") if row[0] == 30] == [(30, 0, "again")]
    assert "A restart hides" in repr(loaded())


def test_load_gives_each_warning_a_line():
    with warnings_told(), tw.Publisher("job") as pub:
        pub.log(loss=1.0, one=tw.Image(None), other=tw.Image(None))
    with warnings_told() as told:
        tw.load("job")
    heading, first, second = told[0].split("\n- ")
    assert (heading, "'one'" in first, "'other'" in second) == ("2 warnings:", True, True)
