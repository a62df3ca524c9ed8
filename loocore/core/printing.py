"""Text for prints, which stays short however many values there are."""

import re
from collections.abc import Sequence
from typing import Any

MOST_SHOWN = 6  # values in a list, or responses in a table
_FIRST_FEW = 4  # are shown of a longer list
_LONGEST_NUMBER = 8  # characters

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMBER = r"(?<![\w.])-?\d+(?:\.\d*)?(?:e[-+]?\d+)?(?![\w.])"
_BRACKETED = r"(?<![\w.])[\w.]*[(\[][^()\[\]]*[)\]]"  # such as (1, 2) or np.float64(1.0)
_ITEM = rf"{_QUOTED}|{_NUMBER}|{_BRACKETED}|\b(?:None|inf)\b"
# Each pattern also matches quoted text, so as to pass over it.
_LONG_LIST = rf"(?P<list>(?:{_ITEM})(?:\s*,\s*(?:{_ITEM})){{{MOST_SHOWN},}})|{_QUOTED}"
_ANY_NUMBER = rf"(?P<number>{_NUMBER})|{_QUOTED}"


def brief(model: object) -> str:
    """Its repr on one line, with long lists cut and long numbers rounded.

    It works on the text, and so reaches inside wrappers, users' models and other libraries' estimators.
    """
    return shortened(on_one_line(model))


def on_one_line(value: object) -> str:
    return re.sub(r"\s*\n\s*", " ", repr(value))


def shortened(text: str) -> str:
    return re.sub(_ANY_NUMBER, _rounded, re.sub(_LONG_LIST, _cut, text))


def _cut(match: re.Match[str]) -> str:
    if match["list"] is None:
        return match[0]
    items = re.findall(_ITEM, match[0])
    return f"{', '.join(map(shortened, items[:_FIRST_FEW]))}, ... {len(items):,} in all"


def _rounded(match: re.Match[str]) -> str:
    number = match["number"]
    if number is None or len(number) <= _LONGEST_NUMBER or "." not in number:  # an integer may be a seed
        return match[0]
    return f"{float(number):.4g}"


def label(name: Any) -> str:
    """A user's name for something, in full and on one line."""
    text = str(name)
    return text if text.isprintable() and text.strip() else repr(text)


def listed(names: Sequence[Any]) -> str:
    """All of them, or the first few and a count."""
    if len(names) <= MOST_SHOWN:
        return ", ".join(map(label, names))
    return f"{listed(names[:_FIRST_FEW])} and {len(names) - _FIRST_FEW:,} more"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table, with its first column to the left and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip() for name, *rest in rows]
