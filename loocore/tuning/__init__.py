"""Global searches for a model's free parameter. Each model family offers one through `Model._tune`."""

from loocore.tuning.bandwidth import tune_bandwidth
from loocore.tuning.curve import Curve, Search
from loocore.tuning.penalty import tune_penalty

__all__ = ["Curve", "Search", "tune_bandwidth", "tune_penalty"]
