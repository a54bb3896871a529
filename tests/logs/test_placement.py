import pytest

import torsh_widget as tw

from .reading import logged, values_in


def test_the_loss_going_back_is_a_restart_and_an_evaluation_going_back_is_not(save):
    rows = "1,9,,\n2,8,,\n3,7,,\n0,,5,\n4,6,,\n" + "2,,,0.1\n3,3,,\n"
    run = tw.load(save("step,loss,val_loss,lr\n" + rows))
    assert logged(run) == {"loss": {1: 9, 2: 8, 3: 3}, "val_loss": {0: 5}, "lr": {2: 0.1}}
    table = run.history("loss", superseded=True)
    assert table[table["superseded"]]["loss"].tolist() == [7, 6]
    assert (run.status, run.findings) == ("finished", [])


def test_ranks_restart_together_in_any_order_of_rows(save):
    rows = [(step, rank, loss) for step, loss in [(0, 9), (1, 8), (2, 7), (1, 3)] for rank in (0, 1)]
    for ordered in (rows, sorted(rows, key=lambda row: row[1])):
        run = tw.load(save("rank,step,loss\n" + "".join(f"{r},{s},{loss + r}\n" for s, r, loss in ordered)))
        assert run.series("loss", rank=1).to_dict() == {0: 10, 1: 4}
        assert (logged(run), run.status) == ({"loss": {0: 9.5, 1: 3.5}}, "finished")


def test_ranks_that_never_logged_are_not_waited_for(save):
    run = tw.load(save("step,rank,world_size,loss\n0,0,8,1\n"))
    assert (run.status, run.findings, run.metrics) == ("finished", [], ["loss"])


@pytest.mark.parametrize(
    "text",
    [
        "loss\n4\n3\n2\n1\n",
        "epoch,loss\n0,4\n0,3\n1,2\n1,1\n",
        "epoch,loss\n0.25,4\n0.5,3\n0.75,2\n1,1\n",
        "epoch,batch,loss\n0,0,4\n0,1,3\n1,0,2\n1,1,1\n",
        "epoch,step,loss\n0,0,4\n0,1,3\n1,0,2\n1,1,1\n",
        "epoch,batch,loss\n0,32,4\n1,32,3\n2,32,2\n3,32,1\n",
        "step,global_step,loss\n0,0,4\n1,1,3\n0,2,2\n1,3,1\n",
        "step,tag,value\n0,loss,4\n0,lr,1\n1,loss,3\n2,loss,2\n3,loss,1\n",
        "iter  loss\n   0     4\n   1     3\n   2     2\n   3     1\n",
    ],
)
def test_every_row_gets_its_own_step_whatever_counts_them(save, text):
    assert values_in(save(text))["loss"] == {0: 4, 1: 3, 2: 2, 3: 1}


def test_training_and_validation_rows_are_not_averaged(save):
    values = values_in(save("epoch,phase,loss\n0,train,4\n0,val,5\n1,train,2\n1,val,3\n"))
    assert (values["loss"], values["val_loss"]) == ({0: 4, 1: 2}, {0: 5, 1: 3})


def test_rows_out_of_order_are_never_hidden_in_silence(save):
    def newest_first(rows):
        return save("step,loss\n" + "".join(f"{step},1\n" for step in range(rows, 0, -1)))

    with pytest.warns(tw.TorshWidgetWarning, match="line 5: the step keeps going back"):
        tw.load(newest_first(10))
    with pytest.raises(tw.FormatError, match="Sort the rows by step"):
        tw.load(newest_first(2000))


def test_a_diverged_log_gets_its_finding(save):
    (finding,) = tw.load(save("step,train_loss\n0,1\n1,nan\n")).findings
    assert (finding.kind, finding.first_step) == ("non_finite", 1)
