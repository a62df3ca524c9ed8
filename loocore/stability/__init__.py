"""Stability bounds for K-fold cross-validation, and the choice of K.

After "(β, ϖ)-stability for cross-validation and the choice of the number of folds". The names and the form
of the bounds are the paper's. The statements and their constants are our completion: do not cite them as its.
"""

from loocore.stability.balls import KernelBall, L1Ball, L2Ball
from loocore.stability.bounds import (
    Bound,
    chebyshev_bound,
    convoluted_bound,
    final_fit_bound,
    one_round_bound,
    risk_bound,
)
from loocore.stability.choice import FoldChoice, choose_folds
from loocore.stability.complexity import Complexity, Population, rademacher
from loocore.stability.criteria import Criterion
from loocore.stability.dependence import Dependence, autocovariance_time
from loocore.stability.empirical import Rounds, Stability, resplit_stability, rounds, simulated_stability
from loocore.stability.experiment import FoldStudy, fold_study
from loocore.stability.finite import FiniteClass
from loocore.stability.learner import Learner
from loocore.stability.minimum import BoundMinimum, minimize_bound
from loocore.stability.mixing import Mixing, MixingBound, mixing_bound
from loocore.stability.tails import Bounded, Orlicz, Tail, Variance, orlicz_norm

__all__ = [
    "Bound",
    "BoundMinimum",
    "Bounded",
    "Complexity",
    "Criterion",
    "Dependence",
    "FiniteClass",
    "FoldChoice",
    "FoldStudy",
    "KernelBall",
    "L1Ball",
    "L2Ball",
    "Learner",
    "Mixing",
    "MixingBound",
    "Orlicz",
    "Population",
    "Rounds",
    "Stability",
    "Tail",
    "Variance",
    "autocovariance_time",
    "chebyshev_bound",
    "choose_folds",
    "convoluted_bound",
    "final_fit_bound",
    "fold_study",
    "minimize_bound",
    "mixing_bound",
    "one_round_bound",
    "orlicz_norm",
    "rademacher",
    "resplit_stability",
    "risk_bound",
    "rounds",
    "simulated_stability",
]
