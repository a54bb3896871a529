"""Colours. The hues are Okabe and Ito's colour-blind-safe set, toned to read on light and on dark."""

from bokeh.palettes import interp_palette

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
_OWN_PHASES = (YELLOW, "#7c6bd6", RED)
UNEXPLAINED = GREY
WAIT = GREY + "55"

HEAT_LIGHT = list(interp_palette(("#eef4fb", "#a9cdee", "#4a90d9", "#173f7c"), 64))
HEAT_DARK = list(interp_palette(("#1a2533", "#1f4d80", "#3f8fdc", "#cbe6ff"), 64))

# For the light theme and the dark one. A change runs from blue, for less, over grey to gold, for more.
LAYER_PALETTES = {
    "value": (HEAT_LIGHT, HEAT_DARK),
    "change": (
        list(
            interp_palette(("#1d5aa6", "#5b9fdf", "#b4d3f0", "#eff1f4", "#f7dc9c", "#eaac24", "#a36c00"), 65)
        ),
        list(
            interp_palette(("#9fd0ff", "#3f8fdc", "#27507d", "#262b33", "#6e5419", "#cf9212", "#ffdc7a"), 65)
        ),
    ),
    "zero": ("#59616d", "#7d8693"),
    "bad": (RED, RED),
}


def phase_colours(phases: list[str]) -> dict[str, str]:
    own = [phase for phase in phases if phase not in _PHASES]
    return {phase: _PHASES.get(phase) or _OWN_PHASES[own.index(phase) % len(_OWN_PHASES)] for phase in phases}
