"""A small data-parallel job that needs only NumPy."""
