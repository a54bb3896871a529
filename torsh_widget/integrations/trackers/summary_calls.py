"""What the `add_*` calls of a SummaryWriter mean. The signatures are PyTorch's."""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from ...worker.media.histogram import Histogram
from ...worker.media.image import Image
from ...worker.media.text import Text
from .unserved import guarded, warn_unserved

_BINS = 64
_ABOUT_NOW = 60.0  # seconds


class SummaryCalls(ABC):
    """Turns each call into named values. A subclass says where they go."""

    @abstractmethod
    def _record(self, values: dict[str, Any], step: int | None) -> None: ...

    @abstractmethod
    def _record_trial(self, settings: dict[str, Any], results: dict[str, Any], name: str | None) -> None: ...

    def _add(self, values: dict[str, Any], step: Any, walltime: float | None) -> None:
        self._record(values, None if step is None else int(step))
        if walltime is not None and abs(walltime - time.time()) > _ABOUT_NOW:
            warn_unserved(
                "walltime=",
                "values have the time at which they were logged. An old log needs no converting: "
                "tw.load opens it with its own times",
            )

    @guarded
    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        self._add({tag: scalar_value}, global_step, walltime)

    @guarded
    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        values = {f"{main_tag}/{tag}": value for tag, value in tag_scalar_dict.items()}
        self._add(values, global_step, walltime)

    @guarded
    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        self._add({tag: Text(text_string)}, global_step, walltime)

    @guarded
    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        self._add({tag: _picture(img_tensor, dataformats)}, global_step, walltime)

    @guarded
    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        self._add({tag: _picture(img_tensor, dataformats)}, global_step, walltime)

    @guarded
    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: Any = None,
    ) -> None:
        warn_unserved("drawing boxes or masks", "the picture is recorded without them")
        self._add({tag: _picture(img_tensor, dataformats)}, global_step, walltime)

    @guarded
    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: Any = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        picture = Image(figure)
        if close and (pyplot := sys.modules.get("matplotlib.pyplot")) is not None:
            for one in figure if isinstance(figure, list) else [figure]:
                pyplot.close(one)
        self._add({tag: picture}, global_step, walltime)

    @guarded
    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        if isinstance(bins, str | Integral):
            count = _BINS if isinstance(bins, str) else int(bins)
            histogram = Histogram(values, bins=min(count, max_bins or count))
        else:
            histogram = Histogram(np.histogram(_on_host(values), _on_host(bins)))
        self._add({tag: histogram}, global_step, walltime)

    @guarded
    def add_histogram_raw(
        self,
        tag: str,
        min: float,
        max: float,
        num: int,
        sum: float,
        sum_squares: float,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        # The limits are right edges. As in TensorBoard, the buckets end at the least and the greatest value.
        counts, edges = _on_host(bucket_counts), np.append(float(min), _on_host(bucket_limits))
        if len(edges) == len(counts) + 1 and len(filled := np.flatnonzero(counts)):
            counts, edges = counts[filled[0] : filled[-1] + 1], edges[filled[0] : filled[-1] + 2]
        histogram = Histogram(counts=counts, edges=edges.clip(float(min), float(max)))
        self._add({tag: histogram}, global_step, walltime)

    @guarded
    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        results = dict(metric_dict)
        if isinstance(declared := results.get("hp_metric"), int | float) and declared == -1:
            del results["hp_metric"]  # Lightning's placeholder
        self._record_trial(dict(hparam_dict), results, run_name)


def _picture(array: Any, dataformats: str) -> Image:
    """TensorBoard takes bytes as they are, and any other type from 0 to 1."""
    first = array[0] if isinstance(array, list | tuple) and array else array
    white = 255 if str(getattr(first, "dtype", "")).endswith("uint8") else 1
    return Image(array, layout=dataformats, value_range=(0, white))


def _on_host(values: Any) -> Any:
    return np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values, np.float64)
