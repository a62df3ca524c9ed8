"""Load the compiled kernels that suit this CPU, and decide how many threads they get."""

import importlib.util
import math
import os
import pkgutil
from typing import TYPE_CHECKING, Any

import proclimits

# A source checkout on sys.path hides the installed copy, which holds the compiled modules.
__path__ = pkgutil.extend_path(__path__, __name__)

from loocore.native import _cpu

MAX_THREADS = 1024

# Those that this CPU runs and this build has, the fastest first.
INSTRUCTION_SETS = [
    name for name in _cpu.instruction_sets() if importlib.util.find_spec(f"{__name__}._{name}")
]
if not INSTRUCTION_SETS:
    raise ImportError(
        f"this build of loocore has no kernels for this CPU, which runs {_cpu.instruction_sets()}"
    )
instruction_set = os.environ.get("LOOCORE_INSTRUCTION_SET", INSTRUCTION_SETS[0])


def load(name: str) -> Any:
    if name not in INSTRUCTION_SETS:
        raise ImportError(
            f"LOOCORE_INSTRUCTION_SET is {name!r}, but this build on this CPU runs only {INSTRUCTION_SETS}"
        )
    return importlib.import_module(f"{__name__}._{name}")


if TYPE_CHECKING:
    from loocore.native import kernels as kernels
else:
    kernels = load(instruction_set)


# The CPUs that a container or a batch job may use, which OpenMP does not know of.
_QUOTA = math.ceil(proclimits.get_cpu_limit() or MAX_THREADS)


def thread_count(n_threads: int | None) -> int:
    if n_threads is None:
        return kernels.max_threads(_QUOTA)
    if not hasattr(n_threads, "__index__") or not 1 <= n_threads <= MAX_THREADS:
        raise ValueError(f"n_threads must be None or an integer from 1 to {MAX_THREADS}, not {n_threads!r}")
    return int(n_threads)


def show_config() -> None:
    """Print which compiled path is in use."""
    from importlib.metadata import version

    print(f"loocore {version('loocore')}, NumPy {version('numpy')}, SciPy {version('scipy')}")
    print(f"instruction set: {instruction_set} (available: {', '.join(INSTRUCTION_SETS)})")
    print(f"OpenMP: {'yes' if kernels.has_openmp() else 'no'}")
    print(f"default threads: {thread_count(None)}")
