"""Named values of one run or of several, as rows of text in which different values look different."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

_MOST_ROWS = 300
_LONGEST_VALUE = 200
_LEAD = 20  # characters kept before the place where long values part

Path = tuple[str, ...]


class Value(NamedTuple):
    likeness: str  # equal for values that do not differ
    as_json: str


class Row(NamedTuple):
    name: str
    texts: list[str]  # one for each different value
    which: list[int | None]  # each run's place in `texts`, or None if it lacks the name


class Table(NamedTuple):
    rows: list[Row]
    has_any: list[bool]  # by run. One that recorded nothing differs from no other
    left_out: int  # rows


def flattened(values: Mapping[str, Any], *, of_logs: bool = False) -> dict[Path, Value]:
    """`of_logs` allows for TensorBoard, which nests names with a slash and has only numbers and text."""
    likeness: Callable[[Any], str] = _as_tensorboard_has_it if of_logs else _as_json
    return {path: Value(likeness(value), _as_json(value)) for path, value in _flat(values, of_logs)}


def table(runs: Sequence[Mapping[Path, Value]], *, only_differing: bool) -> Table:
    """Of too many rows, the least nested are kept."""
    recorded = list(filter(None, runs))
    paths = list(dict.fromkeys(path for run in recorded for path in run))
    if only_differing and len(recorded) > 1:
        unlike = {path for run in recorded for path, _ in run.items() ^ recorded[0].items()}
        paths = [p for p in paths if p in unlike and len({p in r and r[p].likeness for r in recorded}) > 1]
    kept = set(sorted(paths, key=len)[:_MOST_ROWS])
    rows = [_row(path, [run.get(path) for run in runs]) for path in paths if path in kept]
    return Table(rows, list(map(bool, runs)), len(paths) - len(rows))


def _row(path: Path, values: Sequence[Value | None]) -> Row:
    different: dict[str, str] = {}
    for value in filter(None, values):
        different.setdefault(value.likeness, value.as_json)
    places = {likeness: place for place, likeness in enumerate(different)}
    which = [None if value is None else places[value.likeness] for value in values]
    return Row(_cut(".".join(path)), _texts(list(different.values())), which)


def _flat(values: Mapping[str, Any], slash_nests: bool, prefix: Path = ()) -> Iterator[tuple[Path, Any]]:
    for name, value in values.items():
        path = (*prefix, *(str(name).split("/") if slash_nests else [str(name)]))
        if isinstance(value, dict) and value:
            yield from _flat(value, slash_nests, path)
        else:
            yield path, value


def _as_json(value: Any) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)


def _as_tensorboard_has_it(value: Any) -> str:
    is_whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
    text = str(int(value) if is_whole else value)
    return f"[{text[1:-1].removesuffix(',')}]" if text[:1] + text[-1:] == "()" else text  # a tuple as a list


def _texts(quoted: list[str]) -> list[str]:
    """Text has no quotes, unless different values would then look alike, as 1 and "1" do."""
    texts = [json.loads(text) or text if text.startswith('"') else text for text in quoted]
    if len({" ".join(text.split()) for text in texts}) < len(quoted):
        texts = quoted
    # In sorted order, the text that is most like another stands beside it.
    order = sorted(texts)
    beside = {text: order[max(place - 1, 0) : place + 2] for place, text in enumerate(order)}
    return [_cut(text, beside[text]) for text in texts]


def _cut(text: str, beside: Sequence[str] = ()) -> str:
    """A long value keeps the part where it differs from the one that is most like it."""
    if len(text) <= _LONGEST_VALUE:
        return text
    shared = max((_shared_length(text, other) for other in beside if other != text), default=0)
    start = shared - _LEAD if shared > _LONGEST_VALUE - _LEAD else 0
    end = start + _LONGEST_VALUE
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")


def _shared_length(text: str, other: str) -> int:
    differences = (place for place, (a, b) in enumerate(zip(text, other, strict=False)) if a != b)
    return next(differences, min(len(text), len(other)))
