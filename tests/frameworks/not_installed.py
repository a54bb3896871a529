import sys
from importlib.metadata import Distribution, PackageNotFoundError


def hide(*packages):
    """From now on, this process can neither import these nor find their versions."""
    sys.modules.update(dict.fromkeys(packages))
    find = Distribution.from_name

    def from_name(name):
        if name in packages:
            raise PackageNotFoundError(name)
        return find(name)

    Distribution.from_name = staticmethod(from_name)
