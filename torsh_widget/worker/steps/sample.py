"""One look at what a thread is doing."""

from dataclasses import dataclass


@dataclass(slots=True)
class Sample:
    at: float
    seconds: float  # since the one before, which it stands for
    where: str
    phase: str | None
    kind: int  # one of those in `protocol/profile.py`. It changes if the time turns out to be no step's
