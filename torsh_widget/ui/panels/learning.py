"""Is it learning? The loss, and the gradient norms."""

from ... import names
from ...history.buckets import Columns
from ...history.points import Combined, combine
from ...history.store import History
from .. import theme
from ..scene import Content, Scene
from .curves import Curve, draw_by_step, exact_summary


class MetricCurve:
    """One metric's mean and band over ranks, or one rank's values."""

    def __init__(self) -> None:
        self._shown: tuple[str, int | None] = ("", None)
        self._summary = exact_summary(self._read)

    def _read(self, history: History, first: int) -> Combined:
        metric, rank = self._shown
        return (
            history.across_ranks(metric, first)
            if rank is None
            else combine([history.points(metric, rank, first)])
        )

    def columns(self, history: History, metric: str, rank: int | None = None) -> Columns:
        self._shown = (metric, rank)
        return self._summary.columns(history, self._shown)


class _MetricPanel:
    kind = "lines"

    def __init__(self) -> None:
        self._main, self._second, self._of_rank = MetricCurve(), MetricCurve(), MetricCurve()

    def _curves(
        self, scene: Scene, main: tuple[str, str | None], second: tuple[str, str | None]
    ) -> list[Curve]:
        """Each pair is a label and a metric, which may be missing."""
        history, rank, curves = scene.history, scene.choices.rank, []
        if main[1] is not None:
            curves.append(Curve(main[0], theme.BLUE, self._main.columns(history, main[1])))
            if rank is not None:
                curves.append(
                    Curve(f"rank {rank}", theme.HIGHLIGHT, self._of_rank.columns(history, main[1], rank))
                )
        if second[1] is not None:
            curves.append(
                Curve(second[0], theme.ORANGE, self._second.columns(history, second[1]), dotted=True)
            )
        return curves


class LossPanel(_MetricPanel):
    def content(self, scene: Scene) -> Content:
        history = scene.history
        validation = history.role(names.VALIDATION_LOSS)
        others = (name for name in sorted(history.metrics) if "loss" in name.lower() and name != validation)
        loss = history.role(names.LOSS) or next(others, None)
        if loss is None and validation is None:
            return Content("Loss", empty=("No loss has been logged.", "pub.log(loss=loss)"))
        curves = self._curves(scene, (loss or "", loss), (validation or "", validation))
        content = Content("Loss", note="mean and range over ranks" * scene.has_several_ranks)
        return draw_by_step(content, scene, curves, ("loss_spike", "crash"), from_zero=False, band=bool(loss))


class NormsPanel(_MetricPanel):
    def content(self, scene: Scene) -> Content:
        metrics = scene.history.metrics
        before, after = (name if name in metrics else None for name in (names.NORM_BEFORE, names.NORM_AFTER))
        logged = scene.history.role(names.GRADIENT_NORM)
        if not (before or after or logged):
            return Content(
                "Gradient norm", empty=("No norms are measured.", "tw.watch(pub, model, optimizer)")
            )
        main = ("before sync", before) if before or after else (logged or "", logged)
        curves = self._curves(scene, main, ("after sync", after))
        kinds = ("gradient_outlier", "desync")
        return draw_by_step(
            Content("Gradient norm"), scene, curves, kinds, from_zero=False, band=bool(main[1])
        )
