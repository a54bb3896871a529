"""This package next to its peers. `python -m benchmarks --help` lists the parts."""
