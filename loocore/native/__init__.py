"""The compiled modules, whose sources are in pyx/. This picks the build that suits the CPU."""

import os
import pkgutil
from pathlib import Path

# A source checkout on sys.path hides the installed copy, which holds the compiled modules.
__path__ = pkgutil.extend_path(__path__, __name__)

from loocore.native import cpu

_CANDIDATES = [Path(folder, name) for name in cpu.instruction_sets() for folder in __path__]
_BUILDS = [folder for folder in _CANDIDATES if folder.is_dir()]
if not _BUILDS:
    raise ImportError(
        f"this build of loocore has no kernels for this CPU, which runs {cpu.instruction_sets()}"
    )

# Those that this CPU runs and this build has, the fastest first.
INSTRUCTION_SETS = list(dict.fromkeys(folder.name for folder in _BUILDS))
instruction_set = os.environ.get("LOOCORE_INSTRUCTION_SET", INSTRUCTION_SETS[0])
if instruction_set not in INSTRUCTION_SETS:
    raise ImportError(
        f"LOOCORE_INSTRUCTION_SET is {instruction_set!r}, "
        f"but this build on this CPU runs only {INSTRUCTION_SETS}"
    )
__path__.append(str(next(folder for folder in _BUILDS if folder.name == instruction_set)))
