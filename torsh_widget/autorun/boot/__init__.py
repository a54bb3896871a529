"""The folder that `torsh-widget run` puts on PYTHONPATH."""
