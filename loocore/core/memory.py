"""How much memory the process has."""

import math

import proclimits


def memory_limit() -> float:
    """In bytes: the share of a container or a batch job, or else the whole machine's."""
    if (budget := proclimits.get_memory_budget()) is not None:
        return budget.limit
    return proclimits.get_machine_memory_bytes() or math.inf
