"""Adapters for training frameworks. Importing this package imports none of them."""
