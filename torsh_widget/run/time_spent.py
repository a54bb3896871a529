"""A run's wall time by what it went to, as users and panels get it."""

import pandas as pd

from ..analysis.time_spent import TimeSpent, time_spent
from .state import RunState


def time_spent_of(state: RunState) -> TimeSpent:
    return state.once("time spent", lambda: time_spent(state.history))


def time_spent_series(state: RunState) -> "pd.Series[float]":
    spent = time_spent_of(state)
    index = pd.Index(list(spent.labels.values()), name="activity", dtype=str)
    return pd.Series(list(spent.seconds.values()), index=index, name="seconds", dtype="float64")
