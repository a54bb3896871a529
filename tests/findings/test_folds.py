"""Several trainings, one after the other, in one run."""

import numpy as np
import pytest

from ..streams import Script
from .curves import findings_of, noisy
from .jobs import feed, state_of

EPOCHS = np.arange(150)
LEARNS = 2 * np.exp(-EPOCHS / 60) + 0.2
SIGNS = {"epoch": np.tile(EPOCHS, 3), "fold": np.repeat([0, 1, 2], 150)}


def folds(*losses):
    return noisy(np.concatenate(losses), seed=0, sigma=0.01)


@pytest.mark.parametrize("sign", SIGNS)
def test_a_new_fold_is_no_divergence(sign):
    loss = folds(LEARNS, LEARNS, LEARNS)
    assert findings_of({"loss": loss, "val_loss": loss + 0.1, sign: SIGNS[sign]}) == []


@pytest.mark.parametrize("fold", range(3))
def test_a_fold_that_diverges_is_told_once(fold):
    losses = [np.where(EPOCHS < 100, LEARNS, 9.0) if one == fold else LEARNS for one in range(3)]
    (finding,) = findings_of({"loss": folds(*losses), **SIGNS})
    assert (finding.kind, finding.severity, finding.first_step) == ("divergence", "error", 150 * fold + 100)


def test_a_blow_up_where_the_epoch_goes_back_is_no_fold():
    (finding,) = findings_of({"loss": folds(LEARNS, np.full(300, 30.0)), **SIGNS})
    assert (finding.kind, finding.first_step) == ("divergence", 150)


def test_a_fold_is_known_live_though_its_loss_comes_after_its_epoch():
    loss, script, live = folds(LEARNS, LEARNS, LEARNS), Script(), state_of([])
    for steps in np.split(np.arange(450), [150, 151, 152, 300, 320]):
        script.rows(steps, epoch=SIGNS["epoch"][steps])
        if len(steps := steps[steps % 5 == 4]):
            script.rows(steps, loss=loss[steps])
    for frame in script.frames:
        feed(live, [frame])
        assert live.findings() == []
