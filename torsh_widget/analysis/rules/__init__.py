"""The rules behind findings, one module a question, and the pieces that they share.

A rule over steps is an immutable value: `advanced(page)` gives the rule as it stands after more steps.
However a run is cut into pages, the result is the same, so a live run and a loaded one agree.
"""
