"""What every result shares: whether its guarantee holds, and a plain-text table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Finding:
    """A result. `plug_ins` names the inputs that stand in for what its statement assumes known."""

    plug_ins: tuple[str, ...] = ()

    @property
    def guaranteed(self) -> bool:
        """Whether the statement holds under the declared assumptions: nothing was plugged in."""
        return not self.plug_ins

    @property
    def _verdict(self) -> str:
        if self.guaranteed:
            return "guaranteed under the declared assumptions"
        return f"not guaranteed; plug-in inputs: {', '.join(self.plug_ins)}"

    def _report(self, title: str, lines: Iterable[str]) -> str:
        return "\n  ".join([title, *lines, self._verdict])


def plug_in_if(used: bool, name: str) -> tuple[str, ...]:
    """The entry for `plug_ins` if a stand-in was used, or none."""
    return (name,) if used else ()


def table(rows: Iterable[Sequence[object]], *, labelled: bool = False) -> list[str]:
    """Lines of right-aligned columns. With `labelled`, the first column is aligned left."""
    cells = [[_cell(value) for value in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    align = str.ljust if labelled else str.rjust
    return ["  ".join([align(label, first), *map(str.rjust, rest, widths)]) for label, *rest in cells]


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def rows_used(n: int, dropped: int) -> str:
    return f"{n:,} rows" + (f" ({dropped:,} more dropped)" if dropped else "")
