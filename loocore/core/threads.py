"""How many threads a call gets, and which build of the kernels they run."""

import math

import proclimits

from loocore import native
from loocore.core.lazy import load
from loocore.native.common.team import has_openmp, max_threads

MAX_THREADS = 1024

# The CPUs that a container or a batch job may use, which OpenMP does not know of.
_QUOTA = math.ceil(proclimits.get_cpu_limit() or MAX_THREADS)


def thread_count(n_threads: int | None) -> int:
    if n_threads is None:
        return max_threads(_QUOTA)
    if not hasattr(n_threads, "__index__") or not 1 <= n_threads <= MAX_THREADS:
        raise ValueError(f"n_threads must be None or an integer from 1 to {MAX_THREADS}, not {n_threads!r}")
    return int(n_threads)


def show_config() -> None:
    """Print the versions, the instruction set in use, whether there is OpenMP, and the default threads.

    Examples
    --------
    >>> import loocore
    >>> loocore.show_config()
    loocore ..., NumPy ..., SciPy ...
    instruction set: ...
    OpenMP: ...
    default threads: ...
    """
    version = load("importlib.metadata").version
    print(f"loocore {version('loocore')}, NumPy {version('numpy')}, SciPy {version('scipy')}")
    print(f"instruction set: {native.instruction_set} (available: {', '.join(native.INSTRUCTION_SETS)})")
    print(f"OpenMP: {'yes' if has_openmp() else 'no'}")
    print(f"default threads: {thread_count(None)}")
