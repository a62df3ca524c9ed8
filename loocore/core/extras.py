"""Optional packages, imported on use."""

from typing import Any

from loocore.core.lazy import load


def require(module: str, extra: str) -> Any:
    """Import `module`, or say how to install the extra that provides it."""
    try:
        return load(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):  # it is installed, but broken
            raise
        message = f'{module} is not installed. In a clone of loocore, run: pip install ".[{extra}]"'
        raise ModuleNotFoundError(message, name=error.name) from None
