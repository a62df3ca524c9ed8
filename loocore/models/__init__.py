"""The models, one family a file."""

from loocore.models.base import Fitted, Model

__all__ = ["Fitted", "Model"]
