"""The size of a step's inputs, in a job where that varies, as it does with sequence lengths."""

_STEPS_TO_TELL = 32  # a job whose inputs have kept their size for so long pays for no more looks
_SIZES_THAT_VARY = 3  # an epoch's short last batch makes two


class InputSizes:
    """Adds up the elements of the largest input of each forward in a step."""

    def __init__(self) -> None:
        self.is_wanted = True
        self.of_step = 0.0  # until sizes have been seen to vary, this stays 0
        self._step = self._sum = 0
        self._seen: set[int] = set()

    def add(self, step: int, size: int) -> None:
        """`step` counts the steps that have begun."""
        if step != self._step:
            if self._sum and len(self._seen) < _SIZES_THAT_VARY:
                self._seen.add(self._sum)
            self._step, self._sum = step, 0
        self._sum += size
        if len(self._seen) >= _SIZES_THAT_VARY:
            self.of_step = float(self._sum)
        elif step > _STEPS_TO_TELL:
            self.is_wanted = False
