"""Whether a metric is better low or high, going by its name."""

import re
from functools import lru_cache
from typing import Literal

from ..metric_names import BESIDE_LOSSES, LOSS_WORD, spelling

_ODD_CASE = re.compile(r"(?:mAP|m?IoU|MIoU)\d*")
_LOWER_IS_BETTER = re.compile(
    r"(err|errors?|perplexity|ppl|r?mse|rmsle|mae|s?mape|nll|[wce]er|bp[bcd]|fid|lpips|latency|ece|brier)\d*"
)
_HIGHER_IS_BETTER = re.compile(
    r"f1(score)?|r2|(acc|accuracy|auc|auroc|auprc|precision|recall|m?iou|dice|(sacre)?bleu|rouge(l|lsum)?"
    r"|rewards?|rew|returns?|psnr|ssim|mcc|ndcg|mrr|throughput|fps|exactmatch|passat|hitsat|hitat"
    r"|(win|pass|hit|success|solve)rate|meteor|cider|chrf|bertscore|jaccard|specificity|spearmanr?|pearsonr?)\d*"
)
_SCORE_OF_TWO_WORDS = re.compile(
    r"(?<![^_])(exact_match|(win|pass|hit|success|solve)_rate|(pass|hits?)_at)(?![a-z])"
)
# These are scores only in some places: `top1` is one but `top1_prob` is not, and `map` but not `heat_map`.
_BARE_SCORE = re.compile(
    r"(^|_)top_?[15]$|(^|(^|_)(val|valid|validation|eval|test|train|metrics|b?box|segm|mask|coco)_)m?ap"
    r"\d*(_(\d+|[bsml]|small|medium|large))*$"
)
_DURATION = re.compile(r"(^|_)(batch|step|iter|data|epoch|inference)_time$|_time_ms$")
# A name with one of these is about a score, such as its spread or its weight, or is its opposite.
_UNCLEAR = re.compile(
    r"std|stdev|stddev|stderr|var|variance|scal(e|er|ing)|weights?|coeff?(icient)?s?|factor|lambda|multiplier"
    r"|count|num|steps|threshold|lr|grad|ratio|delta|diff|gap|drop|neg|negative|rejected|penalty|mixed"
    r"|elapsed|wall|(approx)?kl|clipfrac|attack"
)
# These words make a setting or a position of a score only from one side: `code_accuracy` is still a score.
_NO_RESULT = re.compile(
    r"(^|_)(target|goal|desired|required|n)_(?!(val|valid|test|eval|train|domain)_)"
    r"|_(codes?|bits|reduction|type|mode|index|idx|patience|tol|tolerance|limit|budget|goal|target|window"
    r"|interval|freq|decay|momentum|smoothing)$"
    r"|(^(max|min)|(^|_)(best|peak))_.*_(epoch|step|iter|iteration)$|(^|_)(epoch|step|iter)_(of|at)_"
    r"|(^|_)(b?fp?(4|8|16|32|64)|tf32|int[48]|b?float\d*|half|amp|matmul)_precision|precision_(b?fp?|int)(8|16|32)"
)


@lru_cache(maxsize=1 << 14)
def best_end(name: str) -> Literal["min", "max"] | None:
    """Whether a metric's least or greatest value is its best. None unless whole words of its name say so."""
    spelled = spelling(_ODD_CASE.sub(lambda word: f"_{word[0].lower()}_", name).replace("@", "_at_"))
    spelled = _SCORE_OF_TWO_WORDS.sub(lambda words: words[0].replace("_", ""), spelled)
    words = re.findall(r"[^\W\d_]+\d*", spelled)
    if any(map(_UNCLEAR.fullmatch, words)) or _NO_RESULT.search(spelling(name.rpartition("/")[2])):
        return None
    lower = [word for word in words if _LOWER_IS_BETTER.fullmatch(word) or LOSS_WORD.fullmatch(word)]
    higher = [word for word in words if _HIGHER_IS_BETTER.fullmatch(word)]
    if lower and higher:  # `dice_loss` is a loss, but `dice/loss` and `loss/dice` may be either
        return "min" if words[-1] in lower and higher[-1] in spelling(name.rpartition("/")[2]) else None
    if lower:
        return None if words[-1] not in lower and BESIDE_LOSSES.fullmatch(words[-1]) else "min"
    if _DURATION.search(spelled):
        return None if higher else "min"
    return "max" if higher or _BARE_SCORE.search(spelled) else None
