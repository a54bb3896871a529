"""The short way to count the usual batches: an array, or a few arrays that agree on their first dimension.

It gives what `samples_in` gives, which costs several times as much when the CPU's caches are cold.
"""

import sys
from typing import Any

_ARRAYS = ("torch", "Tensor"), ("numpy", "ndarray")

Fields = tuple[tuple[Any, Any, tuple[int, ...]], ...]  # the key, the type and the shape of each


def array_types() -> frozenset[type]:
    """PyTorch's and NumPy's, if the job has imported them. A subclass may give its shape another meaning."""
    found = (getattr(sys.modules.get(library), name, None) for library, name in _ARRAYS)
    return frozenset(kind for kind in found if isinstance(kind, type))


def plain_samples_in(batch: Any, arrays: frozenset[type]) -> int | None:
    """None if the batch needs a closer look."""
    kind, rows = type(batch), None
    try:
        if kind is tuple or kind is list:
            # Other lists may hold samples, as may one whose arrays all have the three dimensions of an image.
            if not 1 < len(batch) < 4:
                return None
            fields, is_record = batch, False
        elif kind is dict:
            # A single row of tokens may join several sequences.
            if "input_ids" in batch and (len(shape := batch["input_ids"].shape) < 2 or shape[0] == 1):
                return None
            fields, is_record = batch.values(), True
        else:
            return batch.shape[0] if kind in arrays else None
        for field in fields:
            if type(field) not in arrays:
                return None
            shape = field.shape
            if rows is None:
                rows = shape[0]
            elif shape[0] != rows:
                return None
            is_record = is_record or len(shape) != 3
    except Exception:  # a scalar has no first dimension, and a nested tensor may have no shape
        return None
    return rows if is_record else None


def fields_of(record: Any) -> Fields:
    """Another record of its type with the same fields is plain if this one is, and has as many samples."""
    fields = record.items() if type(record) is dict else enumerate(record)
    return tuple((key, type(field), field.shape) for key, field in fields)
