"""Replication studies: the distribution of the conditional risk minus its leave-one-out estimate."""

from loocore.studies.simulation import simulate
from loocore.studies.study import Frequency, Study, load_study
from loocore.studies.tail_simulation import simulate_tails
from loocore.studies.tails import Tails

__all__ = ["Frequency", "Study", "Tails", "load_study", "simulate", "simulate_tails"]
