import torsh_widget as tw

from .jobs import publish_ranks
from .test_axes import screen_of


def test_a_plots_legend_lists_only_what_is_not_a_run():
    publish_ranks("pair", ranks=2, steps=5)
    publish_ranks("alone", ranks=1, steps=5)
    with tw.Publisher("untimed") as pub:
        pub.log(loss=1.0)
    screen = screen_of("pair", "alone", "untimed", ranks=[1])
    assert screen["throughput"]["legend"] == screen["balance"]["legend"] == []
    communication = screen_of("pair", ranks=[1])["communication"]
    assert [label for label, _ in communication["legend"]] == ["compute", "wait", "rank 1 wait"]
    assert [curve["label"] for curve in screen["throughput"]["data"]["curves"]] == ["pair", "alone"]
