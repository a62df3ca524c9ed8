"""Dense data with many columns or penalties go to BLAS. None means that it cannot be trusted."""

from contextlib import suppress

from loocore.core.blas import algebra
from loocore.core.folds import Folds
from loocore.core.schemes import Gap, Scheme
from loocore.core.types import Floats
from loocore.linear.design import Design
from loocore.linear.eigen import Eigen
from loocore.linear.filters import filtered_values
from loocore.linear.primal import Primal
from loocore.linear.trust import MAX_GAIN, Untrusted, require
from loocore.linear.wide.dual import Dual
from loocore.losses import HeldOut

MANY_COLUMNS = 200  # from here on, BLAS beats the fused kernels
_LEAST_FOLD_WORK = 1e6  # multiplications, or the loop over folds would cost more than they do


def dual_of(design: Design, threads: int) -> Dual:
    require(not design.has_bands and len(design.X) <= design.terms + 1)
    return Dual(design, None, MAX_GAIN, threads)


@algebra
def solve(design: Design, alphas: Floats, threads: int) -> Floats | None:
    """With one penalty for each response, or one for all."""
    with suppress(Untrusted):
        if design.is_wide:
            return dual_of(design, threads).coefficients(alphas)
        if len(alphas) == 1:
            return Primal(design, float(alphas[0])).coefficients()
        return Eigen(design, threads).coefficients(alphas)
    return None


@algebra
def hold_out(design: Design, alpha: float, scheme: Scheme, threads: int) -> HeldOut | None:
    with suppress(Untrusted):
        if design.is_wide:
            return dual_of(design, threads).hold_out(scheme, alpha)
        has_tiny_folds = (
            isinstance(scheme, Folds) and scheme.count * _LEAST_FOLD_WORK > design.X.size * design.terms
        )
        if not (isinstance(scheme, Gap) or has_tiny_folds):
            return Primal(design, alpha).hold_out(scheme)
    return None


@algebra
def hold_out_each(design: Design, alphas: Floats, scheme: Scheme, threads: int) -> HeldOut | None:
    """With a penalty for each response."""
    with suppress(Untrusted):
        if design.is_wide:
            return dual_of(design, threads).hold_out_each(scheme, alphas)
        if not isinstance(scheme, Gap):
            return filtered_values(design, Eigen(design, threads).filtered(scheme), alphas, scheme is None)
    return None
