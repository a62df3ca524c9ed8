"""Arithmetic that does not depend on how the caller has set NumPy to treat floating-point errors."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import ParamSpec, TypeVar

import numpy as np

from loocore.core.lazy import cached_property

P = ParamSpec("P")
T = TypeVar("T")


def quietly(function: Callable[P, T]) -> Callable[P, T]:
    """Inside `function`, underflow, overflow and NaN neither warn nor raise: it must look at its results.

    This costs a microsecond, so the paths of the smallest calls go without, and do no arithmetic in NumPy.
    """

    @functools.wraps(function)
    def quiet(*args: P.args, **kwargs: P.kwargs) -> T:
        with np.errstate(all="ignore"):  # as a decorator, it is not thread-safe before NumPy 2
            return function(*args, **kwargs)

    return quiet


def quiet_methods(kind: type[T]) -> type[T]:
    """Apply `quietly` to a class's own constructor, `__repr__`, public methods and properties."""
    for name, member in list(vars(kind).items()):
        if name.startswith("_") and name not in ("__init__", "__post_init__", "__repr__"):
            continue
        if isinstance(member, FunctionType):
            setattr(kind, name, quietly(member))
        elif isinstance(member, classmethod):
            setattr(kind, name, classmethod(quietly(member.__func__)))
        elif isinstance(member, property) and member.fget is not None:
            setattr(kind, name, member.getter(quietly(member.fget)))
        elif isinstance(member, cached_property):
            member.func = quietly(member.func)
    return kind
