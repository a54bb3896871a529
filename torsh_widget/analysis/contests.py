"""Losses that play against each other, as a GAN's or an agent's do, going by their names."""

import re
from functools import lru_cache
from itertools import chain, zip_longest

from ..metric_names import is_loss_not_held_out, is_reward, loss_qualifiers, spelling

# The losses of a GAN or an agent.
_PLAYER = re.compile(
    r"(^|_)(d|g|dis|disc|discriminator|gen|generator|gan|adv|adversarial|critic|actor|policy|pg|ppo|td|q|qf|vf)"
    r"\d?(_|$)|(^|_)value_loss"
)
_OPPONENT = re.compile(r"(^|_)(d|dis|disc|discriminator|gan|critic|actor|policy|pg|ppo|td|qf)\d?(_|$)")
_MOST_PLAYERS = 200  # that are compared with each other


@lru_cache(maxsize=16)
def is_contest(loss: str, metrics: frozenset[str]) -> bool:
    """Whether a loss is that of a GAN or of reinforcement learning, by its name and those beside it."""
    return _PLAYER.search(spelling(loss)) is not None or any(map(_is_of_a_contest, metrics))


@lru_cache(maxsize=1 << 14)
def _is_of_a_contest(name: str) -> bool:
    return bool(_OPPONENT.search(spelling(name))) if is_loss_not_held_out(name) else is_reward(name)


@lru_cache(maxsize=16)
def contest_losses(loss: str, metrics: frozenset[str]) -> tuple[str, ...]:
    """This loss and those of the other players, each side in turn. A part gives way to its whole."""
    if not _PLAYER.search(spelling(loss)):
        return (loss,)
    players = sorted(
        name for name in metrics if is_loss_not_held_out(name) and _PLAYER.search(spelling(name))
    )
    players = players[:_MOST_PLAYERS]
    sides: tuple[list[str], list[str]] = [loss], []
    for name in players:
        if name != loss and not any(loss_qualifiers(other) < loss_qualifiers(name) for other in players):
            sides[_is_of_a_contest(name) != _is_of_a_contest(loss)].append(name)
    return tuple(filter(None, chain.from_iterable(zip_longest(*sides))))
