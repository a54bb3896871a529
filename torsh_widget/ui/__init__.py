"""The widget. Bokeh and the widget libraries are imported only here."""
