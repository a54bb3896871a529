"""One module a question about a run. Each is a pure function of the history and `now`."""
