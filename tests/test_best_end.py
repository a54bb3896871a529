import pytest

from torsh_widget import metric_names as names
from torsh_widget.history.best_end import best_end

LEAST = (
    "loss valLoss mseloss Loss/train loss/box top1_err top5Error val/rmse WER eval/perplexity dice_loss "
    "iou_loss reward_loss batch_time_ms data_time loss2 val_loss_epoch clip_loss fp16_loss val_ece"
)
GREATEST = (
    "acc/cherry acc/strawberry acc/terrier acc/apple acc/blossom valAcc valacc top1 eval_top5 top1Acc "
    "acc@1 mAP50 metrics/mAP50-95(B) val/map map_50 mIoU valIoU F1Score f1_weighted rougeL bleu4 AUROC "
    "rollout/ep_rew_mean throughput_samples_per_sec val_r2 acc_norm exact_match eval/exactMatch pass@1 "
    "pass_at_10 humaneval/pass@1 win_rate rollout/success_rate hits@10 Hits@1 ndcg@10 precision@5 best_acc "
    "val_acc_epoch code_accuracy acc/code int8_accuracy"
)
UNCLEAR = (
    "cherry interrupts accumulated sauce previous heat_map feature_map_norm mapping glossary supplies "
    "loss_scale loss_weight reward_std acc_stderr grad_acc_steps neg_mean_squared_error rewards/rejected "
    "loss/accuracy acc/error losses/entropy losses/approx_kl lr elapsed_time survival_time top1_prob "
    "mixed_precision layer1/f10 score best_acc_epoch best_loss_step epoch_of_best_acc return_code "
    "error_code target_accuracy accuracy_target precision_bits fp16_precision matmul_precision "
    "loss_reduction loss_patience win_rate_std forward_pass_1 pass_attempts cache_hits attack_success_rate"
)


@pytest.mark.parametrize(("metrics", "end"), [(LEAST, "min"), (GREATEST, "max"), (UNCLEAR, None)])
def test_whole_words_say_which_end_is_best(metrics, end):
    assert {name: best_end(name) for name in metrics.split()} == dict.fromkeys(metrics.split(), end)


@pytest.mark.parametrize("name", ["valloss", "val1_loss", "holdout_loss", "top1Val", "fold0_val/loss"])
def test_an_evaluation_in_any_spelling_is_not_the_training_loss(name):
    assert names.is_evaluation(name)
    assert names.find_role(names.LOSS, [name]) is None


@pytest.mark.parametrize(
    "name", ["interval", "latest", "device", "reward_std_dev", "p_val", "grad_norm/final_layer_norm"]
)
def test_a_word_inside_another_makes_no_evaluation(name):
    assert not names.is_evaluation(name)


def test_a_word_inside_another_fills_no_role():
    assert names.find_role(names.LOSS, ["acc/floss", "acc/glossary"]) is None
    assert names.find_role(names.LEARNING_RATE, ["runtime/lr"]) is None
    assert names.find_role(names.LEARNING_RATE, ["runA/lr"]) == "runA/lr"
