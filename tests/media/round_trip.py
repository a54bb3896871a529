"""Logging items through a real Publisher, and reading them back."""

import itertools
import warnings
from contextlib import contextmanager

import numpy as np

import torsh_widget as tw

_numbers = itertools.count()


@contextmanager
def warnings_told():
    """A list that has the messages once the block has ended."""
    told = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", tw.TorshWidgetWarning)
        yield told
    told += [str(warning.message) for warning in caught]


def loaded(name="job"):
    """Without the job's warnings, which `load` gives again."""
    with warnings_told():
        return tw.load(name)


def logged(*items):
    """What comes back of items that are logged under one name, a step each, and the job's warnings."""
    with warnings_told() as told, tw.Publisher(f"job{next(_numbers)}", info=False) as pub:
        for item in items:
            pub.log(loss=0.5, x=item)
    run = loaded(pub.name)
    assert len(run.series("loss")) == len(items)
    return list(run.media("x")["value"]) if run.media_names else [], told


def plainly(*items):
    values, told = logged(*items)
    assert told == []
    assert len(values) == len(items)
    return values


def pixels(item):
    return np.asarray(plainly(item)[0])


def refusal(item):
    values, (told,) = logged(item, item)
    assert values == []
    assert "'x' was not logged" in told
    return told
