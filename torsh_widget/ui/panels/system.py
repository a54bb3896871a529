"""What do the processes use? One figure over time, a line a rank."""

import numpy as np

from ...history.buckets import Columns, bucket_width
from ...history.stream import Stream
from .. import theme
from ..scene import Content, Scene
from .curves import Curve, draw

_MOST_POINTS = 300
_LONGEST_IN_SECONDS = 300


class SystemPanel:
    kind = "lines"

    def __init__(self, figure: str, title: str, unit: str, *, always: bool = False) -> None:
        self._figure, self._title, self._unit, self._always = figure, title, unit, always

    def content(self, scene: Scene) -> Content | None:
        streams = [worker.stream for worker in scene.live.workers if self._figure in worker.stream.system]
        if not streams:
            return Content(self._title, empty=("Nothing is measured yet.", "")) if self._always else None
        longest = max(stream.pulses[-1].time - stream.pulses[0].time for stream in streams)
        time_unit, seconds = ("s", 1) if longest < _LONGEST_IN_SECONDS else ("min", 60)
        content = Content(self._title, note=self._unit, x_unit=time_unit)

        highlighted = [stream for stream in streams if stream.rank == scene.choices.rank]
        shown = streams
        if len(streams) > len(theme.SERIES):
            by_value = sorted(streams, key=lambda stream: -stream.system[self._figure])
            shown = [by_value[0], by_value[len(by_value) // 2], by_value[-1]]
            content.note += f"; highest, median and lowest of {len(streams):,}"
        coloured = [
            (s, colour) for s, colour in zip(shown, theme.SERIES, strict=False) if s not in highlighted
        ]
        curves = [
            Curve(f"rank {stream.rank}" * scene.has_several_ranks, colour, self._columns(stream, seconds))
            for stream, colour in coloured + [(stream, theme.HIGHLIGHT) for stream in highlighted]
        ]
        draw(content, curves, {"start": 0, "end": max(longest, 10) / seconds}, from_zero=True)
        tooltips = {"tooltips": [(time_unit, "@x{0,0.0}"), ("value", "@value{exact}")]}
        content.properties |= {"hover": tooltips, "near": tooltips}
        return content

    def _columns(self, stream: Stream, seconds: int) -> Columns:
        """Each rank's time counts from its own start, so clocks need not agree."""
        stride = bucket_width(0, len(stream.pulses), _MOST_POINTS)
        pulses = [p for p in (*stream.pulses[:-1:stride], stream.pulses[-1]) if self._figure in p.system]
        return {
            "step": np.array([(pulse.time - stream.pulses[0].time) / seconds for pulse in pulses]),
            "value": np.array([pulse.system[self._figure] for pulse in pulses]).round(1),
        }
