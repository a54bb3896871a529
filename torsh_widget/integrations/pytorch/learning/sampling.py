"""At which steps the layers are sampled: as often as a share of the time allows, and densely after a jump."""

import math
import time

_SHARE = 0.0015  # of the training's time
_SHORTEST_STEP = (
    0.05  # seconds. Quicker steps get the allowance of this one, or small models would have few samples
)
_USUAL_EVERY = 50
_FINE, _FINE_SAMPLES = 5, 100  # a run's first samples are so many times closer, if they are cheap
_SENDERS = 8  # with more ranks that send samples, each sends fewer
_BURST, _MOST_CREDIT = 16, 48  # samples after one jump, and in all until the credit has grown again
_CREDIT_A_SAMPLE = 0.5

_SETTLING = 8  # values, before which nothing is a jump
_WEIGHT = 0.1
_LOSS_SPREADS, _LOSS_SHARE, _GRADIENT_RATIO = 6, 0.25, 5


class SampleSchedule:
    """Intervals are multiples of each other, so ranks that choose different ones still share the rarest."""

    def __init__(self, every: int) -> None:
        self.senders = 1
        self._every = every
        self._next: float = 0 if every else math.inf
        self._burst, self._credit = 0, float(_MOST_CREDIT if every else 0)
        self._costs: list[float] = []
        self._began = time.perf_counter()

    def is_due(self, index: int) -> bool:
        return self._burst > 0 or index >= self._next

    def stop(self) -> None:
        self._next, self._burst, self._credit = math.inf, 0, 0.0

    def note_jump(self) -> None:
        if not self._burst:
            burst = min(_BURST, int(self._credit))
            self._burst, self._credit = burst, self._credit - burst

    def note_sample(self, index: int, seconds: float) -> None:
        """Call it once a sampled step is over, with what the sample cost."""
        self._burst = max(self._burst - 1, 0)
        self._costs = [*self._costs[-3:], seconds]
        if not index:
            self._began = time.perf_counter()
        if index >= self._next:
            interval = self._interval(index)
            self._next = (index // interval + 1) * interval
            self._credit = min(self._credit + _CREDIT_A_SAMPLE, _MOST_CREDIT)

    def _interval(self, index: int) -> int:
        every, step = self._every, (time.perf_counter() - self._began) / max(index, 1)
        # Whoever asks for norms more often than usual has chosen to pay for it.
        allowance = _SHARE * max(step, _SHORTEST_STEP) * max(_USUAL_EVERY / every, 1)
        # The first sample also pays for loading kernels, so it says little of the next.
        least = min(self._costs) / allowance if len(self._costs) > 1 else 0
        least = max(least, every * self.senders / _SENDERS if self.senders > _SENDERS else 0)
        fine = every // _FINE
        if every >= _USUAL_EVERY and every % _FINE == 0 and least <= fine and index < fine * _FINE_SAMPLES:
            return fine
        return int(every * 2 ** math.ceil(math.log2(max(least / every, 1))))


class Level:
    """The usual size of a value, and how far it usually lies from that."""

    def __init__(self) -> None:
        self._mean = self._spread = 0.0
        self._count = 0

    def add(self, value: float) -> None:
        if math.isfinite(value):
            self._count += 1
            weight = max(_WEIGHT, 1 / self._count)
            if self._count > 1:
                self._spread += weight * (abs(value - self._mean) - self._spread)
            self._mean += weight * (value - self._mean)

    def is_loss_jump(self, value: float) -> bool:
        margin = max(_LOSS_SPREADS * self._spread, _LOSS_SHARE * abs(self._mean))
        return self._count >= _SETTLING and value > self._mean + margin

    def is_gradient_jump(self, value: float) -> bool:
        return self._count >= _SETTLING and value > _GRADIENT_RATIO * self._mean > 0
