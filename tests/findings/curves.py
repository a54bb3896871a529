"""Seeded curves of many shapes, sick and innocent, and the runs that log them."""

import numpy as np

from ..streams import Script
from .jobs import state_of

STEPS = 3000
T = np.arange(STEPS)


def run_of(columns, steps=None, *, ended=True, **plan):
    return state_of([script_of(columns, steps, ended=ended, **plan)])


def script_of(columns, steps=None, *, ended=True, place=(), **plan):
    """A column is an array with a value for each step, or a pair of steps and values."""
    script = Script(*place, **plan)
    for name, column in columns.items():
        own, values = column if isinstance(column, tuple) else (steps, column)
        own = np.arange(len(values)) if own is None else own
        if len(own):
            script.rows(own, times=np.zeros(len(own)), **{name: values})
    return script.goodbye() if ended else script


def findings_of(columns, steps=None, **options):
    return run_of(columns, steps, **options).findings()


def verdicts(findings):
    """The kinds, without the notes on single hard batches."""
    return [f.kind for f in findings if (f.kind, f.severity) != ("loss_spike", "info")]


def noisy(values, seed, sigma=0.04):
    return values * np.random.default_rng(seed).lognormal(0, sigma, np.shape(values))


def falling(start=6.0, end=2.0, pace=200):
    return end + (start - end) * np.exp(-T / pace)


def ramp(first, last):
    return np.clip((T - first) / (last - first), 0, 1)


def every(gap, values):
    return T[gap - 1 :: gap], values[gap - 1 :: gap]


def cosine(period):
    return 1e-3 * (1 + np.cos(np.pi * (T % period) / period)) / 2


def _mixup(seed):
    random = np.random.default_rng(seed)
    return falling() + (6 - falling()) * 0.8 * random.beta(0.2, 0.6, STEPS)


def _wandering(seed, sigma, memory=0.98):
    shocks = np.random.default_rng(seed).normal(0, np.sqrt(1 - memory**2), STEPS + 500)
    return np.exp(sigma * np.convolve(shocks, memory ** np.arange(500))[500 : STEPS + 500])


def _warm_restarts(seed):
    rate = cosine(750)
    loss = falling(2.3, 0.05, 60) + 500 * rate * np.exp(-T / 4000)
    return {"loss": noisy(loss, seed), "lr": rate, "val_loss": every(50, noisy(loss + 0.3, seed, 0.01))}


def _lucky(seed):
    """Small batches of a good classifier, of which some hold no hard sample."""
    is_easy = np.random.default_rng(seed).random(STEPS) < 0.1 * ramp(300, 600)
    return noisy(falling(0.69, 0.15, 150), seed, 0.25) * np.where(is_easy, 0.05, 1)


def _running_sum(seed):
    steps, values = T[::100], noisy(falling(2.3, 0.4), seed)[::100]
    return {"loss": (steps, np.append(values[0] / 100, values[1:]))}


INNOCENT = {
    "converged": lambda seed: {"loss": noisy(falling(pace=20), seed)},
    "converged in five steps": lambda seed: {"loss": noisy(falling(pace=2), seed)},
    "very noisy": lambda seed: {"loss": noisy(falling(), seed, 0.5)},
    "mixup": lambda seed: {"loss": _mixup(seed)},
    "wandering": lambda seed: {"loss": falling() * _wandering(seed, 0.05)},
    "wandering near zero": lambda seed: {"loss": falling(2.3, 1e-3, 50) * _wandering(seed, ramp(200, 600))},
    "flat through a warm-up": lambda seed: {
        "loss": noisy(np.append([6.0] * 200, falling()[:-200]), seed, 0.01)
    },
    "a long warm-up": lambda seed: {
        "loss": noisy(6.9 - 4 * ramp(1000, 3000), seed, 0.01),
        "lr": 1e-3 * ramp(0, 1500),
    },
    "a warm-up that gathers pace": lambda seed: {"loss": noisy(6.9 - 2 * (T / STEPS) ** 3, seed, 1e-5)},
    "a flat fine-tune": lambda seed: {"loss": noisy(np.full(STEPS, 0.3), seed)},
    "a slow fine-tune": lambda seed: {"loss": noisy(falling(1.9, 1.78, 300), seed)},
    "resumed on a plateau": lambda seed: {"loss": (T + 50_000, noisy(np.full(STEPS, 2.8), seed))},
    "a curriculum": lambda seed: {"loss": noisy(falling() * (1 + 0.2 * (T > 1500)), seed)},
    "harder data, better validation": lambda seed: {
        "loss": noisy(falling() * (1 + 0.4 * ramp(1000, 2000)), seed),
        "val_loss": every(100, falling(pace=900)),
    },
    "warm restarts": _warm_restarts,
    "a cyclic rate": lambda seed: {
        "loss": noisy(falling(2.3, 0.2, 80) + 0.3 * np.sin(np.pi * T / 600) ** 2 * ramp(0, 900), seed),
        "lr": 1e-5 + 1e-2 * (1 - np.abs(T % 600 / 300 - 1)),
    },
    "a GAN": lambda seed: {
        "d_loss": noisy(0.5 + ramp(500, 1500), seed, 0.2),
        "g_loss": noisy(1 + 4 * ramp(0, STEPS), seed, 0.2),
    },
    "a GAN in balance": lambda seed: {"lossD": noisy(np.full(STEPS, 1.386), seed), "lossG": np.ones(STEPS)},
    "an agent": lambda seed: {"loss": noisy(0.1 + 5 * ramp(0, 2000), seed, 0.3), "episode_reward": T * 0.1},
    "a policy loss": lambda seed: {"loss": np.random.default_rng(seed).normal(0.01, 0.05, STEPS)},
    "a negative loss": lambda seed: {"loss": noisy(falling(), seed) - 5},
    "a running sum that begins with one batch": _running_sum,
    "an average that begins at zero": lambda seed: {
        "loss": np.convolve(noisy(falling(), seed), 0.1 * 0.9 ** np.arange(200))[:STEPS]
    },
    "validation that levels off": lambda seed: {
        "loss": noisy(falling(end=0.5, pace=900), seed),
        "val_loss": every(50, noisy(falling() * (1 + 0.02 * ramp(1500, STEPS)), seed, 0.01)),
    },
    "noisy validation": lambda seed: {
        "loss": noisy(falling(end=0.5, pace=900), seed),
        "val_loss": every(50, noisy(falling(), seed, 0.08)),
    },
    "lucky batches": lambda seed: {"loss": _lucky(seed)},
    "an agent that begins near zero": lambda seed: {"loss": noisy(np.where(T > 0, 0.1, 8e-5), seed, 0.2)},
    "a slow fall from chance": lambda seed: {
        "loss": noisy(falling(4.62, 3.4, 900), seed, 0.02),
        "lr": T * 0 + 0.1,
    },
    "a cosine to zero": lambda seed: {"loss": noisy(falling(), seed), "lr": cosine(STEPS)},
    "a line to zero": lambda seed: {"loss": noisy(falling(), seed), "lr": ramp(0, 100) * (1 - T / STEPS)},
    "step decay": lambda seed: {"loss": noisy(falling(pace=900), seed), "lr": 0.1 ** (1 + T // 900)},
    "cuts on a plateau": lambda seed: {
        "loss": noisy(falling(pace=40), seed),
        "lr": 0.1 ** np.clip(T // 100 - 1, 2, 8),
    },
}

SICK = {
    "a jump": ("divergence", lambda seed: {"loss": noisy(np.where(T < 1500, falling(), 585), seed)}),
    "a small jump": ("divergence", lambda seed: {"loss": noisy(falling() * (1 + (T >= 1500)), seed)}),
    "a slow climb": ("divergence", lambda seed: {"loss": noisy(falling() + 4 * ramp(1200, STEPS), seed)}),
    "a climb from the start": ("divergence", lambda seed: {"loss": noisy(2.3 * np.exp(T / 500), seed)}),
    "blown up, and back at chance": (
        "divergence",
        lambda seed: {"loss": noisy(2.3 + 900 * (T > 0) * np.exp(-T / 100), seed)},
    ),
    "back to chance": (
        "divergence",
        lambda seed: {"loss": noisy(np.where(T < 1500, falling(2.3, 1.6), 2.3), seed, 0.02)},
    ),
    "wild swings after a fall": (
        "divergence",
        lambda seed: {"loss": falling(32, 7, 60) * np.where(T > 700, noisy(T * 0 + 3.2, seed, 0.5), 1)},
    ),
    "both losses": (
        "divergence",
        lambda seed: {
            "loss": noisy(falling() + 9 * ramp(1500, 2000), seed),
            "val_loss": every(100, falling() + 9 * ramp(1500, 2000)),
        },
    ),
    "validation alone": (
        "divergence",
        lambda seed: {"val_loss": every(100, noisy(falling() + 900 * ramp(1500, 1800), seed))},
    ),
    "flat at chance": ("not_learning", lambda seed: {"loss": noisy(np.full(STEPS, 2.303), seed, 0.01)}),
    "down to chance": ("not_learning", lambda seed: {"loss": noisy(falling(2.5, 2.303, 30), seed, 0.003)}),
    "flat elsewhere": ("not_learning", lambda seed: {"loss": noisy(np.full(STEPS, 41.0), seed, 0.01)}),
    "dead after its first mean": (
        "not_learning",
        lambda seed: {"loss": noisy(np.where(T > 0, 2.35, 9e14), seed, 0.005)},
    ),
    "frozen at a low loss": (
        "not_learning",
        lambda seed: {
            "loss": noisy(np.full(STEPS, 0.188), seed, 0.1),
            "val_loss": every(100, T * 0 + 0.1891),
        },
    ),
    "flat validation": (
        "not_learning",
        lambda seed: {"val_loss": every(100, noisy(T * 0 + 6.9, seed, 0.002))},
    ),
    "overfitting": (
        "overfitting",
        lambda seed: {
            "loss": noisy(falling(end=0.2, pace=700), seed),
            "val_loss": every(100, noisy(falling() + ramp(900, STEPS), seed, 0.01)),
        },
    ),
    "overfitting far past the start": (
        "overfitting",
        lambda seed: {
            "loss": noisy(falling(end=0.01, pace=400), seed),
            "val_loss": every(100, noisy(falling() + 12 * ramp(600, STEPS), seed, 0.01)),
        },
    ),
    "a rate that is cut each batch": (
        "learning_rate",
        lambda seed: {"loss": noisy(np.full(STEPS, 2.2), seed, 0.01), "lr": 0.1 * 0.9**T},
    ),
    "a schedule that is too short": (
        "learning_rate",
        lambda seed: {"loss": noisy(falling(pace=60), seed), "lr": 1e-3 * (1 - ramp(0, 600))},
    ),
}


def pairs(columns):
    return {name: one if isinstance(one, tuple) else (T, one) for name, one in columns.items()}


def thinned(columns, points):
    """With about so many values of each metric."""
    return {
        name: (steps[:: max(len(steps) // points, 1)], values[:: max(len(steps) // points, 1)])
        for name, (steps, values) in pairs(columns).items()
    }


def in_tokens(columns):
    return {name: ((steps + 1) * 524_288, values) for name, (steps, values) in pairs(columns).items()}


def up_to(columns, last):
    return {
        name: (steps[steps <= last], values[steps <= last])
        for name, (steps, values) in pairs(columns).items()
    }
