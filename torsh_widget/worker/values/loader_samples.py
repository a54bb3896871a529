"""Counting the samples in a `DataLoader`'s batches, with what the loader says of their size."""

from collections.abc import Container
from contextlib import suppress
from typing import Any

from .plain_batches import Fields, array_types, fields_of, plain_samples_in
from .sampler_length import has_harmless_length
from .samples import possible_samples_in, samples_in


class LoaderSamples:
    """Counts the batches of a loader, or of its iterator. A count that the loader rules out is None."""

    def __init__(self, loader: Any) -> None:
        self.is_stacked = False  # PyTorch collates, so the samples lie along the first dimension
        self._is_uncollated = False
        self._arrays = array_types()
        # The first plain record: its type, its fields' keys, types and shapes, and its count.
        self._usual_type: Any = None
        self._usual_fields: Fields = ()
        self._usual_count: int | None = None
        self._sizes: Container[int] | None = None
        with suppress(Exception):  # a loader can be any object
            self._read(loader.iterable if type(loader).__module__.startswith("tqdm") else loader)

    def _read(self, loader: Any) -> None:
        if hasattr(loader, "collate_fn"):
            collate, batches = loader.collate_fn, loader.batch_sampler
        else:
            collate, batches = loader._collate_fn, loader._index_sampler if loader._auto_collation else None
        if batches is None:
            return
        self._is_uncollated = collate is list or collate is tuple
        self.is_stacked = getattr(collate, "__name__", None) == "default_collate"
        if type(batches).__name__ == "BatchSampler":  # other samplers may vary the size
            size = batches.batch_size
            self._sizes = range(1, size + 1)
            with suppress(Exception):  # a stream has no length
                if has_harmless_length(batches):
                    self._sizes = {size, len(batches.sampler) % size or size}

    def count(self, batch: Any) -> int | None:
        try:
            if type(batch) is self._usual_type and len(batch) == len(self._usual_fields):
                for key, kind, shape in self._usual_fields:
                    if type(field := batch[key]) is not kind or field.shape != shape:
                        break
                else:
                    return self._usual_count
        except Exception:  # a key may be missing, and a nested tensor may have no shape
            pass
        return self._count_anew(batch)

    def _count_anew(self, batch: Any) -> int | None:
        if self._is_uncollated and isinstance(batch, list | tuple):
            return len(batch)
        if (plain := plain_samples_in(batch, self._arrays)) is None:
            return self._checked(samples_in(batch), batch)
        count = self._checked(plain, batch)
        if self._usual_type is None and type(batch) not in self._arrays:
            self._usual_type, self._usual_fields, self._usual_count = type(batch), fields_of(batch), count
        return count

    def _checked(self, count: int | None, batch: Any) -> int | None:
        if self._sizes is None:
            return count
        if not self.is_stacked:
            return count if count is not None and count in self._sizes else None
        if count is not None:
            return count
        possible = [one for one in possible_samples_in(batch) if one in self._sizes]
        return possible[0] if possible else None
