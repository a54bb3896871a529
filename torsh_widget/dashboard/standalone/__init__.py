"""A plot as an ordinary Bokeh figure, which needs no page of ours."""
