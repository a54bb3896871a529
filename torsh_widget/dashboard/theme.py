"""Colours. The hues are Okabe and Ito's colour-blind-safe set, toned to read on light and on dark."""

from bokeh.palettes import interp_palette

from .palette import further_colours

BLUE = "#2f7fd1"
SKY = "#6dbbea"
ORANGE = "#e69f00"
GREEN = "#1fa887"
PURPLE = "#cc79a7"
RED = "#dd5a1c"
YELLOW = "#cdbf3a"
GREY = "#8d96a3"

HIGHLIGHT = PURPLE
SERIES = (BLUE, ORANGE, GREEN, SKY, RED, YELLOW, GREY, "#7c6bd6")
# Apart from a mean's blue, validation's orange and each other, also under simulated red-green blindness.
RANKS = (PURPLE, "#187830", "#78549c", "#848418", "#d86054", "#3c6c6c", "#3cc0e4", "#b4a884")
SPARE_RANKS = ("#90c060", "#c03c78", "#78c0a8", "#b47878")  # for a rank whose own is taken

_PHASES = {"data": ORANGE, "forward": SKY, "backward": BLUE, "computation": BLUE, "optimizer": GREEN}
# None is the colour of a part of the time bar.
_OWN_PHASES = (YELLOW, "#7c6bd6", "#187830", "#96602c", "#90c060", "#3c6c6c", "#f0a890", "#848418")
BETWEEN_STEPS = PURPLE
UNEXPLAINED = GREY
WAIT = GREY + "55"

HEAT_LIGHT = list(interp_palette(("#eef4fb", "#a9cdee", "#4a90d9", "#173f7c"), 64))
HEAT_DARK = list(interp_palette(("#1a2533", "#1f4d80", "#3f8fdc", "#cbe6ff"), 64))

# For the light theme and the dark one. No end is the paper's colour, which stands for "not measured".
_VALUES = (
    ("#f5eab0", "#b5dcb8", "#56b4c4", "#2f7fd1", "#1c2f70"),
    ("#322c66", "#2c5f9e", "#2fa0b0", "#9ad6a8", "#f6efc0"),
)
_CHANGES = (  # from blue, for less, over grey to gold, for more
    ("#173f7c", "#3f8fdc", "#a9cdee", "#eceef2", "#f8d98c", "#e8a21a", "#8a5608"),
    ("#cbe6ff", "#4a97e0", "#27507d", "#262b33", "#75591a", "#d99a14", "#ffeeb0"),
)
LAYER_PALETTES = {
    "value": [interp_palette(stops, 65) for stops in _VALUES],
    "change": [interp_palette(stops, 65) for stops in _CHANGES],
    "zero": ("#59616d", "#7d8693"),
    "bad": (RED, RED),
}


def run_colour(place: int) -> str:
    if place < len(SERIES):
        return SERIES[place]
    more = further_colours(SERIES)
    return more[(place - len(SERIES)) % len(more)]


def phase_colours(phases: list[str]) -> dict[str, str]:
    own = [phase for phase in phases if phase not in _PHASES]
    return {phase: _PHASES.get(phase) or _OWN_PHASES[own.index(phase) % len(_OWN_PHASES)] for phase in phases}
