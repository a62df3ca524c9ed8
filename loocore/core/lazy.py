"""Work that is put off until it is needed, without a lock that a forked child could inherit.

Every import after `import loocore` goes through `load`, or through this module's `scipy`.
"""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

# NumPy would load these on first use, even from within `np.unique` or `np.median`.
import numpy.fft
import numpy.ma
import numpy.polynomial  # noqa: F401

from loocore.core.forks import between_forks


@between_forks
def load(module: str) -> Any:
    return importlib.import_module(module)


if TYPE_CHECKING:
    from functools import cached_property as cached_property

    import scipy as scipy
else:

    class cached_property:
        """As in Python 3.12. The earlier one makes all instances of a class wait for one lock."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self.func, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.func.__name__, self.func(instance))

    class _SciPy:
        """SciPy's subpackages, each loaded on first use."""

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_"):  # tools such as `inspect` probe for these
                raise AttributeError(name)
            return vars(self).setdefault(name, load(f"scipy.{name}"))

    scipy = _SciPy()
