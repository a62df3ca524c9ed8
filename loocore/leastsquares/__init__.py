"""The numerical routes behind the linear models, from the fastest to the most careful."""

from loocore.leastsquares.design import Design
from loocore.leastsquares.path import RidgePath
from loocore.leastsquares.routes import hold_out, solve

__all__ = ["Design", "RidgePath", "hold_out", "solve"]
