import pytest

from torsh_widget import metric_names as names
from torsh_widget.analysis.contests import contest_losses

LOSSES = "g_loss losses/value_loss loss_cls trainLoss Loss/train loss/total Loss/G mseloss weight_decay_loss"
OTHERS = (
    "losses/approx_kl losses/old_approx_kl losses/clipfrac losses/explained_variance losses/entropy "
    "losses/qf1_values Loss/learning_rate loss_scale lossScale loss_weight loss_time_ms glossary_size valLoss"
)


@pytest.mark.parametrize("name", LOSSES.split())
def test_a_loss_in_any_spelling_is_one(name):
    assert names.is_training_loss(name)


@pytest.mark.parametrize("name", OTHERS.split())
def test_a_figure_beside_the_loss_is_none(name):
    assert not names.is_training_loss(name)
    assert names.find_role(names.LOSS, [name]) is None


@pytest.mark.parametrize(
    "metrics",
    [
        ["total_loss", "entropy_loss", "value_loss"],
        ["loss/total", "loss/box", "loss/cls"],
        ["train/total_loss", "train/box_loss", "val/total_loss"],
        ["totalLoss", "boxLoss"],
        ["loss", "total_loss"],
        ["lm loss", "aux_loss", "loss scale"],
        ["style_loss", "total_variation_loss"],
        ["losses/policy_loss", "losses/approx_kl", "losses/entropy", "losses/value_loss"],
        ["cross_entropy_loss", "dice_loss"],
        ["fold_0/loss", "fold_0/box_loss", "fold_1/loss"],
    ],
)
def test_the_whole_is_the_loss_before_a_part(metrics):
    assert names.find_role(names.LOSS, reversed(metrics)) == metrics[0]


@pytest.mark.parametrize(
    ("metrics", "expected"),
    [
        ("loss train/train_loss val/val_loss", "val/val_loss"),
        ("loss eval/avg_loss eval/kl_loss test/avg_loss", "eval/avg_loss"),
        ("loss metrics/val_loss", "metrics/val_loss"),
        ("loss Losses/Validation", "Losses/Validation"),
        ("train/box_loss train/cls_loss val/cls_loss val/box_loss", "val/box_loss"),
        ("loss val/mse_loss", "val/mse_loss"),
        ("loss val/kl_loss", None),
        ("loss best_val_loss val/loss_std final_loss val_loss_step", None),
    ],
)
def test_a_validation_loss_is_found_under_an_unusual_name(metrics, expected):
    assert names.find_role(names.VALIDATION_LOSS, metrics.split()) == expected
    assert expected is None or names.is_loss(expected)


@pytest.mark.parametrize(
    ("metrics", "expected"),
    [
        ("loss_errD_fake loss_errD_real loss_errG", "loss_errD_fake loss_errG loss_errD_real"),
        ("d_loss d_loss_fake d_loss_real g_loss", "d_loss g_loss"),
        ("loss d_loss g_loss", "loss"),
    ],
)
def test_both_sides_of_a_contest_come_before_the_rest_of_one(metrics, expected):
    loss = names.find_role(names.LOSS, metrics.split())
    assert contest_losses(loss, frozenset(metrics.split())) == tuple(expected.split())
