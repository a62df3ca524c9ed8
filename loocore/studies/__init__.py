"""Replication studies: the distribution of the conditional risk minus its leave-one-out estimate."""

from loocore.studies.simulation import simulate
from loocore.studies.study import Frequency, Study, load_study

__all__ = ["Frequency", "Study", "load_study", "simulate"]
