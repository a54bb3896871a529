"""Small PyTorch trainings that go wrong, and their look-alikes that do not. Only their curves are logged."""

import pytest

import torsh_widget as tw

from .curves import verdicts

pytestmark = pytest.mark.slow

BATCH, CLASSES, WIDTH = 64, 10, 16


def train(
    *, epochs=20, samples=2048, rate=0.1, noise=0.0, adam=False, schedule=None, each="epoch", shuffled=False
):
    """`schedule` makes a scheduler from `torch.optim.lr_scheduler` and the optimizer."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    inputs = torch.randn(samples + 1024, WIDTH)
    labels = (inputs @ torch.randn(WIDTH, CLASSES) + torch.randn(len(inputs), CLASSES)).argmax(1)
    labels = torch.where(torch.rand(len(labels)) < noise, torch.randint(CLASSES, labels.shape), labels)
    model = torch.nn.Sequential(torch.nn.Linear(WIDTH, 128), torch.nn.ReLU(), torch.nn.Linear(128, CLASSES))
    optimizer = (torch.optim.Adam if adam else torch.optim.SGD)(model.parameters(), lr=rate)
    scheduler = schedule and schedule(torch.optim.lr_scheduler, optimizer)
    entropy = torch.nn.functional.cross_entropy
    with tw.Publisher("job", total_epochs=epochs) as pub:
        for epoch in range(epochs):
            for number, rows in enumerate(torch.randperm(samples).split(BATCH)):
                step = epoch * (samples // BATCH) + number
                loss = entropy(
                    model(inputs[rows]), torch.randint(CLASSES, rows.shape) if shuffled else labels[rows]
                )
                optimizer.zero_grad()
                loss.backward()
                norm = torch.nn.utils.clip_grad_norm_(model.parameters(), float("inf"))
                optimizer.step()
                pub.log(step=step, loss=loss, grad_norm=norm, lr=optimizer.param_groups[0]["lr"], epoch=epoch)
                if scheduler and each == "batch":
                    scheduler.step()
            with torch.no_grad():
                held_out = entropy(model(inputs[samples:]), labels[samples:])
            pub.log(step=step, val_loss=held_out)
            if scheduler and each != "batch":
                scheduler.step(*([held_out] if each == "evaluation" else []))
    return tw.load("job").findings


def of_learning(findings):
    """A busy machine may add findings about speed."""
    return [kind for kind in verdicts(findings) if kind not in ("slowdown", "memory_growth", "hang")]


SICK = {
    "a rate that is far too high": ("divergence", {"rate": 10.0, "epochs": 10}),
    "the same with Adam": ("divergence", {"rate": 5.0, "adam": True}),
    "a rate that jumps": (
        "divergence",
        {"schedule": lambda lr, o: lr.MultiStepLR(o, [10], 50), "epochs": 12},
    ),
    "labels that do not match": ("not_learning", {"shuffled": True}),
    "a rate that is far too low": ("not_learning", {"rate": 1e-7}),
    "few samples with noisy labels": (
        "overfitting",
        {"samples": 256, "noise": 0.3, "adam": True, "rate": 3e-3, "epochs": 80},
    ),
    "step decay after each batch": (
        "learning_rate",
        {"schedule": lambda lr, o: lr.StepLR(o, 7), "each": "batch"},
    ),
    "milestones after each batch": (
        "learning_rate",
        {"schedule": lambda lr, o: lr.MultiStepLR(o, [10, 15]), "each": "batch"},
    ),
    "exponential decay after each batch": (
        "learning_rate",
        {"schedule": lambda lr, o: lr.ExponentialLR(o, 0.9), "each": "batch"},
    ),
    "a cosine after each batch": (
        "learning_rate",
        {"schedule": lambda lr, o: lr.CosineAnnealingLR(o, 20), "each": "batch"},
    ),
}
INNOCENT = {
    "plain": {},
    "noisy labels": {"noise": 0.3},
    "step decay": {"schedule": lambda lr, o: lr.StepLR(o, 7)},
    "a cosine": {"schedule": lambda lr, o: lr.CosineAnnealingLR(o, 20)},
    "one cycle": {"schedule": lambda lr, o: lr.OneCycleLR(o, 0.05, total_steps=640), "each": "batch"},
    "a long warm-up": {"schedule": lambda lr, o: lr.LinearLR(o, 1e-6, total_iters=600), "each": "batch"},
    "warm restarts": {"schedule": lambda lr, o: lr.CosineAnnealingWarmRestarts(o, 5), "rate": 0.3},
    "cuts on a plateau": {
        "schedule": lambda lr, o: lr.ReduceLROnPlateau(o, patience=1, threshold=0.02),
        "each": "evaluation",
        "rate": 0.3,
        "epochs": 70,
    },
}


@pytest.mark.parametrize("mistake", SICK)
def test_a_training_that_goes_wrong(mistake):
    kind, options = SICK[mistake]
    assert of_learning(train(**options)) == [kind]


@pytest.mark.parametrize("recipe", INNOCENT)
def test_a_training_that_goes_well(recipe):
    assert of_learning(train(**INNOCENT[recipe])) == []
