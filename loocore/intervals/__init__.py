"""Error bars from the data alone. docs/intervals.md has the recipe."""

from loocore.intervals.doubts import IntervalWarning, IsolatedRowWarning, LeverageWarning, SkewWarning

__all__ = ["IntervalWarning", "IsolatedRowWarning", "LeverageWarning", "SkewWarning"]
