"""What the oldest dependencies that are tested cannot do themselves."""

from importlib.metadata import version

from packaging.version import Version


def is_older(package, than):
    return Version(version(package)) < Version(than)


def jax_waits_to_donate():
    """On the CPU, an older JAX may wait for an array that is donated before it is ready."""
    return is_older("jax", "0.10")
