"""A multilayer perceptron, and gradient descent with momentum."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .data import Array, Labels

MOMENTUM = 0.9


class Perceptron:
    """Parameters and gradients are flat, so that one message carries each."""

    def __init__(self, widths: Sequence[int]) -> None:
        self._shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(widths)]  # the last row is bias
        self.parameters = np.zeros(sum(rows * columns for rows, columns in self._shapes), np.float32)
        self._velocity = np.zeros_like(self.parameters)
        self._activations: list[Array] = []
        random = np.random.default_rng(0)  # every worker must start from the same weights
        for layer in self._layers(self.parameters):
            layer[:-1] = random.normal(0, len(layer) ** -0.5, layer[:-1].shape)

    def _layers(self, flat: Array) -> list[Array]:
        ends = np.cumsum([rows * columns for rows, columns in self._shapes])
        return [
            part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), self._shapes, strict=True)
        ]

    def forward(self, inputs: Array, labels: Labels) -> tuple[float, float]:
        """The cross-entropy and the accuracy."""
        *hidden, last = self._layers(self.parameters)
        self._activations = [inputs]
        for layer in hidden:
            self._activations.append(np.maximum(self._activations[-1] @ layer[:-1] + layer[-1], 0))
        scores = self._activations[-1] @ last[:-1] + last[-1]
        scores -= scores.max(axis=1, keepdims=True)
        scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
        self._activations.append(np.exp(np.maximum(scores, -30)))  # subnormal floats are slow
        loss = -scores[np.arange(len(labels)), labels].mean()
        return float(loss), float((scores.argmax(axis=1) == labels).mean())

    def backward(self, labels: Labels) -> Array:
        """The gradient of the last `forward`'s loss."""
        error = self._activations.pop()
        error[np.arange(len(labels)), labels] -= 1
        error /= len(labels)
        gradient = np.empty_like(self.parameters)
        for layer, part in zip(
            self._layers(self.parameters)[::-1], self._layers(gradient)[::-1], strict=True
        ):
            inputs = self._activations.pop()
            part[:-1], part[-1] = inputs.T @ error, error.sum(axis=0)
            if self._activations:
                error = (error @ layer[:-1].T) * (inputs > 0)
        return gradient

    def descend(self, gradient: Array, learning_rate: float) -> None:
        self._velocity *= MOMENTUM
        self._velocity += gradient
        self.parameters -= learning_rate * self._velocity
