"""The task: name the constellation in a noisy picture, however it is turned."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Labels = NDArray[np.int64]

CLASSES = 10
SIDE = 16
BATCH_SIZE = 384
_STARS = 5
_STAR_WIDTH = 0.11
_NOISE = 0.3
_CONSTELLATIONS = np.random.default_rng(7).uniform(-0.6, 0.6, (CLASSES, _STARS, 2)) @ [1, 1j]


@dataclass(frozen=True)
class Shard:
    """One worker's examples. Pictures are drawn `zoom` times too large, and shrunk."""

    labels: Labels
    stars: NDArray[np.complex128]
    zoom: int
    random: np.random.Generator

    @classmethod
    def generate(cls, seed: list[int], batches: int, zoom: int = 1) -> "Shard":
        random, size = np.random.default_rng(seed), batches * BATCH_SIZE
        labels = random.integers(CLASSES, size=size)
        turns = np.exp(2j * np.pi * random.random((size, 1)))
        shifts = random.normal(0, 0.07, (size, 1, 2)) @ [1, 1j]
        return cls(labels, _CONSTELLATIONS[labels] * turns + shifts, zoom, random)

    def batches(self, count: int) -> Iterator[tuple[Array, Labels]]:
        for chosen in self.random.permutation(len(self.labels)).reshape(-1, BATCH_SIZE)[:count]:
            pictures = self._draw(self.stars[chosen])
            noise = self.random.standard_normal(pictures.shape, np.float32)
            yield pictures + _NOISE * noise, self.labels[chosen]

    def _draw(self, stars: NDArray[np.complex128]) -> Array:
        side = SIDE * self.zoom
        centres = (np.arange(side) + 0.5) / side * 2 - 1
        rows, columns = (
            np.exp(-0.5 * np.minimum(((axis[..., None] - centres) / _STAR_WIDTH) ** 2, 40)).astype(np.float32)
            for axis in (stars.imag, stars.real)
        )
        large = (rows.transpose(0, 2, 1) @ columns).reshape(-1, SIDE, self.zoom, SIDE, self.zoom)
        pictures: Array = large.mean(axis=(2, 4)).reshape(len(stars), -1)
        return pictures
