"""Benchmark jobs: one piece of work, done by loocore and by its peers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

OURS = "loocore"


@dataclass(frozen=True)
class Job:
    """Each contender takes the arrays that `inputs` makes, and runs through to the risk."""

    section: str
    name: str
    inputs: Callable[[], tuple[Any, ...]]
    contenders: dict[str, Callable[..., Any]]
    floor: float | None = None  # the least acceptable ratio of the best peer's time to ours
    error: Callable[..., float] | None = None  # of a contender's answer, given that and the inputs
    least_bytes: float = 0  # that any method must read or write
    least_flops: float = 0  # that this method must do


def power(n: int) -> str:
    """1000000 as 1e6."""
    return str(n) if n < 1000 else f"{n:.0e}".replace("e+0", "e")
