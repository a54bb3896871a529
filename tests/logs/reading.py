import torsh_widget as tw


def logged(run):
    """Every value by metric and step, with NaN as text so that it equals itself."""
    return {
        metric: {step: "nan" if value != value else value for step, value in run.series(metric).items()}
        for metric in run.metrics
    }


def values_in(target):
    return logged(tw.load(target))
