"""At which steps the layers are sampled: as often as a share of the time allows, and densely after a jump."""

import math
import time

_SHARE = 0.001  # of the training's time
_SHORTEST_STEP = (
    0.05  # seconds. Quicker steps get the allowance of this one, or small models would have few samples
)
_USUAL_EVERY = 50
_FINE, _FINE_SAMPLES = 5, 10  # a run's first samples are so many times closer, if they are cheap
_SENDERS = 8  # with more ranks that send samples, each sends fewer
_BURST, _MOST_CREDIT = 16, 48  # samples after one jump, and in all until the credit has grown again
_CREDIT_A_SAMPLE = 0.5

_SETTLING = 8  # values, before which nothing is a jump
_WEIGHT = 0.1
_CLIMB = 1.7
_MOST_BACKWARDS = 8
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

    def note_jump(self, samples: int = _BURST) -> None:
        if not self._burst:
            burst = min(samples, int(self._credit))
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


class Jumps:
    """Makes the samples denser once the loss or a gradient jumps. It is given only finite values."""

    def __init__(self, schedule: SampleSchedule) -> None:
        self._schedule = schedule
        # By the backward's place in its step, as a GAN has two kinds: a count, a mean, a mean deviation,
        # and the lowest mean since the last sample that a climb asked for.
        self._losses = [(0, 0.0, 0.0, math.inf)] * _MOST_BACKWARDS
        self._gradient = 0, 0.0

    def note_loss(self, place: int, value: float) -> None:
        if place < _MOST_BACKWARDS:
            count, mean, spread, low = self._losses[place]
            rise = value - mean
            if count >= _SETTLING and rise > _LOSS_SPREADS * spread and rise > _LOSS_SHARE * abs(mean):
                self._schedule.note_jump()
            elif mean > _CLIMB * low > 0:
                self._schedule.note_jump(1)
                low = mean
            elif count >= _SETTLING and mean < low:
                low = mean
            weight = _WEIGHT if count >= _SETTLING else 1 / (count + 1)
            spread += weight * (abs(rise) - spread) if count else 0
            self._losses[place] = count + 1, mean + weight * rise, spread, low

    def note_gradient(self, value: float) -> None:
        count, mean = self._gradient
        if count >= _SETTLING and value > _GRADIENT_RATIO * mean > 0:
            self._schedule.note_jump()
        self._gradient = (
            count + 1,
            mean + (_WEIGHT if count >= _SETTLING else 1 / (count + 1)) * (value - mean),
        )
