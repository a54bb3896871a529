"""Colours for many runs. Each is as far as can be from those before it, also under red-green blindness."""

from functools import cache

import numpy as np

from ..history.points import Floats

_COUNT = 248
_LUMINANCE = 0.12, 0.42  # for a contrast of 2.2 with white, and 3 with a dark theme's paper
_CHROMA = 0.05, 0.15  # neither grey nor loud
_BLIND_SHARE = 0.5  # of a distance

# From linear sRGB: Ottosson's Oklab, and Viénot's deuteranopia.
_TO_CONES = (
    (0.41222147, 0.53633254, 0.05144599),
    (0.21190350, 0.68069955, 0.10739696),
    (0.08830246, 0.28171884, 0.62997870),
)
_TO_OKLAB = (
    (0.21045426, 0.79361779, -0.00407205),
    (1.97799850, -2.42859221, 0.45059371),
    (0.02590404, 0.78277177, -0.80867577),
)
_TO_BLIND = ((0.29275, 0.70725, 0.0), (0.29275, 0.70725, 0.0), (-0.02234, 0.02234, 1.0))
_TO_LUMINANCE = 0.2126, 0.7152, 0.0722


def _linear(levels: Floats) -> Floats:
    shares = levels / 255
    return np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4)


def _oklab(light: Floats) -> Floats:
    return np.asarray(np.cbrt(light @ np.transpose(_TO_CONES)) @ np.transpose(_TO_OKLAB))


@cache
def further_colours(taken: tuple[str, ...]) -> list[str]:
    grid = np.indices((18, 18, 18)).reshape(3, -1).T.astype(np.float64) * 15
    luminance, chroma = _linear(grid) @ _TO_LUMINANCE, np.hypot(*_oklab(_linear(grid)).T[1:])
    fits = (np.clip(luminance, *_LUMINANCE) == luminance) & (np.clip(chroma, *_CHROMA) == chroma)
    levels = np.vstack([[list(bytes.fromhex(colour[1:])) for colour in taken], grid[fits]])
    seen, blind = _oklab(_linear(levels)), _oklab(_linear(levels) @ np.transpose(_TO_BLIND))

    room, chosen = np.full(len(levels), np.inf), []
    for place in range(len(taken) + _COUNT):
        chosen.append(place if place < len(taken) else int(room.argmax()))
        apart = [np.linalg.norm(view - view[chosen[-1]], axis=1) for view in (seen, blind)]
        room = np.minimum(room, (1 - _BLIND_SHARE) * apart[0] + _BLIND_SHARE * apart[1])
    return ["#" + bytes(levels[at].astype(np.uint8)).hex() for at in chosen[len(taken) :]]
